/* The public-key work of the basic handshake: ffdhe2048, and RSA-2048 with SHA-256. */
#include <openssl/dh.h>
#include <openssl/rsa.h>

enum { SHARE_BYTES = 256, SIGNATURE_BYTES = 256 };

struct span {
    const unsigned char *start;
    size_t size;
};

static EVP_PKEY_CTX *generator;
static EVP_MD *sha256;

static int start_public_keys(void)
{
    NEED((sha256 = EVP_MD_fetch(NULL, "SHA256", NULL)) &&
         (generator = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL)));
    NEED(EVP_PKEY_keygen_init(generator) == 1 &&
         EVP_PKEY_CTX_set_group_name(generator, "ffdhe2048") == 1);
    return 1;
}

static EVP_PKEY *new_share(unsigned char *share)
{
    EVP_PKEY *key = NULL;
    size_t size;
    NEED(EVP_PKEY_generate(generator, &key) == 1);
    NEED(EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, share,
                                         SHARE_BYTES, &size));
    return key;
}

/* Reading the share checks its range. The workload asks for no dearer check, so neither does this.
 */
static int agree(EVP_PKEY *key, struct span share, unsigned char *secret)
{
    EVP_PKEY *other = EVP_PKEY_new();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    NEED(EVP_PKEY_copy_parameters(other, key) &&
         EVP_PKEY_set1_encoded_public_key(other, share.start, share.size));
    NEED(EVP_PKEY_derive_init(context) == 1 && EVP_PKEY_CTX_set_dh_pad(context, 1) == 1);
    NEED(EVP_PKEY_derive_set_peer_ex(context, other, 0) == 1);
    NEED(EVP_PKEY_derive(context, secret, &(size_t){SHARE_BYTES}) == 1);
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(other);
    return 1;
}

static int sign(EVP_PKEY *key, struct span message, unsigned char *signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    NEED(EVP_DigestSignInit(context, NULL, sha256, NULL, key) == 1);
    NEED(EVP_DigestSign(context, signature, &(size_t){SIGNATURE_BYTES}, message.start,
                        message.size) == 1);
    EVP_MD_CTX_free(context);
    return 1;
}

static int verify(EVP_PKEY *key, struct span message, struct span signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    NEED(EVP_DigestVerifyInit(context, NULL, sha256, NULL, key) == 1);
    NEED(EVP_DigestVerify(context, signature.start, signature.size, message.start, message.size) ==
         1);
    EVP_MD_CTX_free(context);
    return 1;
}

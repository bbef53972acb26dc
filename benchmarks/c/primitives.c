/* The plain C loops that the primitive and compress workloads are held against.
 * Set-up stays outside, as in the workloads. */
#include "plain.h"
#include "deflate.h"
#include "hmac.h"

enum { MESSAGES = 256, MESSAGE_BYTES = 32 };

static _Alignas(64) unsigned char in[1 << 14], out[1 << 17], key[32], iv[16];
static unsigned char messages[MESSAGES][MESSAGE_BYTES], signatures[MESSAGES][512];
static size_t signature_bytes[MESSAGES];
static EVP_CIPHER_CTX *cipher;
static EVP_MD_CTX *hash, *pure;
static EVP_MD *sha256;
static EVP_MAC_CTX *hmac;
static EVP_PKEY_CTX *signing, *verifying, *deriving;

int start(void)
{
    sha256 = EVP_MD_fetch(NULL, "sha256", NULL);
    hash = EVP_MD_CTX_new();
    hmac = new_hmac("sha256", key, sizeof key);
    return hmac && start_zlib(6, 15, 8);
}

int choose_cipher(const char *name)
{
    cipher = EVP_CIPHER_CTX_new();
    return EVP_EncryptInit_ex(cipher, EVP_CIPHER_fetch(NULL, name, NULL), NULL, key, iv);
}

int seal(int count, int size)
{
    int ok = 1, written;
    while (count--)
        ok &= EVP_EncryptInit_ex(cipher, NULL, NULL, NULL, iv) &&
              EVP_EncryptUpdate(cipher, out, &written, in, size) &&
              EVP_EncryptFinal_ex(cipher, out, &written) &&
              EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, 16, out + size);
    return ok;
}

int encrypt_on(int count, int size)
{
    int ok = 1, written;
    while (count--)
        ok &= EVP_EncryptUpdate(cipher, out, &written, in, size);
    return ok;
}

static int hashed(const unsigned char *message, int size)
{
    return EVP_DigestInit_ex(hash, sha256, NULL) && EVP_DigestUpdate(hash, message, size) &&
           EVP_DigestFinal_ex(hash, out, NULL);
}

int digest(int count, int size)
{
    int ok = 1;
    while (count--)
        ok &= hashed(in, size);
    return ok;
}

int mac(int count, int size)
{
    int ok = 1;
    while (count--)
        ok &= hmac_of(hmac, in, size, out);
    return ok;
}

int sign(int count, int size)
{
    static unsigned next;
    int ok = 1;
    while (count--) {
        unsigned i = next++ % MESSAGES;
        size_t *length = &signature_bytes[i];
        *length = sizeof signatures[i];
        if (pure)
            ok &= EVP_DigestSignInit(pure, NULL, NULL, NULL, NULL) == 1 &&
                  EVP_DigestSign(pure, signatures[i], length, messages[i], size) == 1;
        else
            ok &= hashed(messages[i], size) &&
                  EVP_PKEY_sign(signing, signatures[i], length, out, 32) == 1;
    }
    return ok;
}

int verify(int count, int size)
{
    static unsigned next;
    int ok = 1;
    while (count--) {
        unsigned i = next++ % MESSAGES;
        ok &= hashed(messages[i], size) &&
              EVP_PKEY_verify(verifying, signatures[i], signature_bytes[i], out, 32) == 1;
    }
    return ok;
}

int derive(int count, int unused)
{
    int ok = 1;
    while (count--) {
        size_t length = sizeof out;
        ok &= EVP_PKEY_derive(deriving, out, &length) == 1;
    }
    return ok;
}

int choose_key(const char *name)
{
    pure = NULL;
    if (!strcmp(name, "x25519")) {
        deriving = EVP_PKEY_CTX_new(EVP_PKEY_Q_keygen(NULL, NULL, "X25519"), NULL);
        return EVP_PKEY_derive_init(deriving) == 1 &&
               EVP_PKEY_derive_set_peer(deriving, EVP_PKEY_Q_keygen(NULL, NULL, "X25519")) == 1;
    }
    for (unsigned i = 0; i < MESSAGES; i++)
        messages[i][0] = i;
    if (!strcmp(name, "ed25519")) {
        pure = EVP_MD_CTX_new();
        return EVP_DigestSignInit(pure, NULL, NULL, NULL, EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"));
    }
    EVP_PKEY *pair = strcmp(name, "rsa2048") ? EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256")
                                             : EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048);
    signing = EVP_PKEY_CTX_new(pair, NULL);
    verifying = EVP_PKEY_CTX_new(pair, NULL);
    return EVP_PKEY_sign_init(signing) == 1 && EVP_PKEY_verify_init(verifying) == 1 &&
           EVP_PKEY_CTX_set_signature_md(signing, sha256) == 1 &&
           EVP_PKEY_CTX_set_signature_md(verifying, sha256) == 1 && sign(MESSAGES, MESSAGE_BYTES);
}

/* One pass over `count` blocks that lie end to end. */
int zlib_blocks(int unpack, const unsigned char *blocks, const unsigned *lengths, int count)
{
    for (int i = 0; i < count; blocks += lengths[i++])
        NEED(zlib_block(unpack ? &inflating : &deflating, blocks, lengths[i], out, sizeof out));
    return 1;
}

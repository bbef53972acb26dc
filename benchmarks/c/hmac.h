/* OpenSSL's HMAC. A context keeps its key from one message to the next. */
#include <openssl/core_names.h>
#include <openssl/evp.h>

static EVP_MAC_CTX *new_hmac(const char *digest, const unsigned char *key, size_t key_bytes)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)digest, strlen(digest)),
        OSSL_PARAM_END};
    EVP_MAC_CTX *context = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, "HMAC", NULL));
    NEED(context && EVP_MAC_init(context, key, key_bytes, params));
    return context;
}

static inline int hmac_of(EVP_MAC_CTX *context, const void *message, size_t size,
                          unsigned char *mac)
{
    size_t written;
    return EVP_MAC_init(context, NULL, 0, NULL) && EVP_MAC_update(context, message, size) &&
           EVP_MAC_final(context, mac, &written, EVP_MAX_MD_SIZE);
}

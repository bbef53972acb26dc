/* The PRF and the protected records of docs/wtls.md. */
enum { ALERT = 2, HANDSHAKE = 3, DATA = 4, PROTECTED = 0x60 };
enum { MASTER_BYTES = 20, RANDOM_BYTES = 16, MAC_BYTES = 32, AES_BYTES = 16, HEADER_BYTES = 3 };
enum { KEY_REFRESH = 4 };

struct secrets {
    EVP_MAC_CTX *prf;
    unsigned char master[MASTER_BYTES], randoms[2][RANDOM_BYTES];
};

/* What one end keeps of the records that `writer` sends. */
struct direction {
    enum role writer;
    struct secrets *secrets;
    EVP_MAC_CTX *mac;
    EVP_CIPHER_CTX *encrypting, *decrypting; /* the writer itself has no use for the second */
    unsigned char iv[AES_BYTES];
    unsigned sequence;
};

/* P_hash. It writes whole blocks of 32 bytes. */
static int prf(EVP_MAC_CTX *hmac, const void *secret, size_t secret_bytes, const void *seed,
               size_t seed_bytes, unsigned char *out, size_t size)
{
    unsigned char input[MAC_BYTES + 64]; /* A(i), then the seed */
    size_t written;
    memcpy(input + MAC_BYTES, seed, seed_bytes);
    NEED(EVP_MAC_init(hmac, secret, secret_bytes, NULL) && EVP_MAC_update(hmac, seed, seed_bytes) &&
         EVP_MAC_final(hmac, input, &written, MAC_BYTES));
    for (size_t at = 0; at < size; at += MAC_BYTES) {
        NEED(!at || hmac_of(hmac, input, MAC_BYTES, input));
        NEED(hmac_of(hmac, input, MAC_BYTES + seed_bytes, out + at));
    }
    return 1;
}

static EVP_CIPHER_CTX *new_aes(int encrypt)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    NEED(context && EVP_CipherInit_ex(context, EVP_aes_128_cbc(), NULL, NULL, NULL, encrypt));
    return context;
}

static int start_direction(struct direction *d, struct secrets *secrets, enum role writer,
                           int reading)
{
    d->writer = writer, d->secrets = secrets;
    NEED((d->mac = new_hmac("SHA256", secrets->master, MASTER_BYTES)) &&
         (d->encrypting = new_aes(1)));
    NEED(!reading || (d->decrypting = new_aes(0)));
    return 1;
}

static int refresh_keys(struct direction *d)
{
    struct secrets *s = d->secrets;
    unsigned char seed[64], block[MAC_BYTES + 2 * AES_BYTES], *key = block + MAC_BYTES;
    unsigned char *at =
        mempcpy(seed, d->writer == CLIENT ? "client expansion" : "server expansion", 16);
    put16(at, d->sequence);
    at = mempcpy(mempcpy(at + 2, s->randoms[SERVER], RANDOM_BYTES), s->randoms[CLIENT],
                 RANDOM_BYTES);
    NEED(prf(s->prf, s->master, MASTER_BYTES, seed, at - seed, block, sizeof block));
    NEED(EVP_MAC_init(d->mac, block, MAC_BYTES, NULL) &&
         EVP_EncryptInit_ex(d->encrypting, NULL, NULL, key, NULL));
    NEED(!d->decrypting || EVP_DecryptInit_ex(d->decrypting, NULL, NULL, key, NULL));
    memcpy(d->iv, key + AES_BYTES, AES_BYTES);
    return 1;
}

/* Gives the next record's header and IV. The encrypting context goes on from that IV. */
static int next_record(struct direction *d, int type, unsigned char *header, unsigned char *iv)
{
    int written;
    NEED(d->sequence % (1 << KEY_REFRESH) || refresh_keys(d));
    header[0] = PROTECTED | type;
    put16(header + 1, d->sequence);
    for (int at = 0; at < AES_BYTES; at += 2)
        put16(iv + at, d->sequence);
    d->sequence++;
    NEED(EVP_EncryptInit_ex(d->encrypting, NULL, NULL, NULL, d->iv) &&
         EVP_EncryptUpdate(d->encrypting, iv, &written, iv, AES_BYTES));
    return 1;
}

static int authenticate(struct direction *d, const unsigned char *header, const void *content,
                        size_t size, unsigned char *mac)
{
    unsigned char front[] = {header[1], header[2], header[0], size >> 8, size};
    size_t written;
    return EVP_MAC_init(d->mac, NULL, 0, NULL) && EVP_MAC_update(d->mac, front, sizeof front) &&
           EVP_MAC_update(d->mac, content, size) && EVP_MAC_final(d->mac, mac, &written, MAC_BYTES);
}

/* Returns the record's length. */
static size_t seal(struct direction *d, int type, const void *content, size_t size,
                   unsigned char *record)
{
    unsigned char iv[AES_BYTES], mac[MAC_BYTES], *at = record + HEADER_BYTES;
    int written;
    NEED(next_record(d, type, record, iv) && authenticate(d, record, content, size, mac));
    NEED(EVP_EncryptUpdate(d->encrypting, at, &written, content, size));
    at += written;
    NEED(EVP_EncryptUpdate(d->encrypting, at, &written, mac, MAC_BYTES));
    at += written;
    NEED(EVP_EncryptFinal_ex(d->encrypting, at, &written));
    return at + written - record;
}

static int unseal(struct direction *d, int type, const unsigned char *record, size_t record_bytes,
                  unsigned char *content, size_t *size)
{
    unsigned char header[HEADER_BYTES], iv[AES_BYTES], mac[MAC_BYTES];
    int most, rest;
    NEED(record_bytes > HEADER_BYTES + MAC_BYTES && next_record(d, type, header, iv));
    NEED(!memcmp(record, header, HEADER_BYTES) &&
         EVP_DecryptInit_ex(d->decrypting, NULL, NULL, NULL, iv));
    NEED(EVP_DecryptUpdate(d->decrypting, content, &most, record + HEADER_BYTES,
                           record_bytes - HEADER_BYTES));
    NEED(EVP_DecryptFinal_ex(d->decrypting, content + most, &rest) && most + rest >= MAC_BYTES);
    *size = most + rest - MAC_BYTES;
    NEED(authenticate(d, header, content, *size, mac) &&
         !CRYPTO_memcmp(mac, content + *size, MAC_BYTES));
    return 1;
}

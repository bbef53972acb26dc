/* IPComp, ESP and AH over IPv4 in transport mode, a packet at a time: copy it in, protect it,
 * unprotect it, compare. Unlike the tape, it builds and parses every header as it goes. */
#include "plain.h"
#include "deflate.h"
#include "hmac.h"
#include <arpa/inet.h>
#include <openssl/crypto.h>

enum { ESP = 50, AH = 51, IPCOMP = 108, SPI = 0x1001, CPI = 0x3001 };
enum { IP_BYTES = 20, LENGTH_AT = 2, PROTOCOL_AT = 9, CHECKSUM_AT = 10 };
enum {
    ESP_BYTES = 8,
    AH_BYTES = 12,
    IPCOMP_BYTES = 4,
    SALT_BYTES = 4,
    TAG_BYTES = 16,
    ICV_BYTES = 12
};
enum { HEADROOM_BYTES = 128, ROOM_BYTES = 1920, LEAST_COMPRESSED_BYTES = 90 };

/* The IP header lies just before the body. */
struct packet {
    unsigned char *body;
    size_t size;
};

static _Alignas(64) unsigned char slots[2][HEADROOM_BYTES + ROOM_BYTES], key[32];
static EVP_CIPHER_CTX *encrypting, *decrypting;
static EVP_MAC_CTX *esp_mac, *ah_mac;
static size_t iv_bytes, block_bytes, esp_icv_bytes;
static int aead, compressing;
static uint32_t sequence;

int use_ipcomp(void)
{
    return compressing = start_zlib(6, 11, 8);
}

/* A digest is MD5 or SHA-1, whose ICV has 96 bits. An AEAD takes none. */
int use_esp(const char *name, const char *digest)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, name, NULL);
    NEED(cipher && (encrypting = EVP_CIPHER_CTX_new()) && (decrypting = EVP_CIPHER_CTX_new()));
    NEED(EVP_EncryptInit_ex(encrypting, cipher, NULL, key, NULL) &&
         EVP_DecryptInit_ex(decrypting, cipher, NULL, key, NULL));
    aead = !digest;
    iv_bytes = EVP_CIPHER_get_iv_length(cipher) - (aead ? SALT_BYTES : 0);
    block_bytes = aead ? 4 : EVP_CIPHER_get_block_size(cipher);
    esp_icv_bytes = aead ? TAG_BYTES : ICV_BYTES;
    NEED(aead ||
         (EVP_CIPHER_CTX_set_padding(encrypting, 0) && EVP_CIPHER_CTX_set_padding(decrypting, 0) &&
          (esp_mac = new_hmac(digest, key, 16))));
    return 1;
}

int use_ah(const char *digest)
{
    NEED(ah_mac = new_hmac(digest, key, 16));
    return 1;
}

static void put32(unsigned char *at, uint32_t value)
{
    memcpy(at, &(uint32_t){htonl(value)}, 4);
}

static int has_spi(const unsigned char *at)
{
    return (get16(at) << 16 | get16(at + 2)) == SPI;
}

static unsigned char *header(const struct packet *p)
{
    return p->body - IP_BYTES;
}

/* Gives the packet another body, and moves its IP header to before that. */
static void reframe(struct packet *p, unsigned char *body, size_t size, int protocol)
{
    unsigned char *ip = memmove(body - IP_BYTES, header(p), IP_BYTES);
    uint32_t sum = 0;
    put16(ip + LENGTH_AT, IP_BYTES + size);
    ip[PROTOCOL_AT] = protocol;
    put16(ip + CHECKSUM_AT, 0);
    for (int at = 0; at < IP_BYTES; at += 2)
        sum += get16(ip + at);
    sum = (sum & 0xffff) + (sum >> 16);
    put16(ip + CHECKSUM_AT, ~(sum + (sum >> 16)));
    p->body = body, p->size = size;
}

static int compress_packet(struct packet *p)
{
    if (p->size < LEAST_COMPRESSED_BYTES)
        return 1;
    unsigned char *body = slots[1] + HEADROOM_BYTES;
    size_t size =
        zlib_block(&deflating, p->body, p->size, body + IPCOMP_BYTES, ROOM_BYTES - IPCOMP_BYTES);
    NEED(size);
    if (IPCOMP_BYTES + size < p->size) {
        body[0] = header(p)[PROTOCOL_AT], body[1] = 0;
        put16(body + 2, CPI);
        reframe(p, body, IPCOMP_BYTES + size, IPCOMP);
    }
    return 1;
}

static int decompress_packet(struct packet *p)
{
    unsigned char *body = slots[0] + HEADROOM_BYTES;
    NEED(p->size > IPCOMP_BYTES && get16(p->body + 2) == CPI);
    size_t size =
        zlib_block(&inflating, p->body + IPCOMP_BYTES, p->size - IPCOMP_BYTES, body, ROOM_BYTES);
    NEED(size);
    reframe(p, body, size, p->body[0]);
    return 1;
}

static int sign(EVP_MAC_CTX *hmac, const unsigned char *covered, size_t size, unsigned char *icv)
{
    unsigned char mac[EVP_MAX_MD_SIZE];
    NEED(hmac_of(hmac, covered, size, mac));
    memcpy(icv, mac, ICV_BYTES);
    return 1;
}

static int is_signed(EVP_MAC_CTX *hmac, const unsigned char *covered, size_t size,
                     const unsigned char *icv)
{
    unsigned char mac[EVP_MAX_MD_SIZE];
    return hmac_of(hmac, covered, size, mac) && !CRYPTO_memcmp(mac, icv, ICV_BYTES);
}

/* Encrypts or decrypts, in place, the `size` bytes that follow an ESP header and its IV. */
static int transform(EVP_CIPHER_CTX *cipher, unsigned char *esp, size_t size)
{
    unsigned char nonce[SALT_BYTES + 8] = "salt", *iv = esp + ESP_BYTES, *text = iv + iv_bytes;
    int written;
    if (aead)
        memcpy(nonce + SALT_BYTES, iv, 8);
    NEED(EVP_CipherInit_ex(cipher, NULL, NULL, NULL, aead ? nonce : iv, -1));
    if (aead && cipher == decrypting)
        NEED(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, text + size));
    NEED(!aead || EVP_CipherUpdate(cipher, NULL, &written, esp, ESP_BYTES));
    NEED(EVP_CipherUpdate(cipher, text, &written, text, size) && written == (int)size);
    NEED(!aead || EVP_CipherFinal_ex(cipher, text + size, &written));
    if (aead && cipher == encrypting)
        NEED(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, text + size));
    return 1;
}

static int add_esp(struct packet *p)
{
    size_t size = p->size, padding = -(size + 2) & (block_bytes - 1), front = ESP_BYTES + iv_bytes;
    for (size_t n = 1; n <= padding; n++)
        p->body[size++] = n;
    p->body[size++] = padding;
    p->body[size++] = header(p)[PROTOCOL_AT];
    reframe(p, p->body - front, front + size + esp_icv_bytes, ESP);
    put32(p->body, SPI);
    put32(p->body + 4, sequence);
    /* A counter, though CBC wants an unpredictable IV: the tape draws none in a trial either. */
    memset(p->body + ESP_BYTES, 0, iv_bytes);
    put32(p->body + ESP_BYTES, sequence);
    NEED(transform(encrypting, p->body, size));
    return aead || sign(esp_mac, p->body, front + size, p->body + front + size);
}

static int remove_esp(struct packet *p)
{
    size_t front = ESP_BYTES + iv_bytes, size = p->size - front - esp_icv_bytes;
    unsigned char *text = p->body + front;
    NEED(p->size >= front + block_bytes + esp_icv_bytes && has_spi(p->body));
    NEED(aead || is_signed(esp_mac, p->body, front + size, text + size));
    NEED(transform(decrypting, p->body, size) && text[size - 2] + 2u <= size);
    reframe(p, text, size - 2 - text[size - 2], text[size - 1]);
    return 1;
}

/* Signs or checks, with the ICV and the fields that routers change as zeros. */
static int authenticate(struct packet *p, int checking)
{
    unsigned char *ip = header(p), *icv = p->body + AH_BYTES, real[IP_BYTES], received[ICV_BYTES];
    memcpy(real, ip, IP_BYTES);
    memcpy(received, icv, ICV_BYTES);
    memset(icv, 0, ICV_BYTES);
    ip[1] = ip[6] = ip[7] = ip[8] = ip[CHECKSUM_AT] = ip[CHECKSUM_AT + 1] = 0;
    NEED(checking ? is_signed(ah_mac, ip, IP_BYTES + p->size, received)
                  : sign(ah_mac, ip, IP_BYTES + p->size, icv));
    memcpy(ip, real, IP_BYTES);
    return 1;
}

static int add_ah(struct packet *p)
{
    int inner = header(p)[PROTOCOL_AT], front = AH_BYTES + ICV_BYTES;
    reframe(p, p->body - front, front + p->size, AH);
    put32(p->body, inner << 24 | (front / 4 - 2) << 16);
    put32(p->body + 4, SPI);
    put32(p->body + 8, sequence);
    return authenticate(p, 0);
}

static int remove_ah(struct packet *p)
{
    size_t front = AH_BYTES + ICV_BYTES;
    NEED(p->size >= front && has_spi(p->body + 4) && authenticate(p, 1));
    reframe(p, p->body + front, p->size - front, p->body[0]);
    return 1;
}

static int round_trip(const unsigned char *original, size_t size)
{
    struct packet p = {slots[0] + HEADROOM_BYTES, size - IP_BYTES};
    memcpy(header(&p), original, size);
    sequence++;
    NEED(!compressing || compress_packet(&p));
    NEED(!encrypting || add_esp(&p));
    NEED(!ah_mac || add_ah(&p));
    sent_bytes[CLIENT] += IP_BYTES + p.size;
    NEED(header(&p)[PROTOCOL_AT] != AH || remove_ah(&p));
    NEED(header(&p)[PROTOCOL_AT] != ESP || remove_esp(&p));
    NEED(header(&p)[PROTOCOL_AT] != IPCOMP || decompress_packet(&p));
    NEED(IP_BYTES + p.size == size && !memcmp(header(&p), original, size));
    return 1;
}

/* A transfer's IP packets lie end to end in `packets`. */
int transfers(const unsigned char *packets, size_t size, size_t count)
{
    for (; count > 0; count--)
        for (const unsigned char *at = packets; at < packets + size; at += get16(at + LENGTH_AT))
            NEED(round_trip(at, get16(at + LENGTH_AT)));
    return 1;
}

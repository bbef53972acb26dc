/* Sessions of docs/wtls.md, with its default keys: the basic handshake or variant 3, an upload,
 * and the close. Both ends run in one thread, over two UDP sockets of the caller's. */
#include "plain.h"
#include "deflate.h"
#include "hmac.h"
#include "wtls_keys.h"
#include "wtls_records.h"
#include <openssl/rand.h>
#include <sys/socket.h>

enum {
    CLIENT_HELLO = 1,
    SERVER_HELLO,
    CERTIFICATE = 11,
    REQUEST = 13,
    DONE,
    PROOF,
    KEY_EXCHANGE,
    FINISHED = 20
};
enum { CHANGE_CIPHER_SPEC = 1, CLEAR = 0xc0, DH_KEY = 0x81 };
enum {
    ID_BYTES = 8,
    VERIFY_BYTES = 12,
    WINDOW_BYTES = 32768,
    WINDOW_RECORDS = 16,
    ROOM_BYTES = 1 << 16
};
#define AUTHORITY "\32authority.energybench.test"
#define TEXT(literal) ((struct span){(const unsigned char *)(literal), sizeof literal - 1})
#define BYTES(...)                                                                                 \
    ((struct span){(unsigned char[]){__VA_ARGS__}, sizeof((unsigned char[]){__VA_ARGS__})})

struct buffer {
    unsigned char bytes[4096];
    size_t size;
};

static struct end {
    enum role role;
    int fd;
    struct secrets secrets;
    struct direction out, in;
    EVP_PKEY *key; /* the one in its certificate */
    struct buffer certificate, transcript;
    size_t handled_bytes;    /* of the transcript: what has been sent or read */
    unsigned clear_sequence; /* of its own clear records */
    struct span unread;      /* of the last datagram */
    unsigned char session_id[ID_BYTES], outbox[ROOM_BYTES], inbox[ROOM_BYTES], content[ROOM_BYTES];
} ends[2], *const client = &ends[CLIENT], *const server = &ends[SERVER];

static EVP_PKEY *authority;
static EVP_MD_CTX *hashing;
static int basic, compressing;

/* Writing and reading messages */

static void put(struct buffer *b, struct span part)
{
    memcpy(b->bytes + b->size, part.start, part.size);
    b->size += part.size;
}

static void put_counted(struct buffer *b, struct span part)
{
    put(b, BYTES(part.size >> 8, part.size));
    put(b, part);
}

static struct span whole(const struct buffer *b)
{
    return (struct span){b->bytes, b->size};
}

static void put_message(struct end *e, int type, struct span body)
{
    put(&e->transcript, BYTES(type));
    put_counted(&e->transcript, body);
}

/* A message whose body is one counted field. */
static void put_field(struct end *e, int type, struct span field)
{
    put(&e->transcript, BYTES(type, (field.size + 2) >> 8, field.size + 2));
    put_counted(&e->transcript, field);
}

static int take(struct span *from, size_t size, struct span *part)
{
    NEED(size <= from->size);
    *part = (struct span){from->start, size};
    from->start += size, from->size -= size;
    return 1;
}

static int take_counted(struct span *from, struct span *part)
{
    return take(from, 2, part) && take(from, get16(part->start), part);
}

static int expect(struct span *from, struct span wanted)
{
    struct span found;
    return take(from, wanted.size, &found) &&
           !CRYPTO_memcmp(found.start, wanted.start, wanted.size);
}

static int take_message(struct end *e, int type, struct span *body)
{
    struct span rest = {e->transcript.bytes + e->handled_bytes,
                        e->transcript.size - e->handled_bytes};
    NEED(expect(&rest, BYTES(type)) && take_counted(&rest, body));
    e->handled_bytes = rest.start - e->transcript.bytes;
    return 1;
}

static int take_field(struct end *e, int type, struct span *field)
{
    struct span body;
    return take_message(e, type, &body) && take_counted(&body, field);
}

/* Certificates */

static struct span certificate_head(enum role subject)
{
#define HEAD(name) "\1\x80" AUTHORITY "\0\0\0\0\xff\xff\xff\xff\27" name ".energybench.test"
    return subject == CLIENT ? TEXT(HEAD("client") "\x80") : TEXT(HEAD("server") "\x81");
}

static int certify(struct end *e, struct span key)
{
    unsigned char signature[SIGNATURE_BYTES];
    struct buffer *b = &e->certificate;
    put(b, BYTES(1));
    put(b, certificate_head(e->role));
    put_counted(b, key);
    NEED(sign(authority, (struct span){b->bytes + 1, b->size - 1}, signature));
    put_counted(b, (struct span){signature, sizeof signature});
    return 1;
}

static int take_certificate(struct end *e, struct span *key)
{
    struct span rest, covered, signature;
    NEED(take_field(e, CERTIFICATE, &rest) && expect(&rest, BYTES(1)));
    covered = rest;
    NEED(expect(&rest, certificate_head(!e->role)) && take_counted(&rest, key));
    covered.size -= rest.size;
    return take_counted(&rest, &signature) && verify(authority, covered, signature);
}

/* Datagrams and flights */

static int transmit(struct end *e, size_t size)
{
    NEED(size && send(e->fd, e->outbox, size, 0) == (ssize_t)size);
    sent_bytes[e->role] += size;
    return 1;
}

static int receive(struct end *e)
{
    ssize_t size = recv(e->fd, e->inbox, ROOM_BYTES, 0);
    NEED(size > 0);
    e->unread = (struct span){e->inbox, size};
    return 1;
}

/* Adds the Finished of `writer` to the transcript, and gives it. */
static int put_finished(struct end *e, enum role writer, struct span *message)
{
    unsigned char seed[15 + MAC_BYTES], data[MAC_BYTES];
    memcpy(seed, writer == CLIENT ? "client finished" : "server finished", 15);
    NEED(EVP_DigestInit_ex(hashing, sha256, NULL) &&
         EVP_DigestUpdate(hashing, e->transcript.bytes, e->transcript.size) &&
         EVP_DigestFinal_ex(hashing, seed + 15, NULL));
    NEED(prf(e->secrets.prf, e->secrets.master, MASTER_BYTES, seed, sizeof seed, data,
             VERIFY_BYTES));
    *message = (struct span){e->transcript.bytes + e->transcript.size, 3 + VERIFY_BYTES};
    put_message(e, FINISHED, (struct span){data, VERIFY_BYTES});
    e->handled_bytes = e->transcript.size;
    return 1;
}

static unsigned char *put_clear_record(struct end *e, unsigned char *at, int type,
                                       const void *content, size_t size)
{
    at[0] = CLEAR | type;
    put16(at + 1, e->clear_sequence++);
    put16(at + 3, size);
    return mempcpy(at + 5, content, size);
}

/* Sends the messages that wait, and then perhaps ChangeCipherSpec and Finished. */
static int send_flight(struct end *e, int finished)
{
    unsigned char *at = e->outbox;
    size_t waiting_bytes = e->transcript.size - e->handled_bytes, sealed_bytes = 0;
    struct span message;
    if (waiting_bytes)
        at = put_clear_record(e, at, HANDSHAKE, e->transcript.bytes + e->handled_bytes,
                              waiting_bytes);
    e->handled_bytes = e->transcript.size;
    if (finished) {
        at = put_clear_record(e, at, CHANGE_CIPHER_SPEC, "\1", 1);
        NEED(put_finished(e, e->role, &message));
        NEED(sealed_bytes = seal(&e->out, HANDSHAKE, message.start, message.size, at));
    }
    return transmit(e, at - e->outbox + sealed_bytes);
}

static int take_clear_record(struct end *e, int type, struct span *content)
{
    return expect(&e->unread, BYTES(CLEAR | type)) && take(&e->unread, 2, content) &&
           take_counted(&e->unread, content);
}

static int receive_messages(struct end *e)
{
    struct span messages;
    NEED(receive(e) && take_clear_record(e, HANDSHAKE, &messages) && messages.size < 1500);
    put(&e->transcript, messages);
    return 1;
}

static int take_finished(struct end *e)
{
    struct span change, wanted, found = {e->content, 0};
    NEED(take_clear_record(e, CHANGE_CIPHER_SPEC, &change) && expect(&change, BYTES(1)));
    NEED(unseal(&e->in, HANDSHAKE, e->unread.start, e->unread.size, e->content, &found.size));
    NEED(put_finished(e, !e->role, &wanted) && expect(&found, wanted));
    return 1;
}

/* Handshakes */

/* What follows a hello's session id: the client's offer, or the server's choice. */
static void put_algorithms(struct buffer *b, enum role writer)
{
    if (writer == CLIENT) {
        put_counted(b, basic ? BYTES(DH_KEY, 0) : TEXT(""));
        put(b, BYTES(2, 0x80, 0x80, 1, compressing, 2, KEY_REFRESH));
    } else {
        put(b, BYTES(1, 0x80, 0x80, compressing, 2, KEY_REFRESH));
    }
}

/* In the basic handshake the server names a new session. In variant 3 the client names the old. */
static size_t id_bytes(enum role writer)
{
    return basic == (writer == SERVER) ? ID_BYTES : 0;
}

static int put_hello(struct end *e)
{
    struct buffer body;
    body.size = 0;
    NEED(RAND_bytes(e->secrets.randoms[e->role], RANDOM_BYTES) == 1);
    NEED(!basic || e == client || RAND_bytes(e->session_id, ID_BYTES) == 1);
    put(&body, BYTES(1));
    put(&body, (struct span){e->secrets.randoms[e->role], RANDOM_BYTES});
    put(&body, BYTES(id_bytes(e->role)));
    put(&body, (struct span){e->session_id, id_bytes(e->role)});
    put_algorithms(&body, e->role);
    put_message(e, e == client ? CLIENT_HELLO : SERVER_HELLO, whole(&body));
    return 1;
}

static int receive_hello(struct end *e)
{
    enum role writer = !e->role;
    struct span body, random, id;
    struct buffer algorithms;
    algorithms.size = 0;
    put_algorithms(&algorithms, writer);
    NEED(receive_messages(e) && take_message(e, e == server ? CLIENT_HELLO : SERVER_HELLO, &body));
    NEED(expect(&body, BYTES(1)) && take(&body, RANDOM_BYTES, &random) &&
         expect(&body, BYTES(id_bytes(writer))));
    NEED(take(&body, id_bytes(writer), &id) && expect(&body, whole(&algorithms)));
    memcpy(e->secrets.randoms[writer], random.start, RANDOM_BYTES);
    if (basic)
        memcpy(e->session_id, id.start, id.size);
    return basic || !CRYPTO_memcmp(e->session_id, id.start, id.size);
}

static int derive_master(struct end *e, EVP_PKEY *key, struct span share)
{
    unsigned char secret[SHARE_BYTES], master[MAC_BYTES],
        seed[13 + 2 * RANDOM_BYTES] = "master secret";
    memcpy(seed + 13, e->secrets.randoms, 2 * RANDOM_BYTES);
    NEED(agree(key, share, secret) &&
         prf(e->secrets.prf, secret, SHARE_BYTES, seed, sizeof seed, master, MASTER_BYTES));
    memcpy(e->secrets.master, master, MASTER_BYTES);
    return 1;
}

static int prove_client(void)
{
    unsigned char share[SHARE_BYTES], proof[SIGNATURE_BYTES];
    struct span server_share, request, done;
    EVP_PKEY *key;
    NEED(take_certificate(client, &server_share) && take_field(client, REQUEST, &request));
    NEED(expect(&request, TEXT(AUTHORITY)) && take_message(client, DONE, &done) &&
         (key = new_share(share)));
    put_field(client, CERTIFICATE, whole(&client->certificate));
    put_field(client, KEY_EXCHANGE, (struct span){share, sizeof share});
    NEED(sign(client->key, whole(&client->transcript), proof) &&
         derive_master(client, key, server_share));
    put_field(client, PROOF, (struct span){proof, sizeof proof});
    EVP_PKEY_free(key);
    return 1;
}

static int check_client(void)
{
    struct span encoded, share, proof;
    NEED(take_certificate(server, &encoded) && take_field(server, KEY_EXCHANGE, &share));
    struct span covered = {server->transcript.bytes, server->handled_bytes};
    EVP_PKEY *key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &encoded.start, encoded.size);
    NEED(key && take_field(server, PROOF, &proof) && verify(key, covered, proof));
    EVP_PKEY_free(key);
    return derive_master(server, server->key, share);
}

static int shake_hands(void)
{
    for (struct end *e = ends; e < ends + 2; e++)
        e->transcript.size = e->handled_bytes = e->clear_sequence = e->out.sequence =
            e->in.sequence = 0;
    NEED(put_hello(client) && send_flight(client, 0));
    NEED(receive_hello(server) && put_hello(server));
    if (!basic) { /* both keep the master secret that they began with */
        NEED(send_flight(server, 1));
        NEED(receive_hello(client) && take_finished(client) && send_flight(client, 1));
        return receive(server) && take_finished(server);
    }
    put_field(server, CERTIFICATE, whole(&server->certificate));
    put_field(server, REQUEST, TEXT(AUTHORITY));
    put_message(server, DONE, TEXT(""));
    NEED(send_flight(server, 0));
    NEED(receive_hello(client) && prove_client() && send_flight(client, 1));
    NEED(receive_messages(server) && check_client() && take_finished(server) &&
         send_flight(server, 1));
    return receive(client) && take_finished(client);
}

/* Data */

static int send_record(struct end *e, int type, struct span content)
{
    return transmit(e, seal(&e->out, type, content.start, content.size, e->outbox));
}

static int receive_record(struct end *e, int type, struct span *content)
{
    content->start = e->content;
    return receive(e) &&
           unseal(&e->in, type, e->unread.start, e->unread.size, e->content, &content->size);
}

/* For acknowledgements and alerts. */
static int tell(struct end *e, int type, struct span content)
{
    struct span found;
    NEED(send_record(e, type, content) && receive_record(&ends[!e->role], type, &found));
    return expect(&found, content) && !found.size;
}

static int upload_window(struct span window, size_t record_bytes)
{
    static unsigned char scratch[ROOM_BYTES];
    struct span block;
    for (struct span rest = window; rest.size;) {
        NEED(take(&rest, MIN(rest.size, record_bytes), &block));
        if (compressing)
            block = (struct span){
                scratch, zlib_block(&deflating, block.start, block.size, scratch, ROOM_BYTES)};
        NEED(send_record(client, DATA, block));
    }
    for (size_t left = window.size; left; left -= block.size) {
        NEED(receive_record(server, DATA, &block));
        if (compressing)
            block.size = zlib_block(&inflating, block.start, block.size, scratch, record_bytes);
        NEED(block.size == MIN(left, record_bytes));
    }
    return 1;
}

int sessions(const unsigned char *payload, size_t size, size_t record_bytes, size_t count)
{
    size_t window_bytes = MIN(WINDOW_BYTES / record_bytes, WINDOW_RECORDS) * record_bytes;
    for (; count > 0; count--) {
        NEED(shake_hands());
        for (size_t at = 0; at < size; at += window_bytes) {
            NEED(!at || tell(server, DATA, TEXT("")));
            NEED(upload_window((struct span){payload + at, MIN(size - at, window_bytes)},
                               record_bytes));
        }
        NEED(tell(client, ALERT, BYTES(2, 0)) && tell(server, ALERT, BYTES(2, 0)));
    }
    return 1;
}

static int make_certificates(void)
{
    unsigned char share[SHARE_BYTES], *encoded = NULL;
    NEED((authority = EVP_RSA_gen(2048)) && (client->key = EVP_RSA_gen(2048)) &&
         (server->key = new_share(share)));
    int encoded_bytes = i2d_PublicKey(client->key, &encoded);
    NEED(encoded_bytes > 0 && certify(client, (struct span){encoded, encoded_bytes}));
    return certify(server, (struct span){share, sizeof share});
}

int start(int client_fd, int server_fd, int is_basic, int compress)
{
    client->fd = client_fd, server->fd = server_fd, server->role = SERVER;
    basic = is_basic, compressing = compress;
    for (struct end *e = ends; e < ends + 2; e++) {
        NEED(e->secrets.prf = new_hmac("SHA256", e->secrets.master, MASTER_BYTES));
        NEED(start_direction(&e->out, &e->secrets, e->role, 0) &&
             start_direction(&e->in, &e->secrets, !e->role, 1));
    }
    NEED((hashing = EVP_MD_CTX_new()) && start_public_keys() && start_zlib(5, 15, 5));
    return !basic || make_certificates();
}

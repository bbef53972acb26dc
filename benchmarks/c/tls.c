/* Handshakes, records and transfers as a plain C program would loop over them, both ends in one
 * thread. The caller hands in the product's own contexts, so that only the harness differs. */
#include "plain.h"
#include "tcp.h"
#include <openssl/ssl.h>

#define HOST "server.energybench.test"
enum { RECORD_BYTES = 16384, PAIR_BYTES = 1 << 18, MOST_TURNS = 1000000 };

static SSL_CTX *contexts[2];
static SSL_SESSION *session; /* to resume, or NULL */
static BIO *pair[2];         /* the link, unless there is a listener */
static unsigned char plain[RECORD_BYTES], opened[RECORD_BYTES];

struct connection {
    SSL *ssl[2];
    int fd[2];
};

int use_contexts(SSL_CTX *client, SSL_CTX *server)
{
    contexts[CLIENT] = client, contexts[SERVER] = server;
    NEED(BIO_new_bio_pair(&pair[CLIENT], PAIR_BYTES, &pair[SERVER], PAIR_BYTES));
    return 1;
}

static int open_tcp(int fd[2])
{
    NEED(dial(&fd[CLIENT]) && (fd[SERVER] = accept(listener, NULL, NULL)) >= 0);
    return 1;
}

static int close_tcp(int fd[2])
{
    NEED(close(fd[SERVER]) == 0 && close_after_server(fd[CLIENT]));
    return 1;
}

static int advance(SSL *ssl, int (*step)(SSL *), int *done)
{
    if (!*done) {
        int result = step(ssl);
        NEED((*done = result == 1) || SSL_want_read(ssl));
    }
    return 1;
}

static int shake_hands(struct connection *c)
{
    int over_tcp = listener >= 0, done[2] = {0};
    NEED(!over_tcp || open_tcp(c->fd));
    for (int role = CLIENT; role <= SERVER; role++) {
        NEED(c->ssl[role] = SSL_new(contexts[role]));
        if (over_tcp) {
            NEED(SSL_set_fd(c->ssl[role], c->fd[role]) && BIO_socket_nbio(c->fd[role], 1));
        } else {
            BIO_up_ref(pair[role]);
            SSL_set_bio(c->ssl[role], pair[role], pair[role]);
        }
    }
    NEED(SSL_set_tlsext_host_name(c->ssl[CLIENT], HOST));
    NEED(!session || SSL_set_session(c->ssl[CLIENT], session));
    for (int turn = 0; !done[CLIENT] || !done[SERVER]; turn++) /* loopback may deliver late */
        NEED(turn < MOST_TURNS && advance(c->ssl[CLIENT], SSL_connect, &done[CLIENT]) &&
             advance(c->ssl[SERVER], SSL_accept, &done[SERVER]));
    NEED(!over_tcp || (BIO_socket_nbio(c->fd[CLIENT], 0) && BIO_socket_nbio(c->fd[SERVER], 0)));
    NEED(SSL_session_reused(c->ssl[CLIENT]) == (session != NULL));
    return 1;
}

static int say_goodbye(SSL *client, SSL *server)
{
    NEED(SSL_shutdown(client) == 0 && SSL_read(server, opened, 1) == 0);
    NEED(SSL_shutdown(server) == 1 && SSL_read(client, opened, 1) == 0);
    return 1;
}

/* The pair outlives its connections and keeps count. A socket's BIO counts one connection. */
static void count_bytes(struct connection *c)
{
    for (int role = CLIENT; role <= SERVER; role++)
        sent_bytes[role] =
            (listener >= 0 ? sent_bytes[role] : 0) + BIO_number_written(SSL_get_wbio(c->ssl[role]));
}

static int hang_up(struct connection *c)
{
    count_bytes(c);
    SSL_free(c->ssl[SERVER]);
    SSL_free(c->ssl[CLIENT]);
    return listener < 0 || close_tcp(c->fd);
}

static int carry(SSL *sender, SSL *receiver, int size)
{
    return SSL_write(sender, plain, size) == size && SSL_read(receiver, opened, size) == size;
}

/* From now on, every connection resumes this one. */
int first_session(void)
{
    struct connection c;
    NEED(shake_hands(&c) && say_goodbye(c.ssl[CLIENT], c.ssl[SERVER]));
    NEED(session = SSL_get1_session(c.ssl[CLIENT]));
    return hang_up(&c);
}

/* Each downloads `size` bytes. With none, it is a handshake alone. */
int connections(size_t size, size_t count)
{
    for (struct connection c; count > 0; count--) {
        NEED(shake_hands(&c));
        for (size_t at = 0; at < size; at += RECORD_BYTES)
            NEED(carry(c.ssl[SERVER], c.ssl[CLIENT], MIN(size - at, RECORD_BYTES)));
        NEED(say_goodbye(c.ssl[CLIENT], c.ssl[SERVER]) && hang_up(&c));
    }
    return 1;
}

int connections_without_tls(size_t size, size_t count)
{
    for (int fd[2]; count > 0; count--) {
        NEED(open_tcp(fd));
        for (size_t at = 0; at < size; at += RECORD_BYTES) {
            ssize_t piece = MIN(size - at, RECORD_BYTES);
            NEED(send(fd[SERVER], plain, piece, 0) == piece);
            NEED(recv(fd[CLIENT], opened, piece, MSG_WAITALL) == piece);
            sent_bytes[SERVER] += piece;
        }
        NEED(close_tcp(fd));
    }
    return 1;
}

static struct connection lasting;

int open_for_records(void)
{
    NEED(shake_hands(&lasting));
    count_bytes(&lasting);
    return 1;
}

int records(size_t size, size_t count)
{
    for (; count > 0; count--)
        NEED(carry(lasting.ssl[CLIENT], lasting.ssl[SERVER], size));
    count_bytes(&lasting);
    return 1;
}

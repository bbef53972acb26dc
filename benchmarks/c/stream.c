/* Uploads over TCP, each on a connection of its own: the socket loop of the kernel's IPsec stack.
 */
#include "plain.h"
#include "tcp.h"

enum { CHUNK_BYTES = 1 << 16 };

/* Runs in a thread of its own, until the listener is shut down. */
int serve(size_t size)
{
    static unsigned char room[CHUNK_BYTES];
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        size_t total = 0;
        for (ssize_t got; total < size && (got = recv(fd, room, sizeof room, 0)) > 0;)
            total += got;
        NEED(close(fd) == 0 && total == size);
    }
    return 1;
}

int uploads(const unsigned char *payload, size_t size, size_t count)
{
    for (int fd; count > 0; count--) {
        NEED(dial(&fd));
        for (size_t at = 0; at < size; at += CHUNK_BYTES) {
            ssize_t piece = MIN(size - at, CHUNK_BYTES);
            NEED(send(fd, payload + at, piece, MSG_NOSIGNAL | (at + piece < size ? MSG_MORE : 0)) ==
                 piece);
        }
        NEED(close_after_server(fd));
    }
    return 1;
}

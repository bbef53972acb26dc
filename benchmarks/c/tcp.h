/* TCP connections to a listener of the caller's. They block, and have no time-outs. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

static int listener = -1;
static struct sockaddr_in listener_address;

int use_listener(int fd)
{
    socklen_t length = sizeof listener_address;
    listener = fd;
    NEED(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    NEED(getsockname(fd, (struct sockaddr *)&listener_address, &length) == 0);
    return 1;
}

static int dial(int *fd)
{
    NEED((*fd = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
    NEED(setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    NEED(connect(*fd, (struct sockaddr *)&listener_address, sizeof listener_address) == 0);
    return 1;
}

/* The server closes first, so that TIME_WAIT holds none of the client's ports. */
static int close_after_server(int fd)
{
    NEED(recv(fd, &(char){0}, 1, 0) == 0 && close(fd) == 0);
    return 1;
}

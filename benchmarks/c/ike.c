/* The least client of strongSwan's vici protocol that sets associations up and rekeys them. */
#include "plain.h"
#include <stdio.h>
#include <sys/socket.h>

#define NAME "energybench"
#define WAITING "timeout", "30000", "loglevel", "-1"
#define FIELDS(...) ((const char *[]){__VA_ARGS__, NULL})
#define FIND(from, text) memmem(from, packet + packet_bytes - (from), text, sizeof text - 1)

enum { REQUEST = 0, RESPONSE = 1, REGISTER = 3, CONFIRM = 5, EVENT = 7, KEY_VALUE = 3 };

static int charon;
static unsigned char packet[1 << 14]; /* the last that was received */
static size_t packet_bytes;
static const char *id_key;
static char selector[16], selected[16] = NAME; /* the association that is rekeyed next */

int use_socket(int fd)
{
    charon = fd;
    return 1;
}

static unsigned char *put_name(unsigned char *at, int type, const char *name)
{
    at[0] = type, at[1] = strlen(name);
    return mempcpy(at + 2, name, at[1]);
}

/* `fields` are keys and values in turn. */
static int say(int type, const char *name, const char **fields)
{
    unsigned char out[256] = {0}, *at = put_name(out + 4, type, name);
    for (; *fields; fields += 2) {
        at = put_name(at, KEY_VALUE, fields[0]);
        put16(at, strlen(fields[1]));
        at = mempcpy(at + 2, fields[1], get16(at));
    }
    put16(out + 2, at - out - 4);
    NEED(send(charon, out, at - out, MSG_NOSIGNAL) == at - out);
    return 1;
}

static int hear(void)
{
    NEED(recv(charon, packet, 4, MSG_WAITALL) == 4 && !get16(packet));
    NEED((packet_bytes = get16(packet + 2)) <= sizeof packet);
    NEED(recv(charon, packet, packet_bytes, MSG_WAITALL) == (ssize_t)packet_bytes);
    return 1;
}

static int is_success(void)
{
    return packet[0] == RESPONSE && FIND(packet, "\3\7success\0\3yes");
}

static int initiate(void)
{
    NEED(say(REQUEST, "initiate", FIELDS("child", NAME, WAITING)) && hear() && is_success());
    return 1;
}

int setups(size_t count)
{
    for (; count > 0; count--)
        NEED(initiate() && say(REQUEST, "terminate", FIELDS("ike", NAME, WAITING)) && hear() &&
             is_success());
    return 1;
}

/* `kind` is "ike" or "child". */
int start_rekeying(const char *kind)
{
    int is_ike = !strcmp(kind, "ike");
    snprintf(selector, sizeof selector, "%s", kind);
    id_key = is_ike ? "ike-id" : "child-id";
    NEED(initiate() && say(REGISTER, is_ike ? "ike-rekey" : "child-rekey", FIELDS(NULL)));
    NEED(hear() && packet[0] == CONFIRM);
    return 1;
}

static int select_new_association(void)
{
    unsigned char *at = FIND(packet, "\1\3new");
    NEED(at && (at = FIND(at, "\3\10uniqueid")));
    snprintf(selector, sizeof selector, "%s", id_key);
    snprintf(selected, sizeof selected, "%.*s", (int)get16(at + 10), at + 12);
    return 1;
}

int rekeys(size_t count)
{
    for (; count > 0; count--) {
        NEED(say(REQUEST, "rekey", FIELDS(selector, selected)));
        for (int heard = 0; heard < 2; heard++) /* the response and the event, in either order */
            NEED(hear() && (packet[0] == EVENT ? select_new_association() : is_success()));
    }
    return 1;
}

/* What the plain C loops share. Each function returns 0 if a call failed; see plain.py. */
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum role { CLIENT, SERVER };

const char *failure;    /* the first condition that did not hold */
uint64_t sent_bytes[2]; /* by role, so far */

#define NEED(condition)                                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            failure = failure ? failure : #condition;                                              \
            return 0;                                                                              \
        }                                                                                          \
    } while (0)

#define MIN(a, b) ((a) < (b) ? (a) : (b))

static inline void put16(unsigned char *at, size_t value)
{
    at[0] = value >> 8, at[1] = value;
}

static inline size_t get16(const unsigned char *at)
{
    return at[0] << 8 | at[1];
}

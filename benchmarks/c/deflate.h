/* Raw DEFLATE, each block on its own. */
#define ZLIB_CONST
#include <zlib.h>

static z_stream deflating, inflating;

int start_zlib(int level, int window_bits, int memory_level)
{
    NEED(deflateInit2(&deflating, level, Z_DEFLATED, -window_bits, memory_level,
                      Z_DEFAULT_STRATEGY) == Z_OK);
    NEED(inflateInit2(&inflating, -15) == Z_OK);
    return 1;
}

/* Compresses or decompresses, as the stream is made for, and returns the length of the result. */
static size_t zlib_block(z_stream *z, const unsigned char *from, size_t size, unsigned char *to,
                         size_t room)
{
    NEED((z == &inflating ? inflateReset(z) : deflateReset(z)) == Z_OK);
    z->next_in = from, z->avail_in = size;
    z->next_out = to, z->avail_out = room;
    NEED((z == &inflating ? inflate(z, Z_FINISH) : deflate(z, Z_FINISH)) == Z_STREAM_END);
    return z->total_out;
}

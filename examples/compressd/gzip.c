#include "gzip.h"

#include <event2/buffer.h>
#include <zlib.h>

enum {
    STEP = 16 * 1024,             /* bytes between looks at the job's status */
    GZIP_WINDOW = MAX_WBITS + 16, /* how zlib is asked for the gzip format */
    MEMORY_LEVEL = 8              /* zlib's default */
};

int gzip(rp_ctx *ctx, struct evbuffer *input, struct evbuffer *output, int level)
{
    z_stream stream = {0};
    if (deflateInit2(&stream, level, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return RP_ENOMEM;

    unsigned char in[STEP], out[STEP];
    int result = RP_OK, state = Z_OK;
    while (state != Z_STREAM_END && result == RP_OK) {
        if (stream.avail_in == 0) {
            stream.next_in = in;
            stream.avail_in = evbuffer_remove(input, in, sizeof in);
        }
        stream.next_out = out;
        stream.avail_out = sizeof out;
        state = deflate(&stream, evbuffer_get_length(input) ? Z_NO_FLUSH : Z_FINISH);
        result = evbuffer_add(output, out, sizeof out - stream.avail_out) ? RP_ENOMEM : rp_ctx_status(ctx);
    }
    deflateEnd(&stream);
    return result;
}

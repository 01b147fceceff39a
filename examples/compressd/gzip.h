/* The job. It runs on a worker, and touches nothing of the event loop's. */
#ifndef COMPRESSD_GZIP_H
#define COMPRESSD_GZIP_H

#include <ringpool/ringpool.h>

struct evbuffer;

/* Moves `input` to `output`, compressed. Returns RP_OK, RP_ENOMEM, or the job's status once that changes. */
int gzip(rp_ctx *ctx, struct evbuffer *input, struct evbuffer *output, int level);

#endif

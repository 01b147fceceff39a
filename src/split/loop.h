/* Parallel loops. */
#ifndef RP_SPLIT_LOOP_H
#define RP_SPLIT_LOOP_H

#include <ringpool/forkjoin.h>

struct loop_request {
    size_t count, grain;
    rp_range_fn fn;
    void *arg;
};

/* Splits the context's attempt. It is an rp_job_fn, whose argument is the request. */
int rp_loop_run(rp_ctx *ctx, void *arg);

#endif

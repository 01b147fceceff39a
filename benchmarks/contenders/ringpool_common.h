/* Shared by the programs that measure ringpool. */
#ifndef BENCH_RINGPOOL_COMMON_H
#define BENCH_RINGPOOL_COMMON_H

#include "contender.h"

#include <ringpool/ringpool.h>

static inline void check(int result)
{
    if (result != RP_OK)
        bench_fail("ringpool: %s", rp_strerror(result));
}

static inline int run_job(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    bench_job(arg);
    return 0;
}

#endif

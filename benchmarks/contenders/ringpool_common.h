/* Shared by the programs that measure ringpool. */
#ifndef BENCH_RINGPOOL_COMMON_H
#define BENCH_RINGPOOL_COMMON_H

#include "contender.h"

#include <ringpool/ringpool.h>

/* The pool that ringpool.c makes. */
extern rp_pool *contender_pool;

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

static inline rp_pool *create_pool(rp_config config, bool unordered)
{
#ifdef BENCH_RELEASE_0_1
    if (unordered)
        bench_skip("needs ringpool 0.2");
#else
    config.unordered = unordered;
#endif
    rp_pool *pool;
    check(rp_pool_create(&pool, &config));
    return pool;
}

#endif

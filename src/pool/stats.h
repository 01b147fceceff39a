/* Summing a pool's counters. */
#ifndef RP_POOL_STATS_H
#define RP_POOL_STATS_H

#include "pool/pool.h"

#include <ringpool/stats.h>

struct distribution {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t sum_us, sum_spare_ns;
};

struct snapshot {
    rp_stats stats;
    uint64_t workers, threads, paused, longest_ns; /* as wide as the other numbers */
    struct distribution waited, ran;               /* with `timing` */
};

/* The pool must pass pool_check(). */
void rp_pool_snapshot(rp_pool *pool, struct snapshot *snapshot);

#endif

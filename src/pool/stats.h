/* Summing a pool's counters. */
#ifndef RP_POOL_STATS_H
#define RP_POOL_STATS_H

#include "pool/state.h"

#include <ringpool/stats.h>

struct distribution {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t sum_us, sum_spare_ns;
};

struct snapshot {
    rp_stats stats;
    struct distribution waited, ran; /* with `timing` */
};

/* All zeros for a pool that cannot be used. */
void rp_pool_snapshot(rp_pool *pool, struct snapshot *snapshot);

#endif

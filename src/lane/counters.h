/* What one thread has done in one pool. Only that thread writes them, and anyone may sum them. */
#ifndef RP_LANE_COUNTERS_H
#define RP_LANE_COUNTERS_H

#include "sys/atomic.h"

enum {
    HISTOGRAM_BUCKETS = 17
};

struct counters {
    word submitted, started, succeeded;
    word failed; /* after running: discards are apart */
    word discarded, panics, retries, rejected, merged;
};

struct histogram {
    word buckets[HISTOGRAM_BUCKETS];
    word sum_us, sum_spare_ns; /* nanoseconds alone would wrap within weeks of a million waiting jobs */
};

struct histograms {
    alignas(CACHE_LINE) struct histogram waited;
    struct histogram ran;
};

/* The release pairs with the acquire of whoever sums: what was counted has happened. */
ALWAYS_INLINE void counter_add(word *counter, uint64_t amount)
{
    own_add_release(counter, amount);
}

/* A bucket's upper bound: 1 us, 5 us, 10 us, ... 50 s. The last bucket has none. */
static inline int64_t histogram_bound_ns(int bucket)
{
    int64_t bound = bucket % 2 ? 5000 : 1000;
    for (int decade = 0; decade < bucket / 2; decade++)
        bound *= 10;
    return bound;
}

static inline void histogram_add(struct histogram *histogram, int64_t ns)
{
    int bucket = 0;
    while (bucket < HISTOGRAM_BUCKETS - 1 && ns > histogram_bound_ns(bucket))
        bucket++;
    counter_add(&histogram->buckets[bucket], 1);
    counter_add(&histogram->sum_us, (uint64_t)ns / 1000);
    counter_add(&histogram->sum_spare_ns, (uint64_t)ns % 1000);
}

#endif

/* What one thread has done in one pool. Only that thread writes them, and anyone may sum them. */
#ifndef RP_LANE_COUNTERS_H
#define RP_LANE_COUNTERS_H

#include "sys/atomic.h"

#include <ringpool/job.h>

enum {
    HISTOGRAM_BUCKETS = 17
};

struct counters {
    word submitted, started, succeeded;
    word failed; /* after running: discards are apart */
    word discarded, panics, retries, rejected, merged;
    word readmitted; /* jobs that it sent back to wait, each of which ended an admission and began another */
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

ALWAYS_INLINE void count_ending(struct counters *counters, rp_end end)
{
    if (likely(end == RP_END_SUCCEEDED))
        counter_add(&counters->succeeded, 1);
    else
        counter_add(end == RP_END_DISCARDED ? &counters->discarded : &counters->failed, 1);
}

/* A bucket's upper bound. The last bucket has none. */
static inline int64_t histogram_bound_ns(int bucket)
{
    static const int64_t bounds_us[HISTOGRAM_BUCKETS - 1] = {
        1,     5,     10,     50,     100,     500,     1000,     5000,
        10000, 50000, 100000, 500000, 1000000, 5000000, 10000000, 50000000};
    return bounds_us[bucket] * 1000;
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

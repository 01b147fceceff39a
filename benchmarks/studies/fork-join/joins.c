/* Recursions. Every contender runs the same compiled quicksort. */
#include "split.h"
#include "timing.h"

#include <stdlib.h>

enum {
    FIB_32 = 2178309,
    FIB_32_JOINS = 3524577 /* one less than the 33rd number */
};

static void run_fib(void)
{
    require(split_fib(32) == FIB_32, "the result is right");
}

CASE(fib)
{
    title("fib(32), a join at every level");
    report("time for each join", mean_ns(run_fib) / FIB_32_JOINS, "ns");
}

enum {
    SORTED_INTS = 5000000,
    SMALLEST_SPLIT = 4096 /* sorting this many takes some 200 µs, which hides any contender's join */
};

/* Hoare's partition, around the middle element. The span has at least two, and neither side is empty. */
static uint32_t *partition(struct span span)
{
    uint32_t pivot = span.begin[(span.end - span.begin - 1) / 2];
    for (uint32_t *low = span.begin, *high = span.end - 1;; low++, high--) {
        while (*low < pivot)
            low++;
        while (*high > pivot)
            high--;
        if (low >= high)
            return high + 1;
        uint32_t swapped = *low;
        *low = *high;
        *high = swapped;
    }
}

__attribute__((noinline)) static int sort_serially(struct rp_ctx *ctx, void *arg)
{
    for (struct span span = *(struct span *)arg; span.end - span.begin > 1;) {
        struct span left = {span.begin, partition(span)};
        sort_serially(ctx, &left);
        span.begin = left.end;
    }
    return 0;
}

static int sort(struct rp_ctx *ctx, void *arg)
{
    const struct span *span = arg;
    if (span->end - span->begin < SMALLEST_SPLIT)
        return sort_serially(ctx, arg);
    uint32_t *middle = partition(*span);
    split_join(ctx, sort, &(struct span){span->begin, middle}, &(struct span){middle, span->end});
    return 0;
}

static double time_sort(bool in_parallel)
{
    uint32_t *ints = bench_allocate(SORTED_INTS, sizeof *ints);
    uint64_t difference = 0;
    for (uint64_t i = 0; i < SORTED_INTS; i++) {
        ints[i] = (uint32_t)mix(i);
        difference += mix(ints[i]);
    }
    struct span all = {ints, ints + SORTED_INTS};
    int64_t begin = now_ns();
    if (in_parallel)
        split_enter(sort, &all);
    else
        sort_serially(NULL, &all);
    int64_t took = now_ns() - begin;
    for (int i = 0; i < SORTED_INTS; i++) {
        require(i == 0 || ints[i - 1] <= ints[i], "the result is in order");
        difference -= mix(ints[i]);
    }
    require(difference == 0, "the result has the same numbers");
    free(ints);
    return (double)took;
}

CASE(quicksort)
{
    title("quicksort of 5 million ints");
    start_once();
    double serial_ns = time_sort(false);
    report_speed_up(serial_ns, time_sort(true));
}

/* The fork-join cases. Every contender runs the same compiled loop bodies and the same quicksort. */
#include "split.h"
#include "study.h"

#include <stdalign.h>
#include <stdlib.h>

#define MEASURE_NS (100 * MS)

static void start_once(void)
{
    static bool started;
    if (!started) {
        split_start(usable_cpus());
        split_fib(15); /* Some contenders start their threads at the first split. */
    }
    started = true;
}

/* Repeats the call for a while, and returns its mean time. The clock is read too seldom to count. */
static double mean_ns(void (*call)(void))
{
    start_once();
    int64_t calls = 0, begin = now_ns(), took = 0;
    for (; took < MEASURE_NS; took = now_ns() - begin)
        for (int64_t end = calls + calls / 4 + 1; calls < end; calls++)
            call();
    return (double)took / (double)calls;
}

static void report_speed_up(double serial_ns, double split_ns)
{
    report("time", split_ns / MS, "ms");
    report("speed-up", serial_ns / split_ns, "x");
}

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
    MOST_FLOATS = 100000
};

static struct {
    alignas(CACHE_PAIR) float x[MOST_FLOATS];
    alignas(CACHE_PAIR) float y[MOST_FLOATS];
    alignas(CACHE_PAIR) size_t count;
    float a;
    alignas(CACHE_PAIR) int64_t calls;
} vectors;

static int saxpy_range(struct rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)ctx, (void)arg;
    float a = vectors.a;
    for (size_t i = begin; i < end; i++)
        vectors.y[i] += a * vectors.x[i];
    return 0;
}

static void run_saxpy(void)
{
    split_loop(vectors.count, true, saxpy_range, NULL);
    vectors.calls++;
}

/* Each call adds 1 to each y. A float counts exactly to 16 million, far more calls than there is time for. */
static void measure_saxpy(size_t count)
{
    title("saxpy of %zu floats from an outside thread", count);
    vectors.count = count;
    vectors.a = 2;
    vectors.calls = 0;
    for (size_t i = 0; i < count; i++) {
        vectors.x[i] = 0.5F;
        vectors.y[i] = 0;
    }
    double ns = mean_ns(run_saxpy);
    for (size_t i = 0; i < count; i++)
        require(vectors.y[i] == (float)vectors.calls, "each call covers each index once");
    report("time", ns / US, "µs");
}

CASE(saxpy)
{
    measure_saxpy(1000);
    measure_saxpy(MOST_FLOATS);
}

enum {
    TRIANGLE_ROWS = 4000 /* about 20 ms of work */
};

/* It is never inlined, so that the serial run times the same code. */
__attribute__((noinline)) static int triangle_range(struct rp_ctx *ctx, void *sum, size_t begin, size_t end)
{
    (void)ctx;
    uint64_t total = 0;
    for (size_t i = begin; i < end; i++) {
        uint64_t x = i;
        for (size_t step = 0; step < i; step++)
            x = mix(x);
        total += x;
    }
    *(_Atomic uint64_t *)sum += total;
    return 0;
}

static _Atomic uint64_t serial_sum;

static void run_triangle_serially(void)
{
    serial_sum = 0;
    triangle_range(NULL, &serial_sum, 0, TRIANGLE_ROWS);
}

static void run_triangle(void)
{
    _Atomic uint64_t sum = 0;
    split_loop(TRIANGLE_ROWS, false, triangle_range, &sum);
    require(sum == serial_sum, "the sum is that of the serial loop");
}

CASE(triangle)
{
    title("a loop in which index i costs i");
    double serial_ns = mean_ns(run_triangle_serially);
    report_speed_up(serial_ns, mean_ns(run_triangle));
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

/* Parallel loops. Every contender runs the same compiled bodies. */
#include "split.h"
#include "timing.h"

#include <stdalign.h>

/* A serial run then times the same code, and no contender's link gives it a luckier place in a line. */
#define BODY __attribute__((noinline, aligned(64)))

enum {
    MOST_FLOATS = 1000000,
    GAP_NS = 100000 /* long enough for a worker that spins only briefly to fall asleep */
};

static struct {
    alignas(CACHE_PAIR) float x[MOST_FLOATS];
    alignas(CACHE_PAIR) float y[MOST_FLOATS];
    alignas(CACHE_PAIR) size_t count;
    float a;
    alignas(CACHE_PAIR) int64_t calls;
} vectors;

BODY static int saxpy_range(struct rp_ctx *ctx, void *arg, size_t begin, size_t end)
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

static void prepare_saxpy(size_t count)
{
    start_once();
    vectors.count = count;
    vectors.a = 2;
    vectors.calls = 0;
    for (size_t i = 0; i < count; i++) {
        vectors.x[i] = 0.5F;
        vectors.y[i] = 0;
    }
}

/* Each call adds 1 to each y. A float counts exactly to 16 million, far more calls than there is time for. */
static void report_saxpy(double ns)
{
    for (size_t i = 0; i < vectors.count; i++)
        require(vectors.y[i] == (float)vectors.calls, "each call covers each index once");
    report("time", ns / US, "µs");
}

CASE(saxpy)
{
    for (size_t count = 1000; count <= MOST_FLOATS; count *= 10) {
        title("saxpy of %zu floats from an outside thread", count);
        prepare_saxpy(count);
        report_saxpy(mean_ns(run_saxpy));
    }
}

/* The caller is busy with something else between loops, and only the loops are timed. */
CASE(saxpy_with_gaps)
{
    for (size_t count = MOST_FLOATS / 10; count <= MOST_FLOATS; count *= 10) {
        title("saxpy of %zu floats, with %d µs between loops", count, (int)(GAP_NS / US));
        prepare_saxpy(count);
        struct stopwatch stopwatch = start_stopwatch();
        int64_t in_loops = 0;
        for (int64_t end = now_ns() + MEASURE_NS; now_ns() < end;) {
            spin_ns(GAP_NS);
            int64_t begin = now_ns();
            run_saxpy();
            in_loops += now_ns() - begin;
        }
        stopwatch = read_stopwatch(stopwatch);
        report_saxpy((double)in_loops / (double)vectors.calls);
        report_cpu(stopwatch);
    }
}

enum {
    ROW_FLOATS = 10000
};

BODY static int saxpy_in_row(struct rp_ctx *ctx, void *row, size_t begin, size_t end)
{
    size_t first = *(size_t *)row * ROW_FLOATS;
    return saxpy_range(ctx, NULL, first + begin, first + end);
}

static int loop_in_each_row(struct rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)ctx, (void)arg;
    for (size_t row = begin; row < end; row++)
        split_loop(ROW_FLOATS, true, saxpy_in_row, &row);
    return 0;
}

static void run_rows(void)
{
    split_loop(vectors.count / ROW_FLOATS, true, loop_in_each_row, NULL);
    vectors.calls++;
}

CASE(nested)
{
    title("saxpy of %d rows of %d floats, a loop in a loop", MOST_FLOATS / ROW_FLOATS, ROW_FLOATS);
    prepare_saxpy(MOST_FLOATS);
    report_saxpy(mean_ns(run_rows));
}

enum {
    TRIANGLE_ROWS = 4000 /* about 20 ms of work */
};

BODY static int triangle_range(struct rp_ctx *ctx, void *sum, size_t begin, size_t end)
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

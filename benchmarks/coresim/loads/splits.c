/* Fork-join: how near one job that splits comes to keeping every worker busy. */
#include "load.h"
#include "ringpool_common.h"

#include <stdio.h>

enum {
    SPLIT_NS = 1000000, /* the work in a loop; and in a long loop or fib, for each worker */
    WARM_NS = 600000,   /* splits are repeated, back to back, for this long before they count */
    MEASURE_NS = 1000000,
};

/* Each worker counts the indexes that it covered, on lines of its own. */
static struct {
    alignas(2 * CACHE_PAIR) int64_t indexes;
} covered[MOST_THREADS];

struct fib {
    int depth;
    int64_t leaves;
};

static int fib(rp_ctx *ctx, void *arg)
{
    struct fib *node = arg;
    if (node->depth < 2) {
        sim_work(load.job_ns);
        node->leaves = 1;
        return 0;
    }
    struct fib left = {node->depth - 1, 0}, right = {node->depth - 2, 0};
    int result = rp_join(ctx, fib, &left, fib, &right);
    node->leaves = left.leaves + right.leaves;
    return result;
}

/* Runs the smallest tree with at least that many leaves, and returns how many it has. */
static int64_t run_fib(rp_ctx *ctx, int64_t least)
{
    struct fib root = {1, 0};
    int64_t leaves = 1;
    for (int64_t smaller = 1; leaves < least; root.depth++) {
        leaves += smaller;
        smaller = leaves - smaller;
    }
    check(fib(ctx, &root));
    if (root.leaves != leaves)
        bench_fail("fib lost or repeated a leaf");
    return leaves;
}

static int cover(rp_ctx *ctx, void *count, size_t begin, size_t end)
{
    int64_t ns = (int64_t)(end - begin) * load.job_ns;
    if (load.kind == UNEVEN_LOOP) /* The cost rises evenly from nothing to twice the mean. */
        ns = ns * (int64_t)(begin + end) / (int64_t)(uintptr_t)count;
    sim_work(ns);
    covered[rp_ctx_worker(ctx)].indexes += (int64_t)(end - begin);
    return 0;
}

static int64_t run_loop(rp_ctx *ctx, int64_t indexes)
{
    check(rp_parallel_for(rp_ctx_pool(ctx), (size_t)indexes, load.kind == GRAIN_LOOP, cover,
                          (void *)(uintptr_t)indexes));
    return indexes;
}

struct tally {
    int64_t splits, pieces, ns; /* a piece is a leaf or an index */
};

static struct tally split_for(rp_ctx *ctx, int64_t ns)
{
    int64_t pieces = SPLIT_NS / load.job_ns * (load.kind == FIB || load.kind == LONG_LOOP ? load.workers : 1),
            begin = now_ns();
    struct tally tally = {0};
    for (; tally.ns < ns; tally.splits++) {
        tally.pieces += load.kind == FIB ? run_fib(ctx, pieces) : run_loop(ctx, pieces);
        tally.ns = now_ns() - begin;
    }
    return tally;
}

static int measure(rp_ctx *ctx, void *result)
{
    struct tally warm = split_for(ctx, (int64_t)WARM_NS * sim_duration_factor());
    sim_start_counting();
    struct tally *measured = result;
    *measured = split_for(ctx, (int64_t)MEASURE_NS * sim_duration_factor());

    int64_t missing = warm.pieces + measured->pieces;
    for (int i = 0; i < load.workers; i++)
        missing -= covered[i].indexes;
    if (load.kind != FIB && missing)
        bench_fail("a loop lost or repeated an index");
    return 0;
}

void measure_splits(void)
{
    /* The splits run in a job, so that exactly the workers take part. Four serial runs would fit in the wait.
     */
    struct tally tally;
    check(rp_submit(ringpool_pool(), measure, &tally));
    check(rp_pool_wait(ringpool_pool(),
                       rp_in_ns((int64_t)8 * SPLIT_NS * load.workers * sim_duration_factor())));
    printf("%.2f of ideal, %.1f us a split",
           (double)(tally.pieces * load.job_ns) / load.workers / (double)tally.ns,
           (double)tally.ns / 1e3 / (double)tally.splits);
    print_counts((double)tally.splits, "split");
}

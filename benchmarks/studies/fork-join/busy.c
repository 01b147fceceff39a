/* What a parallel loop costs when no worker is free to help. */
#include "pools.h"

enum {
    WORKERS = 4,
    BACKLOG = 500,
    INDEXES = 100000, /* a nanosecond or two each, so that any cost for each range would show */
    ROUNDS = 200,
};

static int add_up(rp_ctx *ctx, void *sum, size_t begin, size_t end)
{
    (void)ctx;
    uint64_t total = 0;
    for (size_t i = begin; i < end; i++)
        total += mix(i);
    *(uint64_t *)sum += total; /* No other thread can take part. */
    return 0;
}

/* Hidden from the compiler, so that the serial run times the same code and not a specialised copy. */
static const volatile rp_range_fn add_up_serially = add_up;

static int compare(rp_ctx *ctx, void *unused)
{
    rp_pool *pool = rp_ctx_pool(ctx);
    for (int i = 0; i < BACKLOG; i++)
        check(rp_submit(pool, do_nothing, unused));
    int64_t serial_ns = 0, split_ns = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t serial_sum = 0, split_sum = 0;
        int64_t begin = now_ns();
        add_up_serially(ctx, &serial_sum, 0, INDEXES);
        int64_t middle = now_ns();
        check(rp_parallel_for(pool, INDEXES, 0, add_up, &split_sum));
        split_ns += now_ns() - middle;
        serial_ns += middle - begin;
        require(split_sum == serial_sum, "the sum is that of the serial loop");
    }
    report("against its serial time", (double)split_ns / (double)serial_ns, "x");
    return 0;
}

CASE(busy_pool)
{
    title("a loop in a pool whose workers are all busy");
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS});
    occupy_workers(pool, WORKERS - 1, (rp_job){0});
    rp_group *group = make_group(0);
    submit(pool, (rp_job){.fn = compare, .group = group});
    check(rp_group_wait(group, PATIENCE));
    check(rp_group_result(group));
    rp_group_release(group);
    abandon_pool(pool);
}

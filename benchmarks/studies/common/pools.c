#include "pools.h"

rp_pool *make_pool(rp_config config)
{
    rp_pool *pool;
    check(rp_pool_create(&pool, &config));
    return pool;
}

rp_group *make_group(unsigned flags)
{
    rp_group *group;
    check(rp_group_create(&group, NULL, flags));
    return group;
}

void submit(rp_pool *pool, rp_job job)
{
    check(rp_submit_job(pool, &job, RP_FOREVER));
}

rp_stats stats_of(rp_pool *pool)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats;
}

void finish_pool(rp_pool *pool, int64_t succeeded)
{
    check(rp_pool_wait(pool, PATIENCE));
    rp_stats stats = stats_of(pool);
    require(stats.succeeded == (uint64_t)succeeded && stats.failed == 0, "every job succeeds, once");
    rp_pool_destroy(pool);
}

void abandon_pool(rp_pool *pool)
{
    rp_pool_cancel(pool);
    check(rp_pool_wait(pool, PATIENCE));
    rp_stats stats = stats_of(pool);
    require(stats.completed == stats.submitted, "every job ends, once");
    rp_pool_destroy(pool);
}

static _Atomic int64_t occupied, last_occupied_at;

static int occupy(rp_ctx *ctx, void *arg)
{
    (void)arg;
    raise_to(&last_occupied_at, now_ns());
    occupied++;
    rp_ctx_sleep(ctx, RP_FOREVER);
    return 0;
}

int64_t occupy_workers(rp_pool *pool, int count, rp_job job)
{
    occupied = 0;
    job.fn = occupy;
    for (int i = 0; i < count; i++)
        submit(pool, job);
    await_count(&occupied, count);
    return last_occupied_at;
}

int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

int sleep_1ms(rp_ctx *ctx, void *arg)
{
    sleep_ns(MS);
    return do_nothing(ctx, arg);
}

/* How exactly a pool keeps to a rate, and how soon it grows and shrinks. */
#include "pools.h"

static _Atomic int64_t last_start;

static int note_start(rp_ctx *ctx, void *arg)
{
    raise_to(&last_start, now_ns());
    return do_nothing(ctx, arg);
}

/* The jobs all wait in a paused pool first, so that the time and the CPU are the limiter's alone. */
static void measure_rate(int64_t per_second, unsigned burst, int64_t ns)
{
    title("a rate of %lld a second, burst %u", (long long)per_second, burst);
    int64_t paced = per_second * ns / NS_PER_SECOND, jobs = burst + paced;
    rp_pool *pool = make_pool(
        (rp_config){.workers = 2, .capacity = (size_t)jobs, .rate = (double)per_second, .burst = burst});
    check(rp_pool_pause(pool, PATIENCE));
    for (int64_t i = 0; i < jobs; i++)
        check(rp_submit(pool, note_start, NULL));
    struct stopwatch start = start_stopwatch();
    rp_pool_resume(pool);
    check(rp_pool_wait(pool, PATIENCE));
    struct stopwatch took = read_stopwatch(start);
    finish_pool(pool, jobs);
    report("share of the rate reached", 100.0 * (double)ns / (double)(last_start - start.wall_ns), "%");
    report_cpu(took);
}

/* Time that a late wake-up loses can be made up only as far as the burst allows, so there are cases with both
 * the default and 10 ms of jobs. A run shorter than a second is the harder test. */
CASE(rates)
{
    measure_rate(10, 1, 1000 * MS);
    measure_rate(1000, 1, 300 * MS);
    measure_rate(1000, 10, 300 * MS);
    measure_rate(100000, 1, 200 * MS);
    measure_rate(100000, 1000, 300 * MS);
}

static int sleep_50ms(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_sleep(ctx, rp_in_ms(50));
}

CASE(growth)
{
    enum {
        JOBS = 200,
        WORKERS = 2
    };
    title("200 jobs that sleep 50 ms, 2 workers growing to 256, idle for 100 ms");
    rp_pool *pool = make_pool((rp_config){.workers = WORKERS, .max_workers = 256, .idle_ns = 100 * MS});
    int64_t begin = now_ns();
    for (int i = 0; i < JOBS; i++)
        check(rp_submit(pool, sleep_50ms, NULL));
    check(rp_pool_wait(pool, PATIENCE));
    int64_t done = now_ns();
    report_ms("until all are done", done - begin);
    report("threads then", stats_of(pool).threads, "");
    for (rp_deadline give_up = PATIENCE; stats_of(pool).threads != WORKERS; sleep_ns(MS))
        require(now_ns() < give_up.ns, "the added workers leave");
    report_ms("then until 2 threads are left", now_ns() - done);
    finish_pool(pool, JOBS);
}

static _Atomic int64_t started_at;

static int note_time(rp_ctx *ctx, void *arg)
{
    started_at = now_ns();
    return do_nothing(ctx, arg);
}

static int chain_until_started(rp_ctx *ctx, void *arg)
{
    spin_ns(20 * US);
    return started_at ? 0 : rp_submit(rp_ctx_pool(ctx), chain_until_started, arg);
}

CASE(growth_behind_a_chain)
{
    title("A job behind a chain of short urgent ones, 1 worker growing to 2");
    rp_pool *pool = make_pool((rp_config){.workers = 1, .max_workers = 2});
    rp_pool *urgent = make_pool((rp_config){.parent = pool, .priority = 1});
    started_at = 0;
    check(rp_submit(urgent, chain_until_started, NULL));
    int64_t begin = now_ns();
    check(rp_submit(pool, note_time, NULL));
    check(rp_pool_wait(pool, PATIENCE));
    report_ms("until it starts", started_at - begin);
    abandon_pool(urgent);
    finish_pool(pool, 1);
}

static int sleep_until_cancelled(rp_ctx *ctx, void *arg)
{
    rp_ctx_sleep(ctx, RP_FOREVER);
    return do_nothing(ctx, arg);
}

static _Atomic int64_t expiries, latest_expiry_ns;

static void note_expiry(void *due, const rp_outcome *outcome)
{
    require(outcome->result == RP_ETIMEDOUT, "the job expires");
    raise_to(&latest_expiry_ns, now_ns() - *(int64_t *)due);
    expiries++;
}

CASE(timers_during_growth)
{
    enum {
        THREADS = 2000
    };
    title("A delayed job expires each millisecond, while 2 workers grow to 2,000");
    rp_pool *pool = make_pool((rp_config){.workers = 2, .max_workers = THREADS, .capacity = THREADS + 1});
    for (int i = 0; i < THREADS; i++)
        check(rp_submit(pool, sleep_until_cancelled, NULL));
    int64_t begin = now_ns(), count = 0;
    do {
        int64_t due = now_ns() + MS;
        rp_job job = {
            .fn = do_nothing, .arg = &due, .done = note_expiry, .not_before = PATIENCE, .expires = {due}};
        if (rp_submit_job(pool, &job, RP_FOREVER) == RP_OK)
            await_count(&expiries, ++count);
    } while (stats_of(pool).threads < THREADS);
    report_ms("until it has grown", now_ns() - begin);
    report_ms("the latest ending is late by", latest_expiry_ns);
    abandon_pool(pool);
}

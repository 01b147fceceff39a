/* What a pool still does on time when it is full, stuck or short of processors. */
#include "overload.h"
#include "pools.h"

static rp_pool *pool;

static int offer_job(rp_deadline deadline)
{
    return deadline.ns == RP_NO_WAIT.ns ? rp_try_submit(pool, sleep_1ms, NULL)
                                        : rp_submit(pool, sleep_1ms, NULL);
}

CASE(overtaking)
{
    pool = make_pool((rp_config){.workers = WORKERS, .capacity = CAPACITY});
    measure_overtaking(offer_job);
    abandon_pool(pool);
}

static void *keep_full(void *unused)
{
    int result;
    while ((result = offer_job(RP_FOREVER)) == RP_OK)
        continue;
    require(result == RP_ECLOSED, "only closing refuses the backlog");
    return unused;
}

static int64_t time_behind_backlog(const char *key)
{
    pool = make_pool((rp_config){.workers = WORKERS, .capacity = (size_t)2 * CAPACITY});
    while (offer_job(RP_NO_WAIT) == RP_OK)
        continue;
    struct team feeder = start_team(1, keep_full, NULL);
    rp_group *group = make_group(0);
    int64_t begin = now_ns();
    for (int i = 0; i < 50; i++)
        submit(pool, (rp_job){.fn = sleep_1ms, .key = key, .group = group});
    check(rp_group_wait(group, PATIENCE));
    int64_t took = now_ns() - begin;
    check(rp_group_result(group));
    rp_group_release(group);
    rp_pool_close(pool);
    join_team(feeder);
    abandon_pool(pool);
    return took;
}

CASE(key_behind_backlog)
{
    title("50 jobs under a steady backlog");
    report_ms("with no key", time_behind_backlog(NULL));
    report_ms("on one key", time_behind_backlog("key"));
}

static int note_time(rp_ctx *ctx, void *time)
{
    *(int64_t *)time = now_ns();
    return do_nothing(ctx, time);
}

CASE(due_behind_backlog)
{
    title("a job comes due behind 2,000 later ones");
    pool = make_pool((rp_config){.workers = WORKERS, .capacity = 4096});
    rp_group *group = make_group(0);
    rp_deadline due = rp_in_ms(20);
    int64_t started = 0;
    submit(pool, (rp_job){.fn = note_time, .arg = &started, .not_before = due, .group = group});
    for (int i = 0; i < 2000; i++)
        check(offer_job(RP_FOREVER));
    check(rp_group_wait(group, PATIENCE));
    require(started >= due.ns, "the job runs, and not early");
    report_ms("lateness", started - due.ns);
    rp_group_release(group);
    abandon_pool(pool);
}

static void cancel_with_stuck_workers(const char *what, bool by_token)
{
    enum {
        WAITING = 1024
    };
    title("every worker stuck, the %s of 1,024 jobs cancelled", what);
    pool = make_pool((rp_config){.workers = WORKERS, .capacity = WAITING});
    occupy_workers(pool, WORKERS, (rp_job){0});
    rp_group *group = make_group(0);
    rp_token *token;
    check(rp_token_create(&token, NULL, RP_FOREVER));
    for (int i = 0; i < WAITING; i++)
        submit(pool, (rp_job){.fn = do_nothing, .group = group, .token = by_token ? token : NULL});

    int64_t begin = now_ns();
    if (by_token)
        rp_token_cancel(token);
    else
        rp_group_cancel(group);
    check(rp_submit_job(pool, &(rp_job){.fn = do_nothing}, PATIENCE));
    report_ms("until there is room", now_ns() - begin);
    check(rp_group_wait(group, PATIENCE));
    report_ms("until all have ended", now_ns() - begin);

    require(rp_group_result(group) == RP_ECANCELED, "the jobs end as cancelled");
    rp_token_release(token);
    rp_group_release(group);
    abandon_pool(pool);
}

CASE(stuck_workers)
{
    cancel_with_stuck_workers("token", true);
    cancel_with_stuck_workers("group", false);
}

/* Once the call has returned, the callbacks that remain hurry, to keep the run short. */
static atomic_bool hurry;

static void slow_done(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    if (!hurry)
        sleep_ns(MS);
}

static int64_t time_overrun(int (*end)(rp_pool *pool, rp_deadline deadline))
{
    hurry = false;
    pool = make_pool((rp_config){.workers = WORKERS, .capacity = 8192});
    for (int i = 0; i < 5000; i++)
        submit(pool, (rp_job){.fn = do_nothing, .done = slow_done});
    rp_deadline deadline = rp_in_ms(100);
    int result = end(pool, deadline);
    int64_t overrun = now_ns() - deadline.ns;
    require(result == RP_OK || result == RP_ETIMEDOUT, "the pool ends or times out");
    hurry = true;
    abandon_pool(pool);
    return overrun;
}

CASE(deadline_overrun)
{
    title("5,000 jobs with a 1 ms done, and 100 ms to end");
    report_ms("shutdown overruns by", time_overrun(rp_pool_shutdown));
    report_ms("stop overruns by", time_overrun(rp_pool_stop));
}

static void *stay_busy(void *until_set)
{
    while (!*(atomic_bool *)until_set)
        continue;
    return NULL;
}

CASE(burst)
{
    enum {
        JOBS = 200
    };
    title("200 jobs into 200 idle workers, beside a busy loop on each CPU");
    pool = make_pool((rp_config){.workers = JOBS});
    atomic_bool over = false;
    struct team loops = start_team(usable_cpus(), stay_busy, &over);
    sleep_ns(50 * MS); /* The workers go to sleep. */
    int64_t begin = now_ns();
    report_ms("until all have started", occupy_workers(pool, JOBS, (rp_job){0}) - begin);
    over = true;
    join_team(loops);
    abandon_pool(pool);
}

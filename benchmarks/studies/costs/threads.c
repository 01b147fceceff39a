/* Calls beside many waiters or workers. */
#include "costs.h"

enum {
    CALLS = 200,
    FLOOD = 1000000
};

#define SETTLE_NS (20 * MS) /* for the last thread of a crowd to fall asleep */
#define WATCH_NS (100 * MS)

static rp_pool *pool;
static rp_group *group;
static _Atomic int64_t arrived, returned;
static void (*wait_somehow)(void);

static void wait_for_room(void)
{
    check(rp_submit(pool, do_nothing, NULL));
}

static void wait_for_key(void)
{
    submit(pool, (rp_job){.fn = do_nothing, .key = "k"});
}

static void wait_for_group(void)
{
    check(rp_group_wait(group, RP_FOREVER));
}

static void wait_for_pool(void)
{
    check(rp_pool_wait(pool, RP_FOREVER));
}

static void *wait_in_thread(void *unused)
{
    arrived++;
    wait_somehow();
    returned++;
    return unused;
}

static int wait_in_job(rp_ctx *ctx, void *unused)
{
    return do_nothing(ctx, wait_in_thread(unused));
}

static bool waits_in_jobs;

/* The waiters wait for a paused child with one job, while other calls are made on it and on its parent. */
static void use_waiters(int count)
{
    rp_pool *parent = make_pool((rp_config){.workers = (unsigned)(waits_in_jobs ? count : 0) + 2});
    pool = make_pool(
        (rp_config){.parent = parent, .capacity = wait_somehow == wait_for_key ? 2 : 1, .key_capacity = 1});
    group = make_group(0);
    check(rp_pool_pause(pool, PATIENCE));
    submit(pool, (rp_job){.fn = do_nothing, .key = "k", .group = group});
    arrived = returned = 0;
    begin_calls();
    struct team team = start_team(waits_in_jobs ? 0 : (unsigned)count, wait_in_thread, NULL);
    for (int i = 0; waits_in_jobs && i < count; i++)
        check(rp_submit(parent, wait_in_job, NULL));
    await_count(&arrived, count);
    sleep_ns(SETTLE_NS);
    end_calls("one begins to wait", count);
    REPEAT("100 ms of their sleep", 1, sleep_ns(WATCH_NS));
    REPEAT("register and unregister", CALLS,
           check(rp_register(pool, "n", &(rp_definition){.fn = do_nothing}));
           check(rp_unregister(pool, "n", PATIENCE)));
    REPEAT("stats", CALLS, stats_of(pool));
    begin_calls();
    rp_pool_resume(pool);
    await_count(&returned, count);
    end_calls("one is let go", count);
    join_team(team);
    rp_group_release(group);
    abandon_pool(pool);
    abandon_pool(parent);
}

CASE(many_waiters)
{
    static const struct {
        const char *things;
        void (*wait)(void);
        bool in_jobs;
    } crowds[] = {{"threads that wait for room", wait_for_room, false},
                  {"threads that wait for a key's room", wait_for_key, false},
                  {"threads that wait for the pool", wait_for_pool, false},
                  {"jobs that wait for room", wait_for_room, true},
                  {"jobs that wait for a key's room", wait_for_key, true},
                  {"jobs that wait for a group", wait_for_group, true}};
    for (size_t i = 0; i < sizeof crowds / sizeof *crowds; i++) {
        wait_somehow = crowds[i].wait;
        waits_in_jobs = crowds[i].in_jobs;
        compare_sizes(crowds[i].things, 100, use_waiters);
    }
}

static void use_workers(int count)
{
    begin_calls();
    pool = make_pool((rp_config){.workers = (unsigned)count});
    end_calls("start one", count);
    sleep_ns(SETTLE_NS);
    REPEAT("a job, and a wait", CALLS, wait_for_room(); wait_for_pool());
    REPEAT("a job in a flood", FLOOD, wait_for_room());
    wait_for_pool();
    REPEAT("pause and resume", CALLS, check(rp_pool_pause(pool, PATIENCE)); rp_pool_resume(pool));
    REPEAT("stats", CALLS, stats_of(pool));
    REPEAT("create and destroy a child", CALLS, rp_pool_destroy(make_pool((rp_config){.parent = pool})));
    REPEAT("add one and take it away", CALLS / 10, check(rp_pool_resize(pool, (unsigned)count + 1));
           check(rp_pool_resize(pool, (unsigned)count)));
    begin_calls();
    abandon_pool(pool);
    end_calls("stop one", count);
}

CASE(many_workers)
{
    compare_sizes("workers", 100, use_workers);
}

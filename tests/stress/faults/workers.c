/* Scenarios about workers: how many there are, who shares them, and what holds them back. */
#include "scenarios.h"

#include "splits.h"

#include <sched.h>
#include <string.h>

enum {
    GROWN = 4,  /* workers */
    SPLITS = 12 /* trees of parts */
};

static void default_pool(void)
{
    if (open_pool((rp_config){0}))
        submit_plain_jobs();
}

static void resize(unsigned workers)
{
    rp_stats before, after;
    rp_pool_stats(pool, &before);
    bool resized = WORKS(rp_pool_resize(pool, workers));
    rp_pool_stats(pool, &after);
    EXPECT(after.workers, resized ? workers : before.workers);
    REQUIRE(after.capacity == after.workers || before.capacity != before.workers);
    submit_plain_jobs();
}

static void resizing_pinned_workers(void)
{
    unsigned cpu = (unsigned)sched_getcpu();
    if (!open_pool((rp_config){.workers = 3,
                               .handoff = true,
                               .worker_init = open_hook,
                               .worker_exit = close_hook,
                               .cpus = &cpu,
                               .cpu_count = 1}))
        return;
    resize(6);
    resize(1);
    resize(8);
    EXPECT(rp_pool_shutdown(pool, PATIENTLY), RP_OK);
}

static void resizing_unordered_workers(void)
{
    if (!open_pool((rp_config){.workers = 2, .unordered = true, .unblock_signals = true}))
        return;
    submit_plain_jobs();
    resize(6);
    submit((rp_job){.fn = succeed, .key = "key"});
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    resize(1);
}

static void children(void)
{
    if (!open_pool((rp_config){.workers = 2, .worker_init = open_hook, .worker_exit = close_hook}))
        return;
    rp_pool *parent = pool;
    submit((rp_job){.fn = hold_worker});
    for (int i = 0; i < MANY / 2; i++) {
        rp_config config = {
            .parent = parent, .capacity = 8, .workers = i % 3, .priority = i % 7 - 3, .weight = i};
        if (!open_pool(config))
            continue;
        if (i < 2) /* before any job that could allocate as it ends */
            submit_plain_jobs();
        if (i % 8 == 2) {
            submit((rp_job){.fn = succeed, .key = "key", .not_before = rp_in_ms(1)});
            EXPECT(rp_pool_resize(pool, 2), RP_OK);
        }
        if (i % 8 == 3 && submit((rp_job){.fn = succeed, .not_before = PATIENTLY}))
            EXPECT(rp_pool_stop(pool, PATIENTLY), RP_OK);
    }
    gate_open(&holding.gate);
    EXPECT(rp_pool_wait(parent, PATIENTLY), RP_OK);
}

static void pause_and_room(void)
{
    if (!open_pool((rp_config){.workers = 2, .capacity = 1}))
        return;
    EXPECT(rp_pool_pause(pool, PATIENTLY), RP_OK);
    bool polled = WORKS(rp_pool_room_fd(pool));
    struct job *job = submit((rp_job){.fn = succeed});
    if (job) {
        EXPECT(rp_try_submit(pool, succeed, new_job()), RP_EFULL);
        REQUIRE(job->attempts == 0 && (!polled || !is_readable(rp_pool_room_fd(pool))));
    }
    rp_pool_resume(pool);
    REQUIRE(!polled || becomes_readable(rp_pool_room_fd(pool)));
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    submit_plain_jobs();
}

static void rate_from_the_start(void)
{
    if (open_pool((rp_config){.workers = 2, .rate = 5000, .burst = 2}))
        submit_plain_jobs();
}

static void rate_set_later(void)
{
    if (!open_pool((rp_config){.caller_driven = true}))
        return;
    bool polled = WORKS(rp_pool_fd(pool));
    (void)WORKS(rp_pool_set_rate(pool, 2000, 1));
    unsigned left = 0;
    for (int i = 0; i < 3; i++)
        left += submit((rp_job){.fn = succeed}) != NULL;
    for (; left > 0; left--) {
        REQUIRE(!polled || becomes_readable(rp_pool_fd(pool)));
        EXPECT(rp_pool_run(pool, 1, PATIENTLY), 1);
    }
}

static unsigned threads_now(void)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats.threads;
}

/* After a refusal the pool tries again, and so gets there unless the refusals go on. */
static void growth(void)
{
    if (!open_pool((rp_config){.workers = 1,
                               .max_workers = GROWN,
                               .idle_ns = NS_PER_MS,
                               .worker_init = open_hook,
                               .worker_exit = close_hook}))
        return;
    unsigned accepted = 0;
    for (int i = 0; i < GROWN; i++)
        accepted += submit((rp_job){.fn = hold_worker}) != NULL;
    AWAIT(tally_count(&holding.arrived) == accepted || fault_persists());
    gate_open(&holding.gate);
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
    AWAIT(threads_now() == 1);
}

static int split(rp_ctx *ctx, void *arg)
{
    for (uint64_t seed = 1; seed <= SPLITS; seed++)
        check_split(ctx, seed, SPLIT_MAY_FAIL);
    return arg ? succeed(ctx, arg) : 0;
}

static int panic_in_a_part(rp_ctx *ctx, void *arg)
{
    if (arg)
        succeed(ctx, arg);
    return (int)check_split(ctx, 1, SPLIT_PANICS);
}

/* Parts are never refused. */
static void fork_and_join(void)
{
    if (!open_pool((rp_config){.workers = 3}))
        return;
    submit((rp_job){.fn = split});
    submit((rp_job){.fn = panic_in_a_part});
    EXPECT(rp_pool_call(pool, split, NULL), RP_OK);
    EXPECT(rp_pool_call(pool, panic_in_a_part, NULL), RP_EPANIC);
    EXPECT(check_loop(pool, 1), RP_OK);
    EXPECT(rp_pool_wait(pool, PATIENTLY), RP_OK);
}

static int note_and_hold(rp_ctx *ctx, void *arg)
{
    rp_ctx_note(ctx, "held");
    return hold_worker(ctx, arg);
}

static void count_as_stuck(void *user, const rp_running *job)
{
    (void)user;
    REQUIRE(job->fn == note_and_hold);
    tally_add(&holding.arrived);
}

static void stuck_job(void)
{
    if (!open_pool((rp_config){.workers = 1, .stuck_ns = NS_PER_MS, .stuck = count_as_stuck}) ||
        !submit((rp_job){.fn = note_and_hold}))
        return;
    tally_await(&holding.arrived, 2);
    rp_running listed;
    EXPECT(rp_pool_running(pool, &listed, 1), 1);
    EXPECT(strcmp(listed.note, "held"), 0);
}

static size_t limit_now(void)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats.limit;
}

static void target_wait(void)
{
    if (!open_pool((rp_config){.workers = 1, .capacity = MANY, .target_wait_ns = NS_PER_MS}) ||
        !submit((rp_job){.fn = hold_worker}))
        return;
    tally_await(&holding.arrived, 1);
    if (submit((rp_job){.fn = succeed, .start_by = PATIENTLY})) {
        AWAIT(limit_now() == 1);
        EXPECT(rp_try_submit(pool, succeed, new_job()), RP_EFULL);
    }
    gate_open(&holding.gate);
    AWAIT(limit_now() == MANY);
}

const struct scenario worker_scenarios[] = {
    {"default pool", default_pool},
    {"resizing pinned workers", resizing_pinned_workers},
    {"resizing unordered workers", resizing_unordered_workers},
    {"children", children},
    {"pause and room", pause_and_room},
    {"rate from the start", rate_from_the_start},
    {"rate set later", rate_set_later},
    {"growth", growth},
    {"fork and join", fork_and_join},
    {"stuck job", stuck_job},
    {"target wait", target_wait},
    {NULL, NULL},
};

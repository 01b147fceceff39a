/* Whose turn it is: jobs that become runnable late, and which workers are woken for them. */
#include "scenes.h"

#include <limits.h>
#include <unistd.h>

SUITE(turns);

enum {
    BACKLOG = 200,
    CHAIN = 20,
    NEXT_FEW = 4
};

static void let_time_come(rp_deadline due)
{
    sleep_until_ns(due.ns);
    await_quiet();
}

Test(turns, a_key_and_the_backlog_behind_it_get_about_half_each)
{
    for (enum pool_kind kind = 0; kind < ORDERED_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        hold_workers(1);
        submit_copies(pool, BACKLOG, trace_job, AS_ARG('p'));
        for (unsigned i = 0; i < CHAIN; i++)
            EXPECT_OK(SUBMIT(TRACED('k'), .key = "k"));
        submit_copies(pool, BACKLOG, trace_job, AS_ARG('q'));
        drain();
        const char *order = trace();
        EXPECT_IN(strrchr(order, 'k') - strchr(order, 'k'), CHAIN * 3 / 2, CHAIN * 3);
    }
}

Test(turns, a_delayed_job_that_comes_due_is_one_of_the_next_few)
{
    for (enum pool_kind kind = 0; kind < ORDERED_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        hold_workers(1);
        rp_deadline due = BRIEFLY;
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = due));
        submit_copies(pool, BACKLOG, count_job, NULL);
        let_time_come(due);
        drain();
        EXPECT_IN(probes[0].position, 1, NEXT_FEW);
    }
}

Test(turns, so_it_is_on_a_caller_driven_pool)
{
    OPEN_POOL(.caller_driven = true);
    rp_deadline due = BRIEFLY;
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = due));
    submit_copies(pool, BACKLOG, count_job, NULL);
    sleep_until_ns(due.ns);
    EXPECT_EQ(rp_pool_run(pool, NEXT_FEW, RP_NO_WAIT), NEXT_FEW);
    EXPECT_EQ(tally_count(&probes[0].runs), 1);
}

Test(turns, a_retry_whose_backoff_is_over_is_one_of_the_next_few)
{
    for (int64_t delay_ns = 0; delay_ns <= NS_PER_MS; delay_ns += NS_PER_MS) {
        OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = delay_ns));
        EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true));
        submit_copies(pool, BACKLOG, count_job, NULL);
        EXPECT_EQ(run_one(NULL), 1);
        sleep_until_ns(now_ns() + delay_ns);
        EXPECT_EQ(rp_pool_run(pool, NEXT_FEW, RP_NO_WAIT), NEXT_FEW);
        EXPECT_EQ(tally_count(&probes[0].runs), 2);
    }
}

static int fail_first_attempt(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_ctx_attempt(ctx) == 1 ? JOB_ERROR : count_job(ctx, NULL);
}

Test(turns, retries_get_about_half_while_the_whole_backlog_fails)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2));
    for (unsigned i = 0; i < BACKLOG; i++)
        EXPECT_OK(SUBMIT(.fn = fail_first_attempt, .idempotent = true));
    EXPECT_EQ(rp_pool_run(pool, BACKLOG, RP_NO_WAIT), BACKLOG);
    EXPECT_IN(tally_count(&ran), BACKLOG / 3, BACKLOG / 2);
}

Test(turns, jobs_are_served_in_the_order_in_which_their_keys_came_free)
{
    static const char *const keys[] = {"a", "b", "c"};
    OPEN_POOL(.caller_driven = true);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .key = keys[i]));
    for (unsigned i = 3; i-- > 0;)
        EXPECT_OK(SUBMIT(TRACED(keys[i][0]), .key = keys[i]));
    destroy_pool();
    EXPECT_STR(trace(), "abc");
}

static bool come_due_while_a_key_is_held(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    start_holder(pool, 0, "k");
    EXPECT_OK(SUBMIT(TRACED('k'), .key = "k"));
    rp_deadline due = rp_in_ns(window_ns);
    EXPECT_OK(SUBMIT(TRACED('d'), .not_before = due));
    bool in_time = now_ns() < due.ns;
    let_time_come(due);
    release_probes();
    drain();
    const char *order = trace();
    if (in_time)
        EXPECT_STR(order, "dk");
    return in_time;
}

Test(turns, a_delay_that_ends_before_a_key_comes_free_goes_first)
{
    WIDENING(come_due_while_a_key_is_held);
}

static bool come_due_in_a_crowd(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    rp_deadline due = rp_in_ns(window_ns);
    for (unsigned i = 0; i < BACKLOG; i++)
        EXPECT_OK(SUBMIT(TRACED('d'), .not_before = due));
    submit_copies(pool, BACKLOG, trace_job, AS_ARG('p'));
    bool in_time = now_ns() < due.ns;
    sleep_until_ns(due.ns);
    destroy_pool();
    unsigned delayed = count_letter(trace(), BACKLOG, 'd');
    if (in_time)
        EXPECT_IN(delayed, BACKLOG / 3, BACKLOG * 2 / 3);
    return in_time;
}

Test(turns, a_crowd_of_delayed_jobs_leaves_the_backlog_about_half)
{
    WIDENING(come_due_in_a_crowd);
}

static int fail_until_the_probe_has_run(rp_ctx *ctx, void *unused)
{
    count_job(ctx, unused);
    return tally_count(&probes[0].runs) ? 0 : JOB_ERROR;
}

Test(turns, endless_retries_starve_no_job)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .retry = RETRY(.max_attempts = UINT_MAX));
        for (unsigned i = 0; i < 3; i++)
            EXPECT_OK(SUBMIT(.fn = fail_until_the_probe_has_run, .idempotent = true));
        tally_await(&ran, 10);
        EXPECT_OK(rp_submit(pool, probe_succeeds, &probes[0]));
        drain();
        EXPECT_EQ(stats().succeeded, 4);
    }
}

/* ---- Waking ---- */

enum {
    MANY = 16 /* workers */
};

static bool used[MANY];

static int note_worker(rp_ctx *ctx, void *unused)
{
    used[rp_ctx_worker(ctx)] = true;
    return count_job(ctx, unused);
}

Test(turns, a_trickle_of_jobs_keeps_to_one_or_two_workers)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        unsigned count = 0;
        memset(used, 0, sizeof used);
        OPEN_POOL_AS(kind, .workers = MANY);
        for (unsigned i = 0; i < MANY / 2; i++) {
            await_quiet();
            EXPECT_OK(i % 2 ? rp_submit(pool, note_worker, NULL) : SUBMIT(.fn = note_worker, .key = "k"));
            tally_await(&ran, i + 1);
        }
        for (unsigned i = 0; i < MANY; i++)
            count += used[i];
        EXPECT_IN(count, 1, 2);
    }
}

static struct census census;

static void watch_pool(void)
{
    await_quiet(); /* A new thread has no name until it has run. */
    await_asleep("many", 2 * NS_PER_MS, &census);
    EXPECT_GE(census.count, MANY);
}

/* They may be two workers and the service thread. */
static void expect_few_woken(void)
{
    await_quiet();
    EXPECT_IN(threads_woken(&census), 1, 3);
}

Test(turns, a_cancelled_delay_and_a_timer_each_wake_few_threads)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL_AS(kind, .name = "many", .workers = MANY);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .token = token, .not_before = FAR));
        watch_pool();
        rp_token_cancel(token);
        EXPECT_DISCARDED(0, RP_ECANCELED);
        expect_few_woken();
        watch_pool();
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .not_before = BRIEFLY));
        EXPECT_SUCCEEDED(1);
        expect_few_woken();
    }
}

Test(turns, cancelling_a_running_job_wakes_no_other_that_sleeps)
{
    rp_token *token = NULL;
    OPEN_POOL(.name = "many", .workers = MANY);
    for (unsigned i = 0; i < COUNT_OF(probes); i++)
        EXPECT_OK(SUBMIT(PROBE(probe_sleeps, i), .token = token = new_token(NULL, RP_FOREVER)));
    tally_await(&ran, COUNT_OF(probes));
    watch_pool();
    rp_token_cancel(token);
    EXPECT_ENDING(COUNT_OF(probes) - 1, RP_END_FAILED, RP_ECANCELED, 1);
    expect_few_woken();
    rp_pool_cancel(pool);
}

Test(turns, a_burst_wakes_every_worker_that_it_needs)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = MANY);
        await_quiet();
        submit_copies(pool, MANY, meet_job, AS_ARG(MANY));
        drain();
    }
}

static int note_thread(rp_ctx *ctx, void *thread)
{
    *(pid_t *)thread = gettid();
    return count_job(ctx, NULL);
}

/* The worker that ran the last job is the likeliest to be woken first. */
Test(turns, a_woken_worker_that_gets_no_cpu_does_not_hold_up_a_burst, .disabled = UNDER_TSAN)
{
    pid_t warmest;
    OPEN_POOL(.workers = MANY, .unblock_signals = true);
    await_quiet();
    EXPECT_OK(rp_submit(pool, note_thread, &warmest));
    EXPECT_RAN_ONLY(1);
    freeze_thread(warmest);
    submit_copies(pool, BACKLOG, meet_job, AS_ARG(MANY / 2));
    tally_await(&ran, 1 + BACKLOG);
    thaw_threads();
}

Test(turns, jobs_that_wait_for_a_pause_a_rate_or_a_limit_wake_nobody)
{
    OPEN_POOL(.name = "many", .workers = MANY);
    rp_pool *paused = NEW_CHILD(0), *rated = NEW_CHILD(.rate = HOURLY), *limited = NEW_CHILD(.workers = 1);
    EXPECT_OK(rp_pool_pause(paused, RP_FOREVER));
    start_holder(limited, 0, NULL);
    submit_copies(paused, 3, count_job, NULL);
    submit_copies(rated, 3, count_job, NULL);
    submit_copies(limited, 3, count_job, NULL);
    tally_await(&ran, 2);
    await_asleep("many", 150 * NS_PER_MS, &census);
    EXPECT_EQ(tally_count(&ran), 2);
    rp_pool_cancel(pool);
    release_probes();
}

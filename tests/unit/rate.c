/* The most attempts that start in a second. */
#include "family/rate.h"
#include "scenes.h"
#include "sys/compiler.h"

#include <float.h>
#include <limits.h>
#include <math.h>

SUITE(rate);

enum {
    RATE = 2000,
    BURST = 3,
    JOBS = 30
};

/* A time before the first of the jobs was submitted, and the number that had run by then. */
static int64_t since;
static unsigned ran_before;

static int check_rate(rp_ctx *ctx, void *result)
{
    (void)ctx;
    int64_t started = tally_add(&ran) - ran_before;
    EXPECT_GE(now_ns() - since, (started - BURST) * NS_PER_S / RATE);
    return (int)AS_NUMBER(result);
}

static void submit_checks(void)
{
    since = now_ns();
    ran_before = tally_count(&ran);
    for (unsigned i = 0; i < JOBS / 3; i++) {
        EXPECT_OK(rp_submit(pool, check_rate, NULL));
        EXPECT_OK(SUBMIT(.fn = check_rate, .arg = AS_ARG(1), .key = i % 2 ? "k" : NULL, .idempotent = true,
                         .retry = RETRY(.max_attempts = 2)));
    }
}

Test(rate, is_never_exceeded_by_jobs_and_retries_even_after_a_rest)
{
    static const enum pool_kind kinds[] = {PLAIN_POOL, CHILD_POOL, UNORDERED_POOL};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        OPEN_POOL_AS(kinds[i], .workers = 3, .rate = RATE, .burst = BURST);
        for (unsigned round = 1; round <= 2; round++) {
            submit_checks();
            drain();
            EXPECT_EQ(tally_count(&ran), round * JOBS);
            sleep_until_ns(now_ns() + JOBS * NS_PER_S / RATE);
        }
    }
}

Test(rate, a_drain_honours_it)
{
    for (unsigned driven = 0; driven < 2; driven++) {
        OPEN_POOL(.workers = driven ? 0 : 2, .caller_driven = driven, .rate = RATE, .burst = BURST);
        submit_checks();
        destroy_pool();
        EXPECT_EQ(tally_count(&ran), JOBS);
    }
}

Test(rate, starts_with_a_full_burst_and_the_rest_keep_their_slots)
{
    for (unsigned burst = 0; burst <= 3; burst++) {
        unsigned allowed = burst ? burst : 1;
        OPEN_POOL(.workers = 3, .capacity = 5, .rate = HOURLY, .burst = burst);
        await_quiet();
        submit_copies(pool, 5, meet_job, AS_ARG(allowed));
        EXPECT_RAN_ONLY(allowed);
        submit_copies(pool, allowed, count_job, NULL);
        EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
        EXPECT_EQ(stats().active, 0);
        EXPECT_OK(stop_pool(NULL));
        EXPECT_EQ(stats().discarded, 5);
    }
}

Test(rate, the_default_burst_is_10_ms_of_it_and_at_least_1)
{
    static const struct {
        double rate;
        unsigned at_once;
    } cases[] = {{HOURLY, 1}, {100, 1}, {250, 2}, {10000, 100}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rate bucket = {0};
        rp_rate_set(&bucket, cases[i].rate, 0, 1);
        unsigned at_once = 0;
        for (; rp_rate_ask(&bucket, NS_PER_S) == 0; at_once++)
            rp_rate_take(&bucket, NS_PER_S);
        EXPECT_EQ(at_once, cases[i].at_once);
    }
}

/* The clock is simulated, so the machine's speed does not matter. */
Test(rate, is_reached_with_the_default_burst_although_wakes_are_late)
{
    static const int64_t lateness_ns[] = {60000, 90000, 250000, 60000, 4 * NS_PER_MS};
    for (unsigned per_second = 1000; per_second <= 100000; per_second *= 10) {
        struct rate bucket = {0};
        rp_rate_set(&bucket, per_second, 0, 1);
        unsigned started = 0, wakes = 0;
        for (int64_t now = 1; now <= NS_PER_S;) {
            int64_t again = rp_rate_ask(&bucket, now);
            started += again == 0;
            now = again ? again + lateness_ns[wakes++ % COUNT_OF(lateness_ns)]
                        : MAX(rp_rate_take(&bucket, now), now);
        }
        EXPECT_IN(started, per_second * 99 / 100, per_second * 101 / 100);
    }
}

Test(rate, the_smallest_and_the_largest_do_not_wrap_round)
{
    static const struct {
        double rate;
        unsigned burst, started;
    } cases[] = {
        {DBL_TRUE_MIN, 2, 2}, {1e-12, 3, 3}, {1e-12, UINT_MAX, 20}, {DBL_MAX, 1, 20}, {1e12, UINT_MAX, 20}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OPEN_POOL(.workers = 1, .rate = cases[i].rate, .burst = cases[i].burst);
        submit_copies(pool, 20, count_job, NULL);
        EXPECT_RAN_ONLY(cases[i].started);
        rp_pool_cancel(pool);
    }
}

Test(rate, a_discarded_job_uses_none)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .rate = HOURLY, .burst = 3);
    hold_workers(1);
    submit_copies(pool, 2, count_job, NULL);
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .token = token, .key = i % 2 ? "k" : NULL));
    submit_copies(pool, 2, count_job, NULL);
    EXPECT_EQ(rp_pool_discard(pool, 2), 2);
    rp_token_cancel(token);
    drain();
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(rate, nor_does_it_keep_any_while_its_callback_runs)
{
    for (unsigned round = 0; round < 10; round++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 2, .rate = HOURLY);
        EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
        EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[0], .done = probe_done_and_hold, .token = token));
        submit_copies(pool, 1, count_job, NULL);
        rp_token_cancel(token);
        rp_pool_resume(pool); /* A worker usually gets to the dead job before the reaper does. */
        tally_await(&ran, 1);
        release_probes();
    }
}

Test(rate, shutdown_gives_up_on_it_at_its_deadline)
{
    OPEN_POOL(.workers = 1, .rate = HOURLY);
    submit_copies(pool, 3, count_job, NULL);
    tally_await(&ran, 1);
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    drain();
    EXPECT_EQ(stats().discarded, 2);
}

Test(rate, concerns_one_pools_own_jobs)
{
    OPEN_POOL(.workers = 1, .rate = HOURLY);
    submit_copies(pool, 5, count_job, NULL);
    submit_copies(NEW_CHILD(.rate = HOURLY, .burst = 2), 5, count_job, NULL);
    submit_copies(NEW_CHILD(0), 5, count_job, NULL);
    EXPECT_RAN_ONLY(1 + 2 + 5);
    rp_pool_cancel(pool);
}

Test(rate, setting_it_applies_to_the_jobs_that_wait_in_any_pool)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2);
        hold_workers(2);
        submit_copies(pool, 10, count_job, NULL);
        EXPECT_OK(rp_pool_set_rate(pool, HOURLY, 2));
        release_workers();
        await_quiet();
        EXPECT_IN(tally_count(&ran), 0, 2);
        EXPECT_OK(rp_pool_set_rate(pool, kind % 2 ? 0 : 10 * RATE, 0));
        drain();
        EXPECT_EQ(tally_count(&ran), 10);
    }
}

Test(rate, lifting_it_wakes_every_worker_and_ends_a_drain)
{
    OPEN_POOL(.workers = 4, .rate = HOURLY);
    submit_copies(pool, 4, meet_job, AS_ARG(4));
    EXPECT_RAN_ONLY(1);
    struct call *drainer = call_start_blocked(shut_down_pool, NULL);
    EXPECT_OK(rp_pool_set_rate(pool, 0, 0));
    EXPECT_OK(call_join(drainer));
}

Test(rate, setting_it_adds_no_burst_and_cuts_one_that_is_too_large)
{
    OPEN_POOL(.workers = 1, .rate = HOURLY, .burst = 10);
    EXPECT_OK(rp_pool_set_rate(pool, HOURLY, 2));
    submit_copies(pool, 10, count_job, NULL);
    EXPECT_RAN_ONLY(2);
    for (unsigned burst = 1; burst < 10; burst++)
        EXPECT_OK(rp_pool_set_rate(pool, HOURLY * burst, burst));
    EXPECT_RAN_ONLY(2);
    rp_pool_cancel(pool);
}

Test(rate, a_bad_one_is_refused_and_changes_nothing)
{
    const double bad[] = {-1, -DBL_TRUE_MIN, INFINITY, -INFINITY, NAN};
    OPEN_POOL(.workers = 1, .rate = HOURLY);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        EXPECT_EQ(rp_pool_set_rate(pool, bad[i], 5), RP_EINVAL);
    EXPECT_EQ(rp_pool_set_rate(NULL, 1, 1), RP_EINVAL);
    submit_copies(pool, 2, count_job, NULL);
    EXPECT_RAN_ONLY(1);
    rp_pool_cancel(pool);
}

Test(rate, run_and_the_descriptor_obey_it)
{
    OPEN_POOL(.caller_driven = true, .rate = HOURLY, .burst = 2);
    int fd = rp_pool_fd(pool);
    submit_copies(pool, 6, count_job, NULL);
    EXPECT_EQ(rp_pool_run(pool, 10, RP_NO_WAIT), 2);
    submit_copies(pool, 1, count_job, NULL);
    EXPECT(!is_readable(fd));
    EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
    struct call *runner = call_start_blocked(run_one, NULL);
    EXPECT_OK(rp_pool_set_rate(pool, RATE, 1));
    EXPECT_EQ(call_join(runner), 1);
    for (unsigned i = 0; i < 4; i++) {
        await_readable(AS_ARG(fd));
        EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    }
    await_quiet();
    EXPECT(!is_readable(fd));
}

Test(rate, the_next_job_starts_in_its_time_though_the_last_is_still_running)
{
    OPEN_POOL(.workers = 4, .rate = RATE);
    submit_copies(pool, 4, meet_job, AS_ARG(4));
    drain();
}

Test(rate, workers_keep_it_going_while_the_service_thread_is_in_a_callback)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[0], .done = probe_done_and_hold, .token = token));
    rp_token_cancel(token);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    release_workers();
    submit_copies(NEW_CHILD(.rate = RATE), 5, count_job, NULL);
    tally_await(&ran, 5);
    release_probes();
}

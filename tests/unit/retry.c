/* Retry: who gets it, how long the backoff is, and what ends it. */
#include "fixture.h"

#include <limits.h>

SUITE(retry);

Test(retry, needs_idempotent_from_the_job_or_its_definition)
{
    OPEN_POOL(.workers = 2, .retry = RETRY(.max_attempts = 3));
    EXPECT_OK(REGISTER("safe", .fn = probe_fails, .done = probe_done, .idempotent = true));
    EXPECT_OK(REGISTER("unsafe", .fn = probe_fails, .done = probe_done));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0)));
    EXPECT_OK(rp_submit_named(pool, "unsafe", &probes[1]));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 2), .idempotent = true));
    EXPECT_OK(rp_submit_named(pool, "safe", &probes[3]));
    EXPECT_OK(SUBMIT(.name = "unsafe", .arg = &probes[4], .idempotent = true));
    EXPECT_OK(rp_submit(pool, fail_job, NULL));
    drain();
    for (unsigned i = 0; i < 5; i++)
        EXPECT_ENDING(i, RP_END_FAILED, JOB_ERROR, i < 2 ? 1 : 3);
    EXPECT_STR(probes[2].outcome.message, "attempt 3");
    EXPECT_EQ(tally_count(&reports), 6);
    EXPECT_EQ(stats().started, 6);
    EXPECT_EQ(stats().retries, 6);
}

Test(retry, needs_a_policy_and_a_jobs_own_is_copied_and_replaces_the_pools)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);

    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 3));
    hold_workers(1);
    rp_retry own = *RETRY(.max_attempts = 0);
    for (; own.max_attempts < 6; own.max_attempts++)
        EXPECT_OK(SUBMIT(PROBE(probe_fails, own.max_attempts), .idempotent = true, .retry = &own));
    release_workers();
    for (unsigned i = 0; i < 6; i++)
        EXPECT_ENDING(i, RP_END_FAILED, JOB_ERROR, i ? i : 1);
}

static int panic_fail_succeed(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    if (rp_ctx_attempt(ctx) == 1)
        rp_ctx_panic(ctx, NULL);
    return rp_ctx_attempt(ctx) == 2 ? rp_ctx_fail(ctx, JOB_ERROR, "second") : 0;
}

static bool judge(void *user, const rp_outcome *attempt)
{
    bool first = attempt->attempts == 1;
    EXPECT(user == probes);
    EXPECT_EQ(attempt->end, first ? RP_END_PANICKED : RP_END_FAILED);
    EXPECT_EQ(attempt->result, first ? RP_EPANIC : JOB_ERROR);
    EXPECT_STR(attempt->message, first ? NULL : "second");
    return first || attempt->arg == &probes[0];
}

Test(retry, should_retry_sees_each_failure_and_panic_and_may_say_no)
{
    OPEN_POOL(.workers = 2, .user = probes, .retry = &(rp_retry){.max_attempts = 9, .should_retry = judge});
    for (unsigned i = 0; i < 2; i++)
        EXPECT_OK(SUBMIT(PROBE(panic_fail_succeed, i), .idempotent = true));
    drain();
    EXPECT_ENDING(0, RP_END_SUCCEEDED, 0, 3);
    EXPECT_STR(probes[0].outcome.message, NULL);
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 2);
    EXPECT_EQ(tally_count(&reports), 1);
    EXPECT_EQ(stats().panics, 2);
    EXPECT_EQ(stats().failed, 1);
}

static int64_t starts[128];

static int note_start(rp_ctx *ctx, void *probe)
{
    starts[rp_ctx_attempt(ctx) - 1] = now_ns();
    return probe_fails(ctx, probe);
}

static void run_with(const rp_retry *policy)
{
    OPEN_POOL(.workers = 1, .retry = policy);
    EXPECT_OK(SUBMIT(PROBE(note_start, 0), .idempotent = true));
    drain();
}

Test(retry, the_delay_doubles)
{
    run_with(RETRY(.max_attempts = 6, .delay_ns = 250000));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 6);
    for (unsigned i = 1; i < 6; i++)
        EXPECT_GE(starts[i] - starts[i - 1], 250000 << (i - 1));
}

/* Uncapped, these delays would outlast the watchdog, and then overflow. */
Test(retry, the_delay_stops_at_its_cap)
{
    run_with(RETRY(.max_attempts = 70, .delay_ns = 25000, .max_delay_ns = 100000));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 70);
    for (unsigned i = 3; i < 70; i++)
        EXPECT_GE(starts[i] - starts[i - 1], 100000);
}

Test(retry, no_delay_stays_no_delay)
{
    run_with(RETRY(.max_attempts = 100, .jitter = true));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 100);
}

Test(retry, a_huge_delay_does_not_wrap_round)
{
    OPEN_POOL(.workers = 1,
              .retry = RETRY(.max_attempts = UINT_MAX, .delay_ns = INT64_MAX, .max_delay_ns = INT64_MAX));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true));
    AWAIT_START(0);
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    rp_pool_cancel(pool);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
}

/* A job whose next attempt would come too late ends at once, which shows each draw with no clock involved. */
Test(retry, jitter_draws_from_the_whole_delay)
{
    enum {
        JOBS = 1000
    };
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = 4000 * FAR_NS,
                                                    .max_elapsed_ns = 1000 * FAR_NS, .jitter = true));
    for (unsigned i = 0; i < JOBS; i++)
        EXPECT_OK(SUBMIT(.fn = fail_job, .idempotent = true));
    EXPECT_GE(rp_pool_run(pool, JOBS, RP_NO_WAIT), 1);
    /* A quarter are expected to wait; the bounds are nine standard deviations away. */
    EXPECT_IN(stats().queued, JOBS / 8, 3 * JOBS / 8);
    rp_pool_cancel(pool);
}

Test(retry, no_attempt_is_planned_beyond_the_elapsed_limit)
{
    run_with(RETRY(.max_attempts = 9, .delay_ns = 2 * FAR_NS, .max_elapsed_ns = FAR_NS));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
    run_with(RETRY(.max_attempts = 9, .max_elapsed_ns = INT64_MAX));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 9);
}

Test(retry, no_attempt_begins_beyond_the_elapsed_limit_for_want_of_a_worker)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 9, .max_elapsed_ns = 2 * NS_PER_MS));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    sleep_until_ns(rp_in_ms(3).ns);
    EXPECT_OK(rp_pool_shutdown(pool, RP_FOREVER));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
}

Test(retry, each_attempt_gets_its_own_timeout)
{
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 3));
    int64_t began = now_ns();
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .idempotent = true, .timeout_ns = NS_PER_MS));
    EXPECT_ENDING(0, RP_END_FAILED, RP_ETIMEDOUT, 3);
    EXPECT_GE(now_ns() - began, 3 * NS_PER_MS);
}

Test(retry, a_job_cancelled_or_stopped_in_backoff_ends_with_its_last_outcome)
{
    for (unsigned way = 0; way < 10; way++) {
        rp_group *group = new_group(NULL, 0);
        OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = way % 2 ? FAR_NS : 0));
        hold_workers(1);
        EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true, .group = group));
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1)));
        release_workers();
        AWAIT_START(1); /* so backoff occupies no worker */
        switch (way / 2) {
        case 0:
            rp_group_cancel(group);
            break;
        case 1:
            rp_pool_cancel(pool);
            break;
        case 2:
            EXPECT_EQ(rp_pool_stop(pool, RP_NO_WAIT), RP_ETIMEDOUT);
            break;
        case 3:
            EXPECT_EQ(rp_pool_shutdown(pool, RP_NO_WAIT), RP_ETIMEDOUT);
            break;
        default:
            EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 1);
        }
        gate_open(&probes[1].go);
        drain();
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
        EXPECT_STR(probes[0].outcome.message, "attempt 1");
        EXPECT_EQ(rp_group_result(group), JOB_ERROR);
        EXPECT_EQ(stats().discarded + stats().retries, 0);
    }
}

static bool expire_in_backoff(int64_t window_ns)
{
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    SUBMIT(PROBE(probe_fails, 0), .idempotent = true, .expires = rp_in_ns(window_ns));
    drain();
    return stats().started == 1;
}

Test(retry, a_job_that_expires_in_backoff_ends_with_its_last_outcome)
{
    WIDENING(expire_in_backoff);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
}

Test(retry, an_attempt_that_fails_after_a_stop_is_the_last)
{
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .idempotent = true));
    AWAIT_START(0);
    EXPECT_EQ(rp_pool_stop(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    gate_open(&probes[0].go);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
}

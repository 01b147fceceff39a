/* RP_KEY_MERGE_SOONEST: a merge that can bring the waiting job forward. */
#include "kinds.h"

KINDS_SUITE(soonest);

#define SOONEST .key = "k", .key_mode = RP_KEY_MERGE_SOONEST
#define HURRY(when) TRY_SUBMIT(.fn = fail_job, SOONEST, .not_before = (when))
#define NOW ((rp_deadline){0})

Test(soonest, needs_a_key_and_is_the_last_mode)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(SUBMIT(.fn = count_job, .key_mode = RP_KEY_MERGE_SOONEST), RP_EINVAL);
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE_SOONEST + 1), RP_EINVAL);
}

Test(soonest, an_urgent_request_runs_the_job_that_was_due_in_an_hour)
{
    for (EACH_KIND_WITH_WORKERS) {
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), SOONEST, .not_before = FAR));
        await_quiet_workers();
        EXPECT_EQ(HURRY(NOW), RP_EALREADY);
        EXPECT_SUCCEEDED(0);
        drain();
        EXPECT(stats().submitted == 1 && stats().merged == 1);
    }
}

Test(soonest, the_job_takes_the_earliest_time_and_not_an_earlier_one)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "k", .not_before = FAR));
    rp_deadline due = BRIEFLY;
    EXPECT_EQ(HURRY(due), RP_EALREADY);
    EXPECT_SUCCEEDED(0);
    EXPECT_GE(probes[0].started_ns, due.ns);
}

Test(soonest, never_postpones)
{
    OPEN_POOL(.caller_driven = true);
    for (unsigned i = 0; i < 2; i++) {
        EXPECT_OK(SUBMIT(.fn = count_job, SOONEST, .not_before = i ? BRIEFLY : NOW));
        EXPECT_EQ(HURRY(FAR), RP_EALREADY);
        EXPECT_EQ(run_one(NULL), 1);
    }
}

Test(soonest, only_this_mode_hurries_a_job_and_the_descriptor_shows_it)
{
    OPEN_POOL(.caller_driven = true);
    int fd = rp_pool_fd(pool);
    EXPECT_OK(SUBMIT(.fn = count_job, SOONEST, .not_before = FAR));
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE), RP_EALREADY);
    EXPECT(!is_readable(fd));
    EXPECT_EQ(HURRY(NOW), RP_EALREADY);
    await_readable(AS_ARG(fd));
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 1);
}

Test(soonest, a_runnable_job_keeps_its_place_among_the_others)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(0)));
    EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(1), SOONEST));
    EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(2)));
    EXPECT_EQ(HURRY(PAST), RP_EALREADY);
    EXPECT_EQ(rp_pool_run(pool, 4, RP_NO_WAIT), 3);
}

Test(soonest, a_hurried_job_still_waits_for_its_key)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), SOONEST));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), SOONEST, .not_before = FAR));
    EXPECT_EQ(HURRY(NOW), RP_EALREADY);
    await_quiet_workers();
    EXPECT_EQ(tally_count(&ran), 1);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(1);
}

Test(soonest, hurries_a_job_beside_a_running_one_under_a_key_limit)
{
    OPEN_POOL(.workers = 2, .key_limit = 2);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .key = "k"));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), SOONEST, .not_before = FAR));
    EXPECT_EQ(HURRY(NOW), RP_EALREADY);
    EXPECT_SUCCEEDED(1);
    gate_open(&probes[0].go);
}

Test(soonest, a_hurried_job_keeps_its_place_behind_another_of_its_key)
{
    OPEN_POOL(.caller_driven = true);
    for (unsigned i = 0; i < 2; i++)
        EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(i), .key = "k", .not_before = i ? FAR : BRIEFLY));
    EXPECT_EQ(HURRY(NOW), RP_EALREADY);
    EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(soonest, does_not_cut_a_backoff_short)
{
    OPEN_POOL(.caller_driven = true, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT(.fn = fail_job, SOONEST, .idempotent = true));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(HURRY(NOW));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_pool_cancel(pool);
}

Test(soonest, a_refused_request_hurries_nothing_and_a_cancelled_job_takes_no_merge)
{
    rp_token *first = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), SOONEST, .not_before = FAR, .token = first));
    EXPECT_EQ(SUBMIT(.fn = count_job, SOONEST, .token = new_token(NULL, PAST)), RP_ETIMEDOUT);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_token_cancel(first);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), SOONEST));
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_SUCCEEDED(1);
}

static void postpone_then_hurry(unsigned index)
{
    for (unsigned i = 0; i < 500; i++) {
        char key = (char)((index + i) % 3);
        for (unsigned urgent = 0; urgent < 2; urgent++) {
            int result = SUBMIT(.fn = count_job, .key_bytes = &key, .key_len = 1,
                                .key_mode = RP_KEY_MERGE_SOONEST, .not_before = urgent ? rp_in_ns(i) : FAR);
            EXPECT(result == RP_OK || result == RP_EALREADY);
        }
    }
}

Test(soonest, racing_requests_leave_no_job_waiting_for_the_hour)
{
    OPEN_POOL(.workers = 2);
    race(3, postpone_then_hurry);
    drain();
    EXPECT_EQ(tally_count(&ran) + stats().merged, 3 * 500 * 2);
}

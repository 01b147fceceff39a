/* Groups: waiting, the first failure and cancelling together. */
#include "fixture.h"

SUITE(group);

static int wait_for_group(void *group)
{
    return rp_group_wait(group, RP_FOREVER);
}

Test(group, refuses_bad_arguments)
{
    rp_group *group;
    EXPECT_EQ(rp_group_create(NULL, NULL, 0), RP_EINVAL);
    EXPECT_EQ(rp_group_create(&group, NULL, 4), RP_EINVAL);
    EXPECT_EQ(rp_group_wait(NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_group_result(NULL), RP_EINVAL);
    rp_group_cancel(NULL);
    rp_group_release(NULL);
}

Test(group, waits_for_its_own_jobs_only_and_takes_more_after)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 2);
    hold_workers(1);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    for (unsigned i = 0; i < 2; i++) {
        EXPECT_OK(SUBMIT(PROBE(probe_holds, i), .group = group));
        EXPECT_EQ(rp_group_wait(group, RP_NO_WAIT), RP_ETIMEDOUT);
        EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
        struct call *first = call_start_blocked(wait_for_group, group);
        struct call *second = call_start_blocked(wait_for_group, group);
        gate_open(&probes[i].go);
        EXPECT_OK(call_join(first));
        EXPECT_OK(call_join(second));
        EXPECT_EQ(tally_count(&probes[i].endings), 1);
        EXPECT_OK(rp_group_result(group));
    }
}

static int fail_otherwise(rp_ctx *ctx, void *arg)
{
    return fail_job(ctx, arg) - 1;
}

Test(group, keeps_its_first_failure_and_cancels_nothing_by_default)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1);
    rp_job_fn jobs[] = {count_job, fail_job, fail_otherwise, count_job};
    for (unsigned round = 0; round < 2; round++) {
        for (size_t i = round; i < COUNT_OF(jobs); i += 1 + round)
            EXPECT_OK(SUBMIT(.fn = jobs[i], .group = group));
        EXPECT_OK(rp_group_wait(group, RP_FOREVER));
        EXPECT_EQ(rp_group_result(group), JOB_ERROR);
    }
    EXPECT_EQ(tally_count(&ran), 6);
}

Test(group, a_discard_is_a_failure_and_a_refusal_is_not)
{
    rp_group *group = new_group(NULL, RP_CANCEL_ON_FAILURE);
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .group = group), RP_EFULL);
    EXPECT_EQ(SUBMIT(.name = "unknown", .group = group), RP_ENOENT);
    EXPECT_OK(rp_group_result(group));
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    EXPECT_EQ(rp_group_result(group), RP_ECANCELED);
}

Test(group, cancel_on_failure_reaches_its_jobs_for_good_and_not_its_parent)
{
    rp_token *parent = new_token(NULL, RP_FOREVER);
    rp_group *group = new_group(parent, RP_CANCEL_ON_FAILURE);
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .group = group, .token = parent));
    AWAIT_START(0);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_OK(SUBMIT(.fn = fail_job, .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = group, .not_before = FAR));
    release_workers();
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
    EXPECT_EQ(rp_group_result(group), JOB_ERROR);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_SUCCEEDED(1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_DISCARDED(3, RP_ECANCELED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group), RP_ECANCELED);
    EXPECT_OK(rp_token_status(parent));
}

static int fail_once(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return rp_ctx_attempt(ctx) == 1 ? JOB_ERROR : 0;
}

Test(group, an_attempt_that_is_retried_is_no_failure)
{
    rp_group *group = new_group(NULL, RP_CANCEL_ON_FAILURE);
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 2));
    EXPECT_OK(SUBMIT(PROBE(fail_once, 0), .group = group, .idempotent = true));
    EXPECT_OK(rp_group_wait(group, RP_FOREVER));
    EXPECT_OK(rp_group_result(group));
    EXPECT_ENDING(0, RP_END_SUCCEEDED, 0, 2);
}

Test(group, may_span_pools)
{
    rp_pool *other;
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .group = group));
    EXPECT_OK(rp_submit_job(other, &(rp_job){PROBE(probe_holds, 1), .group = group}, RP_FOREVER));
    tally_await(&ran, 2);
    rp_group_cancel(group);
    drain();
    EXPECT_EQ(rp_group_wait(group, RP_NO_WAIT), RP_ETIMEDOUT);
    gate_open(&probes[1].go);
    rp_pool_destroy(other);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    EXPECT_ENDING(1, RP_END_FAILED, RP_ECANCELED, 1);
}

static int add_to_own_group(rp_ctx *ctx, void *depth)
{
    for (unsigned i = 0; depth && i < 2; i++)
        EXPECT_OK(
            SUBMIT(.fn = add_to_own_group, .arg = AS_ARG(AS_NUMBER(depth) - 1), .group = rp_ctx_group(ctx)));
    return count_job(ctx, NULL);
}

Test(group, covers_the_jobs_that_its_jobs_add_and_outlives_an_early_release)
{
    rp_group *group;
    OPEN_POOL(.workers = 3);
    EXPECT_OK(rp_group_create(&group, NULL, 0));
    EXPECT_OK(SUBMIT(.fn = add_to_own_group, .arg = AS_ARG(7), .group = group));
    EXPECT_OK(rp_group_wait(group, RP_FOREVER));
    EXPECT_EQ(tally_count(&ran), 255);
    EXPECT_OK(SUBMIT(.fn = add_to_own_group, .arg = AS_ARG(7), .group = group));
    rp_group_release(group);
    drain();
    EXPECT_EQ(tally_count(&ran), 2 * 255);
}

static int double_it(rp_ctx *ctx, void *number)
{
    (void)ctx;
    *(unsigned *)number *= 2;
    return 0;
}

static void use_futures(unsigned index)
{
    for (unsigned i = 0; i < 200; i++) {
        rp_group *future;
        unsigned number = i;
        EXPECT_OK(rp_group_create(&future, NULL, 0));
        EXPECT_OK(SUBMIT(.fn = double_it, .arg = &number, .group = future));
        /* Polling returns at the very store that a sleeper would be woken after. */
        for (unsigned polls = index % 2 * 1000; polls > 0 && rp_group_wait(future, RP_NO_WAIT) != RP_OK;)
            polls--;
        EXPECT_OK(rp_group_wait(future, RP_FOREVER));
        rp_group_release(future);
        EXPECT_EQ(number, 2 * i);
    }
}

Test(group, may_be_released_the_moment_its_wait_returns)
{
    OPEN_POOL(.workers = 2);
    race(4, use_futures);
    EXPECT_EQ(stats().succeeded, 4 * 200);
}

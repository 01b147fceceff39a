/* A job that suspends holds no worker, and keeps all else until its handle is spent. */
#include "kinds.h"

KINDS_SUITE(suspend);

static rp_pending *handles[COUNT_OF(probes)];
static struct tally suspensions, cancels;

static void count_cancel(void *unused)
{
    (void)unused;
    tally_add(&cancels);
}

static int probe_suspends(rp_ctx *ctx, void *arg)
{
    struct probe *probe = arg;
    EXPECT((handles[probe - probes] = rp_ctx_suspend(ctx, count_cancel)));
    EXPECT(!rp_ctx_suspend(ctx, NULL));
    tally_add(&probe->runs);
    tally_add(&suspensions);
    return 0;
}

static void await_suspended(unsigned count)
{
    AWAIT(stats().suspended == count);
    tally_await(&suspensions, count);
}

static int complete_at_once(rp_ctx *ctx, void *result)
{
    rp_complete(rp_ctx_suspend(ctx, count_cancel), (int)AS_NUMBER(result));
    return 0;
}

Test(suspend, the_handle_may_be_spent_before_the_function_returns)
{
    for (EACH_BUFFERED_KIND)
        EXPECT_EQ(RUN_JOB(.fn = complete_at_once, .arg = AS_ARG(7))->result, 7);
    EXPECT_EQ(tally_count(&cancels), 0);
}

Test(suspend, it_keeps_its_key_and_its_room_but_no_worker)
{
    OPEN_POOL(.workers = 1, .capacity = 3);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0), .key = "a"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "a"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2)));
    EXPECT_SUCCEEDED(2);
    await_suspended(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .key = "a"));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    AWAIT(stats().active == 1);
    EXPECT_EQ(stats().queued, 2);
    EXPECT_EQ(tally_count(&probes[1].runs), 0);
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    rp_complete(handles[0], JOB_ERROR);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_SUCCEEDED(3);
    drain();
}

Test(suspend, it_keeps_its_place_under_a_limit)
{
    OPEN_CHILD_OF(4, .workers = 2);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, i)));
    await_suspended(2);
    await_quiet();
    EXPECT_EQ(tally_count(&suspensions), 2);
    rp_resume(handles[0], do_nothing);
    EXPECT_SUCCEEDED(0);
    tally_await(&suspensions, 3);
    rp_complete(handles[1], 0);
    rp_complete(handles[2], 0);
    drain();
}

static int count_down(rp_ctx *ctx, void *arg)
{
    static void *first;
    unsigned *left = arg;
    first = first ? first : arg;
    EXPECT(arg == first);
    if (--*left > 0)
        rp_resume_at(rp_ctx_suspend(ctx, NULL), count_down, rp_in_ns(*left % 2 * 1000));
    return count_job(ctx, NULL);
}

Test(suspend, a_copied_argument_stays_where_it_is)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = count_down, .arg = &(unsigned){100}, .arg_size = sizeof(unsigned)));
    drain();
    EXPECT_EQ(tally_count(&ran), 100);
    EXPECT_EQ(stats().started, 1);
}

Test(suspend, on_cancel_comes_once_while_every_worker_is_busy)
{
    OPEN_POOL(.workers = 1);
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0), .token = token));
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .timeout_ns = NS_PER_MS));
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 2)));
    await_suspended(3);
    hold_workers(1);
    tally_await(&cancels, 1);
    rp_token_cancel(token);
    tally_await(&cancels, 2);
    rp_pool_cancel(pool);
    tally_await(&cancels, 3);
    for (unsigned i = 0; i < 3; i++)
        rp_resume(handles[i], poll_for_status);
    drain();
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_ENDING(2, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_EQ(tally_count(&cancels), 3);
}

static int suspend_and_panic(rp_ctx *ctx, void *probe)
{
    probe_suspends(ctx, probe);
    rp_ctx_panic(ctx, "lost");
}

Test(suspend, a_failure_of_the_function_is_the_outcome)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(suspend_and_panic, 0)));
    tally_await(&cancels, 1);
    EXPECT_EQ(tally_count(&probes[0].endings), 0);
    rp_resume(handles[0], count_job);
    EXPECT_ENDING(0, RP_END_PANICKED, RP_EPANIC, 1);
    EXPECT_STR(probes[0].message, "lost");
    EXPECT_EQ(tally_count(&ran), 0);
}

static int note_and_suspend(rp_ctx *ctx, void *probe)
{
    rp_ctx_note(ctx, "asking");
    return probe_suspends(ctx, probe);
}

static void expect_suspended_job(void *unused, const rp_running *job)
{
    (void)unused;
    tally_await(&suspensions, 1);
    if (job->suspended)
        EXPECT_EQ(job->worker, -1);
    EXPECT_EQ(job->tag, 77);
    tally_add(&ran);
}

Test(suspend, it_is_listed_and_reported_as_stuck)
{
    OPEN_POOL(.workers = 1, .stuck_ns = 5 * NS_PER_MS, .stuck = expect_suspended_job);
    EXPECT_OK(SUBMIT(PROBE(note_and_suspend, 0), .tag = 77));
    await_suspended(1);
    rp_running job;
    EXPECT_EQ(rp_pool_running(pool, &job, 1), 1);
    EXPECT(job.suspended && job.thread_id == 0 && job.fn == note_and_suspend);
    EXPECT_STR(job.note, "asking");
    tally_await(&ran, 1);
    rp_complete(handles[0], 0);
    drain();
    EXPECT_EQ(tally_count(&ran), 1);
}

Test(suspend, a_caller_driven_pool_stays_open_for_it)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0)));
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 1);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_resume_at(handles[0], do_nothing, BRIEFLY);
    EXPECT_EQ(rp_pool_run(pool, 5, PATIENTLY), 1);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ECLOSED);
}

Test(suspend, a_pause_holds_back_its_ending)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0)));
    await_suspended(1);
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    rp_complete(handles[0], 0);
    await_quiet();
    EXPECT_EQ(tally_count(&probes[0].endings), 0);
    EXPECT_OK(rp_pool_stop(pool, PATIENTLY));
    EXPECT_SUCCEEDED(0);
}

static int wait_for_a_suspending_job(rp_ctx *ctx, void *group)
{
    (void)ctx;
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 0), .group = group));
    return rp_group_wait(group, RP_FOREVER);
}

Test(suspend, the_only_worker_goes_on_with_it_inside_a_wait)
{
    OPEN_CHILD_OF(1, .workers = 1);
    EXPECT_OK(SUBMIT(.fn = wait_for_a_suspending_job, .arg = new_group(NULL, 0)));
    await_suspended(1);
    rp_resume(handles[0], do_nothing);
    drain();
    EXPECT_EQ(stats().succeeded, 2);
}

/* Telling a suspended job's operation that it is no longer wanted. */
#include "later.h"

LATER_SUITE(on_cancel);

static bool comes_for_every_cause(int64_t window_ns, enum variant variant)
{
    rp_token *pools = NULL, *own = NULL, *expiring = NULL;
    rp_group *group = NULL;
    EXPECT_OK(rp_token_create(&pools, NULL, RP_FOREVER));
    EXPECT_OK(rp_token_create(&own, NULL, RP_FOREVER));
    EXPECT_OK(rp_group_create(&group, NULL, 0));
    open_variant(variant, VARIANT_COUNT, (rp_config){.workers = 1, .token = pools});
    START_SUSPENDED(0, .token = own, .key = "a");
    START_SUSPENDED(1, .group = group);
    START_SUSPENDED(2);
    rp_deadline end = rp_in_ns(window_ns);
    EXPECT_OK(rp_token_create(&expiring, NULL, end));
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 3), .timeout_ns = window_ns));
    SUBMIT(PROBE(probe_suspends, 4), .expires = end);
    SUBMIT(PROBE(probe_suspends, 5), .token = expiring);
    SUBMIT(PROBE(probe_suspends, 6), .start_by = end);
    hold_workers(1);
    await_quiet();
    bool fits = stats().suspended == 7;
    for (unsigned i = 3; fits && i < 6; i++)
        AWAIT_CANCEL(i);
    EXPECT_EQ(CANCELS(0), 0);
    rp_token_cancel(own);
    AWAIT_CANCEL(0);
    rp_group_cancel(group);
    AWAIT_CANCEL(1);
    EXPECT_EQ(CANCELS(2) + CANCELS(6), 0);
    rp_token_cancel(pools);
    for (unsigned i = 0; i < 7; i++)
        if (tally_count(&probes[i].runs) > 0)
            rp_resume(HANDLE(i), give_status);
    drain();
    for (unsigned i = 0; fits && i < 7; i++) {
        EXPECT_ENDING(i, RP_END_FAILED, i == 4 || i == 5 ? RP_ETIMEDOUT : RP_ECANCELED, 1);
        EXPECT_EQ(CANCELS(i), 1);
    }
    rp_token_release(pools);
    rp_token_release(own);
    rp_token_release(expiring);
    rp_group_release(group);
    return fits;
}

Test(on_cancel, it_comes_once_for_every_cause_while_every_worker_is_busy)
{
    for (enum variant variant = 0; variant < VARIANT_DRIVEN; variant++)
        for (int64_t window_ns = 4 * NS_PER_MS; !comes_for_every_cause(window_ns, variant);)
            window_ns *= 2;
}

static int cancel_self_then_suspend(rp_ctx *ctx, void *probe)
{
    rp_token_cancel(rp_ctx_token(ctx));
    probe_suspends(ctx, probe);
    gate_wait(&((struct probe *)probe)->go);
    return 0;
}

Test(on_cancel, it_waits_for_the_function_and_comes_once_for_each_handle)
{
    for (EACH_POOL(.workers = 2)) {
        EXPECT_OK(SUBMIT(PROBE(cancel_self_then_suspend, 0), .token = new_token(NULL, RP_FOREVER)));
        HANDLE(0);
        await_quiet();
        EXPECT_EQ(CANCELS(0), 0);
        release_probes();
        for (unsigned number = 1; number < 3; number++) {
            tally_await(&suspensions[0].cancels, number);
            rp_resume(await_handle(0, number), probe_suspends_again);
        }
        tally_await(&suspensions[0].cancels, 3);
        rp_complete(await_handle(0, 3), 0);
        EXPECT_SUCCEEDED(0);
        EXPECT_EQ(CANCELS(0), 3);
    }
}

/* A function that has spent its own handle has no operation to abort, and may not expect the call. */
Test(on_cancel, it_never_comes_for_a_handle_that_was_spent_before_the_function_returned)
{
    for (EACH_POOL(.workers = 1)) {
        EXPECT_OK(SUBMIT(PROBE(cancel_self_then_suspend, 0), .token = new_token(NULL, RP_FOREVER)));
        rp_resume(HANDLE(0), give_status);
        release_probes();
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
        EXPECT_EQ(CANCELS(0), 0);
    }
}

static void (*callback)(void *probe);

static int suspend_with_callback(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return suspend_probe(ctx, probe, callback);
}

static void start_and_cancel(void (*on_cancel)(void *probe))
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    callback = on_cancel;
    start_suspended((rp_job){PROBE(suspend_with_callback, 0), .token = token});
    rp_token_cancel(token);
}

static void hold(void *probe)
{
    tally_add(&suspensions[0].cancels);
    gate_wait(&((struct probe *)probe)->go);
}

Test(on_cancel, next_and_the_ending_wait_for_it)
{
    for (EACH_POOL(.workers = 2)) {
        start_and_cancel(hold);
        AWAIT_CANCEL(0);
        rp_resume(HANDLE(0), count_job);
        EXPECT_RAN_ONLY(1);
        EXPECT_EQ(stats().suspended, 1);
        release_probes();
        EXPECT_SUCCEEDED(0);
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

Test(on_cancel, it_is_not_lost_to_a_handle_that_is_spent_just_after_the_cancel)
{
    for (EACH_POOL(.workers = 2)) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        START_SUSPENDED(0, .token = token);
        rp_token_cancel(token);
        rp_complete(HANDLE(0), 0);
        EXPECT_SUCCEEDED(0);
        EXPECT_EQ(CANCELS(0), 1);
    }
}

static void spend(void *unused)
{
    (void)unused;
    rp_complete(HANDLE(0), RP_ECANCELED);
}

Test(on_cancel, it_may_spend_the_handle)
{
    for (EACH_POOL(.workers = 1)) {
        start_and_cancel(spend);
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
        drain();
    }
}

Test(on_cancel, it_may_be_null)
{
    for (EACH_POOL(.workers = 1)) {
        start_and_cancel(NULL);
        EXPECT_NOT_ENDED(0);
        rp_complete(HANDLE(0), 0);
        EXPECT_SUCCEEDED(0);
    }
}

Test(on_cancel, a_pause_does_not_hold_it_back_and_a_stop_does_not_cause_it)
{
    for (EACH_POOL(.workers = 2)) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        START_SUSPENDED(0, .token = token);
        START_SUSPENDED(1);
        EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
        rp_token_cancel(token);
        AWAIT_CANCEL(0);
        rp_complete(HANDLE(0), 0);
        EXPECT_NOT_ENDED(0);
        EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
        EXPECT_SUCCEEDED(0);
        rp_complete(HANDLE(1), 0);
        EXPECT_SUCCEEDED(1);
        EXPECT_EQ(CANCELS(1), 0);
    }
}

static void destroy_and_spend(void *unused)
{
    EXPECT_EQ(rp_pool_wait(pool, RP_FOREVER), RP_EDEADLK);
    rp_pool_destroy(pool);
    spend(unused);
}

Test(on_cancel, it_is_inside_its_pool)
{
    OPEN_POOL(.workers = 1, .name = "ending");
    start_and_cancel(destroy_and_spend);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    AWAIT(threads_named("ending", &(pid_t){0}, 1) == 0);
    pool = NULL;
}

static _Thread_local unsigned depth;

static void cancel_pool_and_spend(void *handle)
{
    EXPECT_IN(++depth, 1, 2);
    rp_pool_cancel(pool);
    depth--;
    rp_complete(*(rp_pending **)handle, 0);
}

static int suspend_into(rp_ctx *ctx, void *handle)
{
    EXPECT((*(rp_pending **)handle = rp_ctx_suspend(ctx, cancel_pool_and_spend)));
    return 0;
}

Test(on_cancel, one_that_cancels_the_pool_does_not_recurse_for_each_job)
{
    static rp_pending *handles[100];
    OPEN_POOL(.workers = 1);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        EXPECT_OK(rp_submit(pool, suspend_into, &handles[i]));
    AWAIT(stats().suspended == COUNT_OF(handles));
    hold_workers(1);
    rp_pool_cancel(pool);
    await_quiet();
    drain();
    EXPECT_EQ(stats().succeeded, COUNT_OF(handles));
}

/* ---- Calls from it that could never return ---- */

static void expect_no_room(void *unused)
{
    gate_wait(&probes[0].go);
    EXPECT_EQ(submit_plain(NULL), RP_EDEADLK);
    spend(unused);
}

Test(on_cancel, its_job_keeps_the_room_that_it_would_wait_for)
{
    for (EACH_POOL(.workers = variant == VARIANT_HANDOFF ? 1 : 2, .capacity = variant != VARIANT_HANDOFF)) {
        release_probes();
        start_and_cancel(expect_no_room);
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    }
}

Test(on_cancel, its_job_keeps_the_place_that_could_make_room)
{
    OPEN_CHILD_OF(2, .workers = 1, .capacity = 2);
    start_and_cancel(expect_no_room);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    release_probes();
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_SUCCEEDED(1);
}

static void wait_for_another_job(void *unused)
{
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), stats().workers == 1 ? RP_EDEADLK : RP_OK);
    spend(unused);
}

Test(on_cancel, it_may_wait_for_a_job_unless_that_needs_its_place)
{
    for (unsigned limit = 1; limit <= 2; limit++) {
        memset(suspensions, 0, sizeof suspensions);
        OPEN_CHILD_OF(2, .workers = limit);
        start_and_cancel(wait_for_another_job);
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
        EXPECT_SUCCEEDED(1);
    }
}

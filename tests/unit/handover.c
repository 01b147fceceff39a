/* Duties that must pass to another thread when their holder leaves or is stuck. */
#include "fixture.h"

SUITE(handover);

static struct gate go, second_go, filled;
static struct tally arrived;
static atomic_int answer;

static int submit_or_leave(rp_ctx *ctx, void *unused)
{
    (void)unused;
    tally_add(&arrived);
    gate_wait(&go);
    if (rp_ctx_worker(ctx) == 0) {
        answer = submit_plain(NULL);
        gate_open(&second_go);
    }
    return 0;
}

Test(handover, a_job_waiting_for_room_is_refused_when_the_other_worker_leaves)
{
    for (int round = 0; round < 50; round++) {
        go = second_go = (struct gate){0};
        arrived = (struct tally){0};
        OPEN_POOL(.workers = 2, .capacity = 1);
        EXPECT_OK(rp_submit(pool, submit_or_leave, NULL));
        EXPECT_OK(rp_submit(pool, submit_or_leave, NULL));
        tally_await(&arrived, 2);
        EXPECT_OK(submit_plain(NULL));
        EXPECT_OK(rp_pool_resize(pool, 1));
        gate_open(&go);
        gate_wait(&second_go);
        EXPECT_EQ(answer, RP_EDEADLK);
        drain();
    }
}

static int fail_on_second_worker(rp_ctx *ctx, void *probe)
{
    (void)probe;
    tally_add(&arrived);
    gate_wait(&filled);
    return rp_ctx_worker(ctx) == 1 ? JOB_ERROR : 0;
}

static bool retry_after_gate(void *user, const rp_outcome *attempt)
{
    (void)user, (void)attempt;
    tally_add(&arrived);
    gate_wait(&go);
    return true;
}

Test(handover, a_leaving_worker_discards_its_retry_in_a_cancelled_pool)
{
    rp_retry retry = {.max_attempts = 2, .delay_ns = FAR_NS, .should_retry = retry_after_gate};
    OPEN_POOL(.name = "leave", .workers = 2, .retry = &retry);
    for (int i = 0; i < 2; i++)
        EXPECT_OK(SUBMIT(.fn = fail_on_second_worker, .idempotent = true));
    tally_await(&arrived, 2);
    EXPECT_OK(rp_pool_resize(pool, 1));
    gate_open(&filled);
    tally_await(&arrived, 3);
    rp_pool_cancel(pool);
    pid_t threads[3];
    for (size_t i = threads_named("leave", threads, COUNT_OF(threads)); i > 0; i--)
        AWAIT(thread_stays_asleep(threads[i - 1]));
    gate_open(&go);
    EXPECT_OK(rp_pool_wait(pool, PATIENTLY));
    EXPECT_EQ(stats().failed, 1);
}

static bool expire_while_service_is_in_a_callback(int64_t window_ns)
{
    rp_deadline expiry = rp_in_ns(window_ns);
    OPEN_POOL(.workers = 1, .token = new_token(NULL, expiry));
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_job job = {.fn = probe_succeeds,
                  .arg = &probes[0],
                  .done = probe_done_and_hold,
                  .token = token,
                  .not_before = FAR};
    if (SUBMIT(PROBE(probe_holds, 1)) != RP_OK)
        return false;
    /* With the worker held, it is the service thread that ends the cancelled job. */
    AWAIT(tally_count(&probes[1].runs) + tally_count(&probes[1].endings) > 0);
    bool accepted = rp_submit_job(pool, &job, RP_NO_WAIT) == RP_OK;
    rp_token_cancel(token);
    if (accepted)
        tally_await(&probes[0].endings, 1);
    bool in_time = accepted && now_ns() < expiry.ns;
    gate_open(&probes[1].go);
    AWAIT(rp_submit_batch(pool, count_job, NULL, 0, RP_NO_WAIT, NULL) == RP_ECLOSED);
    gate_open(&probes[0].go);
    return in_time;
}

Test(handover, workers_mind_the_pools_deadline_while_the_service_thread_is_in_a_callback)
{
    WIDENING(expire_while_service_is_in_a_callback);
}

Test(handover, a_blocked_submit_keeps_its_group_alive)
{
    /* The token starts the service thread now. A submit that slept to start it would pass for blocked. */
    OPEN_POOL(.workers = 1, .capacity = 1, .token = new_token(NULL, RP_FOREVER));
    hold_workers(1);
    EXPECT_OK(submit_plain(NULL));
    rp_group *group;
    EXPECT_OK(rp_group_create(&group, NULL, 0));
    struct call *call =
        call_start_blocked(submit_job, &(rp_job){.fn = count_job, .group = group, .not_before = FAR});
    rp_group_cancel(group);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    rp_group_release(group);
    EXPECT_EQ(call_join(call), RP_ECANCELED);
}

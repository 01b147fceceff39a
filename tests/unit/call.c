/* rp_pool_call: a context on the caller's thread, with no job. */
#include "kinds.h"

#include <unistd.h>

KINDS_SUITE(call);

Test(call, refuses_null)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_pool_call(NULL, count_job, NULL), RP_EINVAL);
    EXPECT_EQ(rp_pool_call(pool, NULL, NULL), RP_EINVAL);
}

static int check_context(rp_ctx *ctx, void *thread)
{
    EXPECT_EQ(gettid(), AS_NUMBER(thread));
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT(rp_ctx_pool(ctx) == pool && rp_ctx_worker(ctx) == -1 && rp_ctx_attempt(ctx) == 1);
    EXPECT(!rp_ctx_local(ctx) && !rp_ctx_data(ctx) && !rp_ctx_group(ctx) && !rp_ctx_token(ctx));
    EXPECT_EQ(rp_ctx_deadline(ctx).ns, 0);
    rp_ctx_note(ctx, "not a job");
    EXPECT_EQ(rp_pool_running(pool, NULL, 0) + rp_pool_size(pool), 0);
    return rp_ctx_fail(ctx, JOB_ERROR, "nobody reads this");
}

Test(call, runs_on_this_thread_and_returns_the_result)
{
    for (EACH_KIND) {
        EXPECT_EQ(rp_pool_call(pool, check_context, AS_ARG(gettid())), JOB_ERROR);
    }
}

static void forbid_events(void *user, const rp_event *event)
{
    (void)user;
    die("event %d", event->kind);
}

Test(call, is_neither_counted_nor_reported_even_if_it_panics)
{
    OPEN_POOL(.workers = 1, .observer = forbid_events, .retry = RETRY(.max_attempts = 2));
    EXPECT_EQ(rp_pool_call(pool, fail_job, NULL), JOB_ERROR);
    EXPECT_EQ(rp_pool_call(pool, panic_with, "boom"), RP_EPANIC);
    drain();
    EXPECT_EQ(stats().submitted + stats().panics + tally_count(&reports), 0);
    EXPECT_EQ(tally_count(&ran), 1);
}

Test(call, waits_for_neither_a_worker_nor_room_nor_the_rate)
{
    OPEN_POOL(.workers = 1, .capacity = 1, .rate = 1e-3);
    hold_workers(1);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(rp_pool_call(pool, give_result, AS_ARG(7)), 7);
    rp_pool_cancel(pool);
}

static int close_then_call(rp_ctx *ctx, void *arg)
{
    rp_pool_close(rp_ctx_pool(ctx));
    return rp_pool_call(pool, give_result, arg);
}

Test(call, a_closed_pool_refuses_it_except_inside_its_own_jobs)
{
    for (EACH_KIND) {
        EXPECT_EQ(RUN_JOB(.fn = close_then_call, .arg = AS_ARG(7))->result, 7);
        EXPECT_EQ(rp_pool_call(pool, count_job, NULL), RP_ECLOSED);
        EXPECT_EQ(tally_count(&ran), 0);
    }
}

static int give_worker(rp_ctx *ctx, void *arg)
{
    EXPECT(rp_ctx_token(ctx) == NULL);
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT_EQ(wait_for_pool(arg), RP_EDEADLK);
    return rp_ctx_worker(ctx);
}

static int call_inside_a_job(rp_ctx *ctx, void *arg)
{
    rp_token_cancel(rp_ctx_token(ctx));
    rp_ctx_fail(ctx, JOB_ERROR, "the job's own");
    EXPECT_EQ(rp_pool_call(pool, panic_with, "the call's"), RP_EPANIC);
    EXPECT_EQ(rp_pool_call(pool, give_worker, arg), rp_ctx_worker(ctx));
    return rp_ctx_status(ctx);
}

Test(call, inside_a_job_it_has_its_own_status_and_contains_its_own_panic)
{
    OPEN_POOL(.workers = 1);
    const rp_outcome *outcome = RUN_JOB(.fn = call_inside_a_job, .token = new_token(NULL, FAR));
    EXPECT(outcome->end == RP_END_FAILED && outcome->result == RP_ECANCELED);
    EXPECT_STR(outcome->message, "the job's own");
}

static int call_and_sleep(void *probe)
{
    return rp_pool_call(pool, probe_sleeps, probe);
}

static int call_and_poll(void *arg)
{
    return rp_pool_call(pool, poll_for_status, arg);
}

Test(call, has_the_pools_status)
{
    for (unsigned way = 0; way < 3; way++) {
        rp_token *token = new_token(NULL, FAR);
        rp_pool *parent = OPEN_CHILD_OF(1, .token = token);
        struct call *sleeper = call_start_blocked(call_and_sleep, &probes[0]);
        struct call *poller = call_start_blocked(call_and_poll, NULL);
        tally_await(&ran, 2);
        if (way == 0)
            rp_token_cancel(token);
        else
            rp_pool_cancel(way == 1 ? pool : parent);
        EXPECT_EQ(call_join(sleeper), RP_ECANCELED);
        EXPECT_EQ(call_join(poller), RP_ECANCELED);
    }
}

static int hold_then_split(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    return rp_join(ctx, count_job, NULL, count_job, NULL);
}

static int call_and_hold(void *probe)
{
    return rp_pool_call(pool, hold_then_split, probe);
}

static int destroy(void *victim)
{
    rp_pool_destroy(victim);
    return (int)tally_count(&ran);
}

/* A destroy waits for a call in short naps, so it is waiting once it has left the CPU often enough. */
static struct call *start_waiting_destroy(void)
{
    struct call *destroyer = call_start(destroy, pool);
    gate_wait(&destroyer->began);
    AWAIT(gate_is_open(&destroyer->returned) || thread_switches(destroyer->id) >= 20 ||
          thread_stays_asleep(destroyer->id));
    EXPECT(!gate_is_open(&destroyer->returned));
    return destroyer;
}

Test(call, destroy_waits_for_it_and_a_pool_wait_does_not)
{
    for (EACH_KIND) {
        struct call *caller = call_start(call_and_hold, &probes[0]);
        AWAIT_START(0);
        EXPECT_OK(rp_pool_wait(pool, RP_NO_WAIT));
        struct call *destroyer = start_waiting_destroy();
        gate_open(&probes[0].go);
        EXPECT_EQ(call_join(destroyer), 3);
        EXPECT_OK(call_join(caller));
        pool = NULL;
    }
}

static int hold_then_split_apart(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(join_apart(ctx, count_job, count_job, NULL));
    return 0;
}

static int call_and_split_apart(void *probe)
{
    return rp_pool_call(pool, hold_then_split_apart, probe);
}

Test(call, destroying_a_child_waits_for_the_workers_that_help_it)
{
    for (unsigned round = 0; round < 10; round++) {
        OPEN_CHILD_OF(2, .workers = 1);
        struct call *caller = call_start(call_and_split_apart, &probes[0]);
        AWAIT_START(0);
        struct call *destroyer = start_waiting_destroy();
        gate_open(&probes[0].go);
        EXPECT_EQ(call_join(destroyer), 7);
        EXPECT_OK(call_join(caller));
        pool = NULL;
    }
}

Test(call, on_a_child_it_can_still_split_after_the_parents_destroy_began)
{
    rp_pool *parent;
    EXPECT_OK(rp_pool_create(&parent, &(rp_config){.workers = 2}));
    OPEN_POOL(.parent = parent);
    struct call *caller = call_start(call_and_hold, &probes[0]);
    AWAIT_START(0);
    struct call *destroyer = call_start(destroy, parent);
    AWAIT(rp_pool_call(pool, do_nothing, NULL) == RP_ECLOSED);
    gate_open(&probes[0].go);
    EXPECT_OK(call_join(caller));
    call_join(destroyer);
    EXPECT_EQ(rp_pool_call(pool, count_job, NULL), RP_ECLOSED);
}

static int submit_and_wait(rp_ctx *ctx, void *arg)
{
    for (unsigned i = 0; i < 50; i++)
        EXPECT_OK(rp_submit(rp_ctx_pool(ctx), count_job, arg));
    return wait_for_pool(NULL);
}

Test(call, is_no_job_so_it_may_wait_for_room_and_for_the_pool)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(rp_pool_call(pool, submit_and_wait, NULL));
    EXPECT_EQ(tally_count(&ran), 50);
}

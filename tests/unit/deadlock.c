/* Calls that would wait for their own caller. */
#include "fixture.h"

#include <unistd.h>

SUITE(deadlock);

static rp_group *group;
static struct tally checks;

static void expect_pool_waits_refused(void)
{
    EXPECT_EQ(rp_pool_wait(pool, RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(rp_pool_wait(pool, FAR), RP_EDEADLK);
    EXPECT_EQ(rp_pool_shutdown(pool, RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(rp_pool_stop(pool, RP_FOREVER), RP_EDEADLK);
    if (group) {
        EXPECT_EQ(rp_group_wait(group, RP_FOREVER), RP_EDEADLK);
        EXPECT_EQ(rp_unregister(pool, "self", RP_FOREVER), RP_EDEADLK);
    }
    tally_add(&checks);
}

static int wait_in_job(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    expect_pool_waits_refused();
    return JOB_ERROR;
}

static void wait_in_callback(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    expect_pool_waits_refused();
}

static void wait_in_observer(void *user, const rp_event *event)
{
    (void)user, (void)event;
    expect_pool_waits_refused();
}

static bool wait_in_should_retry(void *user, const rp_outcome *attempt)
{
    wait_in_callback(user, attempt);
    return false;
}

Test(deadlock, a_plain_job_cannot_wait_for_its_pool)
{
    OPEN_POOL(.workers = 2, .report = wait_in_callback);
    EXPECT_OK(rp_submit(pool, wait_in_job, NULL));
    drain();
    EXPECT_EQ(tally_count(&checks), 2);
    EXPECT_OK(submit_plain(NULL));
}

static void open_self_waiting(rp_config config)
{
    group = new_group(NULL, 0);
    config.report = wait_in_callback;
    open_pool(config);
    EXPECT_OK(REGISTER("self", .fn = wait_in_job, .done = wait_in_callback, .idempotent = true));
}

Test(deadlock, no_callback_can_wait_for_its_jobs_pool_group_or_name)
{
    rp_retry retry = {.max_attempts = 2, .should_retry = wait_in_should_retry};
    open_self_waiting((rp_config){.workers = 2, .observer = wait_in_observer, .retry = &retry});
    /* The second round shows that the refused calls changed nothing. */
    for (unsigned round = 1; round <= 2; round++) {
        EXPECT_OK(SUBMIT(.name = "self", .group = group));
        drain();
        EXPECT_EQ(tally_count(&checks), round * 6);
    }
}

Test(deadlock, nor_can_those_that_run_on_a_callers_thread)
{
    open_self_waiting((rp_config){.caller_driven = true});
    EXPECT_OK(SUBMIT(.name = "self", .group = group));
    EXPECT_OK(SUBMIT(.name = "self", .group = group));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(tally_count(&checks), 3 + 2);
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    drain();
}

Test(deadlock, nor_can_those_of_a_job_that_expires_in_its_delay)
{
    open_self_waiting((rp_config){.workers = 1});
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(SUBMIT(.name = "self", .group = group, .token = token, .not_before = FAR));
    rp_token_cancel(token);
    drain();
    EXPECT_EQ(tally_count(&checks), 2);
}

static int wait_for_others(rp_ctx *ctx, void *probe)
{
    rp_pool *other;
    EXPECT_OK(SUBMIT(.name = "other", .group = group));
    EXPECT_OK(rp_group_wait(group, RP_FOREVER));
    EXPECT_OK(rp_unregister(pool, "other", RP_FOREVER));
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    EXPECT_OK(rp_submit(other, count_job, NULL));
    EXPECT_OK(rp_pool_wait(other, RP_FOREVER));
    rp_pool_destroy(other);
    return probe_succeeds(ctx, probe);
}

Test(deadlock, a_job_may_wait_for_another_pool_group_or_name)
{
    group = new_group(NULL, 0);
    OPEN_POOL(.workers = 2);
    EXPECT_OK(REGISTER("other", .fn = count_job));
    EXPECT_OK(SUBMIT(PROBE(wait_for_others, 0), .group = new_group(NULL, 0)));
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(probes[0].position, 3);
}

static int drive_inner_pool(rp_ctx *ctx, void *arg)
{
    rp_pool *inner;
    EXPECT_OK(rp_pool_create(&inner, &(rp_config){.caller_driven = true, .report = wait_in_callback}));
    EXPECT_OK(rp_submit(inner, wait_in_job, NULL));
    EXPECT_EQ(rp_pool_run(inner, 1, RP_NO_WAIT), 1);
    rp_pool_destroy(inner);
    return wait_in_job(ctx, arg);
}

Test(deadlock, is_seen_through_a_job_of_another_pool_on_the_same_thread)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(rp_submit(pool, drive_inner_pool, NULL));
    drain();
    EXPECT_EQ(tally_count(&checks), 3);
}

static int overfill(rp_ctx *ctx, void *probe)
{
    size_t accepted;
    EXPECT_EQ(rp_submit_batch(pool, count_job, (void *[3]){0}, 3, RP_FOREVER, &accepted), RP_EDEADLK);
    EXPECT_EQ(accepted, 2);
    EXPECT_EQ(submit_plain(NULL), RP_EDEADLK);
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "k"), RP_EDEADLK);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job));
    return probe_succeeds(ctx, probe);
}

Test(deadlock, the_only_worker_cannot_block_on_room)
{
    OPEN_POOL(.workers = 1, .capacity = 2);
    EXPECT_OK(SUBMIT(PROBE(overfill, 0)));
    EXPECT_SUCCEEDED(0);
    OPEN_POOL(.workers = 1, .capacity = 3, .capacity_counts_running = true);
    EXPECT_OK(SUBMIT(PROBE(overfill, 0)));
    EXPECT_SUCCEEDED(0);
    OPEN_POOL(.caller_driven = true, .capacity = 2);
    EXPECT_OK(SUBMIT(PROBE(overfill, 0)));
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 3);
}

static int submit_when_told(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    return submit_plain(NULL);
}

static void expect_last_worker_refused(unsigned workers, bool handoff)
{
    OPEN_POOL(.workers = workers, .capacity = !handoff, .handoff = handoff);
    for (unsigned i = 0; i < workers; i++) {
        EXPECT_OK(SUBMIT(PROBE(submit_when_told, i)));
        AWAIT_START(i);
    }
    if (!handoff)
        EXPECT_OK(submit_plain(NULL));
    for (unsigned i = 0; i < workers; i++)
        gate_open(&probes[i].go);
    drain();
    unsigned refused = 0;
    for (unsigned i = 0; i < workers; i++) {
        EXPECT(probes[i].outcome.result == RP_OK || probes[i].outcome.result == RP_EDEADLK);
        refused += probes[i].outcome.result == RP_EDEADLK;
    }
    EXPECT_EQ(refused, 1);
}

Test(deadlock, only_the_last_worker_to_block_on_room_is_refused)
{
    for (unsigned workers = 1; workers <= 5; workers++) {
        expect_last_worker_refused(workers, false);
        expect_last_worker_refused(workers, true);
    }
}

static int wait_in_init(void *user, unsigned index, void **local)
{
    (void)user, (void)local;
    if (index > 0) {
        EXPECT_EQ(rp_pool_resize(pool, 1), RP_EDEADLK);
        expect_pool_waits_refused();
    }
    return 0;
}

static void wait_in_exit(void *user, unsigned index, void *local)
{
    wait_in_init(user, index, &local);
}

Test(deadlock, a_workers_hooks_cannot_wait_for_or_resize_their_pool)
{
    OPEN_POOL(.workers = 1, .worker_init = wait_in_init, .worker_exit = wait_in_exit);
    EXPECT_OK(rp_pool_resize(pool, 2));
    EXPECT_OK(rp_pool_resize(pool, 1));
    tally_await(&checks, 2);
}

static int note_thread_and_submit(rp_ctx *ctx, void *thread)
{
    *(pid_t *)thread = gettid();
    count_job(ctx, NULL);
    gate_wait(&probes[1].go);
    tally_add(&checks);
    EXPECT_EQ(submit_plain(NULL), RP_EDEADLK);
    return 0;
}

Test(deadlock, a_blocked_job_is_refused_once_the_last_other_runner_leaves)
{
    pid_t blocked;
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0)));
    struct call *leaving = call_start(run_one, NULL);
    AWAIT_START(0);
    EXPECT_OK(rp_submit(pool, note_thread_and_submit, &blocked));
    struct call *staying = call_start(run_one, NULL);
    tally_await(&ran, 2);
    EXPECT_OK(submit_plain(NULL));
    gate_open(&probes[1].go);
    tally_await(&checks, 1);
    AWAIT(thread_stays_asleep(blocked));
    gate_open(&probes[0].go);
    EXPECT_EQ(call_join(leaving), 1);
    EXPECT_EQ(call_join(staying), 1);
}

static int submit_while_holding_all_the_room(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    EXPECT_EQ(submit_plain(NULL), RP_EDEADLK);
    return 0;
}

static void submit_with_the_room_given_back(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(submit_plain(NULL));
}

Test(deadlock, a_job_that_holds_all_the_room_cannot_wait_for_more)
{
    OPEN_POOL(.workers = 2, .capacity = 1, .capacity_counts_running = true);
    EXPECT_OK(SUBMIT(.fn = submit_while_holding_all_the_room, .done = submit_with_the_room_given_back));
    drain();
    EXPECT_EQ(tally_count(&ran), 2);
}

/* Group waits from jobs: the waiter runs its group's jobs when nobody else can, or gets RP_EDEADLK. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static unsigned refusals;
static struct oracle *target;
static rp_job child;

static void open_for_waits(rp_config config)
{
    refusals = 0;
    target = &oracle;
    child = (rp_job){0};
    open_pool(config);
    oracle.takers = MOST_THREADS; /* A worker may be in several jobs. */
}

static rp_group *submit_child(void)
{
    rp_job job = child;
    CHECK(rp_group_create(&job.group, NULL, 0) == RP_OK);
    CHECK(submit_job_to(target, job, RP_FOREVER) == RP_OK);
    return job.group;
}

static int wait_and_release(rp_group *group)
{
    int result = rp_group_wait(group, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EDEADLK);
    refusals += result == RP_EDEADLK;
    rp_group_release(group);
    return 0;
}

static int wait_for_a_child(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return wait_and_release(submit_child());
}

static int meet_and_wait_for_a_child(rp_ctx *ctx, void *arg)
{
    tally_await(&oracle.started, 2);
    return wait_for_a_child(ctx, arg);
}

static void finish_unrefused(void)
{
    finish();
    CHECK(refusals == 0);
}

SCENARIO(own, every_worker_waits_for_its_child, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_for_waits((rp_config){.workers = 2, .capacity = 4, .unordered = vary(2)});
    child.key = vary(2) ? "key" : NULL;
    for (int i = 0; i < 2; i++)
        CHECK(submit(meet_and_wait_for_a_child) == RP_OK);
    finish_unrefused();
}

SCENARIO(own, the_only_worker_runs_a_child_that_comes_late, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1, .capacity = 2});
    child =
        pick(2) ? (rp_job){.not_before = rp_in_ms(1)} : (rp_job){.fn = fail_once, .retry = &after_a_while};
    CHECK(submit(wait_for_a_child) == RP_OK);
    finish_unrefused();
}

static int meet_and_submit(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.started, 3);
    submit_one();
    return 0;
}

static int fill_the_pool_and_wait(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.started, 2);
    rp_group *group = submit_child();
    tally_add(&oracle.started);
    return wait_and_release(group);
}

SCENARIO(own, the_other_worker_waits_for_the_childs_room, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 2, .capacity = 1});
    CHECK(submit(fill_the_pool_and_wait) == RP_OK && submit(meet_and_submit) == RP_OK);
    finish_unrefused();
}

SCENARIO(own, the_other_worker_leaves_or_is_yet_to_come, MEDIUM, ONE_CPU | WEAK)
{
    bool grows = pick(2);
    open_for_waits((rp_config){.workers = 2 - grows, .max_workers = 2 * grows, .capacity = 2});
    CHECK(submit(wait_for_a_child) == RP_OK);
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    finish_unrefused();
}

SCENARIO(own, waiter_lends_its_place_in_a_child, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1 + pick(2), .capacity = 1});
    CHECK(open_child(target = &children[0], (rp_config){.workers = 1, .capacity = 3}) == RP_OK);
    target->limit = 2; /* the waiter and its child */
    CHECK(submit_to(target, wait_for_a_child) == RP_OK);
    CHECK(submit_to(target, take_a_step) == RP_OK);
    finish_unrefused();
}

SCENARIO(own, pause_races_the_waiter, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1 + vary(2), .capacity = 2});
    CHECK(submit(wait_for_a_child) == RP_OK);
    int result = rp_pool_pause(oracle.pool, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EDEADLK);
    SOMETIMES(result == RP_EDEADLK);
    oracle.paused = result == RP_OK;
    rp_sys_nap(NS_PER_MS);
    oracle.paused = false;
    rp_pool_resume(oracle.pool);
    finish_unrefused();
}

static rp_group *shared_group;

static int wait_for_the_shared_group(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.gate, 1);
    CHECK(rp_group_wait(shared_group, RP_FOREVER) == RP_OK);
    return 0;
}

SCENARIO(own, cancel_discard_or_stop_races_the_waiter, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1, .capacity = 2});
    CHECK(rp_group_create(&shared_group, NULL, 0) == RP_OK);
    CHECK(submit(wait_for_the_shared_group) == RP_OK);
    for (int i = 0; i < 2; i++)
        CHECK(submit_job((rp_job){.group = shared_group, .key = vary(2) ? "key" : NULL}, RP_FOREVER) ==
              RP_OK);
    open_gate();
    unsigned how = pick(3);
    if (how == 0)
        rp_group_cancel(shared_group);
    else if (how == 1)
        discard_from(&oracle, 1);
    else
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    finish();
    rp_group_release(shared_group);
}

static int wait_during_a_reaping(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.token = token}, RP_FOREVER) == RP_OK);
    rp_group *group = submit_child();
    rp_token_cancel(token);
    rp_token_release(token);
    rp_sys_nap(NS_PER_MS);
    wait_and_release(group);
    rp_sys_nap(20 * NS_PER_MS);
    submit_one();
    return 0;
}

/* The dead job moves up when the child leaves the ring, between the two steps of the search for it. */
SCENARIO(own, waiter_moves_a_job_that_is_being_reaped, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1, .capacity = 2});
    CHECK(submit(wait_during_a_reaping) == RP_OK);
    finish_unrefused();
}

static struct tally in_callback;

static void hold_the_service_thread(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    tally_add(&in_callback);
    wait_at_gate(NULL, arg);
}

static int wait_as_the_service_thread_returns(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    rp_job job = {.token = token, .not_before = {NEVER}, .done = hold_the_service_thread};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    rp_token_cancel(token);
    rp_token_release(token);
    tally_await(&in_callback, 1);
    rp_group *group = submit_child();
    CHECK(submit_job((rp_job){.group = group}, RP_FOREVER) == RP_OK);
    rp_group_cancel(group);
    open_gate();
    return wait_and_release(group);
}

SCENARIO(own, waiter_and_service_thread_both_look_for_its_dead_jobs, MEDIUM, ONE_CPU | WEAK)
{
    in_callback = (struct tally){0};
    open_for_waits((rp_config){.workers = 1, .capacity = 2});
    CHECK(submit(wait_as_the_service_thread_returns) == RP_OK);
    finish_unrefused();
}

static int cancel_a_child_and_wait(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    rp_group *group = submit_child();
    rp_group_cancel(group);
    return wait_and_release(group);
}

SCENARIO(own, child_is_behind_the_waiters_key, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 1 + vary(2), .capacity = 2});
    child.key = "key";
    rp_job job = {.fn = pick(2) ? wait_for_a_child : cancel_a_child_and_wait, .key = "key"};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    finish();
    CHECK(refusals == 1);
}

static int wait_in_a_part(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, take_a_step, arg, wait_for_a_child, arg);
}

/* If the part is stolen, one worker waits in it and the other waits for it. */
SCENARIO(own, part_is_refused_when_no_worker_is_left, MEDIUM, ONE_CPU | WEAK)
{
    open_for_waits((rp_config){.workers = 2, .capacity = 2});
    CHECK(submit(wait_in_a_part) == RP_OK);
    finish();
    SOMETIMES(refusals > 0);
}

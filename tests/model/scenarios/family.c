/* Child pools: their limits, their turns, and the ways in which a family ends. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static struct oracle *const child = &children[0];

static void open_family(unsigned workers, unsigned limit, unsigned capacity)
{
    open_pool((rp_config){.workers = workers, .capacity = 2});
    set_racing(false);
    CHECK(open_child(child, (rp_config){.workers = limit, .capacity = capacity}) == RP_OK);
    set_racing(true);
}

static void submit_to_child(void)
{
    int result = submit_to(child, take_a_step);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

SCENARIO(family, child_that_empties_misses_no_job, SMALL, ONE_CPU | SPINNING | WEAK)
{
    open_family(1, vary(2), 2);
    submit_to_child();
    tally_await(&oracle.ended, 1);
    submit_to_child();
    finish();
}

SCENARIO(family, limit_holds_and_strands_no_job, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_family(2, 1, 1 + vary(3));
    for (int i = 0; i < 3; i++)
        submit_to_child();
    finish();
}

SCENARIO(family, first_child_is_made_while_the_workers_look_for_work, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .unordered = vary(2)});
    CHECK(submit(wait_for_the_other_takers) == RP_OK);
    CHECK(open_child(child, (rp_config){.capacity = 1, .priority = (int)vary(3) - 1}) == RP_OK);
    CHECK(submit_to(child, wait_for_the_other_takers) == RP_OK);
    finish();
}

SCENARIO(family, raising_the_limit_wakes_a_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_family(2 + vary(2), 1, 3);
    for (unsigned i = 0; i < oracle.takers; i++)
        CHECK(submit_to(child, wait_for_the_other_takers) == RP_OK);
    child->limit = pick(2) * oracle.takers;
    CHECK(rp_pool_resize(child->pool, child->limit) == RP_OK);
    finish();
}

static int wait_for_three_starts(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.started, 3);
    return 0;
}

/* The worker that comes from the parent's job has not been searching, so it owes no wake for that reason. */
SCENARIO(family, worker_that_looks_during_a_harvest_is_woken_again, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    set_racing(false);
    occupy_workers(1);
    await_rest();
    CHECK(open_child(child, (rp_config){.capacity = 2}) == RP_OK);
    await_rest();
    for (int i = 0; i < 2; i++)
        CHECK(submit_to(child, wait_for_three_starts) == RP_OK);
    open_gate();
    set_racing(true);
    finish();
}

/* The worker that frees the child's place may prefer the parent's job. */
SCENARIO(family, freed_place_reaches_another_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_family(2, 1, 2);
    submit_to_child();
    CHECK(submit_to(child, wait_for_three_starts) == RP_OK && submit(wait_for_three_starts) == RP_OK);
    finish();
}

static int expect_to_be_first(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK(oracle.ended.count == 1);
    return 0;
}

SCENARIO(family, higher_priority_goes_first, MEDIUM, ONE_CPU | WEAK)
{
    open_family(1, 0, 1);
    CHECK(open_child(&children[1], (rp_config){.capacity = 1, .priority = 1}) == RP_OK);
    occupy_workers(1);
    submit_one();
    submit_to_child();
    CHECK(submit_to(&children[1], expect_to_be_first) == RP_OK);
    open_gate();
    finish();
}

static struct turns {
    struct tally urgent_gate, ordinary_gate;
    bool urgent_waits;
} turns;

static int wait_as_urgent(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&turns.urgent_gate, 1);
    return 0;
}

static int wait_as_ordinary(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&turns.ordinary_gate, 1);
    return 0;
}

static int start_as_urgent(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    turns.urgent_waits = false;
    return 0;
}

static int expect_no_urgent_job_to_wait(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK(!turns.urgent_waits);
    return 0;
}

/* If the worker that leaves the dormant child finds its new job first, the submitter announces nothing. */
SCENARIO(family, slice_ends_for_a_higher_priority_that_nobody_announced, SMALL, ONE_CPU | WEAK)
{
    turns = (struct turns){0};
    open_pool((rp_config){.workers = 2, .capacity = 2});
    set_racing(false);
    CHECK(open_child(child, (rp_config){.capacity = 2, .priority = 1}) == RP_OK);
    CHECK(submit_to(child, wait_as_urgent) == RP_OK);
    await_rest();
    CHECK(submit(wait_as_ordinary) == RP_OK && submit(expect_no_urgent_job_to_wait) == RP_OK);
    await_rest();
    set_racing(true);
    tally_add(&turns.urgent_gate);
    CHECK(submit_to(child, wait_at_gate) == RP_OK);
    await_rest();
    set_racing(false);
    turns.urgent_waits = true;
    CHECK(submit_to(child, start_as_urgent) == RP_OK);
    tally_add(&turns.ordinary_gate);
    await_rest();
    open_gate();
    finish();
}

static void run_one_at_once(void)
{
    rp_pool_run(oracle.pool, 1, RP_NO_WAIT);
}

/* So may a caller that looks at the dormant parent. Here that has the higher priority. */
SCENARIO(family, slice_ends_for_a_higher_priority_that_a_caller_found, SMALL, ONE_CPU | WEAK)
{
    turns = (struct turns){0};
    open_pool((rp_config){.workers = 1, .capacity = 3});
    set_racing(false);
    oracle.takers++;
    CHECK(open_child(child, (rp_config){.capacity = 2, .priority = -1}) == RP_OK);
    CHECK(submit_to(child, wait_as_ordinary) == RP_OK);
    CHECK(submit_to(child, expect_no_urgent_job_to_wait) == RP_OK);
    await_rest();
    set_racing(true);
    unsigned caller = spawn(run_one_at_once);
    CHECK(submit(wait_at_gate) == RP_OK);
    await_rest();
    set_racing(false);
    turns.urgent_waits = true;
    CHECK(submit(start_as_urgent) == RP_OK);
    tally_add(&turns.ordinary_gate);
    await_rest();
    open_gate();
    join(caller);
    finish();
}

SCENARIO(family, frozen_submitter_stalls_no_child, VAST, ONE_CPU | WEAK | FENCED)
{
    open_family(1 + vary(2), vary(2), 1 + pick(2));
    unsigned victim = spawn_freezable(submit_to_child);
    await_rest();
    for (int i = 0; i < 5; i++)
        submit_to_child();
    await_rest();
    check_all_ended();
    thaw(victim);
    join(victim);
    finish();
}

SCENARIO(family, frozen_submitter_stalls_no_child_made_during_a_search, LONG, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    submit_one();
    rp_sys_nap(NS_PER_US);
    CHECK(open_child(child, (rp_config){.capacity = 2, .priority = 1}) == RP_OK);
    unsigned victim = spawn_freezable(submit_to_child);
    join(spawn(submit_to_child));
    tally_await(&child->ended, 1);
    thaw(victim);
    join(victim);
    finish();
}

SCENARIO(family, ending_the_parent_races_a_submit_to_the_child, MEDIUM, ONE_CPU | WEAK)
{
    open_family(1, vary(2), 1);
    child->takers += 2;
    unsigned submitter = spawn(submit_to_child), how = pick(5);
    if (how == 0)
        rp_pool_close(oracle.pool);
    else if (how == 1)
        rp_pool_cancel(oracle.pool);
    else if (how == 2)
        destroy_pool();
    else
        CHECK((how == 3 ? rp_pool_shutdown : rp_pool_stop)(oracle.pool, RP_FOREVER) == RP_OK);
    unsigned ended = oracle.ended.count;
    CHECK(submit_to(child, NULL) == RP_ECLOSED);
    join(submitter);
    CHECK(how < 2 || child->accepted == ended);
    if (how != 2) {
        finish();
        return;
    }
    destroy_child(child);
    audit();
}

static void destroy_the_child(void)
{
    destroy_child(child);
}

SCENARIO(family, parent_and_child_are_destroyed_at_once, MEDIUM, ONE_CPU | WEAK)
{
    open_family(1 + vary(2), vary(2), 2);
    unsigned kind = pick(3);
    if (kind > 0)
        CHECK(submit_job_to(child, (rp_job){.not_before = kind == 2 ? rp_in_ms(1) : RP_FOREVER},
                            RP_FOREVER) == RP_OK);
    unsigned destroyer = spawn(destroy_the_child);
    destroy_pool();
    join(destroyer);
    audit();
}

SCENARIO(family, child_is_destroyed_while_its_worker_goes_on, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_family(1 + vary(2), vary(2), 2);
    submit_to_child();
    CHECK(submit(wait_at_gate) == RP_OK);
    if (oracle.takers == 1 && child->started.count == 0)
        open_gate(); /* that job may come first */
    destroy_child(child);
    open_gate();
    finish();
}

static void make_a_child_and_submit(void)
{
    int result = open_child(child, (rp_config){.capacity = 1});
    CHECK(result == RP_OK || result == RP_ECLOSED);
    if (result == RP_OK)
        submit_to_child();
}

SCENARIO(family, new_child_races_the_parents_close, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned maker = spawn(make_a_child_and_submit);
    if (pick(2))
        rp_pool_close(oracle.pool);
    else
        CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    join(maker);
    CHECK(!child->pool || submit_to(child, NULL) == RP_ECLOSED);
    finish();
}

static int submit_to_the_other(rp_ctx *ctx, void *arg)
{
    (void)arg;
    CHECK(submit_to(rp_ctx_pool(ctx) == child->pool ? &oracle : child, take_a_step) == RP_OK);
    return 0;
}

/* The second job may go to a pool that the wait has already found empty. */
SCENARIO(family, wait_for_the_parent_follows_work_between_pools, MEDIUM, ONE_CPU | WEAK)
{
    open_family(1 + vary(2), 0, 1);
    CHECK(submit_to(pick(2) ? child : &oracle, submit_to_the_other) == RP_OK);
    CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(oracle.ended.count == 2);
    check_all_ended();
    finish();
}

static unsigned users;

static void use_a_child(void)
{
    struct oracle *own = &children[users++];
    rp_config config = {.workers = vary(3),
                        .capacity = 1 + vary(3),
                        .priority = (int)vary(3) - 1,
                        .weight = vary(3),
                        .rate = vary(4) ? 0 : 1000};
    if (open_child(own, config) != RP_OK)
        return;
    own->takers = MOST_THREADS;
    for (unsigned calls = 2 + vary(5); calls > 0; calls--) {
        unsigned call = vary(8);
        rp_job job = {
            .fn = fail_once, .key = vary(2) ? "key" : NULL, .retry = vary(2) ? &at_once : &after_a_while};
        if (call == 0) {
            rp_pool_pause(own->pool, vary(2) ? RP_FOREVER : RP_NO_WAIT);
            rp_pool_resume(own->pool);
        } else if (call == 1) {
            discard_from(own, 1);
        } else if (call == 2) {
            CHECK(rp_pool_wait(own->pool, RP_FOREVER) == RP_OK);
        } else if (call == 3) {
            submit_job_to(own, job, RP_FOREVER);
        } else {
            submit_to(own, take_a_step);
        }
    }
    if (vary(3) == 0)
        CHECK(rp_pool_stop(own->pool, RP_FOREVER) == RP_OK);
    if (vary(2))
        destroy_child(own);
}

SCENARIO(family, children_come_and_go_amid_every_call, RANDOM_ONLY, ANY_MACHINE)
{
    open_pool(
        (rp_config){.workers = 1 + vary(2), .max_workers = vary(2) * 3, .capacity = 2, .unordered = vary(2)});
    oracle.takers = MOST_THREADS;
    users = 0;
    unsigned first = spawn(use_a_child), second = spawn(use_a_child);
    submit_two();
    if (vary(2)) {
        CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK);
        rp_pool_resume(oracle.pool);
    }
    unsigned how = vary(6);
    if (how == 0)
        rp_pool_close(oracle.pool);
    else if (how == 1)
        rp_pool_cancel(oracle.pool);
    else if (how < 4)
        CHECK((how == 2 ? rp_pool_shutdown : rp_pool_stop)(oracle.pool, RP_FOREVER) == RP_OK);
    join(first);
    join(second);
    finish();
}

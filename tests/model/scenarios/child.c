/* A child's limit, its pause and the pool's growth, each against a submit and against each way to end. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static struct oracle *const child = &children[0];

static void submit_to_child(void)
{
    int result = submit_to(child, take_a_step);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

static void open_family(rp_config parent, unsigned limit)
{
    parent.capacity = 1;
    open_pool(parent);
    set_racing(false);
    CHECK(open_child(child, (rp_config){.workers = limit, .capacity = 2}) == RP_OK);
    set_racing(true);
}

/* Races `other`, which uses the child, with an end to the child or its parent. Then it destroys both, in
 * either order. */
static void end_beside(void (*other)(void))
{
    unsigned thread = spawn(other), how = pick(5);
    if (how < 2)
        rp_pool_close(how ? child->pool : oracle.pool);
    else if (how < 4)
        CHECK(rp_pool_shutdown(how == 2 ? child->pool : oracle.pool, RP_FOREVER) == RP_OK);
    else
        destroy_pool();
    unsigned ended = child->ended.count;
    CHECK(submit_to(child, NULL) == RP_ECLOSED);
    join(thread);
    CHECK(how < 2 || child->accepted == ended);
    bool child_goes_first = how == 4 || pick(2);
    if (child_goes_first)
        destroy_child(child);
    if (how != 4)
        destroy_pool();
    if (!child_goes_first)
        destroy_child(child);
    audit();
}

SCENARIO(child, limit_holds_while_the_family_ends, LONG, ONE_CPU | WEAK)
{
    open_family((rp_config){.workers = 2}, 1);
    submit_to_child();
    end_beside(submit_to_child);
}

static void raise_the_limit_and_submit(void)
{
    child->limit = 2;
    int result = rp_pool_resize(child->pool, 2);
    CHECK(result == RP_OK || result == RP_ECLOSED);
    submit_to_child();
}

SCENARIO(child, new_limit_races_the_familys_end, LONG, ONE_CPU | WEAK)
{
    open_family((rp_config){.workers = 2}, 1);
    submit_to_child();
    submit_to_child();
    end_beside(raise_the_limit_and_submit);
}

/* It never resumes: a shutdown or destroy must. */
static void pause_and_submit(void)
{
    int result = rp_pool_pause(child->pool, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECANCELED || result == RP_ECLOSED);
    submit_to_child();
}

SCENARIO(child, pause_races_the_familys_end, LONG, ONE_CPU | WEAK)
{
    open_family((rp_config){.workers = 1 + vary(2)}, vary(2));
    submit_to_child();
    end_beside(pause_and_submit);
}

static int wait_for_two_starts(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&oracle.started, 2);
    return 0;
}

/* The drain cannot end unless the pool still grows. */
SCENARIO(child, growth_for_its_jobs_races_the_familys_end, LONG, ONE_CPU | WEAK)
{
    open_family((rp_config){.workers = 1, .max_workers = 2 + vary(2), .idle_ns = 5 * NS_PER_MS}, 2 * vary(2));
    for (int i = 0; i < 2; i++)
        CHECK(submit_to(child, wait_for_two_starts) == RP_OK);
    rp_sys_nap(vary(3) * NS_PER_MS);
    end_beside(submit_to_child);
}

static int split_once_inside(rp_ctx *ctx, void *arg)
{
    (void)arg;
    open_gate();
    return rp_join(ctx, take_a_step, NULL, take_a_step, NULL);
}

static void call_the_child(void)
{
    CHECK(rp_pool_call(child->pool, split_once_inside, NULL) == RP_OK);
}

SCENARIO(child, destroy_waits_for_a_call_and_the_workers_that_help_it, LONG, ONE_CPU | WEAK)
{
    open_family((rp_config){.workers = 1}, 0);
    unsigned caller = spawn(call_the_child);
    tally_await(&oracle.gate, 1);
    destroy_child(child);
    join(caller);
    finish();
}

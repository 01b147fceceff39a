/* A limit that a target wait lowers and lifts, while others submit and take. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    TARGET_NS = 4000000,
    CAPACITY = 3
};

static struct oracle *subject;

static size_t limit_now(void)
{
    rp_stats stats;
    rp_pool_stats(subject->pool, &stats);
    return stats.limit;
}

/* Holds the only worker in `first`, with one job behind it. */
static void open_with_backlog(rp_job_fn first)
{
    rp_config config = {.workers = 1, .capacity = CAPACITY, .target_wait_ns = TARGET_NS};
    subject = pick(2) ? &children[0] : &oracle;
    open_pool(subject == &oracle ? config : (rp_config){.workers = 1 + vary(2), .capacity = 1});
    set_racing(false);
    if (subject != &oracle)
        CHECK(open_child(subject, config) == RP_OK);
    CHECK(submit_to(subject, first) == RP_OK);
    tally_await(&oracle.started, 1);
    CHECK(submit_to(subject, take_a_step) == RP_OK);
}

static void await_lowering(void)
{
    while (limit_now() != 1)
        rp_sys_nap(TARGET_NS / 2);
    set_racing(true);
}

static void finish_at_the_capacity(void)
{
    await_rest();
    CHECK(limit_now() == CAPACITY);
    finish();
}

SCENARIO(target, poll_races_the_worker_that_runs_out, MEDIUM, ONE_CPU | WEAK)
{
    open_with_backlog(wait_at_gate);
    rp_sys_nap(TARGET_NS);
    set_racing(true);
    rp_sys_nap(pick(4) * TARGET_NS / 8);
    open_gate();
    finish_at_the_capacity();
}

static void submit_to_subject(void)
{
    CHECK(submit_to(subject, take_a_step) == RP_OK);
}

SCENARIO(target, blocked_submitter_gets_in_as_it_is_lifted, VAST, ONE_CPU | WEAK)
{
    open_with_backlog(wait_at_gate);
    await_lowering();
    unsigned submitter = spawn(submit_to_subject);
    rp_sys_nap((int64_t)vary(4) * TARGET_NS);
    if (vary(2)) {
        rp_pool_pause(oracle.pool, RP_NO_WAIT);
        rp_pool_resume(oracle.pool);
    }
    open_gate();
    join(submitter);
    finish_at_the_capacity();
}

static int submit_up_to_the_capacity(rp_ctx *ctx, void *arg)
{
    wait_at_gate(ctx, arg);
    for (unsigned i = 1; i < CAPACITY; i++)
        submit_to_subject();
    CHECK(submit_to(subject, take_a_step) == RP_EDEADLK);
    return 0;
}

SCENARIO(target, only_the_capacity_gives_a_deadlock, VAST, ONE_CPU | WEAK)
{
    open_with_backlog(submit_up_to_the_capacity);
    await_lowering();
    open_gate();
    finish_at_the_capacity();
}

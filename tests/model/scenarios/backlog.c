/* A backlog of plain jobs, which a submitter puts in a run of claims and a worker takes in a streak. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    LEAD = 2,                    /* takes after which a worker knows that it has the head to itself */
    PAST_EVERY_NAP_NS = 20000000 /* a blocked submitter then sleeps until it is woken */
};

static struct tally second_gate, let_in;

/* Leaves the workers at the gate, with enough jobs behind them that one trusts its cached head. */
static void open_backlog(unsigned workers, unsigned capacity)
{
    open_pool((rp_config){.workers = workers, .capacity = capacity});
    set_racing(false);
    occupy_workers(workers);
    for (int i = 0; i < LEAD; i++)
        submit_one();
}

static int panic(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_ctx_panic(ctx, "in a backlog");
}

SCENARIO(backlog, is_counted_whatever_interrupts_it, MEDIUM, ONE_CPU | WEAK)
{
    open_backlog(1 + vary(2), LEAD + 3);
    submit_one();
    unsigned ending = pick(3);
    if (ending == 2)
        CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
    else
        CHECK(submit(ending ? panic : fail_once) == RP_OK);
    submit_one();
    set_racing(true);
    open_gate();
    CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    finish();
}

static int wait_at_second_gate(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&second_gate, 1);
    return 0;
}

/* Returns once the only worker waits at the second gate in the middle of a backlog, with `body` next. That
 * is either in the streak, or ends it by having a callback. */
static void stop_in_a_backlog(rp_job_fn body)
{
    second_gate = let_in = (struct tally){0};
    open_backlog(1, LEAD + 2);
    CHECK(submit(wait_at_second_gate) == RP_OK);
    CHECK((pick(2) ? submit(body) : submit_job((rp_job){.fn = body}, RP_FOREVER)) == RP_OK);
    open_gate();
    await_rest();
}

SCENARIO(backlog, stops_at_a_pause, SMALL, ONE_CPU | WEAK)
{
    stop_in_a_backlog(take_a_step);
    set_racing(true);
    CHECK(rp_pool_pause(oracle.pool, RP_NO_WAIT) == RP_ETIMEDOUT);
    oracle.paused = true;
    tally_add(&second_gate);
    await_rest();
    oracle.paused = false;
    rp_pool_resume(oracle.pool);
    finish();
}

static rp_pending *suspended;

static int suspend(rp_ctx *ctx, void *arg)
{
    (void)arg;
    CHECK((suspended = rp_ctx_suspend(ctx, NULL)));
    return 0;
}

static int need_the_place(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK(!suspended);
    return 0;
}

SCENARIO(backlog, stops_when_a_job_suspends_in_a_childs_only_place, SMALL, ONE_CPU | WEAK)
{
    rp_pool *child;
    suspended = NULL;
    open_backlog(1, LEAD + 3);
    CHECK(rp_pool_create(&child, &(rp_config){.parent = oracle.pool, .workers = 1, .capacity = LEAD + 3}) ==
          RP_OK);
    for (int i = 0; i < LEAD + 3; i++)
        CHECK(rp_submit(child, i == LEAD + 1 ? suspend : need_the_place, NULL) == RP_OK);
    set_racing(true);
    open_gate();
    await_rest();
    rp_pending *job = suspended;
    CHECK(job);
    suspended = NULL;
    rp_complete(job, 0);
    rp_pool_destroy(child);
    finish();
}

static int wait_for_the_submitter(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&let_in, 1);
    return 0;
}

static void get_in(void)
{
    submit_one();
    tally_add(&let_in);
}

SCENARIO(backlog, wakes_a_blocked_submitter, SMALL, ONE_CPU | WEAK)
{
    stop_in_a_backlog(wait_for_the_submitter);
    for (unsigned i = 1; i < oracle.capacity; i++)
        submit_one();
    unsigned other = spawn(get_in);
    if (pick(2))
        rp_sys_nap(PAST_EVERY_NAP_NS);
    set_racing(true);
    tally_add(&second_gate);
    join(other);
    finish();
}

static int let_the_waiter_in(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_add(&let_in);
    return 0;
}

SCENARIO(backlog, gives_way_to_the_next_job_of_a_key, SMALL, ONE_CPU | WEAK)
{
    let_in = (struct tally){0};
    open_backlog(1, LEAD + 3);
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = let_the_waiter_in, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit(wait_for_the_submitter) == RP_OK);
    set_racing(true);
    open_gate();
    finish();
}

SCENARIO(backlog, submit_in_a_run_races_a_worker_going_to_sleep, MEDIUM, ANY_MACHINE)
{
    open_pool((rp_config){.workers = 1, .capacity = (size_t)2 * SUBMITS_TO_A_RUN});
    set_racing(false);
    for (unsigned i = pick(2); i < SUBMITS_TO_A_RUN; i++)
        submit_one();
    await_rest();
    set_racing(true);
    submit_two();
    finish();
}

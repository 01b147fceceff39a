/* Unordered pools, whose jobs and room are spread over shards. */
#include "scenarios/oracle.h"

static void open_unordered(unsigned workers, unsigned capacity)
{
    open_pool((rp_config){.workers = workers, .capacity = capacity, .unordered = true});
}

SCENARIO(unordered, worker_going_to_sleep_misses_no_shard, MEDIUM, ANY_MACHINE)
{
    open_unordered(2, 2 + vary(3));
    set_racing(false);
    occupy_workers(1);
    set_racing(true);
    for (unsigned i = 1; i <= 3; i++) {
        submit_one();
        tally_await(&oracle.ended, i);
    }
    open_gate();
    finish();
}

SCENARIO(unordered, jobs_that_wait_for_each_other_all_run, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_unordered(2 + vary(2), 1 + pick(4));
    CHECK(submit_batch_of(wait_for_the_other_takers, oracle.takers, RP_FOREVER) == RP_OK);
    finish();
}

static void try_any_kind(void)
{
    unsigned kind = pick(3);
    int result = kind == 0   ? try_submit(NULL)
                 : kind == 1 ? submit_batch(2, RP_NO_WAIT)
                             : submit_job((rp_job){.key = "key"}, RP_NO_WAIT);
    CHECK(result == RP_OK || result == RP_EFULL);
}

SCENARIO(unordered, exactly_capacity_is_accepted_under_a_race, MEDIUM, ONE_CPU | WEAK)
{
    open_unordered(2, 1 + pick(4));
    set_racing(false);
    occupy_workers(2);
    set_racing(true);
    unsigned other = spawn(try_any_kind);
    for (unsigned i = 0; i < oracle.capacity; i++)
        try_one();
    join(other);
    set_racing(false);
    CHECK(oracle.accepted == 2 + oracle.capacity);
    open_gate();
    finish();
}

static int fail_at_the_gate(rp_ctx *ctx, void *arg)
{
    wait_at_gate(ctx, arg);
    return fail_once(ctx, arg);
}

/* A retry takes one shard above its share, so the other has more free slots than the pool. */
SCENARIO(unordered, last_slot_goes_to_one_while_a_shard_is_overdrawn, MEDIUM, ONE_CPU | WEAK)
{
    open_unordered(2, 4);
    set_racing(false);
    oracle.takers++;
    /* Filling this thread's shard turns it to the other, so the retry lands in either. */
    CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK);
    for (unsigned i = 2 + pick(2); i > 0; i--)
        submit_one();
    rp_pool_resume(oracle.pool);
    await_rest();
    CHECK(submit_job((rp_job){.fn = fail_at_the_gate, .retry = &at_once}, RP_FOREVER) == RP_OK);
    await_rest();
    CHECK(rp_pool_pause(oracle.pool, RP_NO_WAIT) == RP_ETIMEDOUT);
    CHECK(submit_batch(4, RP_NO_WAIT) == RP_OK);
    open_gate();
    await_rest();
    CHECK(discard_from(&oracle, 2) == 2);
    unsigned before = oracle.accepted;
    set_racing(true);
    unsigned other = spawn(try_any_kind);
    try_one();
    join(other);
    set_racing(false);
    CHECK(oracle.accepted == before + 1);
    rp_pool_resume(oracle.pool);
    finish();
}

SCENARIO(unordered, blocked_submitters_get_room_from_any_shard, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_unordered(2, 1 + pick(2));
    unsigned other = spawn(submit_two);
    submit_two();
    submit_one();
    join(other);
    finish();
}

static void be_refused(void)
{
    CHECK(try_submit(NULL) == RP_ECLOSED);
}

/* Once one submit has been refused, so is every later one. Other threads try other shards. */
static void submit_until_closed(void)
{
    for (int i = 0; i < 3; i++) {
        if (submit(NULL) == RP_OK)
            continue;
        unsigned first = spawn(be_refused), second = spawn(be_refused);
        join(first);
        join(second);
        return;
    }
}

static bool was_refused;

static void try_a_first_submit(void)
{
    was_refused = try_submit(NULL) == RP_ECLOSED;
}

/* The other way round, as a new thread's first shard may be the first to close or the last. */
static void move_on_then_follow_a_refusal(void)
{
    for (int i = 0; i < 3; i++)
        try_submit(NULL);
    join(spawn(try_a_first_submit));
    if (was_refused)
        be_refused();
}

SCENARIO(unordered, close_is_atomic_over_the_shards, MEDIUM, ONE_CPU | WEAK)
{
    open_unordered(2, 2 + vary(3));
    oracle.takers++;
    unsigned submitter = spawn(pick(2) ? submit_until_closed : move_on_then_follow_a_refusal), how = pick(3);
    if (how == 0)
        rp_pool_close(oracle.pool);
    else
        CHECK((how == 1 ? rp_pool_shutdown : rp_pool_stop)(oracle.pool, RP_FOREVER) == RP_OK);
    unsigned ended = oracle.ended.count;
    be_refused();
    join(submitter);
    CHECK(how == 0 || oracle.accepted == ended);
    finish();
}

static int submit_a_successor(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK(submit(take_a_step) == RP_OK);
    return 0;
}

/* The successor may go to a shard that the wait has already found empty. */
SCENARIO(unordered, wait_sees_a_jobs_successor, MEDIUM, ONE_CPU | WEAK)
{
    open_unordered(2, 2 + vary(3));
    CHECK(submit(submit_a_successor) == RP_OK);
    CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(oracle.ended.count == 2);
    check_all_ended();
    finish();
}

SCENARIO(unordered, resize_strands_no_shard, LONG, ONE_CPU | WEAK)
{
    bool grows = pick(2);
    open_unordered(2 - grows, 2 + vary(3));
    oracle.takers = 2;
    unsigned submitter = spawn(submit_two);
    CHECK(rp_pool_resize(oracle.pool, 1 + grows) == RP_OK);
    submit_two();
    join(submitter);
    finish();
}

SCENARIO(unordered, frozen_submitter_stalls_no_shard, VAST, ANY_MACHINE & ~SANDBOXED)
{
    open_unordered(2, 1 + pick(3));
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    for (int i = 0; i < 6; i++)
        submit_two();
    await_rest();
    check_all_ended();
    thaw(victim);
    submit_two();
    join(victim);
    finish();
}

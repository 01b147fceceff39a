/* A submitter frozen at any step stalls nobody else, and its own job runs once when it thaws. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

enum {
    LAPS = 3,
    BATCH = 3,
    KEEP_FOR_NS = 10000000, /* as in sync/room.c */
    /* Without membarrier or a fence, only its owner can give up a ticket. */
    ABANDONING_MACHINES = ANY_MACHINE & ~SANDBOXED
};

/* Returns the number of slots. */
static unsigned open_ring(unsigned capacity, unsigned spare_slots)
{
    ring_knobs.spare_slots = spare_slots;
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = capacity});
    unsigned slots = 2;
    while (slots < capacity + spare_slots)
        slots *= 2;
    return slots;
}

static void run_jobs(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        submit_one();
    await_rest();
    check_all_ended();
}

/* The slots that are out of use must not come off the capacity. */
static void fill_exactly(void)
{
    occupy_workers(oracle.takers);
    for (unsigned i = 0; i < oracle.capacity; i++)
        CHECK(try_submit(NULL) == RP_OK);
    CHECK(try_submit(NULL) == RP_EFULL);
}

static void lap_then_thaw(unsigned victim, unsigned slots)
{
    run_jobs(LAPS * slots);
    rp_sys_nap(KEEP_FOR_NS); /* A slot may have been kept for the victim. */
    /* Enough rounds that the ring is full across each of its slots. */
    for (unsigned filled = 0; filled < slots; filled += oracle.capacity + oracle.takers) {
        fill_exactly();
        open_gate();
        await_rest();
    }
    thaw(victim);
    run_jobs(slots);
    join(victim);
    finish();
}

SCENARIO(frozen, single_submit, VAST, ABANDONING_MACHINES)
{
    unsigned slots = open_ring(1 + pick(3), 1);
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    lap_then_thaw(victim, slots);
}

static void submit_a_run(void)
{
    for (int i = 0; i <= SUBMITS_TO_A_RUN; i++)
        submit_one();
}

SCENARIO(frozen, submit_in_a_run_of_claims, VAST, ONE_CPU | WEAK)
{
    unsigned slots = open_ring(SUBMITS_TO_A_RUN + 2, 1);
    unsigned victim = spawn_freezable(submit_a_run);
    await_rest();
    run_jobs(slots);
    thaw(victim);
    join(victim);
    finish();
}

static void submit_a_batch(void)
{
    CHECK(submit_batch(BATCH, RP_FOREVER) == RP_OK);
}

SCENARIO(frozen, batch_submit, VAST, ABANDONING_MACHINES)
{
    unsigned capacity = 1 + pick(5);
    unsigned slots = open_ring(capacity, MIN(capacity, BATCH));
    unsigned victim = spawn_freezable(submit_a_batch);
    await_rest();
    lap_then_thaw(victim, slots);
}

SCENARIO(frozen, blocked_submit, VAST, ABANDONING_MACHINES)
{
    unsigned slots = open_ring(1 + pick(4), 2);
    fill_exactly();
    unsigned victim = spawn_freezable(submit_one);
    unsigned other = spawn(submit_two);
    if (pick(2))
        await_rest(); /* until their naps are over */
    else
        rp_sys_nap(NS_PER_US);
    open_gate();
    join(other);
    lap_then_thaw(victim, slots);
}

static bool has_got_in;

static int refill_the_slot(rp_ctx *ctx, void *arg)
{
    if (!has_got_in) {
        rp_try_submit(rp_ctx_pool(ctx), refill_the_slot, arg);
        rp_sys_nap(2 * NS_PER_MS);
    }
    return 0;
}

static void submit_and_say_so(void)
{
    submit_one();
    has_got_in = true;
}

/* The worker never runs out of jobs, so only a nudge while it is busy can wake the second in line. */
SCENARIO(frozen, front_of_the_line_is_deposed_in_a_busy_pool, VAST, ONE_CPU)
{
    has_got_in = false;
    open_ring(1, 1);
    set_racing(false);
    occupy_workers(1);
    CHECK(rp_submit(oracle.pool, refill_the_slot, NULL) == RP_OK);
    unsigned victim = spawn_freezable(submit_one);
    rp_sys_nap(100 * NS_PER_US);
    unsigned other = spawn(submit_and_say_so);
    rp_sys_nap(100 * NS_PER_US);
    open_gate();
    join(other);
    thaw(victim);
    join(victim);
    destroy_pool();
    audit();
}

/* With the right number of jobs between them, the two meet in one slot, one or two laps apart. */
SCENARIO(frozen, two_submitters_on_one_slot, VAST, WEAK | FENCED)
{
    unsigned slots = open_ring(1 + vary(2), 2);
    unsigned victims[2];
    victims[0] = spawn_freezable(submit_one);
    await_rest();
    run_jobs(pick(2 * slots + 1));
    victims[1] = spawn_freezable(submit_one);
    await_rest();
    run_jobs(1 + vary(2 * slots));
    unsigned first = pick(2);
    thaw(victims[first]);
    await_rest();
    run_jobs(slots);
    thaw(victims[!first]);
    join(victims[0]);
    join(victims[1]);
    finish();
}

/* The workers are busy until it has frozen. One that froze later, while freeing its own abandoned ticket,
 * would stall no job but would hold up these calls. */
SCENARIO(frozen, claimed_ticket_holds_up_no_wait_or_stop, LONG, ABANDONING_MACHINES)
{
    static int (*const calls[])(rp_pool *, rp_deadline) = {rp_pool_wait, rp_pool_shutdown, rp_pool_stop};
    open_ring(1 + vary(2), 1);
    set_racing(false);
    occupy_workers(oracle.takers);
    unsigned victim = spawn_freezable(submit_unless_closed);
    await_rest();
    set_racing(true);
    open_gate();
    CHECK(calls[pick(3)](oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    thaw(victim);
    join(victim);
    finish();
}

/* The pool is never full, so the submitter never frees an abandoned ticket. */
SCENARIO(frozen, ticket_claimed_beside_sleeping_workers_holds_up_no_wait, MEDIUM, ONE_CPU | WEAK)
{
    open_ring(3, 1);
    await_rest();
    unsigned victim = spawn_freezable(submit_one);
    CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    thaw(victim);
    join(victim);
    finish();
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static void submit_off_the_books(void)
{
    CHECK(rp_submit(oracle.pool, do_nothing, NULL) == RP_OK);
}

/* The oracle would object to a refusal below the capacity, which is allowed here. */
SCENARIO(frozen, deadlines_hold_when_every_slot_is_dead, VAST, ONE_CPU)
{
    open_ring(1, 1);
    unsigned victims[2];
    for (unsigned i = 0; i < 2; i++) {
        victims[i] = spawn_freezable(submit_off_the_books);
        await_rest();
        rp_pool_wait(oracle.pool, rp_in_ms(1)); /* wakes a worker, to abandon the ticket */
        await_rest();
    }
    int result = rp_try_submit(oracle.pool, do_nothing, NULL);
    CHECK(result == RP_OK || result == RP_EFULL);
    result = rp_submit_batch(oracle.pool, do_nothing, (void *[]){NULL}, 1, rp_in_ms(3), NULL);
    CHECK(result == RP_OK || result == RP_ETIMEDOUT);
    unsigned patient = spawn(submit_off_the_books);
    for (unsigned i = 0; i < 2; i++) {
        thaw(victims[i]);
        join(victims[i]);
    }
    join(patient);
    destroy_pool();
}

static rp_job frozen_job;

static void submit_the_frozen_job(void)
{
    CHECK(submit_job(frozen_job, RP_FOREVER) == RP_OK);
}

static void pass_plain_jobs_and_thaw(unsigned victim)
{
    await_rest();
    for (int i = 0; i < 2 * LAPS; i++)
        submit_two();
    await_rest();
    check_own_ended();
    thaw(victim);
    join(victim);
}

SCENARIO(frozen, submitter_of_a_job_with_rows_stalls_no_plain_one, VAST, ABANDONING_MACHINES)
{
    open_ring(1 + pick(2), 1);
    frozen_job = (rp_job){.name = "name", .timeout_ns = pick(2) * NS_PER_S};
    register_name(frozen_job.name);
    CHECK(rp_group_create(&frozen_job.group, NULL, 0) == RP_OK);
    pass_plain_jobs_and_thaw(spawn_freezable(submit_the_frozen_job));
    rp_group_release(frozen_job.group);
    finish();
}

/* It may freeze with its key locked, and the worker that has run its job then waits for that lock. */
SCENARIO(frozen, keyed_submitter_stalls_no_plain_one, VAST, ABANDONING_MACHINES)
{
    ring_knobs.spare_slots = 1;
    open_pool((rp_config){.workers = 2, .capacity = 1 + pick(2), .unordered = vary(2)});
    frozen_job = (rp_job){.key = "key", .key_mode = pick(2) ? RP_KEY_MERGE_SOONEST : RP_KEY_SERIAL};
    pass_plain_jobs_and_thaw(spawn_freezable(submit_the_frozen_job));
    finish();
}

/* Room in a full pool: blocked submitters, dead jobs that must leave, and the descriptor. */
#include "scenarios/oracle.h"
#include "sys/clock.h"
#include "sys/thread.h"

static rp_token *token;
static struct tally returned;

/* The one worker is at the gate, and the jobs that fill the pool will hold it again until a submit returns.
 */
static int wait_for_a_return(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    tally_await(&returned, 1);
    return 0;
}

static void open_stuck_pool(rp_config config)
{
    returned = (struct tally){0};
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    config.workers = 1;
    open_pool(config);
    set_racing(false);
    occupy_workers(1);
}

static void open_full_pool(unsigned capacity)
{
    open_stuck_pool((rp_config){.capacity = capacity, .unordered = vary(2)});
    CHECK(submit_batch_of(wait_for_a_return, capacity, RP_NO_WAIT) == RP_OK);
    set_racing(true);
}

static void release_and_finish(void)
{
    set_racing(false);
    tally_add(&returned);
    open_gate();
    rp_token_release(token);
    finish();
}

static void submit_and_return(void)
{
    submit_one();
    tally_add(&returned);
}

static void submit_impatiently(void)
{
    int result = submit_job((rp_job){.token = token}, pick(2) ? RP_FOREVER : rp_in_ms(1 + vary(2) * 20));
    CHECK(result == RP_OK || result == RP_ETIMEDOUT || result == RP_ECANCELED);
    if (result == RP_OK)
        tally_add(&returned);
}

SCENARIO(room, submitter_that_gives_up_passes_its_wake_on, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_full_pool(1 + vary(3));
    unsigned first = spawn(submit_impatiently), second = spawn(submit_and_return);
    rp_sys_nap(pick(2) ? NS_PER_MS : 30 * NS_PER_MS);
    open_gate();
    rp_token_cancel(token);
    join(first);
    join(second);
    release_and_finish();
}

SCENARIO(room, two_slots_freed_at_once_admit_two_submitters, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_full_pool(2 + vary(3));
    oracle.takers += 2;
    unsigned first = spawn(submit_one), second = spawn(submit_one);
    if (pick(2))
        await_rest();
    CHECK(discard_from(&oracle, 2) == 2);
    join(first);
    join(second);
    release_and_finish();
}

/* The second is never the front as it sleeps, and no consumer comes back to wake the third. */
SCENARIO(room, wake_is_passed_down_the_line, VAST, ONE_CPU | WEAK)
{
    open_full_pool(3);
    oracle.takers += 3;
    unsigned submitters[3];
    for (unsigned i = 0; i < 3; i++)
        submitters[i] = spawn(submit_one);
    await_rest();
    CHECK(discard_from(&oracle, 3) == 3);
    for (unsigned i = 0; i < 3; i++)
        join(submitters[i]);
    release_and_finish();
}

static rp_deadline patience;
static int answer;

static void submit_with_patience(void)
{
    answer = submit_job((rp_job){.token = token}, patience);
}

/* Only the clock orders the two threads, and on the weak machines a load can be stale however old the store.
 */
SCENARIO(room, close_or_cancel_before_the_deadline_is_the_answer, MEDIUM, ONE_CPU | SPINNING)
{
    open_full_pool(1);
    patience = rp_in_ms(5);
    unsigned submitter = spawn(submit_with_patience);
    int expected = pick(2) ? RP_ECLOSED : RP_ECANCELED;
    if (expected == RP_ECLOSED)
        rp_pool_close(oracle.pool);
    else
        rp_token_cancel(token);
    bool was_in_time = rp_sys_now() < patience.ns;
    rp_sys_nap(10 * NS_PER_MS);
    join(submitter);
    CHECK(answer == expected || (!was_in_time && answer == RP_ETIMEDOUT));
    release_and_finish();
}

/* Whether the newcomer gets the slot or it is kept, the submitter must not be forgotten. */
SCENARIO(room, newcomer_races_a_submitter_that_has_waited_long, MEDIUM, ONE_CPU | WEAK)
{
    open_full_pool(1 + vary(2));
    unsigned patient = spawn(submit_and_return);
    await_rest();
    open_gate();
    if (try_submit(NULL) == RP_OK)
        tally_add(&returned);
    join(patient);
    release_and_finish();
}

SCENARIO(room, slot_kept_for_a_frozen_submitter_is_given_up, VAST, ONE_CPU | WEAK)
{
    open_full_pool(1);
    unsigned victim = spawn_freezable(submit_one);
    await_rest();
    tally_add(&returned);
    open_gate();
    if (pick(2)) {
        await_rest();
        try_one(); /* which may start the time for which the slot is kept */
        rp_sys_nap(20 * NS_PER_MS);
        await_rest();
        CHECK(try_submit(NULL) == RP_OK);
    }
    submit_two();
    thaw(victim);
    join(victim);
    release_and_finish();
}

static void submit_keyed(void)
{
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
}

SCENARIO(room, full_key_delays_nobody_else, LONG, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .key_capacity = 1, .unordered = vary(2)});
    set_racing(false);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
    submit_keyed();
    set_racing(true);
    unsigned blocked = spawn(submit_keyed);
    if (pick(2))
        await_rest();
    submit_two();
    tally_await(&oracle.ended, 2);
    CHECK(oracle.accepted == 4);
    open_gate();
    join(blocked);
    finish();
}

SCENARIO(room, key_with_a_limit_frees_room_for_two_submitters, LONG, ONE_CPU | WEAK)
{
    unsigned limit = 1 + pick(2); /* With one worker more, a job too many could start. */
    open_pool(
        (rp_config){.workers = limit + 1, .capacity = 1 + vary(3), .key_capacity = 1, .key_limit = limit});
    unsigned first = spawn(submit_keyed), second = spawn(submit_keyed);
    submit_keyed();
    submit_keyed();
    join(first);
    join(second);
    finish();
}

static void submit_cancellable(void)
{
    unsigned kind = pick(3);
    rp_job job = {
        .token = token, .key = kind == 1 ? "key" : NULL, .expires = kind == 2 ? rp_in_ms(1) : RP_FOREVER};
    int result = submit_job(job, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECANCELED || result == RP_ETIMEDOUT);
    if (kind == 2 && result == RP_OK)
        tally_await(&oracle.ended, 1);
}

SCENARIO(room, dead_job_leaves_while_the_worker_is_stuck, LONG, ONE_CPU | WEAK)
{
    open_stuck_pool((rp_config){.capacity = 2, .unordered = pick(2)});
    CHECK((vary(2) ? submit(NULL) : submit_job((rp_job){.key = "key"}, RP_FOREVER)) == RP_OK);
    set_racing(true);
    unsigned submitter = spawn(submit_cancellable);
    if (pick(2))
        rp_sys_nap(NS_PER_US);
    rp_token_cancel(token);
    join(submitter);
    tally_await(&oracle.ended, oracle.accepted - 2);
    submit_one();
    release_and_finish();
}

/* The live jobs on either side of the dead one keep their order, whoever moves them. */
SCENARIO(room, worker_comes_back_while_dead_jobs_are_cleared, MEDIUM, ONE_CPU | WEAK)
{
    open_stuck_pool((rp_config){.capacity = 4});
    submit_two();
    CHECK(submit_job((rp_job){.token = token}, RP_FOREVER) == RP_OK);
    submit_one();
    set_racing(true);
    rp_token_cancel(token);
    if (vary(2))
        rp_sys_nap((1 + vary(8) * 5) * NS_PER_MS);
    else
        tally_await(&oracle.ended, 1);
    open_gate();
    submit_one();
    tally_await(&oracle.ended, oracle.accepted);
    CHECK(oracle.discarded == 1);
    release_and_finish();
}

static void poll_for_room(void)
{
    int fd = rp_pool_room_fd(oracle.pool), result;
    do
        await_readable(fd);
    while ((result = try_submit(NULL)) == RP_EFULL);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

SCENARIO(room, descriptor_shows_a_freed_slot_or_a_close, SMALL, ONE_CPU | WEAK)
{
    open_full_pool(1 + vary(2));
    unsigned poller = spawn(poll_for_room);
    if (pick(2))
        rp_pool_close(oracle.pool);
    else
        open_gate();
    join(poller);
    release_and_finish();
}

SCENARIO(room, descriptor_is_not_cleared_by_a_refusal_once_room_has_come, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1, .unordered = vary(2)});
    unsigned poller = spawn(poll_for_room);
    try_one();
    try_one();
    join(poller);
    await_rest();
    CHECK(is_readable(rp_pool_room_fd(oracle.pool)));
    finish();
}

SCENARIO(room, slot_is_kept_until_its_submit_returns, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.caller_driven = true, .capacity = 2});
    oracle.takers = 1;
    set_racing(false);
    submit_two();
    unsigned blocked = spawn(submit_one);
    rp_sys_nap(20 * NS_PER_MS);
    CHECK(rp_pool_run(oracle.pool, 2, RP_NO_WAIT) == 2);
    set_racing(true);
    try_one();
    join(blocked);
    if (oracle.accepted == 3)
        CHECK(try_submit(NULL) == RP_OK);
    set_racing(false);
    destroy_pool();
    audit();
}

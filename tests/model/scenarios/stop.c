/* Waiting for, resizing, stopping and destroying a pool, each in a race with other calls. */
#include "scenarios/oracle.h"

enum ending {
    CLOSE,
    SHUT_DOWN,
    STOP,
    CANCEL,
    SHUT_DOWN_SOON,
    ENDINGS
};

static void end_pool(enum ending ending)
{
    rp_pool *pool = oracle.pool;
    oracle.takers++;
    if (ending == CLOSE) {
        rp_pool_close(pool);
    } else if (ending == CANCEL) {
        rp_pool_cancel(pool);
    } else {
        int result = (ending == STOP ? rp_pool_stop : rp_pool_shutdown)(
            pool, ending == SHUT_DOWN_SOON ? rp_in_ms(1) : RP_FOREVER);
        CHECK(result == RP_OK || (result == RP_ETIMEDOUT && ending == SHUT_DOWN_SOON));
        if (result == RP_OK)
            check_all_ended();
    }
    CHECK(try_submit(NULL) == RP_ECLOSED);
}

static void race_one_submit(enum ending ending)
{
    open_pool((rp_config){.workers = 1, .capacity = 1 + vary(2)});
    unsigned submitter = spawn(submit_unless_closed);
    end_pool(ending);
    unsigned ended = oracle.ended.count;
    join(submitter);
    CHECK(ending == CLOSE || ending == CANCEL || oracle.accepted == ended);
    CHECK(ending == STOP || ending == CANCEL || oracle.discarded == 0);
    finish();
}

SCENARIO(stop, close_races_a_submit, SMALL, ANY_MACHINE)
{
    race_one_submit(CLOSE);
}

SCENARIO(stop, shutdown_races_a_submit, SMALL, ONE_CPU | WEAK)
{
    race_one_submit(SHUT_DOWN);
}

SCENARIO(stop, stop_races_a_submit, SMALL, ONE_CPU | WEAK)
{
    race_one_submit(STOP);
}

SCENARIO(stop, cancel_races_a_submit, SMALL, ONE_CPU | WEAK)
{
    race_one_submit(CANCEL);
}

SCENARIO(stop, closing_releases_a_blocked_submitter, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    set_racing(false);
    occupy_workers(1);
    submit_one();
    set_racing(true);
    unsigned submitter = spawn(submit_unless_closed);
    if (pick(2))
        await_rest();
    end_pool(CLOSE);
    join(submitter);
    set_racing(false);
    open_gate();
    finish();
}

SCENARIO(stop, cancel_reaches_a_sleeping_job, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    CHECK(submit(sleep_until_cancelled) == RP_OK);
    tally_await(&oracle.started, 1);
    end_pool(pick(2) ? SHUT_DOWN_SOON : CANCEL);
    finish();
}

static void submit_and_wait(void)
{
    submit_one();
    CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    check_own_ended();
}

SCENARIO(stop, wait_sees_every_job_end, SMALL, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2});
    submit_and_wait();
    submit_and_wait();
    finish();
}

SCENARIO(stop, two_waiters_are_both_woken, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2});
    unsigned other = spawn(submit_and_wait);
    submit_and_wait();
    join(other);
    finish();
}

/* The job's end is the destroyer's only sign that the submit has begun. */
SCENARIO(stop, destroy_waits_for_a_submit_still_inside, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned submitter = spawn(submit_one);
    tally_await(&oracle.ended, 1);
    destroy_pool();
    join(submitter);
    audit();
}

static rp_token *token;

static void cancel_token(void)
{
    rp_token_cancel(token);
}

SCENARIO(stop, pools_token_races_destroy, MEDIUM, ONE_CPU | WEAK)
{
    CHECK(rp_token_create(&token, NULL, vary(2) ? rp_in_ms(1) : RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 1, .token = token});
    oracle.takers += 2;
    int result = submit(sleep_until_cancelled);
    CHECK(result == RP_OK || result == RP_ECLOSED);
    unsigned canceller = spawn(cancel_token);
    destroy_pool();
    join(canceller);
    rp_token_release(token);
    audit();
}

static void submit_and_be_refused(void)
{
    CHECK(submit(NULL) == RP_ECLOSED);
}

SCENARIO(stop, pools_token_closes_it_before_a_cancelled_job_frees_room, MEDIUM, ONE_CPU | WEAK)
{
    rp_token *request;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 1, .token = token});
    CHECK(rp_token_create(&request, token, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.not_before = {NEVER}, .token = request}, RP_FOREVER) == RP_OK);
    unsigned submitter = spawn(submit_and_be_refused);
    await_rest();
    rp_token_cancel(token);
    join(submitter);
    rp_token_release(request);
    rp_token_release(token);
    finish();
}

static struct tally exits;

static void exit_slowly(void *user, unsigned index, void *local)
{
    (void)index;
    (void)local;
    tally_add(&exits);
    wait_at_gate(NULL, user);
}

SCENARIO(stop, leaving_worker_passes_its_wake_on, SMALL, ONE_CPU | WEAK)
{
    exits.count = 0;
    open_pool((rp_config){.workers = 2, .capacity = 2, .worker_exit = exit_slowly});
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    submit_one();
    tally_await(&oracle.ended, 1);
    tally_await(&exits, 1);
    set_racing(false);
    open_gate();
    finish();
}

SCENARIO(stop, shrinking_and_growing_leaves_enough_workers, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK && rp_pool_resize(oracle.pool, 2) == RP_OK);
    CHECK(submit(wait_for_the_other_takers) == RP_OK && submit(wait_for_the_other_takers) == RP_OK);
    finish();
}

SCENARIO(stop, growing_a_hand_off_pool_admits_a_blocked_submitter, MEDIUM, ONE_CPU)
{
    open_pool((rp_config){.workers = 1, .handoff = true});
    occupy_workers(1);
    unsigned submitter = spawn(submit_one);
    oracle.capacity = 2;
    CHECK(rp_pool_resize(oracle.pool, 2) == RP_OK);
    join(submitter);
    tally_await(&oracle.ended, 1);
    open_gate();
    finish();
}

static void resize(void)
{
    int result = rp_pool_resize(oracle.pool, 3 - vary(3));
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

SCENARIO(stop, resize_races_a_shutdown, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    submit_one();
    unsigned resizer = spawn(resize);
    end_pool(SHUT_DOWN);
    join(resizer);
    finish();
}

static void meddle(void)
{
    for (unsigned calls = 2 + vary(5); calls > 0; calls--) {
        unsigned call = vary(8);
        if (call == 0)
            resize();
        else if (call == 1)
            discard_from(&oracle, 1 + vary(2));
        else if (call == 2)
            CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
        else if (call == 3)
            submit_batch(2, RP_FOREVER);
        else if (call == 4)
            submit_job((rp_job){.key = "key", .not_before = vary(2) ? rp_in_ms(1) : RP_FOREVER}, RP_FOREVER);
        else
            submit_unless_closed();
    }
    end_pool((enum ending)vary(ENDINGS));
}

SCENARIO(stop, every_call_races_every_stop, RANDOM_ONLY, ANY_MACHINE)
{
    ring_knobs.spare_slots = 6;
    open_pool(
        (rp_config){.workers = 1 + vary(3), .capacity = 1 + vary(3), .capacity_counts_running = vary(2)});
    oracle.takers = MOST_THREADS;
    unsigned first = spawn(meddle), second = spawn(meddle);
    meddle();
    join(first);
    join(second);
    finish();
}

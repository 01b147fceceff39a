/* Pauses and rates, which keep workers from jobs that wait and must then send them back. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static void pause_books(struct oracle *books)
{
    CHECK(rp_pool_pause(books->pool, RP_FOREVER) == RP_OK);
    books->paused = true;
    CHECK(books->started.count == books->ended.count);
}

static void resume_books(struct oracle *books)
{
    books->paused = false;
    rp_pool_resume(books->pool);
}

static void submit_two_that_take_a_step(void)
{
    CHECK(submit_batch_of(take_a_step, 2, RP_FOREVER) == RP_OK);
}

SCENARIO(pause, no_job_runs_once_it_returns, MEDIUM, ANY_MACHINE)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2, .unordered = vary(2)});
    submit_two_that_take_a_step();
    if (pick(2))
        tally_await(&oracle.started, 1);
    pause_books(&oracle);
    await_rest();
    resume_books(&oracle);
    finish();
}

SCENARIO(pause, job_that_becomes_runnable_after_it_timed_out_is_not_taken, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    set_racing(false);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
    await_rest();
    set_racing(true);
    CHECK(submit(take_a_step) == RP_OK);
    tally_await(&oracle.ended, 1);
    CHECK(rp_pool_pause(oracle.pool, RP_NO_WAIT) == RP_ETIMEDOUT);
    oracle.paused = true;
    open_gate();
    await_rest();
    resume_books(&oracle);
    finish();
}

/* The key's worker swaps its next job for the due one, unless the pause forbids that. */
SCENARIO(pause, it_or_a_cancel_meets_a_freed_key_behind_a_due_job, MEDIUM, ONE_CPU | WEAK)
{
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 3});
    set_racing(false);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key", .token = token}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = take_a_step, .not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    await_rest();
    set_racing(true);
    open_gate();
    if (pick(2)) {
        rp_token_cancel(token);
    } else {
        pause_books(&oracle);
        await_rest();
        resume_books(&oracle);
    }
    finish();
    rp_token_release(token);
}

SCENARIO(pause, resume_races_a_submit_and_reaches_every_worker, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .unordered = vary(2)});
    pause_books(&oracle);
    CHECK(submit(wait_for_the_other_takers) == RP_OK);
    if (pick(2))
        CHECK(submit(wait_for_the_other_takers) == RP_OK);
    resume_books(&oracle);
    if (oracle.accepted == 1)
        CHECK(submit(wait_for_the_other_takers) == RP_OK);
    finish();
}

SCENARIO(pause, child_or_parent_holds_the_childs_jobs, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 1});
    CHECK(open_child(&children[0], (rp_config){.workers = vary(2), .capacity = 2}) == RP_OK);
    struct oracle *paused = pick(2) ? &children[0] : &oracle;
    CHECK(submit_to(&children[0], take_a_step) == RP_OK);
    pause_books(paused);
    CHECK(submit_to(&children[0], take_a_step) == RP_OK);
    await_rest();
    if (pick(2)) {
        resume_books(paused);
    } else {
        paused->paused = false;
        destroy_child(&children[0]);
    }
    finish();
}

static void pause_unless_ended(void)
{
    int result = rp_pool_pause(oracle.pool, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECANCELED || result == RP_ECLOSED);
}

SCENARIO(pause, shutdown_or_stop_races_it, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    submit_two_that_take_a_step();
    unsigned pauser = spawn(pause_unless_ended);
    CHECK((pick(2) ? rp_pool_shutdown : rp_pool_stop)(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    join(pauser);
    finish();
}

SCENARIO(pause, closed_pool_keeps_it_until_a_resume_or_destroy, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    pause_books(&oracle);
    unsigned submitter = spawn(submit_unless_closed);
    rp_pool_close(oracle.pool);
    join(submitter);
    if (pick(2)) {
        resume_books(&oracle);
        finish();
        return;
    }
    oracle.paused = false;
    destroy_pool();
    audit();
}

static int meet_and_pause(rp_ctx *ctx, void *arg)
{
    wait_for_the_other_takers(ctx, arg);
    CHECK(rp_pool_pause(rp_ctx_pool(ctx), RP_FOREVER) == RP_OK);
    return 0;
}

SCENARIO(pause, two_jobs_pause_at_once, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    CHECK(submit_batch_of(meet_and_pause, 2, RP_FOREVER) == RP_OK);
    finish();
}

static int submit_two_from_a_job(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    submit_two();
    return 0;
}

SCENARIO(pause, it_fails_and_the_submit_that_it_blocks_does_not, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 1});
    CHECK(submit(submit_two_from_a_job) == RP_OK);
    tally_await(&oracle.started, 1);
    int result = rp_pool_pause(oracle.pool, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EDEADLK);
    SOMETIMES(result == RP_EDEADLK);
    rp_pool_resume(oracle.pool);
    finish();
}

SCENARIO(pause, rate_lets_every_job_through_and_none_early, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    int64_t began = rp_sys_now();
    open_pool((rp_config){.workers = 2, .capacity = 2, .rate = 100});
    CHECK(submit_batch_of(wait_for_the_other_takers, 2, RP_FOREVER) == RP_OK);
    tally_await(&oracle.started, 2);
    CHECK(rp_sys_now() - began >= 10 * NS_PER_MS);
    finish();
}

SCENARIO(pause, rate_is_set_and_lifted_while_jobs_wait, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2, .unordered = vary(2)});
    unsigned submitter = spawn(submit_two);
    CHECK(rp_pool_set_rate(oracle.pool, 1, 1) == RP_OK);
    submit_one();
    CHECK(rp_pool_set_rate(oracle.pool, pick(2) ? 1000 : 0, 0) == RP_OK);
    join(submitter);
    finish();
}

static struct moment wrote_at;

static int write_and_maybe_pause(rp_ctx *ctx, void *arg)
{
    (void)arg;
    open_gate();
    dawdle();
    wrote_at = this_moment();
    if (pick(2))
        rp_pool_pause(rp_ctx_pool(ctx), RP_FOREVER);
    return 0;
}

SCENARIO(pause, pauser_sees_what_the_last_job_wrote, MEDIUM, WEAK)
{
    wrote_at = (struct moment){0};
    open_pool((rp_config){.workers = 1, .capacity = 1});
    CHECK(submit(write_and_maybe_pause) == RP_OK);
    tally_await(&oracle.gate, 1);
    CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK && has_happened(wrote_at));
    destroy_pool();
    audit();
}

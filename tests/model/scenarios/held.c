/* Jobs with options: keys, delays, retries, tokens, groups and names. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static rp_token *token;
static rp_group *group;
static rp_deadline both_due;

static void submit_keyed(void)
{
    CHECK(submit_job((rp_job){.key = "key"}, RP_FOREVER) == RP_OK);
}

SCENARIO(held, one_key_runs_one_job_at_a_time, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    submit_keyed();
    submit_keyed();
    finish();
}

SCENARIO(held, keyed_and_plain_jobs_share_the_bound, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned other = spawn(submit_two);
    submit_keyed();
    submit_keyed();
    join(other);
    finish();
}

SCENARIO(held, merged_work_is_still_to_come, SMALL, ONE_CPU)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    submit_keyed();
    unsigned started = oracle.started.count;
    int result = submit_job((rp_job){.key = "key", .key_mode = RP_KEY_MERGE}, RP_FOREVER);
    CHECK(result == RP_OK || (result == RP_EALREADY && started == 0));
    finish();
}

static void submit_merging(void)
{
    int result = submit_job((rp_job){.key = "key", .key_mode = RP_KEY_MERGE}, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EALREADY);
}

SCENARIO(held, blocked_merge_joins_the_job_that_got_the_slot, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.caller_driven = true, .capacity = 1});
    oracle.takers = 1;
    submit_one();
    unsigned first = spawn(submit_merging), second = spawn(submit_merging);
    rp_sys_nap(pick(2) ? NS_PER_S : NS_PER_US);
    CHECK(rp_pool_run(oracle.pool, 1, RP_NO_WAIT) == 1);
    join(first);
    join(second);
    set_racing(false);
    CHECK(oracle.accepted == 2);
    destroy_pool();
    audit();
}

SCENARIO(held, new_timer_wakes_the_service_thread, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.ended, 1);
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    finish();
}

SCENARIO(held, discard_finds_a_job_whose_timer_is_firing, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    set_racing(false);
    occupy_workers(1);
    oracle.takers++;
    set_racing(true);
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1), .key = pick(2) ? "key" : NULL}, RP_FOREVER) ==
          RP_OK);
    rp_sys_nap(1000000);
    CHECK(discard_from(&oracle, 1) == 1);
    open_gate();
    finish();
}

static int run_until_due(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_ctx_sleep(ctx, both_due);
}

/* Whichever thread releases the last hold queues the job, and a cancel may come for it at the same moment. */
SCENARIO(held, timer_and_key_are_released_at_once, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 3, .key_limit = 1 + vary(2)});
    set_racing(false);
    both_due = rp_in_ms(1);
    CHECK(submit_job((rp_job){.fn = run_until_due, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.key = "key", .not_before = both_due, .token = token}, RP_FOREVER) == RP_OK);
    submit_keyed();
    set_racing(true);
    if (pick(2)) {
        rp_pool_wait(oracle.pool, both_due);
        rp_token_cancel(token);
    }
    rp_token_release(token);
    finish();
}

static void end_when_due(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    rp_sys_nap(MAX(both_due.ns - rp_sys_now(), 0));
}

/* The service thread is in the callback of a job that was discarded behind the holder, so a worker fires. */
SCENARIO(held, timer_and_bar_are_released_at_once, MEDIUM, ONE_CPU | WEAK)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 2});
    set_racing(false);
    both_due = rp_in_ms(1);
    CHECK(submit_job((rp_job){.key = "key", .not_before = both_due}, RP_FOREVER) == RP_OK);
    rp_job dead = {.key = "key", .not_before = {NEVER}, .token = token, .done = end_when_due};
    CHECK(submit_job(dead, RP_FOREVER) == RP_OK);
    set_racing(true);
    rp_token_cancel(token);
    rp_token_release(token);
    finish();
    CHECK(oracle.discarded == 1);
}

/* Its timer is released on one thread while another passes it the turn. */
SCENARIO(held, timer_and_turn_are_released_at_once, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 3});
    set_racing(false);
    CHECK(rp_group_create(&group, NULL, RP_ORDERED) == RP_OK);
    oracle.ordered_group = group;
    both_due = rp_in_ms(1);
    CHECK(submit_job((rp_job){.fn = run_until_due, .group = group}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.not_before = both_due, .group = group}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.group = group}, RP_FOREVER) == RP_OK);
    set_racing(true);
    finish();
    rp_group_release(group);
}

static void run_one_job(void)
{
    CHECK(rp_pool_run(oracle.pool, 1, RP_NO_WAIT) == 1);
}

SCENARIO(held, discard_finds_a_job_that_is_being_given_its_key, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.caller_driven = true, .capacity = 2});
    oracle.takers += 2;
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = take_a_step, .key = "key"}, RP_FOREVER) == RP_OK);
    unsigned caller = spawn(run_one_job);
    tally_await(&oracle.started, 1);
    CHECK(discard_from(&oracle, 1) == 1);
    join(caller);
    /* If the first job was still running, the second's callbacks are left to the next run. */
    CHECK(oracle.ended.count == 2 || rp_pool_run(oracle.pool, 1, RP_NO_WAIT) == 0);
    CHECK(oracle.discarded == 1);
    finish();
}

SCENARIO(held, key_passes_over_a_job_that_is_being_discarded, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    oracle.takers++;
    set_racing(false);
    CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
    submit_keyed();
    submit_keyed();
    await_rest();
    set_racing(true);
    open_gate();
    discard_from(&oracle, 1);
    finish();
}

SCENARIO(held, callers_sweep_finds_a_job_that_expires_on_its_timer, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.caller_driven = true, .capacity = 1});
    oracle.takers++;
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1000), .expires = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    rp_sys_nap(1000000);
    if (pick(2))
        rp_pool_cancel(oracle.pool);
    else
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    finish();
}

SCENARIO(held, run_ends_a_job_that_expires_as_it_leaves_its_timer, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.caller_driven = true, .capacity = 1});
    set_racing(false);
    oracle.takers++;
    CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK); /* So that only a scan can find the job. */
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1), .expires = rp_in_ms(2)}, RP_FOREVER) == RP_OK);
    set_racing(true);
    rp_sys_nap(2 * NS_PER_MS);
    CHECK(rp_pool_run(oracle.pool, 1, RP_NO_WAIT) == 0);
    check_all_ended();
    set_racing(false);
    finish();
}

SCENARIO(held, retry_keeps_its_key_and_is_drained, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2});
    rp_job job = {.fn = fail_once, .key = "key", .retry = pick(2) ? &after_a_while : &at_once};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    submit_keyed();
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(oracle.started.count == 3);
    finish();
}

SCENARIO(held, stop_races_a_job_going_into_backoff, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    CHECK(submit_job((rp_job){.fn = fail_once, .retry = &after_a_while}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.started, 1);
    CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    finish();
}

static int meet_and_fail(rp_ctx *ctx, void *arg)
{
    wait_for_the_other_takers(ctx, arg);
    return fail_once(ctx, arg);
}

SCENARIO(held, leaving_worker_strands_no_retry_in_a_cancelled_pool, RANDOM_ONLY, ONE_CPU | WEAK)
{
    rp_retry never_due = after_a_while;
    never_due.delay_ns = NEVER;
    open_pool((rp_config){.workers = 2, .capacity = 2});
    for (int i = 0; i < 2; i++)
        CHECK(submit_job((rp_job){.fn = meet_and_fail, .retry = &never_due}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.started, 2);
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    rp_pool_cancel(oracle.pool);
    finish();
}

/* No timer is set for it, so only a cancel or a stop can end such a job. */
static const rp_deadline end_of_time = {NEVER};

static void submit_for_the_end_of_time(void)
{
    int result = submit_job((rp_job){.not_before = end_of_time, .token = token}, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECANCELED || result == RP_ECLOSED);
}

static void open_pool_and_token(unsigned capacity)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = capacity});
}

SCENARIO(held, cancel_or_stop_races_the_submit_of_a_delayed_job, SMALL, ONE_CPU | WEAK)
{
    open_pool_and_token(1);
    unsigned submitter = spawn(submit_for_the_end_of_time);
    if (pick(2))
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    else
        rp_token_cancel(token);
    join(submitter);
    rp_token_release(token);
    finish();
}

SCENARIO(held, cancelled_delay_frees_its_room, MEDIUM, ONE_CPU | WEAK)
{
    open_pool_and_token(1);
    submit_for_the_end_of_time();
    unsigned submitter = spawn(submit_one);
    if (pick(2))
        await_rest();
    rp_token_cancel(token);
    rp_token_release(token);
    join(submitter);
    finish();
}

SCENARIO(held, cancel_or_discard_races_a_timer_that_fires, MEDIUM, ONE_CPU | WEAK)
{
    open_pool_and_token(2);
    oracle.takers++;
    rp_deadline due = rp_in_ms(1);
    CHECK(submit_job((rp_job){.not_before = due, .token = token, .key = vary(2) ? "key" : NULL},
                     RP_FOREVER) == RP_OK);
    rp_pool_wait(oracle.pool, due); /* so that this thread wakes when the service thread does */
    if (pick(2))
        rp_token_cancel(token);
    else
        discard_from(&oracle, 1);
    rp_token_release(token);
    finish();
}

SCENARIO(held, cancel_ends_a_wait_for_admission, SMALL, ONE_CPU | WEAK)
{
    open_pool_and_token(1);
    set_racing(false);
    occupy_workers(1);
    submit_one();
    set_racing(true);
    unsigned submitter = spawn(submit_for_the_end_of_time);
    rp_token_cancel(token);
    join(submitter);
    set_racing(false);
    CHECK(oracle.accepted == 2);
    rp_token_release(token);
    open_gate();
    finish();
}

static void await_a_delayed_job(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    (void)outcome;
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(1)}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.ended, 2);
}

/* The cancelled job's callback may run on the service thread, which then cannot mind the timers. */
SCENARIO(held, timers_fire_during_a_slow_callback, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 2, .capacity = 2});
    rp_job job = {.not_before = end_of_time, .token = token, .done = await_a_delayed_job};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    rp_token_cancel(token);
    rp_token_release(token);
    finish();
}

static int poll_until_cancelled(rp_ctx *ctx, void *arg)
{
    (void)arg;
    await_readable(rp_ctx_fd(ctx));
    CHECK(rp_ctx_status(ctx) == RP_ECANCELED);
    return RP_ECANCELED;
}

SCENARIO(held, cancel_reaches_a_running_job, SMALL, ONE_CPU | WEAK)
{
    open_pool_and_token(1);
    rp_job job = {.fn = pick(2) ? poll_until_cancelled : sleep_until_cancelled, .token = token};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    rp_token_cancel(token);
    rp_token_release(token);
    finish();
}

SCENARIO(held, group_can_be_released_as_soon_as_its_wait_ends, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 2});
    CHECK(rp_group_create(&group, NULL, 0) == RP_OK);
    for (int i = 0; i < 2; i++)
        CHECK(submit_job((rp_job){.group = group}, RP_FOREVER) == RP_OK);
    CHECK(rp_group_wait(group, RP_FOREVER) == RP_OK && rp_group_result(group) == 0);
    check_all_ended();
    rp_group_release(group);
    finish();
}

SCENARIO(held, failure_cancels_the_rest_of_its_group, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2});
    CHECK(rp_group_create(&group, NULL, RP_CANCEL_ON_FAILURE) == RP_OK);
    CHECK(submit_job((rp_job){.fn = sleep_until_cancelled, .group = group}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.fn = fail_once, .group = group}, RP_FOREVER) == RP_OK);
    CHECK(rp_group_wait(group, RP_FOREVER) == RP_OK && rp_group_result(group) == JOB_ERROR);
    rp_group_release(group);
    finish();
}

static void submit_by_name(void)
{
    int result = submit_job((rp_job){.name = "name"}, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ENOENT);
}

SCENARIO(held, unregister_races_a_submit_by_name, SMALL, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    register_name("name");
    unsigned submitter = spawn(submit_by_name);
    CHECK(rp_unregister(oracle.pool, "name", RP_FOREVER) == RP_OK);
    unsigned ended = oracle.ended.count;
    join(submitter);
    CHECK(oracle.accepted == ended);
    finish();
}

/* Makes a call of its own on the pool, and may then fail. Its submits need deadlines: all the room may be
 * held by jobs that wait for its key. */
static int meddle_from_inside(rp_ctx *ctx, void *arg)
{
    unsigned call = vary(8);
    if (call == 0)
        rp_pool_resize(oracle.pool, 1 + vary(3));
    else if (call == 1)
        discard_from(&oracle, 1);
    else if (call == 2 && vary(4) == 0)
        rp_pool_cancel(oracle.pool);
    else if (call == 3)
        submit_job((rp_job){.key = "one", .group = rp_ctx_group(ctx)}, rp_in_ms(5));
    else if (call > 5)
        submit_batch(1, rp_in_ms(5));
    return vary(2) ? fail_once(ctx, arg) : 0;
}

static void submit_assorted(void)
{
    static const char *const keys[] = {NULL, NULL, "one", "two"};
    static const rp_retry *const retries[] = {NULL, NULL, &at_once, &after_a_while};
    for (int i = 0; i < 4; i++) {
        rp_job job = {.key = keys[vary(4)]};
        job.key_mode = job.key && vary(3) == 0 ? RP_KEY_MERGE : RP_KEY_SERIAL;
        job.retry = retries[vary(4)];
        job.fn = vary(2) ? fail_once : vary(2) ? meddle_from_inside : NULL;
        job.token = vary(2) ? token : NULL;
        job.group = vary(2) ? group : NULL;
        job.not_before = vary(3) ? RP_FOREVER : rp_in_ms(1 + vary(3));
        job.expires = vary(4) ? RP_FOREVER : rp_in_ms(1 + vary(3));
        submit_job(job, vary(4) ? RP_FOREVER : RP_NO_WAIT);
    }
}

SCENARIO(held, every_kind_of_job_races_cancels_and_stops, RANDOM_ONLY, ANY_MACHINE)
{
    ring_knobs.spare_slots = 5;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(rp_group_create(&group, vary(2) ? token : NULL, vary(2) ? RP_CANCEL_ON_FAILURE : 0) == RP_OK);
    open_pool(
        (rp_config){.workers = 1 + vary(2), .capacity = 1 + vary(4), .capacity_counts_running = vary(2)});
    oracle.takers = MOST_THREADS;
    unsigned first = spawn(submit_assorted), second = spawn(submit_assorted);
    rp_sys_nap(vary(4) * NS_PER_MS);
    if (vary(2))
        rp_pool_resize(oracle.pool, 1 + vary(3));
    unsigned how = vary(6);
    if (how == 0)
        rp_token_cancel(token);
    else if (how == 1)
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    else if (how == 2)
        CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    else if (how == 3)
        discard_from(&oracle, 2);
    else if (how == 4)
        rp_pool_cancel(oracle.pool);
    join(first);
    join(second);
    CHECK(rp_group_wait(group, RP_FOREVER) == RP_OK);
    rp_group_release(group);
    rp_token_release(token);
    finish();
}

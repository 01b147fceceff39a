/* A discarded job's callbacks against its key's holder, which the oracle keeps apart; merges; and
 * submitters that wait for a key. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static rp_token *token;

static void step_in_done(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    take_a_step(NULL, arg);
}

static void submit_with_key(rp_job job)
{
    job.key = "key";
    job.fn = job.fn ? job.fn : take_a_step;
    job.done = step_in_done;
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
}

static void open_with_token(rp_config config)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool(config);
    oracle.takers += 2;
}

static void cancel_and_finish(void)
{
    rp_token_cancel(token);
    rp_token_release(token);
    finish();
}

/* A job on a timer is discarded by the cancel itself, so at any point of the holder's life. */
static void submit_cancellable_timer(void)
{
    submit_with_key((rp_job){.token = token, .not_before = {NEVER}});
}

SCENARIO(keyed, cancel_races_the_holders_start_and_end, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_with_token((rp_config){.workers = 1 + vary(2), .capacity = 3, .key_capacity = pick(2) ? 3 : 0});
    submit_with_key((rp_job){0});
    submit_cancellable_timer();
    submit_with_key((rp_job){0});
    cancel_and_finish();
    CHECK(oracle.discarded == 1);
}

SCENARIO(keyed, cancel_races_the_holders_retry, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2});
    submit_with_key((rp_job){.fn = fail_once, .retry = pick(2) ? &after_a_while : &at_once});
    submit_cancellable_timer();
    cancel_and_finish();
    CHECK(oracle.started.count == 2);
}

SCENARIO(keyed, holder_and_the_job_behind_it_die_together, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 3, .capacity_counts_running = vary(2)});
    submit_with_key((rp_job){.token = token, .not_before = pick(2) ? (rp_deadline){NEVER} : RP_FOREVER});
    submit_cancellable_timer();
    submit_with_key((rp_job){0});
    cancel_and_finish();
}

SCENARIO(keyed, stop_races_the_holder, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 3});
    oracle.takers += 2;
    oracle.discarders++;
    for (int i = 0; i < 3; i++)
        submit_with_key((rp_job){0});
    CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    finish();
}

/* The holder must not run, although the discard may find it barred. */
SCENARIO(keyed, discard_races_a_dead_jobs_callbacks_for_a_delayed_holder, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2});
    submit_with_key((rp_job){.not_before = {NEVER}});
    submit_cancellable_timer();
    rp_token_cancel(token);
    CHECK(discard_from(&oracle, 2) == 1);
    cancel_and_finish();
    CHECK(oracle.discarded == 2);
}

SCENARIO(keyed, discard_races_a_dead_jobs_callbacks_and_a_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2, .timing = vary(2)});
    submit_with_key((rp_job){0});
    submit_cancellable_timer();
    rp_token_cancel(token);
    size_t discarded = discard_from(&oracle, 2);
    cancel_and_finish();
    CHECK(oracle.discarded == 1 + discarded);
}

/* ---- Merges ---- */

static unsigned requests, requests_served;

static int serve_requests(rp_ctx *ctx, void *arg)
{
    requests_served = requests;
    return take_a_step(ctx, arg);
}

static int request(rp_job job)
{
    requests++;
    job.fn = serve_requests;
    job.key = "key";
    job.key_mode = vary(2) ? RP_KEY_MERGE_SOONEST : RP_KEY_MERGE;
    return submit_job(job, RP_FOREVER);
}

static void request_and_finish(void)
{
    int result = request((rp_job){0});
    CHECK(result == RP_OK || result == RP_EALREADY);
    SOMETIMES(result == RP_OK);
    SOMETIMES(result == RP_EALREADY);
    open_gate();
    finish();
    CHECK(requests_served == requests);
}

/* The first request expires just as the second comes: in the ring, behind its key, or on a timer. */
SCENARIO(keyed, merge_races_the_expiry, MEDIUM, ONE_CPU | WEAK)
{
    unsigned place = pick(3);
    requests = requests_served = 0;
    open_pool((rp_config){.workers = 1, .capacity = 2});
    oracle.takers++;
    if (place == 1) {
        CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
        await_rest();
    }
    rp_deadline expires = rp_in_ms(1);
    rp_job first = {.not_before = place == 2 ? rp_in_ms(2) : RP_FOREVER};
    *(pick(2) ? &first.start_by : &first.expires) = expires;
    int result = request(first);
    CHECK(result == RP_OK || result == RP_ETIMEDOUT);
    /* Each reading of the clock takes 20 ns. */
    rp_sys_nap(MAX(expires.ns - rp_sys_now() - 20 * (int64_t)pick(8), 0));
    request_and_finish();
}

SCENARIO(keyed, merge_races_a_discarded_jobs_callbacks, MEDIUM, ONE_CPU | WEAK)
{
    requests = requests_served = 0;
    open_with_token((rp_config){.workers = 1, .capacity = 3});
    CHECK(request((rp_job){0}) == RP_OK);
    submit_cancellable_timer();
    rp_token_cancel(token);
    rp_token_release(token);
    request_and_finish();
}

/* The discard may take the holder while it is barred, and find the bar gone when it has the lock. */
SCENARIO(keyed, merge_does_not_count_on_a_holder_that_has_been_discarded, MEDIUM, ONE_CPU | WEAK)
{
    requests = requests_served = 0;
    open_with_token((rp_config){.workers = 1, .capacity = 3});
    set_racing(false);
    occupy_workers(1);
    CHECK(request((rp_job){0}) == RP_OK);
    submit_cancellable_timer();
    await_rest();
    set_racing(true);
    rp_token_cancel(token);
    rp_token_release(token);
    CHECK(discard_from(&oracle, 1) == 1);
    CHECK(request((rp_job){0}) == RP_OK);
    open_gate();
    finish();
    CHECK(requests_served == requests);
}

static void close_the_pool(void)
{
    rp_pool_close(oracle.pool);
}

SCENARIO(keyed, merge_that_races_a_close_has_its_effect_only_if_it_says_so, SMALL, ONE_CPU | WEAK)
{
    requests = requests_served = 0;
    open_pool((rp_config){.workers = 1, .capacity = 2});
    int result = request((rp_job){.not_before = rp_in_ms(2), .expires = rp_in_ms(1)});
    CHECK(result == RP_OK || result == RP_ETIMEDOUT);
    unsigned closer = spawn(close_the_pool);
    result = request((rp_job){0});
    join(closer);
    finish();
    CHECK((requests_served > 0) == (result != RP_ECLOSED));
    SOMETIMES(result == RP_ECLOSED);
}

/* ---- Submitters that wait for a key ---- */

static void open_full_key(unsigned capacity)
{
    open_with_token((rp_config){.workers = 1, .capacity = capacity, .key_capacity = 1});
    set_racing(false);
    submit_with_key((rp_job){.fn = wait_at_gate});
    await_rest();
}

static void submit_patiently(void)
{
    submit_with_key((rp_job){0});
}

static void submit_until_cancelled(void)
{
    int result = submit_job((rp_job){.key = "key", .token = token}, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECANCELED);
}

/* Only the first is woken when the key gets room. */
SCENARIO(keyed, first_submitter_of_a_full_key_gives_up_as_its_room_comes, MEDIUM, ONE_CPU | WEAK)
{
    open_full_key(3);
    submit_with_key((rp_job){0});
    unsigned first = spawn(submit_until_cancelled);
    await_rest();
    unsigned second = spawn(submit_patiently);
    await_rest();
    set_racing(true);
    open_gate();
    rp_token_cancel(token);
    join(first);
    join(second);
    cancel_and_finish();
}

SCENARIO(keyed, cancel_in_a_full_keys_line_admits_its_submitter, MEDIUM, ONE_CPU | WEAK)
{
    open_full_key(2 + pick(2));
    submit_with_key((rp_job){.token = token, .not_before = pick(2) ? (rp_deadline){NEVER} : RP_FOREVER});
    set_racing(true);
    unsigned blocked = spawn(submit_patiently);
    if (pick(2))
        await_rest();
    rp_token_cancel(token);
    join(blocked);
    open_gate();
    cancel_and_finish();
}

static void request_patiently(void)
{
    int result = request((rp_job){0});
    CHECK(result == RP_OK || result == RP_EALREADY);
}

/* The key is full again once one is in, so the other can only merge. */
SCENARIO(keyed, submitter_of_a_full_key_merges_into_the_one_that_gets_in, MEDIUM, ONE_CPU | WEAK)
{
    requests = requests_served = 0;
    open_full_key(3);
    submit_with_key((rp_job){.token = token, .not_before = {NEVER}});
    unsigned first = spawn(request_patiently), second = spawn(request_patiently);
    if (pick(2))
        await_rest();
    set_racing(true);
    rp_token_cancel(token);
    join(first);
    join(second);
    CHECK(oracle.accepted == 3);
    open_gate();
    cancel_and_finish();
    CHECK(requests_served == requests);
}

/* A submitter is listed in its key until its call returns, by when its job's record may be another's. */
SCENARIO(keyed, job_of_a_submitter_that_has_got_in_is_not_looked_at, MEDIUM, WEAK)
{
    open_with_token((rp_config){.caller_driven = true, .capacity = 2});
    set_racing(false);
    submit_two();
    unsigned merger = spawn(request_patiently);
    await_rest();
    set_racing(true);
    while (oracle.ended.count < 3)
        CHECK(rp_pool_run(oracle.pool, 3, RP_FOREVER) > 0);
    unsigned joiner = spawn(submit_until_cancelled);
    CHECK(submit_job((rp_job){.key = "other"}, RP_FOREVER) == RP_OK);
    join(merger);
    join(joiner);
    set_racing(false);
    rp_token_release(token);
    destroy_pool();
    audit();
}

/* ---- The cost of a discard ---- */

static int never_run(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    fail("a job ran, whose time had not come");
}

static void do_nothing_more(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
}

/* The first half of the line is delayed. */
static uint64_t work_to_discard(unsigned jobs)
{
    rp_pool *pool;
    CHECK(rp_pool_create(&pool, &(rp_config){.caller_driven = true, .capacity = jobs}) == RP_OK);
    for (unsigned i = 0; i < jobs; i++) {
        rp_job job = {.fn = never_run, .done = do_nothing_more, .key = "key"};
        job.not_before.ns = i < jobs / 2 ? NEVER - jobs + i : 0;
        CHECK(rp_submit_job(pool, &job, RP_NO_WAIT) == RP_OK);
    }
    uint64_t before = work_done();
    CHECK(rp_pool_discard(pool, jobs) == jobs);
    uint64_t work = work_done() - before;
    rp_pool_destroy(pool);
    return work;
}

SCENARIO(keyed, discarding_a_line_that_begins_with_delayed_jobs_takes_linear_work, SMALL, ONE_CPU)
{
    CHECK(work_to_discard(240) < 8 * work_to_discard(30) * 5 / 4);
}

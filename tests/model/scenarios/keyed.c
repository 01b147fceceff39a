/* A discarded job's callbacks against its key's holder, which the ledger keeps apart; and merges. */
#include "scenarios/ledger.h"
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
    ledger.takers += 2;
}

static void cancel_and_finish(void)
{
    rp_token_cancel(token);
    rp_token_release(token);
    finish();
}

/* A job on a timer is discarded by the cancel itself, so at any point of the holder's life. */
static void submit_doomed(void)
{
    submit_with_key((rp_job){.token = token, .not_before = {NEVER}});
}

SCENARIO(keyed, cancel_races_the_holders_start_and_end, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_with_token((rp_config){.workers = 1 + vary(2), .capacity = 3, .key_capacity = 3 * pick(2)});
    submit_with_key((rp_job){0});
    submit_doomed();
    submit_with_key((rp_job){0});
    cancel_and_finish();
    CHECK(ledger.discarded == 1);
}

SCENARIO(keyed, cancel_races_the_holders_retry, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2});
    submit_with_key((rp_job){.fn = fail_once, .retry = pick(2) ? &after_a_while : &at_once});
    submit_doomed();
    cancel_and_finish();
    CHECK(ledger.started.count == 2);
}

SCENARIO(keyed, holder_and_the_job_behind_it_die_together, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 3, .capacity_counts_running = vary(2)});
    submit_with_key((rp_job){.token = token, .not_before = pick(2) ? (rp_deadline){NEVER} : RP_FOREVER});
    submit_doomed();
    submit_with_key((rp_job){0});
    cancel_and_finish();
}

SCENARIO(keyed, stop_races_the_holder, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 3});
    ledger.takers += 2;
    ledger.discarders++;
    for (int i = 0; i < 3; i++)
        submit_with_key((rp_job){0});
    CHECK(rp_pool_stop(ledger.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    finish();
}

/* The holder must not run, although the discard may find it barred. */
SCENARIO(keyed, discard_races_a_dead_jobs_callbacks_for_a_delayed_holder, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2});
    submit_with_key((rp_job){.not_before = {NEVER}});
    submit_doomed();
    rp_token_cancel(token);
    CHECK(discard_from(&ledger, 2) == 1);
    cancel_and_finish();
    CHECK(ledger.discarded == 2);
}

SCENARIO(keyed, discard_races_a_dead_jobs_callbacks_and_a_worker, MEDIUM, ONE_CPU | WEAK)
{
    open_with_token((rp_config){.workers = 1, .capacity = 2, .timing = vary(2)});
    submit_with_key((rp_job){0});
    submit_doomed();
    rp_token_cancel(token);
    size_t discarded = discard_from(&ledger, 2);
    cancel_and_finish();
    CHECK(ledger.discarded == 1 + discarded);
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
    ledger.takers++;
    if (place == 1) {
        CHECK(submit_job((rp_job){.fn = wait_at_gate, .key = "key"}, RP_FOREVER) == RP_OK);
        await_rest();
    }
    rp_deadline expires = rp_in_ms(1);
    int result = request((rp_job){.expires = expires, .not_before = place == 2 ? rp_in_ms(2) : RP_FOREVER});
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
    submit_doomed();
    rp_token_cancel(token);
    rp_token_release(token);
    request_and_finish();
}

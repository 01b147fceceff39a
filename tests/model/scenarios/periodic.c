/* Periodic jobs, which have many beats and one ending, and timers that are brought forward. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static int fail_the_third_beat(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return oracle.started.count == 3 ? JOB_ERROR : 0;
}

SCENARIO(periodic, full_pool_loses_no_beat, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(2), .capacity = 1, .unordered = vary(2)});
    CHECK(submit_job((rp_job){.fn = fail_the_third_beat, .every_ns = NS_PER_MS}, RP_FOREVER) == RP_OK);
    submit_two();
    finish();
    CHECK(oracle.started.count == 3);
}

/* With an endless period, the job's ending cannot be put off until its next beat. */
SCENARIO(periodic, every_way_to_end_it_races_a_beat, MEDIUM, ONE_CPU | WEAK)
{
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_pool((rp_config){.workers = 1, .capacity = 1});
    register_name("name");
    int64_t period = pick(2) ? NS_PER_MS : NEVER;
    CHECK(submit_job((rp_job){.name = "name", .fn = take_a_step, .token = token, .every_ns = period},
                     RP_FOREVER) == RP_OK);
    tally_await(&oracle.started, period == NEVER ? vary(2) ^ 1 : 1 + vary(2));
    if (vary(2))
        rp_sys_nap(NS_PER_MS);
    unsigned how = pick(4);
    if (how == 0)
        rp_token_cancel(token);
    else if (how == 1)
        rp_pool_close(oracle.pool);
    else if (how == 2)
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
    else
        CHECK(rp_unregister(oracle.pool, "name", RP_FOREVER) == RP_OK);
    unsigned beats = oracle.started.count;
    rp_token_release(token);
    finish();
    CHECK(oracle.started.count <= beats + (how < 2));
}

static void submit_periodic(void)
{
    int result = submit_job(
        (rp_job){.not_before = pick(2) ? (rp_deadline){NEVER} : RP_FOREVER, .every_ns = NEVER}, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

SCENARIO(periodic, close_races_its_submit, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned submitter = spawn(submit_periodic);
    rp_pool_close(oracle.pool);
    join(submitter);
    finish();
}

SCENARIO(periodic, merge_brings_a_timer_forward_as_it_is_set_or_fires, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    rp_job job = {.key = "key", .key_mode = RP_KEY_MERGE_SOONEST};
    job.not_before = pick(2) ? (rp_deadline){NEVER} : rp_in_ms(1);
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    rp_sys_nap(pick(2) * NS_PER_MS);
    job.not_before = pick(2) ? rp_in_ms(1) : RP_FOREVER;
    int result = submit_job(job, RP_FOREVER);
    CHECK(result == RP_OK || result == RP_EALREADY);
    finish();
}

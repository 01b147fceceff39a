/*
 * Part load: the idle modes, and wakes that are shared. finish() returns only once no thread has a deadline,
 * so each of these also shows that an idle pool wakes nobody.
 */
#include "scenarios/inside.h"
#include "scenarios/oracle.h"
#include "sys/thread.h"

static rp_idle any_mode(void)
{
    return pick(2) ? RP_IDLE_LOW_LATENCY : RP_IDLE_LOW_CPU;
}

/* Returns as a worker runs out of work, in the middle of a stream of jobs. */
static void run_a_job(void)
{
    feign_a_stream();
    unsigned ended = oracle.ended.count;
    CHECK(submit_job((rp_job){0}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.ended, ended + 1);
}

SCENARIO(idle, napper_that_gives_up_misses_no_job, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2, .idle = RP_IDLE_LOW_CPU});
    set_racing(false);
    run_a_job();
    rp_sys_nap(300 * NS_PER_US);
    set_racing(true);
    submit_one();
    finish();
}

SCENARIO(idle, job_comes_at_any_stage_of_idling, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 1 + vary(3), .capacity = 3, .unordered = vary(2), .idle = any_mode()});
    for (int i = 0; i < 3; i++) {
        run_a_job();
        rp_sys_nap(40 * NS_PER_US * vary(32));
    }
    finish();
}

SCENARIO(idle, jobs_that_wait_for_each_other_reach_every_worker, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 3, .capacity = 3, .idle = any_mode()});
    CHECK(submit_batch_of(wait_for_the_other_takers, 3, RP_NO_WAIT) == RP_OK);
    finish();
}

SCENARIO(idle, pool_that_has_rested_is_woken_again, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .idle = any_mode()});
    run_a_job();
    await_rest();
    CHECK(searchers_of(oracle.pool) == 0 && !load_relaxed(&arrivals_of(oracle.pool)->has_spinner));
    submit_two();
    finish();
}

SCENARIO(idle, worker_that_spins_or_naps_heeds_a_resize_and_a_destroy, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .idle = any_mode()});
    run_a_job();
    CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    run_a_job();
    destroy_pool();
    audit();
}

SCENARIO(idle, low_latency_worker_spins_past_the_usual_time, RANDOM_ONLY, SPINNING)
{
    open_pool((rp_config){.workers = 2, .capacity = 2, .idle = RP_IDLE_LOW_LATENCY});
    run_a_job();
    rp_sys_nap(200 * NS_PER_US);
    SOMETIMES(load_relaxed(&arrivals_of(oracle.pool)->has_spinner));
    CHECK(searchers_of(oracle.pool) <= 1);
    finish();
}

SCENARIO(idle, full_pool_ends_the_nap, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1, .idle = RP_IDLE_LOW_CPU});
    set_racing(false);
    run_a_job();
    rp_sys_nap(NS_PER_US);
    set_racing(true);
    int64_t nap_ends_at = (int64_t)load_relaxed(&arrivals_of(oracle.pool)->nap_ends_at),
            before = rp_sys_now();
    bool is_napping = eventcount_has_waiters(&arrivals_of(oracle.pool)->nappers);
    submit_two();
    SOMETIMES(is_napping && before < nap_ends_at && rp_sys_now() < nap_ends_at);
    finish();
}

static int64_t starts_from[2];

static int check_not_early(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    CHECK(rp_sys_now() >= starts_from[oracle.started.count > 1]);
    return 0;
}

SCENARIO(idle, timers_that_share_a_wake_are_not_early, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    starts_from[0] = rp_sys_now() + 100 * NS_PER_MS;
    starts_from[1] = starts_from[0] + (pick(2) ? 500 : 1500) * NS_PER_US;
    for (int i = 0; i < 2; i++)
        CHECK(submit_job((rp_job){.fn = check_not_early, .not_before = {starts_from[i]}}, RP_FOREVER) ==
              RP_OK);
    finish();
}

SCENARIO(idle, near_timer_does_not_wait_for_the_wake_of_a_far_one, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 2});
    CHECK(submit_job((rp_job){.not_before = {NEVER - 1}}, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.not_before = rp_in_ms(100)}, RP_FOREVER) == RP_OK);
    tally_await(&oracle.ended, 1);
    CHECK(discard_from(&oracle, 1) == 1);
    finish();
}

static void arm_and_cancel(void)
{
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(submit_job((rp_job){.token = token, .not_before = {NEVER - 1}}, RP_FOREVER) == RP_OK);
    rp_token_cancel(token);
    rp_token_release(token);
}

SCENARIO(idle, cancelled_jobs_that_gather_all_end, RANDOM_ONLY, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 8});
    set_racing(false);
    for (int i = 0; i < 6; i++) {
        rp_sys_nap(3 * NS_PER_MS);
        SOMETIMES(oracle.accepted > oracle.ended.count + 1);
        set_racing(i >= 3);
        arm_and_cancel();
    }
    if (vary(2))
        CHECK(rp_pool_wait(oracle.pool, RP_FOREVER) == RP_OK);
    finish();
}

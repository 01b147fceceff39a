/* A drain against follow-ups and closes, and a destroy from inside. */
#include "scenarios/oracle.h"
#include "sys/thread.h"

static unsigned links_left;
static bool may_be_refused, is_sealed;

/* Each link submits the next, plainly or with options. */
static int extend_chain(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    if (links_left == 0)
        return 0;
    links_left--;
    bool was_sealed = is_sealed && !memory_is_weak();
    int result = vary(2) ? submit_job((rp_job){.fn = extend_chain, .key = vary(2) ? "key" : NULL}, RP_FOREVER)
                         : submit(extend_chain);
    CHECK(result == RP_OK ? !was_sealed : result == RP_ECLOSED && may_be_refused);
    return 0;
}

static void open_with_chain(rp_config config, unsigned links)
{
    links_left = links;
    may_be_refused = is_sealed = false;
    open_pool(config);
    CHECK(submit(extend_chain) == RP_OK);
}

SCENARIO(drain, destroy_runs_a_whole_chain, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_with_chain((rp_config){.workers = 1 + pick(2), .capacity = 2, .unordered = vary(2)}, 2);
    destroy_pool();
    CHECK(oracle.accepted == 3);
    audit();
}

SCENARIO(drain, other_submitters_race_it_and_the_follow_ups, MEDIUM, ONE_CPU | WEAK)
{
    open_with_chain((rp_config){.workers = 2, .capacity = 1 + vary(2), .unordered = vary(2)}, 1);
    unsigned outsider = spawn(submit_unless_closed);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(links_left == 0);
    join(outsider);
    CHECK(submit(NULL) == RP_ECLOSED);
    finish();
}

static void refuse_follow_ups(void)
{
    unsigned how = pick(3);
    may_be_refused = true;
    if (how == 0)
        rp_pool_close(oracle.pool);
    else if (how == 1)
        rp_pool_cancel(oracle.pool);
    else
        rp_pool_stop(oracle.pool, RP_NO_WAIT);
    is_sealed = true;
}

SCENARIO(drain, close_cancel_or_stop_races_the_follow_ups, MEDIUM, ONE_CPU | WEAK)
{
    open_with_chain((rp_config){.workers = 1 + vary(2), .capacity = 2, .unordered = vary(2)}, 2);
    oracle.takers += 2;
    unsigned closer = spawn(refuse_follow_ups);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    check_all_ended();
    join(closer);
    SOMETIMES(oracle.accepted < 3);
    finish();
}

static void run_until_closed(void)
{
    int result;
    while ((result = rp_pool_run(oracle.pool, 1, RP_FOREVER)) >= 0)
        continue;
    CHECK(result == RP_ECLOSED);
}

SCENARIO(drain, callers_share_the_chain_and_all_return, MEDIUM, ONE_CPU | WEAK)
{
    open_with_chain((rp_config){.caller_driven = true, .capacity = 2}, 2);
    oracle.takers = 2;
    unsigned caller = spawn(run_until_closed);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(oracle.accepted == 3);
    check_all_ended();
    join(caller);
    finish();
}

static int hop(rp_ctx *ctx, void *arg)
{
    (void)arg;
    if (links_left > 0 && links_left--)
        CHECK(submit_to(rp_ctx_pool(ctx) == oracle.pool ? &children[0] : &oracle, hop) == RP_OK);
    return 0;
}

/* Each pool is idle in turn, and the family never. */
SCENARIO(drain, chain_hops_between_parent_and_child, LONG, ONE_CPU | WEAK)
{
    links_left = 2 + vary(5);
    open_pool((rp_config){.workers = 2, .capacity = 2});
    CHECK(open_child(&children[0], (rp_config){.capacity = 2}) == RP_OK);
    CHECK(submit_to(vary(2) ? &oracle : &children[0], hop) == RP_OK);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    CHECK(links_left == 0);
    finish();
}

static int follow_up_if_it_may(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    submit_unless_closed();
    return 0;
}

static int split_with_follow_up(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, follow_up_if_it_may, arg, take_a_step, arg);
}

static void call_and_split(void)
{
    int result = rp_pool_call(oracle.pool, split_with_follow_up, NULL);
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

/* No job of the pool is unfinished meanwhile, so only the pin keeps the drain from missing this follow-up. */
SCENARIO(drain, part_of_a_call_races_the_seal, MEDIUM, ONE_CPU | WEAK)
{
    open_pool((rp_config){.workers = 1, .capacity = 1});
    unsigned caller = spawn(call_and_split);
    CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    join(caller);
    SOMETIMES(oracle.accepted == 1);
    finish();
}

/* ---- The line on stderr ---- */

static struct lines lines;
static int64_t drain_began;

static int nap_and_extend(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_sys_nap(4 * NS_PER_S);
    if (links_left > 0 && links_left--)
        CHECK(submit_to(rp_ctx_pool(ctx) == oracle.pool ? &children[0] : &oracle, nap_and_extend) == RP_OK);
    CHECK(lines.count == 0 || rp_sys_now() - drain_began >= 10 * NS_PER_S);
    return 0;
}

SCENARIO(drain, only_a_long_destroy_says_so_and_once, VAST, ONE_CPU)
{
    bool destroys = pick(2), is_long = pick(2);
    links_left = is_long ? 6 : 1;
    lines = (struct lines){.part = "still accepting follow-up jobs 10 s after rp_pool_destroy"};
    catch_lines(&lines);
    open_pool((rp_config){.workers = 1, .capacity = 1});
    CHECK(open_child(&children[0], (rp_config){.capacity = 1}) == RP_OK);
    CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK); /* so that the chain begins in the drain */
    CHECK(submit(nap_and_extend) == RP_OK);
    drain_began = rp_sys_now();
    if (!destroys)
        CHECK(rp_pool_shutdown(oracle.pool, RP_FOREVER) == RP_OK);
    destroy_pool();
    destroy_child(&children[0]);
    CHECK(links_left == 0 && lines.count == (destroys && is_long));
    audit();
}

/* ---- From inside ---- */

static rp_pool *to_destroy;
static struct tally destroyed;

static int destroy_and_extend(rp_ctx *ctx, void *arg)
{
    rp_pool_destroy(to_destroy);
    tally_add(&destroyed);
    return extend_chain(ctx, arg);
}

static void open_to_destroy(rp_config config, unsigned links)
{
    links_left = links;
    may_be_refused = is_sealed = false;
    destroyed = (struct tally){0};
    open_pool(config);
    to_destroy = oracle.pool;
}

static void await_going(void)
{
    tally_await(&destroyed, 1);
    join_detached();
}

/* The submit may still be in flight when the job destroys the pool. */
SCENARIO(drain, job_destroys_its_own_pool, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_to_destroy((rp_config){.workers = 1 + pick(2), .capacity = 2, .unordered = vary(2)}, 1);
    CHECK(submit_job((rp_job){.fn = destroy_and_extend, .key = vary(2) ? "key" : NULL}, RP_FOREVER) == RP_OK);
    await_going();
    CHECK(oracle.accepted == 2);
    audit();
}

static void destroy_from_done(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    destroy_and_extend(NULL, arg);
}

SCENARIO(drain, discarded_jobs_callback_destroys_its_pool, MEDIUM, ONE_CPU | WEAK)
{
    rp_token *token;
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    open_to_destroy((rp_config){.workers = 1, .capacity = 2}, 1);
    oracle.takers++;
    rp_job job = {.not_before = {NEVER}, .token = token, .done = destroy_from_done};
    CHECK(submit_job(job, RP_FOREVER) == RP_OK);
    if (pick(2))
        rp_token_cancel(token);
    else
        CHECK(discard_from(&oracle, 1) == 1);
    rp_token_release(token);
    await_going();
    CHECK(oracle.accepted == 2);
    audit();
}

SCENARIO(drain, childs_job_destroys_it_while_the_parent_is_destroyed, LONG, ONE_CPU | WEAK)
{
    open_to_destroy((rp_config){.workers = 1 + vary(2), .capacity = 1}, 0);
    CHECK(open_child(&children[0], (rp_config){.capacity = 1}) == RP_OK);
    to_destroy = children[0].pool;
    CHECK(submit_to(pick(2) ? &children[0] : &oracle, destroy_and_extend) == RP_OK);
    destroy_pool();
    await_going();
    audit();
}

SCENARIO(drain, childs_job_destroys_the_parent_while_the_child_is_destroyed, LONG, ONE_CPU | WEAK)
{
    open_to_destroy((rp_config){.workers = 1 + vary(2), .capacity = 1}, 0);
    CHECK(open_child(&children[0], (rp_config){.capacity = 1}) == RP_OK);
    CHECK(submit_to(&children[0], destroy_and_extend) == RP_OK);
    destroy_child(&children[0]);
    await_going();
    audit();
}

static void run_one_job(void)
{
    CHECK(rp_pool_run(oracle.pool, 1, RP_FOREVER) == 1);
}

static int meet_and_destroy(rp_ctx *ctx, void *arg)
{
    wait_for_the_other_takers(ctx, arg);
    return destroy_and_extend(ctx, arg);
}

SCENARIO(drain, one_of_two_callers_frees_a_caller_driven_pool, MEDIUM, ONE_CPU | WEAK)
{
    open_to_destroy((rp_config){.caller_driven = true, .capacity = 2}, 1);
    oracle.takers = 2;
    CHECK(submit(meet_and_destroy) == RP_OK && submit(wait_for_the_other_takers) == RP_OK);
    unsigned caller = spawn(run_one_job);
    run_one_job();
    join(caller);
    CHECK(oracle.accepted == 3);
    audit();
}

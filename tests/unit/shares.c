/* How a family shares its workers: priorities, weights and limits. */
#include "scenes.h"

#include <limits.h>

SUITE(shares);

Test(shares, a_free_worker_takes_from_the_highest_priority)
{
    OPEN_POOL(.workers = 1);
    rp_pool *family[] = {NEW_CHILD(.priority = INT_MIN), NEW_CHILD(.priority = -1, .weight = UINT_MAX), pool,
                         NEW_CHILD(.priority = 1), NEW_CHILD(.priority = INT_MAX)};
    hold_workers(1);
    for (size_t i = 0; i < 3 * COUNT_OF(family); i++) {
        size_t rank = i * 2 % COUNT_OF(family);
        EXPECT_OK(SUBMIT_TO(family[rank], TRACED('0' + rank), .key = i < COUNT_OF(family) ? NULL : "k"));
    }
    drain();
    EXPECT_STR(trace(), "444333222111000");
}

static int submit_urgent(rp_ctx *ctx, void *urgent)
{
    EXPECT_OK(SUBMIT_TO(urgent, TRACED('U')));
    return trace_job(ctx, AS_ARG('s'));
}

Test(shares, an_urgent_job_is_next_and_interrupts_nothing)
{
    OPEN_POOL(.workers = 1);
    rp_pool *urgent = NEW_CHILD(.priority = 1);
    hold_workers(1);
    for (unsigned i = 0; i < 3; i++) {
        submit_copies(pool, 1, submit_urgent, urgent);
        submit_copies(pool, 1, trace_job, AS_ARG('p'));
    }
    drain();
    EXPECT_STR(trace(), "sUpsUpsUp");
}

Test(shares, so_it_is_when_its_pool_is_born_behind_a_backlog)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    submit_copies(pool, 3, trace_job, AS_ARG('p'));
    EXPECT_OK(SUBMIT_TO(NEW_CHILD(.priority = 1), TRACED('U')));
    drain();
    EXPECT_STR(trace(), "Uppp");
}

Test(shares, so_it_is_when_its_delay_ends)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    submit_copies(pool, 3, trace_job, AS_ARG('p'));
    rp_deadline due = BRIEFLY;
    EXPECT_OK(SUBMIT_TO(NEW_CHILD(.priority = 1), TRACED('U'), .not_before = due));
    sleep_until_ns(due.ns);
    await_quiet();
    drain();
    EXPECT_STR(trace(), "Uppp");
}

Test(shares, a_higher_priority_that_may_start_nothing_holds_up_no_lower)
{
    OPEN_POOL(.workers = 3);
    rp_pool *limited = NEW_CHILD(.priority = 1, .workers = 1), *keyed = NEW_CHILD(.priority = 2);
    rp_pool *paused = NEW_CHILD(.priority = 3), *rated = NEW_CHILD(.priority = 4, .rate = HOURLY);
    start_holder(limited, 0, NULL);
    start_holder(keyed, 1, "k");
    EXPECT_OK(rp_pool_pause(paused, RP_FOREVER));
    submit_copies(limited, 1, count_job, NULL);
    submit_copies(paused, 1, count_job, NULL);
    submit_copies(rated, 2, count_job, NULL);
    EXPECT_OK(SUBMIT_TO(keyed, .fn = count_job, .key = "k"));
    EXPECT_OK(SUBMIT_TO(keyed, .fn = count_job, .not_before = FAR));
    submit_copies(NEW_CHILD(.priority = -1), 10, count_job, NULL);
    EXPECT_RAN_ONLY(2 + 1 + 10);
    rp_pool_cancel(pool);
    release_probes();
}

/* ---- Weights ---- */

enum {
    MEASURED = 150 /* jobs; each side has as many waiting, so neither runs out */
};

/* A pool, and the time that its jobs have had on the one worker. */
struct side {
    rp_pool *pool;
    unsigned weight;
    int64_t job_ns, spent_ns;
};

static unsigned measured;
static int64_t last_end, longest_ns, between_ns;

static int spend(rp_ctx *ctx, void *arg)
{
    struct side *side = arg;
    (void)ctx;
    if (measured++ >= MEASURED)
        return 0;
    int64_t start = now_ns();
    between_ns += start - last_end;
    sleep_until_ns(start + side->job_ns);
    last_end = now_ns();
    side->spent_ns += last_end - start;
    if (last_end - start > longest_ns)
        longest_ns = last_end - start;
    return 0;
}

static int start_measuring(rp_ctx *ctx, void *probe)
{
    last_end = now_ns();
    measured = 0;
    longest_ns = between_ns = 0;
    return probe_holds(ctx, probe);
}

/* The jobs time themselves, so a worker that loses its CPU changes what is owed and fails nothing. The time
 * between jobs may be charged to either side, and a side may be ahead by a few jobs. */
static void expect_fair(struct side first, struct side second)
{
    rp_pool *referee = NEW_CHILD(.priority = 1);
    EXPECT_OK(rp_submit(referee, probe_holds, &probes[0]));
    AWAIT_START(0);
    submit_copies(first.pool, MEASURED, spend, &first);
    submit_copies(second.pool, MEASURED, spend, &second);
    EXPECT_OK(rp_submit(referee, start_measuring, &probes[1]));
    release_probes();
    drain();
    int64_t total = first.spent_ns + second.spent_ns;
    int64_t owed = total * first.weight / (first.weight + second.weight);
    int64_t slack = total / 10 + 3 * longest_ns + between_ns;
    EXPECT_IN(first.spent_ns, owed - slack, owed + slack);
}

#define JOB_NS INT64_C(200000)

Test(shares, worker_time_follows_the_weights_and_the_parent_has_1)
{
    OPEN_POOL(.workers = 1);
    expect_fair((struct side){NEW_CHILD(.weight = 4), 4, JOB_NS, 0}, (struct side){pool, 1, JOB_NS, 0});
}

Test(shares, it_is_time_that_is_shared_and_not_turns)
{
    OPEN_POOL(.workers = 1);
    expect_fair((struct side){NEW_CHILD(.priority = -3), 1, 6 * JOB_NS, 0},
                (struct side){NEW_CHILD(.priority = -3, .weight = 1), 1, JOB_NS, 0});
}

Test(shares, the_largest_weights_still_share)
{
    OPEN_POOL(.workers = 1);
    expect_fair((struct side){NEW_CHILD(.weight = UINT_MAX), 3, JOB_NS, 0},
                (struct side){NEW_CHILD(.weight = UINT_MAX / 3), 1, JOB_NS, 0});
}

Test(shares, being_idle_or_paused_earns_no_credit)
{
    for (unsigned by_pause = 0; by_pause < 2; by_pause++) {
        OPEN_POOL(.workers = 1);
        struct side busy = {NEW_CHILD(0), 1, JOB_NS, 0}, rested = {NEW_CHILD(0), 1, JOB_NS, 0};
        if (by_pause)
            EXPECT_OK(rp_pool_pause(rested.pool, RP_FOREVER));
        submit_copies(rested.pool, 1, count_job, NULL);
        struct side before = busy;
        measured = 0;
        submit_copies(busy.pool, MEASURED, spend, &before);
        EXPECT_OK(rp_pool_wait(busy.pool, PATIENTLY));
        rp_pool_resume(rested.pool);
        expect_fair(busy, rested);
    }
}

Test(shares, a_tenant_that_holds_its_share_starts_nothing_while_a_rival_is_below_its_own)
{
    OPEN_POOL(.workers = 6);
    rp_pool *light = NEW_CHILD(.weight = 1), *heavy = NEW_CHILD(.weight = 5);
    hold_workers(6);
    for (unsigned i = 0; i < 8; i++)
        EXPECT_OK(rp_submit(light, probe_holds, &probes[i]));
    submit_copies(heavy, 10, meet_job, AS_ARG(7));
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    release_workers();
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY)); /* The parent's own jobs have no share any more. */
    rp_pool_resume(pool);
    EXPECT_RAN_ONLY(6);
    EXPECT_EQ(stats_of(light).active, 1);
    EXPECT_EQ(stats_of(heavy).active, 5);
    tally_add(&ran);
    release_probes();
}

#define DEBT_NS (MEASURED * JOB_NS) /* would keep a tenant out for the whole of a measurement */

Test(shares, a_tenant_has_no_debt_from_while_its_rival_was_all_but_idle)
{
    OPEN_POOL(.workers = 2);
    struct side busy = {NEW_CHILD(0), 1, JOB_NS, 0}, rested = {NEW_CHILD(0), 1, JOB_NS, 0};
    start_holder(busy.pool, 2, NULL);
    for (unsigned i = 0; i < 3; i++) {
        submit_copies(rested.pool, 1, count_job, NULL);
        EXPECT_OK(rp_pool_wait(rested.pool, PATIENTLY));
        sleep_until_ns(now_ns() + DEBT_NS);
    }
    gate_open(&probes[2].go);
    EXPECT_OK(rp_pool_resize(pool, 1));
    AWAIT(stats().threads == 1);
    expect_fair(busy, rested);
}

Test(shares, nor_from_while_its_rival_was_running_its_only_job)
{
    for (unsigned later = 0; later < 2; later++) {
        OPEN_POOL(.workers = 2);
        rp_pool *tenants[] = {NEW_CHILD(0), NEW_CHILD(0)};
        start_holder(tenants[0], 2, NULL);
        start_holder(tenants[1], 3, NULL);
        sleep_until_ns(now_ns() + 2 * DEBT_NS);
        gate_open(&probes[2].go);
        gate_open(&probes[3].go);
        EXPECT_OK(rp_pool_resize(pool, 1));
        AWAIT(stats().threads == 1);
        expect_fair((struct side){tenants[later], 1, JOB_NS, 0}, (struct side){pool, 1, JOB_NS, 0});
    }
}

static struct gate enough;

static int breed(rp_ctx *ctx, void *unused)
{
    return gate_is_open(&enough) ? 0 : rp_submit(rp_ctx_pool(ctx), breed, unused);
}

Test(shares, a_light_weight_is_not_starved)
{
    OPEN_POOL(.workers = 1);
    submit_copies(NEW_CHILD(.weight = 20), 4, breed, NULL);
    submit_copies(NEW_CHILD(0), 5, count_job, NULL);
    submit_copies(pool, 5, count_job, NULL);
    tally_await(&ran, 10);
    gate_open(&enough);
    drain();
}

Test(shares, a_busy_worker_turns_to_a_higher_priority_whenever_its_rate_allows)
{
    OPEN_POOL(.workers = 1);
    submit_copies(pool, 4, breed, NULL);
    submit_copies(NEW_CHILD(.priority = 1, .rate = 2000), 5, count_job, NULL);
    tally_await(&ran, 5);
    gate_open(&enough);
    drain();
}

Test(shares, one_job_in_each_of_many_children_gets_a_worker_each)
{
    enum {
        CHILDREN = 8
    };
    rp_pool *children[CHILDREN];
    OPEN_POOL(.workers = CHILDREN);
    for (int i = 0; i < CHILDREN; i++)
        children[i] = NEW_CHILD(.priority = i % 3 - 1, .workers = i % 2);
    for (unsigned round = 1; round <= 30; round++) {
        if (round % 3 == 0)
            EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
        for (unsigned i = 0; i < CHILDREN; i++)
            submit_copies(children[(i + round) % CHILDREN], 1, meet_job, AS_ARG(round * CHILDREN));
        if (round % 3 == 0)
            rp_pool_resume(pool);
        drain();
    }
}

/* ---- Limits ---- */

Test(shares, a_childs_workers_is_the_most_jobs_at_once_and_resize_changes_it)
{
    OPEN_POOL(.workers = 6);
    rp_pool *child = NEW_CHILD(.workers = 2);
    for (unsigned i = 0; i < 7; i++)
        EXPECT_OK(SUBMIT_TO(child, PROBE(probe_holds, i)));
    EXPECT_RAN_ONLY(2);
    EXPECT_EQ(stats_of(child).queued, 5);
    EXPECT_OK(rp_pool_resize(child, 4));
    EXPECT_RAN_ONLY(4);
    EXPECT_OK(rp_pool_resize(child, 3));
    EXPECT_EQ(stats_of(child).workers, 3);
    gate_open(&probes[0].go);
    EXPECT_RAN_ONLY(4);
    gate_open(&probes[1].go);
    EXPECT_RAN_ONLY(5);
    EXPECT_OK(rp_pool_resize(child, 0));
    EXPECT_RAN_ONLY(7);
    EXPECT_EQ(stats().threads, 6);
    release_probes();
}

Test(shares, a_job_in_backoff_holds_no_place)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(.workers = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_fails, 0), .idempotent = true));
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_succeeds, 1)));
    EXPECT_SUCCEEDED(1);
    rp_pool_cancel(child);
}

static rp_pool *limited[3];
static struct gauge gauges[COUNT_OF(limited)];

static void submit_to_each(unsigned index)
{
    for (unsigned i = 0; i < 150; i++) {
        unsigned which = (i + index) % COUNT_OF(limited);
        EXPECT_OK(rp_submit(limited[which], gauge_job, &gauges[which]));
    }
}

Test(shares, limits_hold_under_load)
{
    OPEN_POOL(.workers = 8);
    for (unsigned i = 0; i < COUNT_OF(limited); i++)
        limited[i] = NEW_CHILD(.workers = i + 1, .capacity = 8, .priority = i == 1);
    race(3, submit_to_each);
    drain();
    for (unsigned i = 0; i < COUNT_OF(limited); i++)
        EXPECT_IN(gauges[i].peak, 1, i + 1);
    EXPECT_EQ(tally_count(&ran), 3 * 150);
}

static int submit_urgent_and_end(rp_ctx *ctx, void *urgent)
{
    probe_holds(ctx, &probes[0]);
    return rp_submit(urgent, meet_job, AS_ARG(3));
}

Test(shares, a_freed_place_goes_to_an_idle_worker_when_the_one_that_freed_it_has_better_to_do)
{
    OPEN_POOL(.workers = 3);
    rp_pool *child = NEW_CHILD(.workers = 1);
    submit_copies(child, 1, submit_urgent_and_end, NEW_CHILD(.priority = 1));
    submit_copies(child, 1, meet_job, AS_ARG(3));
    EXPECT_RAN_ONLY(1);
    release_probes();
    drain();
}

Test(shares, the_parents_resize_gives_its_children_more_workers)
{
    OPEN_POOL(.workers = 1);
    submit_copies(NEW_CHILD(0), 3, meet_job, AS_ARG(3));
    EXPECT_RAN_ONLY(1);
    EXPECT_OK(rp_pool_resize(pool, 3));
    drain();
}

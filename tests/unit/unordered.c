/* Pools that give up the order of their jobs, and keep every other promise. */
#include "scenes.h"

#include <limits.h>

SUITE(unordered);

enum {
    RACERS = 4,
    EACH = 500
};

#define OPEN_UNORDERED(...) OPEN_POOL(.unordered = true, __VA_ARGS__)

static struct tally accepted;

/* Fills the pool by each way to submit in turn. */
static void fill(unsigned first_way)
{
    size_t count = 1;
    for (unsigned way = first_way; count > 0; way++) {
        if (way % 4 == 0)
            rp_submit_batch(pool, count_job, (void *[40]){0}, 40, RP_NO_WAIT, &count);
        else if (way % 4 == 1)
            count = rp_try_submit(pool, count_job, NULL) == RP_OK;
        else
            count = TRY_SUBMIT(.fn = count_job, .key = way % 4 == 2 ? "k" : NULL) == RP_OK;
        for (size_t i = 0; i < count; i++)
            tally_add(&accepted);
    }
}

static int fill_from_a_job(rp_ctx *ctx, void *probe)
{
    fill(0);
    return probe_holds(ctx, probe);
}

Test(unordered, one_thread_one_job_or_racing_threads_fill_it_exactly)
{
    static const unsigned rooms[] = {1, 2, 7, 64, 333, 1025};
    for (size_t i = 0; i < 2 * COUNT_OF(rooms); i++) {
        unsigned room = rooms[i / 2], workers = i % 2 ? 5 : 2;
        OPEN_UNORDERED(.workers = workers, .capacity = room);
        hold_workers(workers - 1);
        accepted = (struct tally){0};
        EXPECT_OK(rp_submit(pool, fill_from_a_job, &probes[0]));
        AWAIT_START(0);
        for (unsigned round = 1; round <= 3; round++) {
            EXPECT_EQ(tally_count(&accepted), round * room);
            EXPECT_EQ(stats().queued, room);
            EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), room);
            round == 1 ? fill(1) : race(RACERS, fill);
        }
        release_probes();
        drain();
        EXPECT_EQ(tally_count(&ran), 1 + room);
    }
}

Test(unordered, delayed_jobs_count_against_the_bound)
{
    OPEN_UNORDERED(.workers = 4, .capacity = 101);
    for (unsigned i = 0; i < 100; i++)
        EXPECT_OK(TRY_SUBMIT(.fn = count_job, .not_before = FAR));
    hold_workers(4);
    fill(0);
    EXPECT_EQ(tally_count(&accepted), 1);
    rp_pool_cancel(pool);
}

Test(unordered, retries_re_enter_a_full_pool_and_the_bound_is_exact_afterwards)
{
    rp_group *retried = new_group(NULL, 0);
    OPEN_UNORDERED(.workers = 4, .capacity = 64, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, i), .idempotent = true, .group = retried));
    tally_await(&ran, 4);
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    fill(0);
    release_probes();
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    for (unsigned dropped = 1; dropped <= 8; dropped++) {
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        fill(dropped);
        EXPECT_EQ(tally_count(&accepted), 64 + (dropped > 4 ? dropped - 4 : 0));
    }
    rp_group_cancel(retried);
    EXPECT_OK(rp_group_wait(retried, PATIENTLY));
    fill(0);
    EXPECT_EQ(stats().queued, 64);
}

static struct tally runs[RACERS][EACH];

static int count_own_run(rp_ctx *ctx, void *tally)
{
    tally_add(tally);
    return count_job(ctx, NULL);
}

static void submit_within_the_bound(unsigned index)
{
    for (unsigned i = 0; i < EACH; i++) {
        EXPECT_OK(rp_submit(pool, count_own_run, &runs[index][i]));
        unsigned at_least_accepted = tally_add(&accepted);
        EXPECT_GE(tally_count(&ran) + stats().capacity + RACERS, at_least_accepted);
    }
}

static void submit_or_resize(unsigned index)
{
    if (index < RACERS) {
        submit_within_the_bound(index);
        return;
    }
    for (unsigned step = 1; step < 20; step++) {
        tally_await(&ran, step * RACERS * EACH / 20);
        EXPECT_OK(rp_pool_resize(pool, 1 + step * 3 % RACERS));
    }
}

Test(unordered, every_job_runs_once_and_the_bound_holds_under_load_and_resizing)
{
    for (unsigned round = 1; round <= 2; round++) {
        accepted = (struct tally){0};
        OPEN_UNORDERED(.workers = 2 * round, .capacity = round == 1 ? 5 : 200);
        race(RACERS + 1, submit_or_resize);
        drain();
        for (unsigned i = 0; i < RACERS * EACH; i++)
            EXPECT_EQ(tally_count(&runs[i / EACH][i % EACH]), round);
    }
}

Test(unordered, resizing_keeps_the_waiting_jobs_and_the_capacity)
{
    OPEN_UNORDERED(.workers = 4, .capacity = 100);
    for (unsigned round = 1; round <= 2; round++) {
        hold_workers(round == 1 ? 4 : 1);
        fill(0);
        EXPECT_EQ(tally_count(&accepted), round * 100);
        EXPECT_OK(rp_pool_resize(pool, round == 1 ? 1 : 8));
        drain();
        AWAIT(stats().threads == stats().workers);
    }
    submit_copies(pool, 8, meet_job, AS_ARG(200 + 8));
    drain();
}

static unsigned close_after;

static void submit_or_close(unsigned index)
{
    if (index == 0) {
        tally_await(&accepted, close_after);
        close_after % 2 ? rp_pool_cancel(pool) : rp_pool_close(pool);
        EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
        return;
    }
    int result;
    while ((result = index % 2 ? submit_plain(NULL) : SUBMIT(.fn = count_job)) == RP_OK)
        tally_add(&accepted);
    EXPECT_EQ(result, RP_ECLOSED);
}

Test(unordered, submits_that_race_a_close_or_a_cancel_are_refused_or_end_once)
{
    for (close_after = 0; close_after < 200; close_after += 17) {
        accepted = (struct tally){0};
        OPEN_UNORDERED(.workers = 3, .capacity = close_after % 3 ? 256 : 4);
        race(RACERS, submit_or_close);
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&ran) + tally_count(&reports), tally_count(&accepted));
        if (close_after % 2 == 0)
            EXPECT_EQ(tally_count(&reports), 0);
    }
}

static void end_in_order(void *place, const rp_outcome *outcome)
{
    (void)outcome;
    EXPECT_EQ(AS_NUMBER(place), tally_add(&accepted) - 1);
}

static int do_nothing(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    return 0;
}

Test(unordered, keys_and_ordered_groups_keep_their_order)
{
    rp_group *group = new_group(NULL, RP_ORDERED);
    OPEN_UNORDERED(.workers = 4, .capacity = 64);
    for (unsigned i = 0; i < EACH; i++) {
        EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(i), .key = "k"));
        EXPECT_OK(SUBMIT(.fn = do_nothing, .arg = AS_ARG(i), .done = end_in_order, .group = group));
        EXPECT_OK(rp_submit(pool, do_nothing, NULL));
    }
    drain();
    EXPECT_EQ(tally_count(&ran) + tally_count(&accepted), 2 * EACH);
}

static struct gate enough;

static int breed(rp_ctx *ctx, void *unused)
{
    (void)ctx;
    return gate_is_open(&enough) ? 0 : rp_submit(pool, breed, unused);
}

static void submit_each_kind(unsigned index)
{
    (void)index;
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = BRIEFLY));
}

Test(unordered, workers_that_feed_themselves_starve_no_job)
{
    OPEN_UNORDERED(.workers = 4);
    hold_workers(3);
    submit_copies(pool, 8, breed, NULL);
    race(8, submit_each_kind);
    tally_await(&ran, 8 * 3);
    gate_open(&enough);
    drain();
}

static struct tally links, feeds, fed_ran;

/* Its worker always has a late job of its own. Each link waits for feed_own_shard() to take a turn. */
static int run_key_chain(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    if (tally_count(&ran) > 0)
        gate_open(&enough);
    else
        EXPECT_OK(SUBMIT(.fn = run_key_chain, .key = "chain"));
    tally_add(&links);
    tally_await(&feeds, tally_count(&links));
    return 0;
}

static int count_fed(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    tally_add(&fed_ran);
    return 0;
}

/* Holds its worker, whose shard gets one delayed job and never runs out of plain ones. */
static int feed_own_shard(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    for (unsigned turn = 1, fed = 0;; turn++) {
        tally_await(&links, turn);
        bool is_last = gate_is_open(&enough);
        for (; fed < tally_count(&fed_ran) + 2; fed++)
            EXPECT_OK(rp_submit(pool, count_fed, NULL));
        if (turn == 10)
            EXPECT_OK(SUBMIT(.fn = count_job, .not_before = BRIEFLY));
        tally_add(&feeds);
        if (is_last)
            return 0;
    }
}

Test(unordered, a_key_chain_does_not_starve_the_due_job_of_a_busy_workers_shard)
{
    OPEN_UNORDERED(.workers = 2);
    EXPECT_OK(rp_submit(pool, feed_own_shard, NULL));
    EXPECT_OK(SUBMIT(.fn = run_key_chain, .key = "chain"));
    tally_await(&ran, 1);
    drain();
    EXPECT_EQ(tally_count(&feeds), tally_count(&links));
}

static int submit_and_await(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    for (unsigned i = 1; i <= 50; i++) {
        EXPECT_OK(submit_plain(NULL));
        tally_await(&ran, i);
    }
    return 0;
}

Test(unordered, what_a_busy_worker_submits_goes_to_an_idle_one)
{
    OPEN_UNORDERED(.workers = 3);
    EXPECT_OK(rp_submit(pool, submit_and_await, NULL));
    drain();
    EXPECT_EQ(tally_count(&ran), 50);
}

enum {
    STRANDED = 20
};

static struct tally rescued, later;
static struct gate left_behind;
static rp_pool *urgent; /* a child to which the worker goes after each job that it rescues, or NULL */

/* A shard that nobody serves for this long is rescued. Only a lower bound on the time matters here. */
static void take_a_millisecond(void)
{
    sleep_until_ns(now_ns() + NS_PER_MS);
}

static int be_rescued(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    if (urgent)
        EXPECT_OK(rp_submit(urgent, count_job, NULL));
    take_a_millisecond();
    tally_add(&rescued);
    return 0;
}

/* A worker submits to its own shard, so that never runs empty. */
static int keep_busy(rp_ctx *ctx, void *unused)
{
    count_job(ctx, NULL);
    gate_wait(&left_behind);
    if (tally_count(&rescued) == STRANDED)
        return 0;
    tally_add(&later);
    take_a_millisecond();
    return rp_submit(pool, keep_busy, unused);
}

static int leave_jobs_behind(rp_ctx *ctx, void *probe)
{
    submit_copies(pool, STRANDED, be_rescued, NULL);
    return probe_holds(ctx, probe);
}

Test(unordered, the_jobs_of_a_worker_that_is_held_up_go_ahead_of_later_ones)
{
    for (unsigned has_child = 0; has_child < 2; has_child++) {
        OPEN_UNORDERED(.workers = 2);
        rescued = later = (struct tally){0};
        left_behind = (struct gate){0};
        urgent = has_child ? NEW_CHILD(.priority = 1) : NULL;
        EXPECT_OK(rp_submit(pool, keep_busy, NULL));
        tally_await(&ran, 1);
        EXPECT_OK(rp_submit(pool, leave_jobs_behind, &probes[0]));
        AWAIT_START(0);
        gate_open(&left_behind);
        tally_await(&rescued, STRANDED);
        /* One check notes that the shard has jobs, and the next that nobody has served it. */
        EXPECT_IN(tally_count(&later), 1, 2);
        release_probes();
        drain();
    }
}

Test(unordered, a_caller_can_run_every_waiting_job_and_each_slot_admits_a_waiter)
{
    OPEN_UNORDERED(.workers = 4, .capacity = 200);
    hold_workers(4);
    submit_copies(pool, 200, count_job, NULL);
    for (unsigned i = 0; i < 4; i++) {
        struct call *blocked = call_start_blocked(submit_plain, NULL);
        EXPECT_EQ(run_one(NULL), 1);
        EXPECT_OK(call_join(blocked));
    }
    EXPECT_EQ(rp_pool_run(pool, INT_MAX, RP_NO_WAIT), 200);
}

Test(unordered, it_may_gain_a_child_or_a_rate_while_jobs_wait)
{
    for (unsigned by_rate = 0; by_rate < 2; by_rate++) {
        OPEN_UNORDERED(.workers = 4, .capacity = 200);
        hold_workers(4);
        submit_copies(pool, 200, count_job, NULL);
        if (by_rate)
            EXPECT_OK(rp_pool_set_rate(pool, 1e6, 10));
        else
            submit_copies(NEW_CHILD(.unordered = true), 1, count_job, NULL);
        EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
        drain();
        EXPECT_EQ(tally_count(&ran), 200 + !by_rate);
    }
}

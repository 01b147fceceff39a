/* A bound in time: the limit that a target wait lowers and lifts. Benchmarks show how well it keeps the
 * target. */
#include "later.h"

LATER_SUITE(target);

enum {
    CAPACITY = 64
};

#define TARGET_NS (2 * NS_PER_MS)
#define AMPLE_NS (10 * TARGET_NS)
#define WITH_TARGET .capacity = CAPACITY, .target_wait_ns = TARGET_NS

/* Returns how many jobs it accepted. */
static unsigned fill(rp_pool *target)
{
    unsigned accepted = 0;
    while (rp_try_submit(target, count_job, NULL) == RP_OK)
        accepted++;
    return accepted;
}

/* No job of the pool can start. This gives it one that waits, and returns once the limit has fallen. */
static void overload(rp_pool *target, unsigned workers)
{
    EXPECT_OK(rp_try_submit(target, count_job, NULL));
    AWAIT(stats_of(target).limit == workers);
}

static void expect_limit_stays(rp_pool *target, size_t limit)
{
    sleep_until_ns(now_ns() + AMPLE_NS);
    EXPECT_EQ(stats_of(target).limit, limit);
}

/* Opens the pool with every worker held, without letting a job wait meanwhile. */
#define OPEN_HELD(kind, count, ...) \
    (OPEN_POOL_AS(kind, .workers = (count), WITH_TARGET, __VA_ARGS__), hold_workers(count))

Test(target, with_none_or_a_long_one_the_limit_is_the_capacity)
{
    for (int64_t target_ns = 0; target_ns <= FAR_NS; target_ns += FAR_NS) {
        OPEN_POOL(.workers = 1, .capacity = CAPACITY, .target_wait_ns = target_ns);
        hold_workers(1);
        EXPECT_EQ(fill(pool), CAPACITY);
        expect_limit_stays(pool, CAPACITY);
    }
    OPEN_POOL(.workers = 1, .target_wait_ns = INT64_MAX);
    OPEN_POOL(.workers = 2, .handoff = true);
    EXPECT_OK(rp_pool_resize(pool, 3));
    EXPECT_EQ(stats().limit, 3);
}

Test(target, it_falls_and_returns_in_every_idle_mode)
{
    for (rp_idle idle = RP_IDLE_BALANCED; idle <= RP_IDLE_LOW_CPU; idle++) {
        struct census census;
        OPEN_POOL(.workers = 2, WITH_TARGET, .idle = idle, .name = "moody");
        for (unsigned i = 0; i < 1000; i++) /* So that its workers begin to spin or nap. */
            EXPECT_OK(submit_plain(NULL));
        hold_workers(2);
        overload(pool, 2);
        drain();
        AWAIT(stats().limit == CAPACITY);
        await_asleep("moody", AMPLE_NS, &census);
    }
}

Test(target, the_limit_falls_to_the_worker_count_exactly_and_returns_when_they_run_out)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_HELD(kind, 3);
        for (unsigned round = 1; round <= 2; round++) {
            overload(pool, 3);
            EXPECT_EQ(fill(pool), 2);
            EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .not_before = FAR), RP_EFULL);
            EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job, .key = "k"));
            EXPECT_EQ(stats().capacity, CAPACITY);
            drain();
            AWAIT(stats().limit == CAPACITY);
            EXPECT_EQ(tally_count(&ran), 3 * round);
            hold_workers(3);
        }
    }
}

static bool lower_after_the_target(int64_t window_ns)
{
    OPEN_POOL(.workers = 1, .target_wait_ns = window_ns);
    int64_t began = now_ns();
    hold_workers(1);
    if (now_ns() - began >= window_ns)
        return false;
    began = now_ns();
    overload(pool, 1);
    EXPECT_GE(now_ns() - began, window_ns);
    return true;
}

Test(target, it_falls_only_once_a_job_has_waited_that_long)
{
    WIDENING(lower_after_the_target);
}

Test(target, no_accepted_job_is_dropped)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_HELD(kind, 2);
        unsigned accepted = fill(pool);
        AWAIT(stats().limit == 2);
        accepted += fill(pool);
        EXPECT_EQ(stats().queued, accepted);
        drain();
        EXPECT_EQ(tally_count(&ran), accepted);
    }
}

static bool keep_it_after_a_backlog_dies(int64_t window_ns)
{
    OPEN_POOL(.workers = 1, .target_wait_ns = window_ns);
    rp_token *token = new_token(NULL, RP_FOREVER);
    hold_workers(1);
    for (unsigned i = 0; i < 4; i++)
        if (TRY_SUBMIT(.fn = count_job, .token = token) != RP_OK) {
            drain();
            return false;
        }
    AWAIT(stats().limit == 1);
    int64_t began = now_ns();
    rp_token_cancel(token);
    drain();
    AWAIT(stats().limit > 1);
    EXPECT_GE(now_ns() - began, window_ns);
    return true;
}

Test(target, it_stays_for_a_targets_time_when_workers_run_out_because_the_backlog_died)
{
    WIDENING(keep_it_after_a_backlog_dies);
}

static int nap(rp_ctx *ctx, void *unused)
{
    sleep_until_ns(now_ns() + TARGET_NS / 2);
    return count_job(ctx, unused);
}

/* The worker starts at most ten jobs in a target's time, and fewer if it loses its CPU. */
static bool limit_fits_the_starts(void)
{
    EXPECT_OK(rp_submit(pool, nap, NULL));
    size_t limit = stats().limit;
    return limit > 1 && limit <= 10;
}

Test(target, under_a_steady_overload_it_is_about_the_starts_in_a_targets_time)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .capacity = CAPACITY, .target_wait_ns = 5 * TARGET_NS);
        AWAIT(limit_fits_the_starts());
        rp_pool_cancel(pool);
    }
}

Test(target, jobs_that_are_running_or_wait_for_a_key_or_a_time_have_room_beside_it)
{
    for (unsigned form = 0; form < 3; form++) {
        OPEN_POOL(.workers = 2, WITH_TARGET, .capacity_counts_running = form == 1, .unordered = form == 2);
        start_holder(pool, 0, "k");
        for (unsigned i = 0; i < 10; i++)
            EXPECT_OK(
                SUBMIT(.fn = count_job, .key = i % 2 ? "k" : NULL, .not_before = i % 2 ? RP_FOREVER : FAR));
        hold_workers(1);
        overload(pool, 10 + 2 + (form == 1 ? 2 : 0));
        EXPECT_EQ(fill(pool), 1);
        rp_pool_cancel(pool);
        release_probes();
    }
}

Test(target, a_continuation_passes_it_and_counts_against_it)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_HELD(kind, 2);
        overload(pool, 2);
        for (unsigned i = 0; i < 2 * CAPACITY; i++)
            EXPECT_OK(TRY_SUBMIT(.fn = count_job, .continuation = true));
        EXPECT_EQ(fill(pool), 0);
        drain();
        EXPECT_EQ(tally_count(&ran), 1 + 2 * CAPACITY);
    }
}

Test(target, a_suspended_job_has_room_beside_it_until_it_is_resumed)
{
    OPEN_POOL(.workers = 1, WITH_TARGET);
    START_SUSPENDED(0);
    START_SUSPENDED(1);
    hold_workers(1);
    overload(pool, 2 + 1);
    rp_resume(HANDLE(0), count_job);
    AWAIT(stats().limit == 1 + 1);
    rp_complete(HANDLE(1), 0);
    drain();
    EXPECT_SUCCEEDED(0);
    EXPECT_SUCCEEDED(1);
}

Test(target, it_falls_while_suspended_jobs_hold_a_childs_places)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(WITH_TARGET, .workers = 1);
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_suspends, 0)));
    AWAIT(stats_of(child).suspended == 1);
    EXPECT_OK(rp_submit(child, count_job, NULL));
    AWAIT(stats_of(child).limit == 1 + 1);
    rp_complete(HANDLE(0), 0);
    AWAIT(stats_of(child).limit == CAPACITY);
}

static atomic_size_t last_batch;

/* Like an fsync, it takes as long for many jobs as for one. */
static int slow_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = count_job(ctx, args[i]);
    sleep_until_ns(now_ns() + AMPLE_NS);
    last_batch = count;
    return 0;
}

Test(target, lingering_jobs_have_room_beside_it_and_go_once_it_is_reached)
{
    OPEN_POOL(.workers = 1, WITH_TARGET);
    EXPECT_OK(REGISTER("log", .batch = slow_batch, .linger_ns = FAR_NS));
    for (unsigned i = 0; i < 5; i++)
        EXPECT_OK(TRY_SUBMIT(.name = "log"));
    hold_workers(1);
    overload(pool, 5 + 1);
    EXPECT_EQ(TRY_SUBMIT(.name = "log"), RP_EFULL);
    release_workers();
    EXPECT_RAN_ONLY(5 + 1);
}

static size_t flood_with_batches(void)
{
    while (TRY_SUBMIT(.name = "log") == RP_OK)
        continue;
    return last_batch;
}

Test(target, it_does_not_shrink_batches_that_outlast_the_target_to_one_job)
{
    OPEN_POOL(.workers = 1, WITH_TARGET);
    EXPECT_OK(REGISTER("log", .batch = slow_batch));
    hold_workers(1);
    EXPECT_OK(TRY_SUBMIT(.name = "log"));
    AWAIT(stats().limit == 1);
    release_workers();
    AWAIT(flood_with_batches() >= 8);
}

Test(target, jobs_that_wait_for_a_key_a_time_a_rate_or_a_resume_do_not_lower_it)
{
    OPEN_POOL(.workers = 2);
    rp_pool *held = NEW_CHILD(WITH_TARGET), *rated = NEW_CHILD(WITH_TARGET, .rate = HOURLY);
    rp_pool *paused = NEW_CHILD(WITH_TARGET);
    start_holder(held, 0, "k");
    EXPECT_OK(SUBMIT_TO(held, .fn = count_job, .key = "k"));
    EXPECT_OK(SUBMIT_TO(held, .fn = count_job, .not_before = FAR));
    EXPECT_OK(rp_pool_pause(paused, RP_FOREVER));
    EXPECT_EQ(fill(paused), CAPACITY);
    fill(rated);
    EXPECT_RAN_ONLY(2);
    expect_limit_stays(held, CAPACITY);
    EXPECT_EQ(stats_of(rated).limit, CAPACITY);
    hold_workers(1);
    expect_limit_stays(paused, CAPACITY);
    rp_pool_cancel(pool);
    release_probes();
}

Test(target, a_pause_leaves_it_lowered_and_wakes_nobody)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        struct census census;
        OPEN_HELD(kind, 2, .name = "still");
        overload(pool, 2);
        EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        release_workers();
        await_asleep("still", AMPLE_NS, &census);
        EXPECT_EQ(stats().limit, 2);
        rp_pool_resume(pool);
        AWAIT(stats().limit == CAPACITY);
        await_asleep("still", AMPLE_NS, &census);
    }
}

Test(target, each_child_has_its_own_though_no_worker_ever_comes_to_it)
{
    OPEN_POOL(.workers = 2, .capacity = CAPACITY);
    hold_workers(2);
    rp_pool *starved = NEW_CHILD(WITH_TARGET, .priority = -1), *unused = NEW_CHILD(WITH_TARGET);
    EXPECT_EQ(fill(pool), CAPACITY);
    sleep_until_ns(now_ns() + AMPLE_NS);
    overload(starved, 2);
    expect_limit_stays(unused, CAPACITY);
    EXPECT_EQ(stats().limit, CAPACITY);
    drain();
    AWAIT(stats_of(starved).limit == CAPACITY);
}

Test(target, a_child_waits_for_its_own_workers_while_the_parents_idle)
{
    OPEN_POOL(.workers = 4);
    rp_pool *child = NEW_CHILD(WITH_TARGET, .workers = 2);
    start_holder(child, 0, NULL);
    start_holder(child, 1, NULL);
    sleep_until_ns(now_ns() + AMPLE_NS);
    overload(child, 2);
    EXPECT_OK(rp_pool_resize(child, 3));
    AWAIT(stats_of(child).limit == CAPACITY);
    release_probes();
}

Test(target, blocked_submitters_and_the_descriptor_see_it_rise)
{
    OPEN_HELD(PLAIN_POOL, 1);
    rp_pool *child = NEW_CHILD(WITH_TARGET, .workers = 1);
    rp_pool *parent = pool;
    pool = child;
    overload(pool, 1);
    int room = rp_pool_room_fd(pool);
    EXPECT_EQ(fill(pool), 0);
    EXPECT(!is_readable(room));
    struct call *blocked[] = {call_start_blocked(submit_plain, NULL), call_start_blocked(submit_plain, NULL)};
    EXPECT_OK(rp_pool_resize(pool, 4)); /* which is the least that its limit can be */
    EXPECT_OK(call_join(blocked[0]));
    EXPECT_OK(call_join(blocked[1]));
    EXPECT_OK(await_readable(AS_ARG(room)));
    EXPECT_EQ(fill(pool), 1);
    pool = parent;
}

static int submit_until_refused(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    int result;
    while ((result = submit_plain(NULL)) == RP_OK)
        continue;
    EXPECT_EQ(stats().queued, CAPACITY);
    return result;
}

Test(target, a_job_is_told_of_a_deadlock_only_at_the_capacity)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, WITH_TARGET);
        EXPECT_OK(SUBMIT(PROBE(submit_until_refused, 0)));
        AWAIT_START(0);
        overload(pool, 1);
        release_probes();
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
    }
}

Test(target, a_job_waits_under_it_while_a_worker_is_left_and_passes_it_once_none_is)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2, WITH_TARGET);
        for (unsigned i = 0; i < 2; i++) {
            FOLLOW_UP(i, pool, .key = i ? "k" : NULL);
            START_SUBMITTER(pool, i);
        }
        overload(pool, 2);
        EXPECT_EQ(fill(pool), 1);
        EXPECT_FOLLOW_UP_BLOCKS(0);
        EXPECT_OK(follow_up_result(1));
        EXPECT_OK(follow_up_result(0));
    }
}

Test(target, nor_does_it_make_a_pause_fail)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(WITH_TARGET, .workers = 1);
    FOLLOW_UP(0, child);
    START_SUBMITTER(pool, 0);
    start_holder(child, 1, NULL);
    overload(child, 1);
    EXPECT_FOLLOW_UP_BLOCKS(0);
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    gate_open(&probes[1].go);
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    EXPECT_OK(follow_up_result(0));
}

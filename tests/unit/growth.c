/* Pools that add workers while jobs wait, and let them go again. */
#include "scenes.h"

SUITE(growth);

/* Many times the wait after which a pool grows. */
#define AMPLE_NS (20 * NS_PER_MS)

static struct tally inits, exits, failures;
static atomic_bool init_fails, in_use[8];

static int claim_index(void *user, unsigned index, void **local)
{
    EXPECT_IN(index, 0, AS_NUMBER(user) - 1);
    if (init_fails) {
        tally_add(&failures);
        return JOB_ERROR;
    }
    EXPECT(!atomic_exchange(&in_use[index], true));
    *local = &in_use[index];
    tally_add(&inits);
    return 0;
}

static void release_index(void *user, unsigned index, void *local)
{
    (void)user;
    EXPECT(local == &in_use[index] && atomic_exchange(&in_use[index], false));
    tally_add(&exits);
}

/* Every worker must have an index of its own, below `indexes`. */
#define OPEN_GROWING(indexes, ...) \
    OPEN_POOL(.worker_init = claim_index, .worker_exit = release_index, .user = AS_ARG(indexes), __VA_ARGS__)

static void expect_threads_stay(unsigned count)
{
    AWAIT(stats().threads == count);
    sleep_until_ns(now_ns() + AMPLE_NS);
    EXPECT_EQ(stats().threads, count);
}

Test(growth, adds_as_many_workers_as_the_jobs_need_up_to_the_most)
{
    for (unsigned unordered = 0; unordered < 2; unordered++) {
        OPEN_GROWING(5, .workers = 1, .max_workers = 5, .idle_ns = FAR_NS, .unordered = unordered);
        expect_threads_stay(1);
        for (unsigned i = 0; i < 7; i++) {
            EXPECT_OK(SUBMIT(PROBE(probe_holds, i)));
            if (i == 2)
                expect_threads_stay(3);
        }
        tally_await(&ran, 5);
        expect_threads_stay(5);
        EXPECT_EQ(stats().workers, 1);
        release_probes();
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&exits), tally_count(&inits));
        EXPECT_EQ(stats().threads, 0);
    }
}

Test(growth, adds_none_for_jobs_that_are_not_runnable)
{
    OPEN_POOL(.workers = 2, .max_workers = 8);
    rp_pool *paused = NEW_CHILD(0), *limited = NEW_CHILD(.workers = 1, .rate = HOURLY, .burst = 5);
    rp_pool *rated = NEW_CHILD(.rate = HOURLY);
    EXPECT_OK(rp_pool_pause(paused, RP_FOREVER));
    start_holder(limited, 0, NULL);
    start_holder(rated, 1, NULL);
    start_holder(pool, 2, "k");
    sleep_until_ns(now_ns() + AMPLE_NS);
    unsigned threads = stats().threads;
    for (unsigned i = 0; i < 4; i++) {
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
        EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
        submit_copies(paused, 1, count_job, NULL);
        submit_copies(limited, 1, count_job, NULL);
        submit_copies(rated, 1, count_job, NULL);
    }
    expect_threads_stay(threads);
    rp_pool_cancel(pool);
    release_probes();
}

Test(growth, adds_one_for_a_childs_backlog_with_one_place)
{
    OPEN_POOL(.workers = 1, .max_workers = 8, .idle_ns = FAR_NS);
    rp_pool *child = NEW_CHILD(.workers = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_holds, 0)));
    submit_copies(child, 20, count_job, NULL);
    expect_threads_stay(2);
    release_probes();
}

Test(growth, adds_one_for_a_job_that_becomes_runnable_while_every_worker_is_stuck)
{
    OPEN_POOL(.workers = 1, .max_workers = 5, .idle_ns = FAR_NS);
    rp_pool *paused = NEW_CHILD(0), *rated = NEW_CHILD(.rate = 500);
    EXPECT_OK(rp_pool_pause(paused, RP_FOREVER));
    EXPECT_OK(SUBMIT_TO(paused, PROBE(probe_holds, 0)));
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .not_before = BRIEFLY));
    AWAIT_START(1);
    rp_pool_resume(paused);
    AWAIT_START(0);
    submit_copies(rated, 2, meet_job, AS_ARG(4));
    tally_await(&ran, 4);
    release_probes();
}

Test(growth, a_drain_grows_too)
{
    OPEN_POOL(.workers = 1, .max_workers = 4);
    submit_copies(pool, 4, meet_job, AS_ARG(4));
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 4);
}

Test(growth, added_workers_leave_when_idle_and_the_pool_sleeps_and_grows_again)
{
    struct census census;
    OPEN_GROWING(4, .name = "elastic", .workers = 2, .max_workers = 4, .idle_ns = NS_PER_MS);
    for (unsigned round = 1; round <= 3; round++) {
        submit_copies(pool, 4, meet_job, AS_ARG(4 * round));
        drain();
        AWAIT(tally_count(&inits) - tally_count(&exits) == 2);
        await_asleep("elastic", round == 1 ? 150 * NS_PER_MS : 0, &census);
        EXPECT_EQ(stats().threads, 2);
    }
}

Test(growth, none_leaves_before_its_idle_time)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .idle_ns = AMPLE_NS);
    hold_workers(1);
    start_holder(pool, 0, NULL);
    expect_threads_stay(2);
    int64_t idle_since = now_ns();
    release_probes();
    AWAIT(stats().threads == 1);
    EXPECT_GE(now_ns() - idle_since, AMPLE_NS);
}

static bool shrinks_under_a_trickle(void)
{
    EXPECT_OK(submit_plain(NULL));
    drain();
    return stats().threads <= 2;
}

Test(growth, a_trickle_of_jobs_does_not_keep_the_added_workers)
{
    OPEN_POOL(.workers = 1, .max_workers = 6, .idle_ns = AMPLE_NS);
    submit_copies(pool, 6, meet_job, AS_ARG(6));
    drain();
    AWAIT(shrinks_under_a_trickle());
}

Test(growth, no_job_is_lost_to_a_worker_that_is_leaving)
{
    OPEN_GROWING(2, .workers = 1, .max_workers = 2, .idle_ns = 20000);
    hold_workers(1);
    for (unsigned i = 1; i <= 60; i++) {
        EXPECT_OK(submit_plain(NULL));
        tally_await(&ran, i);
        sleep_until_ns(now_ns() + (int64_t)i * 2000);
    }
}

Test(growth, with_no_count_it_starts_with_the_cpus_or_the_most_if_that_is_less)
{
    OPEN_POOL(0);
    unsigned cpus = stats().threads;
    OPEN_POOL(.max_workers = cpus + 1);
    EXPECT_EQ(stats().threads, cpus);
    OPEN_POOL(.max_workers = 1);
    EXPECT_EQ(stats().threads, 1);
    EXPECT_EQ(stats().workers, 1);
}

Test(growth, carries_on_and_tries_again_after_worker_init_fails)
{
    OPEN_GROWING(2, .workers = 1, .max_workers = 2);
    init_fails = true;
    hold_workers(1);
    EXPECT_OK(submit_plain(NULL));
    tally_await(&failures, 2);
    EXPECT_EQ(tally_count(&ran) + tally_count(&exits), 0);
    init_fails = false;
    tally_await(&ran, 1);
}

Test(growth, a_resize_sets_the_least_and_may_pass_the_most)
{
    OPEN_GROWING(6, .workers = 1, .max_workers = 3, .idle_ns = NS_PER_MS);
    hold_workers(3);
    EXPECT_OK(rp_pool_resize(pool, 2));
    release_workers();
    expect_threads_stay(2);
    EXPECT_OK(rp_pool_resize(pool, 6));
    expect_threads_stay(6);
    EXPECT_OK(rp_pool_resize(pool, 1));
    expect_threads_stay(1);
    submit_copies(pool, 3, meet_job, AS_ARG(3));
    drain();
}

static void submit_or_resize(unsigned index)
{
    static struct gauge gauge;
    for (unsigned i = 0; i < 40; i++) {
        index ? submit_copies(pool, 4, gauge_job, &gauge) : EXPECT_OK(rp_pool_resize(pool, 1 + i * 3 % 4));
        sleep_until_ns(now_ns() + (int64_t)i * 10000);
    }
}

Test(growth, races_resizing_and_leaving_with_no_index_used_twice)
{
    OPEN_GROWING(4, .workers = 1, .max_workers = 4, .idle_ns = 50000);
    race(3, submit_or_resize);
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 2 * 40 * 4);
    EXPECT_EQ(tally_count(&exits), tally_count(&inits));
}

Test(growth, a_job_and_a_callback_on_the_service_thread_do_not_wait_for_each_other)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    FOLLOW_UP(1, pool);
    await_quiet();
    START_SUBMITTER(pool, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[1], .done = probe_done_and_submit, .token = token,
                     .not_before = FAR));
    rp_token_cancel(token);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_OK(submit_plain(NULL));
    release_probes();
    for (unsigned i = 0; i < 2; i++) {
        int result = follow_up_result(i);
        EXPECT(result == RP_OK || result == RP_EDEADLK);
    }
}

static int split_off_a_holder(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_join(ctx, probe_holds, &probes[0], probe_holds, &probes[1]);
}

Test(growth, adds_one_when_the_last_idle_worker_has_taken_a_part)
{
    OPEN_POOL(.workers = 2, .max_workers = 3);
    await_quiet();
    EXPECT_OK(rp_submit(pool, split_off_a_holder, NULL));
    tally_await(&ran, 2);
    start_holder(pool, 2, NULL);
    release_probes();
}

Test(growth, comes_for_a_timer_that_holds_the_room_for_which_every_thread_waits)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    FOLLOW_UP(1, pool);
    START_SUBMITTER(pool, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[1], .done = probe_done_and_submit, .token = token,
                     .not_before = FAR));
    rp_token_cancel(token);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = BRIEFLY));
    release_probes();
    EXPECT_OK(follow_up_result(0));
    EXPECT_OK(follow_up_result(1));
}

static int submit_as_the_second(void *user, unsigned index, void **local)
{
    (void)user, (void)local;
    return index == 1 ? rp_submit(pool, count_job, NULL) : 0;
}

Test(growth, goes_on_past_a_worker_whose_init_waits_for_room)
{
    OPEN_POOL(.workers = 1, .max_workers = 3, .capacity = 1, .worker_init = submit_as_the_second);
    start_holder(pool, 0, NULL);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    tally_await(&ran, 3);
    release_probes();
}

static struct gate chain_may_end;

static int pass_it_on(rp_ctx *ctx, void *unused)
{
    tally_add(&ran);
    return gate_is_open(&chain_may_end) ? 0 : rp_submit(rp_ctx_pool(ctx), pass_it_on, unused);
}

Test(growth, adds_one_for_a_job_that_waits_while_a_chain_of_urgent_ones_makes_progress)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .worker_init = claim_index, .worker_exit = release_index,
              .user = AS_ARG(2));
    init_fails = true; /* so that growth for the chain itself, should its worker lose the CPU, adds nobody */
    EXPECT_OK(rp_submit(NEW_CHILD(.priority = 1), pass_it_on, NULL));
    tally_await(&ran, 100);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0)));
    init_fails = false;
    EXPECT_SUCCEEDED(0);
    gate_open(&chain_may_end);
    drain();
}

static int nap_for_range(rp_ctx *ctx, void *unused, size_t begin, size_t end)
{
    (void)ctx, (void)unused, (void)begin, (void)end;
    sleep_until_ns(now_ns() + NS_PER_MS / 10);
    return stats().threads == 1 ? JOB_ERROR : 0;
}

static int loop_until_alone(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    tally_await(&ran, 2);
    return rp_parallel_for(pool, UINT32_MAX, 1, nap_for_range, NULL);
}

Test(growth, helping_with_a_split_does_not_keep_an_added_worker)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .idle_ns = AMPLE_NS);
    await_quiet();
    EXPECT_OK(SUBMIT(PROBE(loop_until_alone, 0)));
    tally_await(&ran, 1);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 1);
}

/* A continuation is never refused for lack of room, and gets into a closed pool while that has a job. */
#include "later.h"
#include "pretend.h"

#include <ringpool/work.h>

LATER_SUITE(continuations);

#define CONTINUE(...) TRY_SUBMIT(.continuation = true, __VA_ARGS__)

/* ---- Room ---- */

Test(continuations, they_pass_the_bound_and_a_keys_and_count_against_both)
{
    for (EACH_POOL(.workers = 2, .capacity = variant == VARIANT_HANDOFF ? 0 : 4, .key_capacity = 1)) {
        EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
        EXPECT_OK(CONTINUE(.fn = count_job, .key = "a"));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "a"), RP_EFULL);
        for (unsigned i = 1; i < 3000; i++) /* more than the ring has slots */
            EXPECT_OK(CONTINUE(.fn = count_job, .key = i % 2 ? "a" : NULL));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        EXPECT(stats().queued == 3000 && stats().rejected == 2);
        rp_pool_resume(pool);
        drain();
        EXPECT_EQ(tally_count(&ran), 3000);
        EXPECT_OK(TRY_SUBMIT(.fn = count_job, .key = "a"));
    }
}

static uintptr_t next_in_order;

static int expect_in_order(rp_ctx *ctx, void *number)
{
    (void)ctx;
    EXPECT_EQ((uintptr_t)number, next_in_order);
    next_in_order++;
    return 0;
}

/* They start in order only if they are in the ring, since late jobs take turns with those. */
Test(continuations, they_use_the_rings_spare_slots_and_the_bound_stays_exact)
{
    const unsigned capacity = 4, jobs = 1000;
    OPEN_POOL(.caller_driven = true, .capacity = capacity);
    for (unsigned i = 0; i < jobs; i++)
        EXPECT_OK(CONTINUE(.fn = expect_in_order, .arg = AS_ARG(i)));
    for (unsigned left = jobs; left >= capacity; left--) {
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
        EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    }
    EXPECT_OK(TRY_SUBMIT(.fn = expect_in_order, .arg = AS_ARG(jobs)));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    EXPECT_EQ(rp_pool_run(pool, jobs, RP_NO_WAIT), capacity);
    EXPECT_EQ(next_in_order, jobs + 1);
}

static int succeed_together(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = probe_succeeds(ctx, args[i]);
    return 0;
}

Test(continuations, one_with_any_option_passes_a_full_pool_and_its_blocked_submitters)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 1)) {
        rp_group *ordered = new_group(NULL, RP_ORDERED);
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(REGISTER("log", .batch = succeed_together, .linger_ns = FAR_NS, .done = probe_done));
        hold_workers(1);
        EXPECT_OK(submit_plain(NULL));
        struct call *blocked = call_start_blocked(submit_plain, NULL);
        sleep_until_ns(now_ns() + 12 * NS_PER_MS); /* It now wants a slot kept. */
        EXPECT_OK(SUBMIT(.continuation = true, PROBE(probe_succeeds, 0), .not_before = BRIEFLY));
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 1), .group = ordered));
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 2), AFTER(ordered)));
        EXPECT_OK(CONTINUE(.name = "log", .arg = &probes[3]));
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 4), .key = "a", .key_mode = RP_KEY_MERGE));
        EXPECT_EQ(CONTINUE(.fn = count_job, .key = "a", .key_mode = RP_KEY_MERGE), RP_EALREADY);
        EXPECT_OK(CONTINUE(.fn = count_job, .arg = probes, .arg_size = 8));
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 5), .token = token));
        rp_token_cancel(token);
        EXPECT_DISCARDED(5, RP_ECANCELED);
        EXPECT_EQ(CONTINUE(.fn = count_job, .token = token), RP_ECANCELED);
        EXPECT_EQ(CONTINUE(.name = "unknown"), RP_ENOENT);
        release_workers();
        EXPECT_OK(call_join(blocked));
        drain();
        for (unsigned i = 0; i < 5; i++)
            EXPECT_SUCCEEDED(i);
    }
}

static int fan_out(rp_ctx *ctx, void *depth)
{
    for (unsigned i = 0; AS_NUMBER(depth) > 0 && i < 3; i++)
        EXPECT_OK(SUBMIT(.fn = fan_out, .arg = AS_ARG(AS_NUMBER(depth) - 1), .continuation = true));
    return count_job(ctx, NULL);
}

Test(continuations, the_only_worker_is_never_refused_one)
{
    for (EACH_POOL(.workers = 1, .capacity = variant != VARIANT_HANDOFF)) {
        EXPECT_OK(rp_submit(pool, fan_out, AS_ARG(4)));
        drain();
        EXPECT_EQ(tally_count(&ran), 1 + 3 + 9 + 27 + 81);
    }
}

Test(continuations, one_run_ends_all_that_are_dead_however_far_past_the_bound)
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    rp_token *token = new_token(NULL, RP_FOREVER);
    for (unsigned i = 0; i < 20; i++)
        EXPECT_OK(CONTINUE(.fn = count_job, .token = token));
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
    rp_token_cancel(token);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 0);
    EXPECT_EQ(stats().discarded, 20);
}

/* So many real jobs would take 4 GiB, so the test adds most of them only to the count. */
Test(continuations, past_twice_the_largest_capacity_they_get_no_memory)
{
    const int64_t pretended = 2 * (int64_t)RP_MAX_CAPACITY - 2;
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    pretend_jobs_wait(pool, pretended);
    EXPECT_OK(CONTINUE(.fn = count_job));
    EXPECT_OK(CONTINUE(.fn = count_job, .key = "a"));
    EXPECT_EQ(CONTINUE(.fn = count_job), RP_ENOMEM);
    pretend_jobs_wait(pool, 5); /* as retries or racing submits may */
    EXPECT_EQ(CONTINUE(.fn = count_job, .key = "b"), RP_ENOMEM);
    pretend_jobs_wait(pool, -pretended - 5);
    EXPECT_EQ(rp_pool_run(pool, 9, RP_NO_WAIT), 2);
}

/* ---- Closing ---- */

Test(continuations, a_closed_pool_accepts_them_while_a_job_is_unfinished)
{
    for (EACH_POOL(.workers = 2)) {
        START_SUSPENDED(0);
        rp_pool_close(pool);
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_ECLOSED);
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 1)));
        EXPECT_OK(CONTINUE(PROBE(probe_suspends, 2), .key = "a", .not_before = BRIEFLY));
        EXPECT_SUCCEEDED(1);
        rp_complete(HANDLE(0), 0);
        EXPECT_SUCCEEDED(0);
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 3), .every_ns = 1)); /* A closed pool has no beats. */
        EXPECT_DISCARDED(3, RP_ECANCELED);
        rp_complete(HANDLE(2), 0);
        drain();
        EXPECT_EQ(CONTINUE(.fn = count_job), RP_ECLOSED);
    }
}

Test(continuations, a_drain_accepts_them_from_any_thread_and_waits_for_them)
{
    for (EACH_POOL(.workers = 2)) {
        START_SUSPENDED(0);
        struct call *drainer = call_start_blocked(shut_down_pool, NULL);
        FOLLOW_UP(1, pool);
        EXPECT_OK(CONTINUE(PROBE(probe_submits, 1)));
        rp_complete(HANDLE(0), 0);
        EXPECT_SUCCEEDED(0);
        await_quiet();
        EXPECT_OK(follow_up_result(1));
        EXPECT_OK(call_join(drainer));
        EXPECT_EQ(stats().succeeded, 3);
        EXPECT_EQ(CONTINUE(.fn = count_job), RP_ECLOSED);
    }
}

Test(continuations, a_job_anywhere_in_a_draining_family_lets_them_in)
{
    rp_pool *parent = OPEN_CHILD_OF(2, .workers = 1);
    START_SUSPENDED(0);
    rp_pool *child = pool;
    pool = parent;
    struct call *drainer = call_start_blocked(shut_down_pool, NULL);
    EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 1)));
    rp_complete(HANDLE(0), 0);
    EXPECT_OK(call_join(drainer));
    pool = child;
    EXPECT_SUCCEEDED(1);
}

Test(continuations, a_submitter_that_keeps_a_job_unfinished_may_race_with_destroy)
{
    for (unsigned round = 0; round < 20; round++) {
        open_variant(round % VARIANT_DRIVEN, VARIANT_COUNT, (rp_config){.workers = 2, .capacity = 2});
        START_SUSPENDED(0);
        struct call *destroyer = call_start(destroy_the_pool, NULL);
        for (unsigned i = 0; i < 200; i++)
            EXPECT_OK(CONTINUE(.fn = count_job));
        rp_complete(HANDLE(0), 0);
        EXPECT_OK(call_join(destroyer));
        pool = NULL;
        EXPECT_EQ(tally_count(&ran), 201);
    }
}

Test(continuations, a_stop_a_cancel_or_a_drains_deadline_refuses_them)
{
    for (unsigned how = 0; how < 3; how++) {
        for (EACH_POOL(.workers = 2)) {
            START_SUSPENDED(0);
            EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 1), .not_before = FAR));
            if (how == 0)
                rp_pool_cancel(pool);
            else
                EXPECT_EQ((how == 1 ? rp_pool_stop : rp_pool_shutdown)(pool, RP_NO_WAIT), RP_ETIMEDOUT);
            EXPECT_EQ(CONTINUE(.fn = count_job), RP_ECLOSED);
            EXPECT_DISCARDED(1, RP_ECANCELED);
            rp_complete(HANDLE(0), 0);
        }
    }
}

/* ---- Outstanding work ---- */

Test(continuations, outstanding_work_holds_a_drain_open_and_takes_no_room)
{
    for (EACH_POOL(.workers = 1, .capacity = variant != VARIANT_HANDOFF)) {
        rp_pool_begin_work(pool);
        EXPECT_OK(TRY_SUBMIT(.fn = count_job));
        drain();
        struct call *drainer = call_start_blocked(shut_down_pool, NULL);
        EXPECT_OK(CONTINUE(PROBE(probe_succeeds, 0)));
        EXPECT_SUCCEEDED(0);
        await_quiet();
        EXPECT(!gate_is_open(&drainer->returned));
        rp_pool_end_work(pool);
        EXPECT_OK(call_join(drainer));
    }
}

Test(continuations, it_keeps_a_closed_pool_open_to_them_but_not_a_stopped_one)
{
    OPEN_POOL(.caller_driven = true);
    rp_pool_begin_work(pool);
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_OK(CONTINUE(.fn = count_job));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), 1);
    struct call *caller = call_start_blocked(run_one, NULL);
    EXPECT_OK(rp_pool_stop(pool, PATIENTLY));
    EXPECT_EQ(call_join(caller), RP_ECLOSED);
    EXPECT_EQ(CONTINUE(.fn = count_job), RP_ECLOSED);
    rp_pool_end_work(pool);
}

Test(continuations, a_reference_outlives_the_pool_and_its_family)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        rp_pool *kept = pool;
        rp_pool_retain(kept);
        open_kind(KIND_COUNT, KIND_COUNT);
        rp_pool_begin_work(kept);
        EXPECT_EQ(SUBMIT_TO(kept, .fn = count_job, .continuation = true), RP_ECLOSED);
        EXPECT_EQ(SUBMIT_TO(kept, .fn = count_job, .continuation = true, .not_before = FAR, .key = "a",
                            .group = new_group(NULL, 0), AFTER(new_group(NULL, 0))),
                  RP_ECLOSED);
        rp_pool_end_work(kept);
        rp_pool_release(kept);
    }
}

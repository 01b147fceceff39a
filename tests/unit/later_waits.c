/* Submits and waits from jobs, among jobs that are suspended, wait for groups or linger. None may hang, and
 * none may get RP_EDEADLK while it could still return. */
#include "later.h"

#include <limits.h>
#include <unistd.h>

LATER_SUITE(later_waits);

static rp_group *awaited;
static pid_t waiter_thread;

/* Its result is the wait's. */
static int probe_waits(rp_ctx *ctx, void *probe)
{
    waiter_thread = gettid();
    probe_holds(ctx, probe);
    return rp_group_wait(awaited, RP_FOREVER);
}

#define START_WAITER(index, ...)                                                              \
    (awaited = new_group(NULL, 0), EXPECT_OK(SUBMIT(PROBE(probe_waits, index), __VA_ARGS__)), \
     AWAIT_START(index))

/* A waiter polls now and then, so the process is never quite quiet. */
static void let_reviews_pass(void)
{
    sleep_until_ns(now_ns() + 10 * NS_PER_MS);
}

/* ---- Suspended jobs ---- */

Test(later_waits, a_suspended_jobs_room_can_come_if_another_worker_is_free)
{
    for (EACH_FIXED_POOL(.workers = 2, .capacity = 1)) {
        FOLLOW_UP(1, pool);
        START_SUBMITTER(pool, 1);
        START_SUSPENDED(0);
        EXPECT_FOLLOW_UP_BLOCKS(1);
        rp_complete(HANDLE(0), 0);
        EXPECT_OK(follow_up_result(1));
    }
}

Test(later_waits, it_cannot_if_the_only_worker_is_the_one_that_waits)
{
    for (EACH_FIXED_POOL(.workers = 1, .capacity = 2)) {
        START_SUSPENDED(0);
        FOLLOW_UP(1, pool);
        START_SUBMITTER(pool, 1);
        EXPECT_OK(submit_plain(NULL));
        EXPECT_EQ(follow_up_result(1), RP_EDEADLK);
        rp_complete(HANDLE(0), 0);
    }
}

Test(later_waits, a_suspended_job_needs_no_place_to_make_room)
{
    OPEN_CHILD_OF(2, .workers = 2, .capacity = 1);
    FOLLOW_UP(1, pool);
    START_SUBMITTER(pool, 1);
    START_SUSPENDED(0);
    EXPECT_OK(rp_pool_resize(pool, 1));
    EXPECT_FOLLOW_UP_BLOCKS(1);
    rp_complete(HANDLE(0), 0);
    EXPECT_OK(follow_up_result(1));
}

Test(later_waits, the_only_worker_goes_on_with_its_own_jobs)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .group = awaited, .key = "a"));
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 2), .group = awaited, .key = "a"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3)));
        release_probes();
        rp_resume_at(HANDLE(1), probe_suspends_again, BRIEFLY);
        rp_complete(await_handle(1, 2), 0);
        HANDLE(2);
        let_reviews_pass();
        EXPECT_EQ(tally_count(&probes[3].runs), 0);
        rp_complete(HANDLE(2), 0);
        EXPECT_SUCCEEDED(0);
        drain();
    }
}

Test(later_waits, it_is_told_once_its_job_needs_another_that_has_resumed)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        START_SUSPENDED(1, .key = "a");
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited, .key = "a"));
        release_probes();
        rp_complete(HANDLE(1), 0);
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
        EXPECT_SUCCEEDED(2);
    }
}

Test(later_waits, so_it_is_if_its_job_is_dead_and_has_only_its_callbacks_to_come)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        START_SUSPENDED(1, .key = "a");
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited, .key = "a"));
        rp_group_cancel(awaited);
        release_probes();
        rp_complete(HANDLE(1), 0);
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

Test(later_waits, so_it_is_if_such_jobs_and_the_waiter_have_all_of_a_keys_places)
{
    for (EACH_FIXED_POOL(.workers = 1, .key_limit = 3)) {
        START_SUSPENDED(1, .key = "a");
        START_SUSPENDED(2, .key = "a");
        START_WAITER(0, .key = "a");
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = awaited, .key = "a"));
        release_probes();
        rp_complete(HANDLE(1), 0);
        let_reviews_pass();
        EXPECT_EQ(tally_count(&probes[0].endings), 0);
        rp_complete(HANDLE(2), 0);
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
        EXPECT_SUCCEEDED(3);
    }
}

Test(later_waits, so_it_is_if_retries_have_them)
{
    OPEN_POOL(.workers = 1, .key_limit = 2);
    hold_workers(1);
    for (unsigned i = 1; i <= 2; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_fails, i), .key = "a", .idempotent = true,
                         .retry = RETRY(.max_attempts = UINT_MAX)));
    release_workers();
    tally_await(&probes[2].runs, 1);
    START_WAITER(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = awaited, .key = "a"));
    release_probes();
    EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
    rp_pool_cancel(pool);
}

Test(later_waits, a_callers_job_is_told_once_its_job_needs_anothers_on_cancel)
{
    for (unsigned places = 1; places <= 2; places++) {
        OPEN_POOL(.caller_driven = true, .key_limit = places);
        memset(suspensions, 0, sizeof suspensions);
        rp_token *token = new_token(NULL, RP_FOREVER);
        for (unsigned i = 1; i <= places; i++)
            EXPECT_OK(SUBMIT(PROBE(probe_suspends, i), .key = "a", .token = token));
        EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), places);
        struct call *caller = call_start(run_one, NULL);
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = awaited, .key = "a"));
        release_probes();
        rp_token_cancel(token);
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
        EXPECT_EQ(call_join(caller), 1);
        for (unsigned i = 1; i <= places; i++)
            rp_complete(HANDLE(i), 0);
    }
}

Test(later_waits, its_own_job_goes_on_while_a_rate_holds_back_the_rest)
{
    OPEN_POOL(.workers = 1, .rate = HOURLY, .burst = 2);
    START_WAITER(0);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .group = awaited));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited));
    release_probes();
    rp_resume(HANDLE(1), do_nothing);
    EXPECT_SUCCEEDED(1);
    EXPECT_EQ(tally_count(&probes[2].runs), 0);
    EXPECT_OK(rp_pool_set_rate(pool, 0, 0));
    EXPECT_SUCCEEDED(0);
}

static int hold_probe(rp_ctx *ctx, void *probe)
{
    count_job(ctx, NULL);
    gate_wait(&((struct probe *)probe)->go);
    return 0;
}

Test(later_waits, a_lent_place_stays_taken_until_that_job_ends)
{
    for (unsigned workers = 1; workers <= 3; workers++) {
        memset(suspensions, 0, sizeof suspensions);
        OPEN_CHILD_OF(workers, .workers = 1);
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .group = awaited));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited));
        gate_open(&probes[0].go);
        AWAIT(stats().suspended == 1);
        let_reviews_pass();
        rp_resume(HANDLE(1), hold_probe);
        tally_await(&ran, 3);
        let_reviews_pass();
        EXPECT_EQ(tally_count(&probes[2].runs), 0);
        release_probes();
        EXPECT_SUCCEEDED(0);
    }
}

static int wait_for_a_child(rp_ctx *ctx, void *unused)
{
    (void)ctx;
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = unused, .group = group));
    return rp_group_wait(group, RP_FOREVER);
}

Test(later_waits, a_resumed_job_lends_that_place_on)
{
    for (unsigned workers = 1; workers <= 2; workers++) {
        memset(suspensions, 0, sizeof suspensions);
        OPEN_CHILD_OF(workers, .workers = 1);
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .group = awaited));
        release_probes();
        rp_resume_at(HANDLE(1), wait_for_a_child, BRIEFLY);
        EXPECT_SUCCEEDED(1);
        EXPECT_SUCCEEDED(0);
    }
}

Test(later_waits, a_waiter_that_lacks_a_place_looks_ever_more_seldom)
{
    OPEN_CHILD_OF(1, .workers = 1);
    START_WAITER(0);
    EXPECT_OK(SUBMIT(PROBE(probe_suspends, 1), .group = awaited));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited));
    release_probes();
    HANDLE(1);
    AWAIT(thread_stays_asleep(waiter_thread) && thread_stays_asleep(waiter_thread) &&
          thread_stays_asleep(waiter_thread));
    rp_complete(HANDLE(1), 0);
    EXPECT_SUCCEEDED(0);
}

static int pause_pool(void *unused)
{
    (void)unused;
    return rp_pool_pause(pool, RP_FOREVER);
}

Test(later_waits, a_pause_is_told_that_a_job_waits_for_one_that_it_holds_back)
{
    for (EACH_FIXED_POOL(.workers = 2)) {
        START_WAITER(0);
        START_SUSPENDED(1, .group = awaited);
        release_probes();
        struct call *pauser = call_start(pause_pool, NULL);
        AWAIT(stats().paused);
        rp_complete(HANDLE(1), 0);
        EXPECT_EQ(call_join(pauser), RP_EDEADLK);
        rp_pool_resume(pool);
        EXPECT_SUCCEEDED(0);
    }
}

/* ---- Jobs that wait for groups ---- */

static rp_pool *target;
static rp_group *needed;
static const char *dependents_key;

/* Returns how many got in. */
static int fill_with_dependents(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    int result, count = 0;
    while ((result = SUBMIT_TO(target, .fn = count_job, AFTER(needed), .key = dependents_key)) == RP_OK)
        count++;
    EXPECT_EQ(result, RP_EDEADLK);
    return count;
}

Test(later_waits, a_job_that_fills_its_pool_with_its_dependents_is_told)
{
    for (EACH_BUFFERED_POOL(.workers = 2, .capacity = 4)) {
        target = pool;
        release_probes();
        EXPECT_OK(SUBMIT(PROBE(fill_with_dependents, 0), .group = needed = new_group(NULL, 0)));
        EXPECT_ENDING(0, RP_END_FAILED, variant == VARIANT_COUNTING ? 3 : 4, 1);
    }
}

Test(later_waits, so_is_one_that_fills_a_key_with_them)
{
    dependents_key = "a";
    for (EACH_BUFFERED_POOL(.workers = 2, .key_capacity = 2)) {
        target = pool;
        release_probes();
        EXPECT_OK(SUBMIT(PROBE(fill_with_dependents, 0), .group = needed = new_group(NULL, 0)));
        EXPECT_ENDING(0, RP_END_FAILED, 2, 1);
    }
}

Test(later_waits, so_is_one_whose_key_holds_back_what_they_wait_for)
{
    for (EACH_FIXED_POOL(.workers = 2, .capacity = 4)) {
        target = pool;
        needed = new_group(NULL, 0);
        EXPECT_OK(SUBMIT(PROBE(fill_with_dependents, 0), .key = "a"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "a", .group = needed));
        release_probes();
        EXPECT_ENDING(0, RP_END_FAILED, 3, 1);
        drain();
        EXPECT_EQ(stats().succeeded, 4);
    }
}

Test(later_waits, so_is_one_whose_place_does)
{
    OPEN_POOL(.workers = 2, .capacity = 4);
    target = pool;
    needed = new_group(NULL, 0);
    rp_pool *child = NEW_CHILD(.workers = 1);
    EXPECT_OK(SUBMIT_TO(child, PROBE(fill_with_dependents, 0)));
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_succeeds, 1), .group = needed));
    release_probes();
    EXPECT_ENDING(0, RP_END_FAILED, 4, 1);
    drain();
}

Test(later_waits, dependents_of_a_job_that_will_end_give_their_room_back)
{
    for (unsigned is_keyed = 0; is_keyed < 2; is_keyed++) {
        for (EACH_FIXED_POOL(.workers = 3, .capacity = 1 + is_keyed, .key_capacity = 1)) {
            const char *key = is_keyed ? "a" : NULL;
            rp_group *running = new_group(NULL, 0);
            EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .group = running));
            FOLLOW_UP(1, pool, .key = key);
            START_SUBMITTER(pool, 1, .group = new_group(NULL, 0));
            AWAIT_START(0);
            EXPECT_OK(SUBMIT(.fn = count_job, AFTER(running), .key = key));
            EXPECT_FOLLOW_UP_BLOCKS(1);
            release_probes();
            EXPECT_OK(follow_up_result(1));
        }
    }
}

Test(later_waits, a_wait_for_the_waiters_own_dependent_is_refused_even_if_that_comes_later)
{
    for (EACH_FIXED_POOL(.workers = 3)) {
        rp_group *own = new_group(NULL, 0), *between = new_group(NULL, 0);
        START_WAITER(0, .group = own);
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = awaited));
        gate_open(&probes[0].go);
        await_quiet();
        EXPECT_OK(SUBMIT(.fn = count_job, .group = between, AFTER(own)));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited, AFTER(between)));
        release_probes();
        EXPECT_ENDING(0, RP_END_FAILED, RP_EDEADLK, 1);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

static int wait_for_a_graph(rp_ctx *ctx, void *unused)
{
    rp_group *first = new_group(NULL, 0), *second = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(.fn = do_nothing, .group = first));
    EXPECT_OK(SUBMIT(.fn = do_nothing, .group = second, AFTER(first)));
    EXPECT_EQ(rp_group_wait(second, RP_FOREVER), RP_EDEADLK);
    EXPECT_OK(rp_group_wait(first, RP_FOREVER));
    EXPECT_OK(rp_group_wait(second, RP_FOREVER));
    return count_job(ctx, unused);
}

Test(later_waits, the_only_worker_runs_no_other_groups_job_even_for_its_own)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        EXPECT_OK(SUBMIT(.fn = wait_for_a_graph));
        drain();
        EXPECT_EQ(tally_count(&ran), 1);
    }
}

Test(later_waits, the_only_worker_runs_its_job_once_another_pool_has_finished)
{
    rp_pool *other;
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    for (EACH_FIXED_POOL(.workers = 1)) {
        rp_group *elsewhere = new_group(NULL, 0);
        EXPECT_OK(SUBMIT_TO(other, PROBE(probe_holds, 1), .group = elsewhere));
        START_WAITER(0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = awaited, AFTER(elsewhere)));
        EXPECT_OK(submit_plain(NULL));
        gate_open(&probes[0].go);
        let_reviews_pass();
        release_probes();
        EXPECT_SUCCEEDED(0);
        EXPECT_OK(rp_pool_wait(other, PATIENTLY));
    }
    rp_pool_destroy(other);
}

/* ---- Batches ---- */

static int trace_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        results[i] = trace_job(ctx, args[i]);
    return trace_job(ctx, AS_ARG('|'));
}

Test(later_waits, a_waiter_batches_only_its_own_groups_jobs)
{
    for (EACH_ORDERED_POOL(.workers = 1)) {
        EXPECT_OK(REGISTER("log", .batch = trace_batch));
        START_WAITER(0);
        for (const char *letter = "aBcD"; *letter; letter++)
            EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG(*letter), .group = *letter < 'a' ? awaited : NULL));
        release_probes();
        drain();
        EXPECT_STR(trace(), "BD|ac|");
    }
}

Test(later_waits, the_only_worker_waits_for_its_jobs_to_linger)
{
    for (EACH_FIXED_POOL(.workers = 1)) {
        EXPECT_OK(REGISTER("log", .batch = trace_batch, .linger_ns = FAR_NS));
        START_WAITER(0);
        EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG('a'), .group = awaited, .key = "k"));
        EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG('b'), .group = awaited, .key = "k"));
        EXPECT_OK(submit_plain(NULL));
        release_probes();
        let_reviews_pass();
        EXPECT_OK(rp_unregister(pool, "log", PATIENTLY));
        EXPECT_SUCCEEDED(0);
        EXPECT_STR(trace(), "a|b|");
    }
}

static int wait_in_a_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    (void)ctx;
    EXPECT_EQ(count, 3);
    EXPECT_EQ(rp_unregister(pool, "log", RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(rp_pool_wait(pool, RP_FOREVER), RP_EDEADLK);
    for (size_t i = 0; i < count; i++)
        results[i] = rp_group_wait(args[i], RP_FOREVER);
    return 0;
}

Test(later_waits, a_batch_holds_the_groups_and_keys_of_all_its_jobs)
{
    for (EACH_ORDERED_POOL(.workers = 1)) {
        rp_group *groups[] = {new_group(NULL, 0), new_group(NULL, 0), new_group(NULL, 0)};
        rp_group *free_to_run = new_group(NULL, 0), *behind = new_group(NULL, 0);
        EXPECT_OK(REGISTER("log", .batch = wait_in_a_batch));
        hold_workers(1);
        EXPECT_OK(SUBMIT(.name = "log", .arg = groups[2], .group = groups[0]));
        EXPECT_OK(SUBMIT(.name = "log", .arg = behind, .group = groups[1], .key = "a"));
        EXPECT_OK(SUBMIT(.name = "log", .arg = free_to_run, .group = groups[2]));
        EXPECT_OK(SUBMIT(.fn = count_job, .group = behind, .key = "a"));
        EXPECT_OK(SUBMIT(.fn = count_job, .group = free_to_run));
        drain();
        EXPECT_EQ(rp_group_result(groups[0]), RP_EDEADLK);
        EXPECT_EQ(rp_group_result(groups[1]), RP_EDEADLK);
        EXPECT_EQ(rp_group_result(groups[2]), RP_OK);
    }
}

static int submit_from_a_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    (void)ctx, (void)args;
    results[count - 1] = submit_plain(NULL);
    return 0;
}

Test(later_waits, a_batch_holds_the_room_of_all_its_jobs)
{
    OPEN_POOL(.workers = 2, .capacity = 3, .capacity_counts_running = true);
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(REGISTER("log", .batch = submit_from_a_batch, .max_batch = 3, .linger_ns = FAR_NS));
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(.name = "log", .group = group));
    drain();
    EXPECT_EQ(rp_group_result(group), RP_EDEADLK);
}

static void unregister_from_done(void *probe, const rp_outcome *outcome)
{
    EXPECT_EQ(rp_unregister(pool, "log", RP_FOREVER), RP_EDEADLK);
    probe_done(probe, outcome);
}

/* The callback is of a job that was waiting for its turn, and runs between the endings of a batch. */
Test(later_waits, a_callback_cannot_unregister_the_batch_that_it_interrupts)
{
    OPEN_POOL(.workers = 1);
    rp_group *ordered = new_group(NULL, RP_ORDERED);
    EXPECT_OK(REGISTER("log", .batch = trace_batch, .max_batch = 2, .linger_ns = FAR_NS));
    EXPECT_OK(SUBMIT(.name = "log", .arg = AS_ARG('a'), .group = ordered));
    EXPECT_OK(
        SUBMIT(.fn = probe_succeeds, .arg = &probes[0], .done = unregister_from_done, .group = ordered));
    EXPECT_RAN_ONLY(1);
    EXPECT_OK(rp_submit_named(pool, "log", AS_ARG('b')));
    EXPECT_SUCCEEDED(0);
}

/* Pausing and resuming. */
#include "scenes.h"

#include <sched.h>

SUITE(pause);

static int pause_pool(void *target)
{
    return rp_pool_pause(target, RP_FOREVER);
}

Test(pause, jobs_keep_their_slots_until_one_resume_ends_any_number_of_pauses)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 3, .capacity = 3);
        rp_pool_resume(pool);
        EXPECT(!stats().paused);
        EXPECT_OK(rp_pool_pause(pool, RP_NO_WAIT));
        EXPECT_OK(rp_pool_pause(pool, PAST));
        EXPECT(stats().paused);
        EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(3)));
        EXPECT_OK(SUBMIT(.fn = meet_job, .arg = AS_ARG(3), .key = "k"));
        EXPECT_OK(SUBMIT(.fn = meet_job, .arg = AS_ARG(3), .not_before = rp_in_ns(1000)));
        EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
        EXPECT_RAN_ONLY(0);
        EXPECT_EQ(stats().queued, 3);
        rp_pool_resume(pool);
        EXPECT(!stats().paused);
        drain();
    }
}

Test(pause, waits_for_running_jobs_and_stays_after_a_timeout)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        hold_workers(1);
        submit_copies(pool, 5, count_job, NULL);
        EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
        EXPECT_TIMES_OUT(rp_pool_pause(pool, deadline));
        EXPECT(stats().paused);
        struct call *first = call_start_blocked(pause_pool, pool),
                    *second = call_start_blocked(pause_pool, pool);
        release_workers();
        EXPECT_OK(call_join(first));
        EXPECT_OK(call_join(second));
        EXPECT_EQ(stats().active, 0);
        EXPECT_RAN_ONLY(0);
    }
}

/* The pause must last until probe 0 is let go. */
static void expect_pause_waits(void)
{
    EXPECT_TIMES_OUT(rp_pool_pause(pool, deadline));
    struct call *pauser = call_start_blocked(pause_pool, pool);
    release_probes();
    EXPECT_OK(call_join(pauser));
}

Test(pause, waits_for_callbacks)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[0], .done = probe_done_and_hold));
    EXPECT_SUCCEEDED(0);
    expect_pause_waits();
}

Test(pause, waits_for_a_job_on_a_callers_thread)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(rp_submit(pool, probe_holds, &probes[0]));
    struct call *runner = call_start(run_one, NULL);
    AWAIT_START(0);
    expect_pause_waits();
    EXPECT_EQ(call_join(runner), 1);
}

static int await_the_right_half(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    AWAIT_START(0);
    return 0;
}

static int split_off_a_holder(rp_ctx *ctx, void *unused)
{
    return rp_join(ctx, await_the_right_half, unused, probe_holds, &probes[0]);
}

static int call_and_split(void *unused)
{
    return rp_pool_call(pool, split_off_a_holder, unused);
}

Test(pause, waits_for_a_part_on_a_worker)
{
    OPEN_POOL(.workers = 1);
    struct call *caller = call_start(call_and_split, NULL);
    AWAIT_START(0);
    expect_pause_waits();
    EXPECT_OK(call_join(caller));
}

static int pause_own_pool(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    return pause_pool(pool);
}

Test(pause, a_job_may_pause_its_pool_and_waits_for_all_but_those_that_do_too)
{
    OPEN_POOL(.workers = 3);
    EXPECT_OK(SUBMIT(PROBE(pause_own_pool, 0)));
    EXPECT_OK(SUBMIT_TO(NEW_CHILD(0), PROBE(pause_own_pool, 1)));
    start_holder(pool, 2, NULL);
    tally_await(&ran, 3);
    gate_open(&probes[0].go);
    gate_open(&probes[1].go);
    await_quiet();
    EXPECT_EQ(tally_count(&probes[0].endings) + tally_count(&probes[1].endings), 0);
    release_probes();
    EXPECT_SUCCEEDED(0);
    EXPECT_SUCCEEDED(1);
    EXPECT(stats().paused);
}

static int pause_in_a_part(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return rp_pool_pause(pool, PATIENTLY);
}

static int split_off_a_pauser(rp_ctx *ctx, void *probe)
{
    return rp_join(ctx, await_the_right_half, NULL, pause_in_a_part, probe);
}

Test(pause, a_part_does_not_wait_for_its_own_job)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(split_off_a_pauser, 0)));
    EXPECT_SUCCEEDED(0);
}

static void pause_in_report(void *user, const rp_outcome *outcome)
{
    (void)user, (void)outcome;
    EXPECT_OK(pause_pool(pool));
    tally_add(&reports);
}

Test(pause, a_callback_may_pause_its_pool_before_the_next_job)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .report = pause_in_report);
        submit_copies(pool, 2, fail_job, NULL);
        for (unsigned i = 1; i <= 2; i++) {
            tally_await(&reports, i);
            EXPECT_RAN_ONLY(i);
            rp_pool_resume(pool);
        }
    }
}

Test(pause, it_is_the_pause_that_fails_when_a_job_waits_for_room)
{
    for (unsigned pause_first = 0; pause_first < 2; pause_first++) {
        OPEN_POOL(.workers = 2, .capacity = 1);
        FOLLOW_UP(0, pool);
        START_SUBMITTER(pool, 0);
        start_holder(pool, 1, NULL);
        submit_copies(pool, 1, count_job, NULL);
        struct call *pauser = pause_first ? call_start_blocked(pause_pool, pool) : NULL;
        EXPECT_FOLLOW_UP_BLOCKS(0);
        EXPECT_EQ(pauser ? call_join(pauser) : pause_pool(pool), RP_EDEADLK);
        EXPECT(stats().paused);
        release_probes();
        EXPECT_RAN_ONLY(2);
        EXPECT_FOLLOW_UP_BLOCKS(0);
        rp_pool_resume(pool);
        EXPECT_OK(follow_up_result(0));
    }
}

Test(pause, so_it_is_when_a_job_waits_for_the_capacity_of_a_key)
{
    OPEN_POOL(.workers = 2, .key_capacity = 1);
    FOLLOW_UP(0, pool, .key = "k");
    START_SUBMITTER(pool, 0);
    struct call *pauser = call_start_blocked(pause_pool, pool);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_FOLLOW_UP_BLOCKS(0);
    EXPECT_EQ(call_join(pauser), RP_EDEADLK);
    rp_pool_resume(pool);
    EXPECT_OK(follow_up_result(0));
}

Test(pause, so_it_is_when_the_wait_goes_through_a_sibling)
{
    OPEN_POOL(.workers = 4);
    rp_pool *paused = NEW_CHILD(.workers = 2, .capacity = 1),
            *sibling = NEW_CHILD(.workers = 1, .capacity = 1);
    FOLLOW_UP(0, sibling);
    FOLLOW_UP(1, paused);
    START_SUBMITTER(paused, 0);
    START_SUBMITTER(sibling, 1);
    EXPECT_EQ(rp_pool_pause(paused, RP_NO_WAIT), RP_ETIMEDOUT);
    submit_copies(paused, 1, count_job, NULL);
    submit_copies(sibling, 1, count_job, NULL);
    EXPECT_FOLLOW_UP_BLOCKS(0);
    EXPECT_EQ(rp_pool_pause(paused, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_FOLLOW_UP_BLOCKS(1);
    EXPECT_EQ(pause_pool(paused), RP_EDEADLK);
    rp_pool_resume(paused);
    EXPECT_OK(follow_up_result(0));
    EXPECT_OK(follow_up_result(1));
}

static int submit_until_closed(void *arg)
{
    while (rp_submit(pool, count_job, arg) == RP_OK)
        continue;
    return 0;
}

static int flood_job(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    return submit_until_closed(NULL);
}

Test(pause, so_it_is_when_others_take_the_last_room_from_that_job)
{
    OPEN_POOL(.workers = 3, .capacity = 4);
    EXPECT_OK(SUBMIT(PROBE(flood_job, 0)));
    AWAIT_START(0);
    struct call *rivals[] = {call_start(submit_until_closed, NULL), call_start(submit_until_closed, NULL)};
    for (unsigned round = 0; round < 200; round++) {
        tally_await(&ran, tally_count(&ran) + 8);
        EXPECT_EQ(pause_pool(pool), RP_EDEADLK);
        rp_pool_resume(pool);
    }
    rp_pool_close(pool);
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        call_join(rivals[i]);
}

Test(pause, a_submitter_from_outside_does_not_make_it_fail)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(.capacity = 1);
    EXPECT_OK(pause_pool(child));
    submit_copies(child, 1, count_job, NULL);
    FOLLOW_UP(0, child);
    START_SUBMITTER(pool, 0);
    EXPECT_FOLLOW_UP_BLOCKS(0);
    EXPECT_OK(pause_pool(child));
    EXPECT_EQ(pause_pool(pool), RP_EDEADLK);
    rp_pool_resume(pool);
    rp_pool_resume(child);
    EXPECT_OK(follow_up_result(0));
}

Test(pause, a_resume_or_a_shutdown_cancels_the_wait)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    struct call *pauser = call_start_blocked(pause_pool, pool);
    rp_pool_resume(pool);
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(call_join(pauser), RP_ECANCELED);
    pauser = call_start_blocked(pause_pool, pool);
    struct call *drainer = call_start(shut_down_pool, NULL);
    EXPECT_EQ(call_join(pauser), RP_ECANCELED);
    EXPECT_EQ(pause_pool(pool), RP_ECLOSED);
    release_workers();
    EXPECT_OK(call_join(drainer));
}

Test(pause, a_retry_waits_for_the_resume)
{
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 2));
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .idempotent = true));
    AWAIT_START(0);
    expect_pause_waits();
    EXPECT_RAN_ONLY(1);
    rp_pool_resume(pool);
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 2);
}

Test(pause, close_leaves_it_in_place)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(pause_pool(pool));
    submit_copies(pool, 2, count_job, NULL);
    rp_pool_close(pool);
    EXPECT_RAN_ONLY(0);
    EXPECT_OK(pause_pool(pool));
    rp_pool_resume(pool);
    drain();
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(pause, discard_cancel_and_stop_ignore_it)
{
    for (unsigned by_stop = 0; by_stop < 2; by_stop++) {
        OPEN_POOL(.workers = 2);
        EXPECT_OK(pause_pool(pool));
        submit_copies(pool, 3, count_job, NULL);
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        by_stop ? EXPECT_OK(stop_pool(NULL)) : rp_pool_cancel(pool);
        drain();
        EXPECT_EQ(stats().discarded, 3);
    }
}

Test(pause, shutdown_and_destroy_resume_the_pool_and_its_children_for_good)
{
    for (unsigned by_destroy = 0; by_destroy < 2; by_destroy++) {
        OPEN_POOL(.workers = 2);
        rp_pool *family[] = {pool, NEW_CHILD(0)};
        for (size_t i = 0; i < COUNT_OF(family); i++) {
            EXPECT_OK(pause_pool(family[i]));
            submit_copies(family[i], 2, count_job, NULL);
        }
        by_destroy ? destroy_pool() : EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&ran), 4);
        for (size_t i = 0; i < COUNT_OF(family) && !by_destroy; i++) {
            EXPECT_EQ(pause_pool(family[i]), RP_ECLOSED);
            EXPECT(!stats_of(family[i]).paused);
        }
    }
}

Test(pause, the_parents_covers_its_children_old_and_new)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(0);
    start_holder(child, 0, NULL);
    expect_pause_waits();
    submit_copies(child, 1, count_job, NULL);
    submit_copies(NEW_CHILD(0), 1, count_job, NULL);
    rp_pool_resume(child);
    EXPECT_RAN_ONLY(1);
    rp_pool_resume(pool);
    tally_await(&ran, 3);
}

Test(pause, a_childs_own_is_apart_from_its_parents)
{
    OPEN_POOL(.workers = 2);
    rp_pool *child = NEW_CHILD(0);
    hold_workers(1);
    EXPECT_OK(rp_pool_pause(child, PATIENTLY));
    EXPECT(stats_of(child).paused && !stats().paused);
    submit_copies(child, 1, count_job, NULL);
    EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    rp_pool_resume(pool);
    submit_copies(pool, 2, count_job, NULL);
    EXPECT_RAN_ONLY(2);
    rp_pool_resume(child);
    tally_await(&ran, 3);
}

Test(pause, a_child_is_drained_while_its_parent_stays_paused)
{
    rp_pool *child;
    OPEN_POOL(.workers = 2);
    EXPECT_OK(pause_pool(pool));
    submit_copies(pool, 1, count_job, NULL);
    for (unsigned round = 1; round <= 2; round++) {
        EXPECT_OK(rp_pool_create(&child, &(rp_config){.parent = pool}));
        submit_copies(child, 1, count_job, NULL);
        EXPECT_OK(SUBMIT_TO(child, .fn = count_job, .not_before = BRIEFLY));
        if (round == 1)
            EXPECT_OK(rp_pool_shutdown(child, PATIENTLY));
        rp_pool_destroy(child);
        EXPECT_RAN_ONLY(2 * round);
    }
    EXPECT(stats().paused);
}

Test(pause, run_and_the_descriptor_obey_it)
{
    OPEN_POOL(.caller_driven = true);
    int fd = rp_pool_fd(pool);
    submit_copies(pool, 1, count_job, NULL);
    EXPECT_OK(pause_pool(pool));
    EXPECT(!is_readable(fd));
    submit_copies(pool, 2, count_job, NULL);
    EXPECT(!is_readable(fd));
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    struct call *runner = call_start_blocked(run_one, NULL);
    rp_pool_resume(pool);
    EXPECT_EQ(call_join(runner), 1);
    EXPECT(is_readable(fd));
    EXPECT_OK(pause_pool(pool));
    rp_pool_close(pool);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT(!is_readable(fd));
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 3);
}

enum {
    JOBS = 2000
};

/* Only the pause keeps the jobs and the pauser apart here, so ThreadSanitizer checks its ordering too. */
static unsigned guarded;

static int read_guarded(rp_ctx *ctx, void *unused)
{
    EXPECT_EQ(guarded % 2, 0);
    return count_job(ctx, unused);
}

static void submit_or_pause(unsigned index)
{
    for (unsigned i = 0; index > 0 && i < JOBS / 2; i++)
        EXPECT_OK(index == 1 ? rp_submit(pool, read_guarded, NULL) : SUBMIT(.fn = read_guarded, .key = "k"));
    for (unsigned seen = 0; index == 0 && seen < JOBS; tally_await(&ran, seen + (seen < JOBS))) {
        EXPECT_OK(pause_pool(pool));
        guarded++;
        seen = tally_count(&ran);
        sched_yield();
        EXPECT_EQ(tally_count(&ran), seen);
        guarded++;
        rp_pool_resume(pool);
    }
}

Test(pause, no_job_runs_between_a_pause_and_its_resume_under_load)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 3, .capacity = 64);
        race(3, submit_or_pause);
        drain();
    }
}

Test(pause, a_null_pool_is_invalid_or_ignored)
{
    EXPECT_EQ(pause_pool(NULL), RP_EINVAL);
    rp_pool_resume(NULL);
}

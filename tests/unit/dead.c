/* Jobs that die while they wait leave on their own, and discarding keeps a deadline. */
#include "scenes.h"

#include <unistd.h>

SUITE(dead);

enum {
    ROOM = 16
};

Test(dead, cancelled_jobs_end_and_free_their_room_though_every_worker_is_stuck)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        for (unsigned by_group = 0; by_group < 2; by_group++) {
            rp_token *root = new_token(NULL, RP_FOREVER), *token = new_token(root, RP_FOREVER);
            rp_group *group = new_group(NULL, 0);
            OPEN_POOL_AS(kind, .workers = 2, .capacity = ROOM);
            hold_workers(2);
            for (unsigned i = 0; i < ROOM; i++)
                EXPECT_OK(SUBMIT(.fn = count_job, .token = token, .group = group, .key = i % 2 ? "k" : NULL));
            by_group ? rp_group_cancel(group) : rp_token_cancel(root);
            EXPECT_OK(rp_group_wait(group, PATIENTLY));
            EXPECT_EQ(rp_group_result(group), RP_ECANCELED);
            submit_copies(pool, ROOM, count_job, NULL);
            EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
            drain();
            EXPECT_EQ(tally_count(&ran), ROOM);
        }
    }
}

static enum pool_kind expiring_kind;

static bool expire_behind_a_stuck_worker(int64_t window_ns)
{
    OPEN_POOL_AS(expiring_kind, .workers = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = count_job, .expires = FAR));
    rp_deadline expiry = rp_in_ns(window_ns), later = rp_in_ns(2 * window_ns);
    if (SUBMIT(PROBE(probe_succeeds, 0), .token = new_token(NULL, later)) != RP_OK ||
        SUBMIT(PROBE(probe_succeeds, 1), .expires = expiry) != RP_OK ||
        SUBMIT(PROBE(probe_succeeds, 2), .expires = expiry, .key = "k") != RP_OK)
        return false;
    EXPECT_DISCARDED(1, RP_ETIMEDOUT);
    EXPECT_GE(now_ns(), expiry.ns);
    EXPECT_DISCARDED(2, RP_ETIMEDOUT);
    EXPECT_DISCARDED(0, RP_ETIMEDOUT);
    EXPECT_GE(now_ns(), later.ns);
    return true;
}

Test(dead, expired_jobs_end_though_every_worker_is_stuck)
{
    for (expiring_kind = 0; expiring_kind < POOL_KINDS; expiring_kind++)
        WIDENING(expire_behind_a_stuck_worker);
}

Test(dead, the_live_jobs_among_them_keep_their_order_and_their_room)
{
    for (enum pool_kind kind = 0; kind < ORDERED_KINDS; kind++) {
        unsigned live = 0;
        OPEN_POOL_AS(kind, .workers = 1, .capacity = ROOM);
        hold_workers(1);
        for (unsigned round = 0; round < 3; round++) {
            rp_group *group = new_group(NULL, 0);
            for (unsigned i = 0; i < 4; i++) {
                EXPECT_OK(rp_try_submit(pool, in_order_job, AS_ARG(live++)));
                EXPECT_OK(TRY_SUBMIT(.fn = count_job, .group = group));
            }
            rp_group_cancel(group);
            EXPECT_OK(rp_group_wait(group, PATIENTLY));
            EXPECT_EQ(stats().queued, live);
        }
        while (rp_try_submit(pool, in_order_job, AS_ARG(live)) == RP_OK)
            live++;
        EXPECT_EQ(live, ROOM);
        drain();
    }
}

Test(dead, a_blocked_submitter_gets_the_room_of_a_job_behind_a_stuck_key)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL_AS(kind, .workers = 2, .capacity = 2);
        start_holder(pool, 0, "k");
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k", .token = token));
        struct call *blocked = call_start_blocked(submit_plain, NULL);
        rp_token_cancel(token);
        EXPECT_OK(call_join(blocked));
        EXPECT_EQ(tally_count(&probes[2].endings), 0);
        release_probes();
        EXPECT_DISCARDED(2, RP_ECANCELED);
        EXPECT_SUCCEEDED(1);
    }
}

Test(dead, they_leave_a_pool_that_is_paused_out_of_rate_or_at_its_limit)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 2);
    rp_pool *children[] = {NEW_CHILD(0), NEW_CHILD(.rate = HOURLY), NEW_CHILD(.workers = 1)};
    EXPECT_OK(rp_pool_pause(children[0], RP_FOREVER));
    submit_copies(children[1], 1, count_job, NULL);
    start_holder(children[2], 0, NULL);
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        submit_copies(children[i], 1, count_job, NULL);
        EXPECT_OK(SUBMIT_TO(children[i], .fn = count_job, .group = group));
    }
    rp_group_cancel(group);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
    EXPECT_RAN_ONLY(2);
    rp_pool_cancel(pool);
    release_probes();
}

Test(dead, a_caller_driven_pool_ends_them_in_the_next_run_wherever_they_wait)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    for (unsigned i = 0; i < 3 * ROOM; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .token = i < ROOM ? NULL : token, .key = i % 2 ? "k" : NULL));
    rp_token_cancel(token);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_EQ(stats().discarded, 2 * ROOM);
    EXPECT_EQ(stats().queued, ROOM - 1);
}

Test(dead, so_it_does_run_after_run_among_many_live_jobs)
{
    enum {
        LIVE = 1 << 15
    };
    rp_group *live = new_group(NULL, 0);
    OPEN_POOL(.caller_driven = true, .capacity = LIVE + 1);
    for (unsigned i = 0; i < LIVE; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .group = live));
    for (unsigned round = 1; round <= 4; round++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(SUBMIT(.fn = count_job, .token = token));
        rp_token_cancel(token);
        EXPECT_EQ(run_one(NULL), 1);
        EXPECT_EQ(stats().discarded, round);
    }
}

static bool expire_on_a_caller_driven_pool(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    submit_copies(pool, 2, count_job, NULL);
    rp_deadline expiry = rp_in_ns(window_ns);
    if (SUBMIT(.fn = count_job, .expires = expiry) != RP_OK)
        return false;
    sleep_until_ns(expiry.ns);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_EQ(stats().discarded, 1);
    return true;
}

Test(dead, and_those_that_have_expired)
{
    WIDENING(expire_on_a_caller_driven_pool);
}

static struct gate hurry;

static void end_when_hurried(void *unused, const rp_outcome *outcome)
{
    (void)unused, (void)outcome;
    gate_wait(&hurry);
}

static int submit_and_cancel(rp_job job)
{
    EXPECT_OK(rp_token_create(&job.token, NULL, RP_FOREVER));
    int result = rp_submit_job(pool, &job, RP_NO_WAIT);
    rp_token_cancel(job.token);
    rp_token_release(job.token);
    return result;
}

Test(dead, they_never_pile_up_behind_slow_callbacks)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        hurry = (struct gate){0};
        OPEN_POOL_AS(kind, .workers = 2, .capacity = ROOM);
        for (unsigned i = 0; i < 20 * ROOM; i++) {
            int result =
                submit_and_cancel((rp_job){.fn = count_job, .done = end_when_hurried, .not_before = FAR});
            EXPECT(result == RP_OK || result == RP_EFULL);
            if (i % (4 * ROOM) == 0)
                await_quiet();
        }
        EXPECT_IN(stats().submitted, ROOM, 5 * ROOM / 2);
        struct call *live = call_start(submit_plain, NULL);
        gate_open(&hurry);
        EXPECT_OK(call_join(live));
        drain();
        EXPECT_EQ(tally_count(&ran), 1);
    }
}

Test(dead, each_merge_after_a_cancel_is_a_new_job_and_only_the_last_runs)
{
    enum {
        MERGES = 2000
    };
    rp_job job = {.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE};
    OPEN_POOL(.workers = 1, .capacity = MERGES + 1);
    start_holder(pool, 0, "k");
    for (unsigned i = 0; i < MERGES; i++)
        EXPECT_OK(submit_and_cancel(job));
    EXPECT_OK(submit_job(&job));
    EXPECT_EQ(submit_job(&job), RP_EALREADY);
    for (unsigned i = 0; i < MERGES; i++) /* The dead jobs' room is free while the holder still runs. */
        EXPECT_OK(SUBMIT_BY(PATIENTLY, .fn = count_job));
    release_probes();
    drain();
    EXPECT_EQ(tally_count(&reports), MERGES);
    EXPECT_EQ(tally_count(&ran), 2 + MERGES);
}

/* ---- Deadlines ---- */

enum {
    WAITING = 500,
    /* Each takes a millisecond or more. This is twice the deadline and the overrun that is allowed. */
    MOST_CALLBACKS = 2 * (2 + 20)
};

static pid_t stopper;
static unsigned stoppers_callbacks;

/* On the pool's own threads it lasts until the call has returned, so the call cannot wait for them. */
static void end_slowly(void *unused, const rp_outcome *outcome)
{
    if (gettid() != stopper) {
        end_when_hurried(unused, outcome);
    } else if (!gate_is_open(&hurry)) {
        stoppers_callbacks++;
        sleep_until_ns(rp_in_ms(1).ns);
    }
}

static void stop_with_slow_callbacks(rp_pool *target, int (*stop)(rp_pool *, rp_deadline))
{
    hurry = (struct gate){0};
    stopper = gettid();
    stoppers_callbacks = 0;
    for (unsigned i = 0; i < WAITING; i++)
        EXPECT_OK(SUBMIT_TO(target, .fn = count_job, .done = end_slowly, .key = i % 3 == 1 ? "k" : NULL,
                            .not_before = i % 3 == 2 ? FAR : RP_FOREVER));
    EXPECT_TIMES_OUT(stop(pool, deadline));
    EXPECT_IN(stoppers_callbacks, 0, MOST_CALLBACKS);
    gate_open(&hurry);
}

Test(dead, shutdown_and_stop_leave_the_rest_of_the_discarding_to_the_pools_threads)
{
    for (unsigned way = 0; way < 4; way++) {
        OPEN_POOL(.workers = 1);
        rp_pool *target = way / 2 ? NEW_CHILD(0) : pool;
        hold_workers(1);
        stop_with_slow_callbacks(target, way % 2 ? rp_pool_stop : rp_pool_shutdown);
        AWAIT(stats_of(target).discarded == WAITING);
    }
}

Test(dead, on_a_caller_driven_pool_they_leave_it_to_a_later_call)
{
    for (unsigned way = 0; way < 2; way++) {
        OPEN_POOL(.caller_driven = true);
        stop_with_slow_callbacks(pool, way ? rp_pool_stop : rp_pool_shutdown);
        unsigned started = tally_count(&ran);
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(stats().discarded, WAITING - started);
    }
}

/* A submit from inside a pool is refused when no room could come until it returned, and only then. */
#include "scenes.h"

SUITE(gridlock);

static void fill(rp_pool *target, const char *key)
{
    while (TRY_SUBMIT_TO(target, .fn = count_job, .key = key) == RP_OK)
        continue;
}

/* The one that is refused goes on to end, which makes room for the other. */
static void expect_one_of_two_refused(void)
{
    release_probes();
    EXPECT_EQ(follow_up_result(0) + follow_up_result(1), RP_OK + RP_EDEADLK);
}

/* Probe 0 submits, and must wait for the room that comes when probe 1 ends. */
static void expect_a_wait_for_the_holder(void)
{
    EXPECT_FOLLOW_UP_BLOCKS(0);
    gate_open(&probes[1].go);
    EXPECT_OK(follow_up_result(0));
}

/* ---- Keys ---- */

Test(gridlock, a_job_whose_key_holds_all_the_room_is_refused_though_workers_idle)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 3, .capacity = 2);
        FOLLOW_UP(0, pool);
        START_SUBMITTER(pool, 0, .key = "k");
        fill(pool, "k");
        EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    }
}

Test(gridlock, so_is_its_callback)
{
    OPEN_POOL(.workers = 3, .capacity = 2);
    FOLLOW_UP(0, pool);
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[0], .done = probe_done_and_submit, .key = "k"));
    EXPECT_SUCCEEDED(0);
    fill(pool, "k");
    EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
}

Test(gridlock, of_two_jobs_whose_keys_hold_all_the_room_one_is_refused)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 3, .capacity = 2);
        FOLLOW_UP(0, pool);
        FOLLOW_UP(1, pool);
        START_SUBMITTER(pool, 0, .key = "a");
        START_SUBMITTER(pool, 1, .key = "b");
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "a"));
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "b"));
        expect_one_of_two_refused();
    }
}

Test(gridlock, a_job_waits_while_another_key_can_free_room)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2, .capacity = 2);
        FOLLOW_UP(0, pool);
        START_SUBMITTER(pool, 0, .key = "a");
        start_holder(pool, 1, "b");
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "a"));
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "b"));
        expect_a_wait_for_the_holder();
    }
}

Test(gridlock, a_waiting_job_is_refused_once_the_last_other_slot_goes_to_its_key)
{
    OPEN_POOL(.workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    START_SUBMITTER(pool, 0, .key = "k");
    start_holder(pool, 1, NULL);
    fill(pool, NULL);
    rp_job keyed = {.fn = count_job, .key = "k"};
    struct call *earlier = call_start_blocked(submit_job, &keyed);
    EXPECT_FOLLOW_UP_BLOCKS(0);
    release_probes();
    /* The order of arrival is only rough, so the job may get the slot instead. */
    int result = follow_up_result(0);
    EXPECT(result == RP_EDEADLK || result == RP_OK);
    EXPECT_OK(call_join(earlier));
}

Test(gridlock, a_job_cannot_wait_for_the_capacity_of_its_own_key)
{
    OPEN_POOL(.workers = 3, .key_capacity = 2);
    FOLLOW_UP(0, pool, .key = "k");
    START_SUBMITTER(pool, 0, .key = "k");
    fill(pool, "k");
    EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
}

Test(gridlock, of_two_jobs_that_wait_for_the_capacity_of_each_others_key_one_is_refused)
{
    OPEN_POOL(.workers = 4, .key_capacity = 1);
    FOLLOW_UP(0, pool, .key = "b");
    FOLLOW_UP(1, pool, .key = "a");
    START_SUBMITTER(pool, 0, .key = "a");
    START_SUBMITTER(pool, 1, .key = "b");
    start_holder(pool, 2, "unrelated");
    fill(pool, "a");
    fill(pool, "b");
    EXPECT_FOLLOW_UP_BLOCKS(0);
    EXPECT_EQ(follow_up_result(1) + follow_up_result(0), RP_OK + RP_EDEADLK);
    release_probes();
}

Test(gridlock, a_key_is_held_only_when_all_its_places_are)
{
    for (unsigned both_submit = 0; both_submit < 2; both_submit++) {
        OPEN_POOL(.workers = 3, .capacity = 2, .key_limit = 2);
        FOLLOW_UP(0, pool);
        FOLLOW_UP(1, pool);
        START_SUBMITTER(pool, 0, .key = "k");
        both_submit ? START_SUBMITTER(pool, 1, .key = "k") : start_holder(pool, 1, "k");
        fill(pool, "k");
        both_submit ? expect_one_of_two_refused() : expect_a_wait_for_the_holder();
    }
}

enum {
    KEYS = 1000,
    FOLLOW_UPS = 3000
};

static struct tally draws;

/* One key gets a fifth of the jobs. */
static int submit_on_a_drawn_key(rp_job_fn fn, rp_deadline deadline)
{
    unsigned draw = tally_add(&draws), key = draw % 5 ? draw * 137 % KEYS : 0;
    return SUBMIT_BY(deadline, .fn = fn, .key_bytes = &key, .key_len = sizeof key);
}

static int follow_up_on_a_drawn_key(rp_ctx *ctx, void *unused)
{
    count_job(ctx, unused);
    for (unsigned i = 0; i < 2 && tally_count(&draws) < FOLLOW_UPS; i++) {
        int result = submit_on_a_drawn_key(follow_up_on_a_drawn_key, RP_FOREVER);
        EXPECT(result == RP_OK || result == RP_EDEADLK);
    }
    return 0;
}

Test(gridlock, keyed_follow_ups_with_one_hot_key_never_hang)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        draws = (struct tally){0};
        OPEN_POOL_AS(kind, .workers = 8, .capacity = 32);
        EXPECT_OK(submit_on_a_drawn_key(follow_up_on_a_drawn_key, RP_FOREVER));
        drain();
        EXPECT_GE(tally_count(&draws), FOLLOW_UPS);
    }
}

/* ---- Workers ---- */

static int run_a_submitter(rp_ctx *ctx, void *probe)
{
    EXPECT_OK(SUBMIT(PROBE(probe_submits, 0)));
    EXPECT_EQ(run_one(NULL), 1);
    return probe_succeeds(ctx, probe);
}

/* The other worker is kept in a callback, where it holds no slot. */
Test(gridlock, a_job_run_inside_another_is_refused_when_the_two_fill_a_handoff_pool)
{
    OPEN_POOL(.workers = 2, .handoff = true);
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[2], .done = probe_done_and_hold));
    EXPECT_SUCCEEDED(2);
    FOLLOW_UP(0, pool);
    EXPECT_OK(SUBMIT(PROBE(run_a_submitter, 1)));
    EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    release_probes();
    EXPECT_SUCCEEDED(1);
}

Test(gridlock, a_pool_that_can_grow_does_so_instead_of_refusing)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    START_SUBMITTER(pool, 0);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(follow_up_result(0));
}

Test(gridlock, a_pool_that_has_grown_in_full_refuses_its_last_worker)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1);
    for (unsigned i = 0; i < 2; i++) {
        FOLLOW_UP(i, pool);
        START_SUBMITTER(pool, i);
    }
    fill(pool, NULL);
    expect_one_of_two_refused();
}

Test(gridlock, a_job_waits_for_room_that_a_delay_or_the_rate_will_free)
{
    for (unsigned by_rate = 0; by_rate < 2; by_rate++) {
        OPEN_POOL(.workers = 2, .capacity = 1, .rate = by_rate ? HOURLY : 0);
        FOLLOW_UP(0, pool);
        START_SUBMITTER(pool, 0, .key = "k");
        EXPECT_OK(SUBMIT(.fn = count_job, .not_before = by_rate ? RP_FOREVER : FAR));
        EXPECT_FOLLOW_UP_BLOCKS(0);
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        EXPECT_OK(follow_up_result(0));
        rp_pool_cancel(pool);
    }
}

Test(gridlock, the_only_worker_waits_for_the_room_of_a_dead_job)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL_AS(kind, .workers = 1, .capacity = 1);
        FOLLOW_UP(0, pool);
        START_SUBMITTER(pool, 0);
        EXPECT_OK(SUBMIT(.fn = count_job, .token = token));
        rp_token_cancel(token);
        EXPECT_OK(follow_up_result(0));
    }
}

static int submit_with_a_deadline(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    EXPECT_EQ(SUBMIT_BY(FAR, .fn = count_job, .token = rp_ctx_token(ctx)), RP_ECANCELED);
    return 0;
}

Test(gridlock, a_worker_that_waits_with_a_deadline_will_be_back)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    START_SUBMITTER(pool, 0);
    EXPECT_OK(SUBMIT(PROBE(submit_with_a_deadline, 1), .token = token));
    AWAIT_START(1);
    fill(pool, NULL);
    gate_open(&probes[1].go);
    await_quiet();
    EXPECT_FOLLOW_UP_BLOCKS(0);
    rp_token_cancel(token);
    EXPECT_OK(follow_up_result(0));
}

static int produce(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    for (unsigned i = 0; i < 300; i++)
        EXPECT_OK(i % 3 ? SUBMIT(.fn = count_job, .key = i % 2 ? "x" : "y") : submit_plain(NULL));
    return 0;
}

Test(gridlock, producers_that_leave_one_worker_free_are_never_refused)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 4, .capacity = 2, .key_capacity = kind % 2);
        for (unsigned i = 0; i < 3; i++)
            EXPECT_OK(SUBMIT(.fn = produce, .key_bytes = &i, .key_len = sizeof i));
        drain();
        EXPECT_EQ(tally_count(&ran), 3 * 300);
    }
}

/* ---- Children ---- */

Test(gridlock, a_childs_place_is_held_only_when_all_are)
{
    for (unsigned places = 1; places <= 2; places++) {
        OPEN_POOL(.workers = 3);
        rp_pool *child = NEW_CHILD(.workers = places, .capacity = 1);
        FOLLOW_UP(0, child);
        START_SUBMITTER(child, 0);
        if (places == 2)
            start_holder(child, 1, NULL);
        fill(child, NULL);
        places == 2 ? expect_a_wait_for_the_holder() : EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    }
}

Test(gridlock, the_only_worker_cannot_wait_for_room_anywhere_in_the_family)
{
    for (unsigned pair = 0; pair < 3 * 3; pair++) {
        OPEN_POOL(.workers = 1, .capacity = 1);
        rp_pool *family[] = {pool, NEW_CHILD(.capacity = 1), NEW_CHILD(.capacity = 1)};
        FOLLOW_UP(0, family[pair % 3]);
        START_SUBMITTER(family[pair / 3], 0);
        fill(family[pair % 3], NULL);
        EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    }
}

Test(gridlock, a_child_may_wait_for_a_sibling_unless_that_waits_for_it)
{
    for (unsigned mutual = 0; mutual < 2; mutual++) {
        OPEN_POOL(.workers = 4);
        rp_pool *left = NEW_CHILD(.workers = 1, .capacity = 1),
                *right = NEW_CHILD(.workers = 1, .capacity = 1);
        FOLLOW_UP(0, right);
        FOLLOW_UP(1, left);
        START_SUBMITTER(left, 0);
        mutual ? START_SUBMITTER(right, 1) : start_holder(right, 1, NULL);
        fill(left, NULL);
        fill(right, NULL);
        mutual ? expect_one_of_two_refused() : expect_a_wait_for_the_holder();
    }
}

/* ---- Ordered turns ---- */

/* Leaves the pool full, with one job that has run and waits for its turn to end. */
static void fill_with_a_finished_job(rp_group *group)
{
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group));
    AWAIT_START(2);
    AWAIT(stats().queued == 1);
}

Test(gridlock, a_job_is_refused_when_all_the_room_waits_for_its_turn_to_pass)
{
    for (unsigned in_callback = 0; in_callback < 2; in_callback++) {
        rp_group *group = new_group(NULL, RP_ORDERED);
        OPEN_POOL(.workers = 3, .capacity = 1);
        FOLLOW_UP(0, pool);
        EXPECT_OK(SUBMIT(.fn = in_callback ? probe_succeeds : probe_submits, .arg = &probes[0],
                         .done = in_callback ? probe_done_and_submit : probe_done, .group = group));
        tally_await(in_callback ? &probes[0].endings : &probes[0].runs, 1);
        fill_with_a_finished_job(group);
        EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    }
}

Test(gridlock, a_job_waits_for_room_that_an_earlier_turn_will_free)
{
    rp_group *group = new_group(NULL, RP_ORDERED);
    OPEN_POOL(.workers = 3, .capacity = 2);
    FOLLOW_UP(0, pool);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
    AWAIT_START(1);
    fill_with_a_finished_job(group);
    START_SUBMITTER(pool, 0, .group = group);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = group));
    AWAIT_START(3);
    AWAIT(stats().queued == 2);
    expect_a_wait_for_the_holder();
}

/* ---- Splits ---- */

/* Once another worker has taken the right half, it holds on the probe, if there is one. */
static int await_the_right_half(rp_ctx *ctx, void *holds)
{
    AWAIT_START(0);
    return holds ? probe_holds(ctx, holds) : 0;
}

static int split_off_a_submitter(rp_ctx *ctx, void *left_holds)
{
    return rp_join(ctx, await_the_right_half, left_holds, probe_submits, &probes[0]);
}

static void start_a_submitting_part(const char *key, struct probe *left_holds)
{
    FOLLOW_UP(0, pool);
    EXPECT_OK(SUBMIT(.fn = split_off_a_submitter, .arg = left_holds, .key = key));
    AWAIT_START(0);
}

Test(gridlock, a_part_is_refused_when_the_other_worker_waits_for_it_in_the_split)
{
    for (unsigned waits_later = 0; waits_later < 2; waits_later++) {
        OPEN_POOL(.workers = 2, .capacity = 1);
        start_a_submitting_part(NULL, waits_later ? &probes[2] : NULL);
        fill(pool, NULL);
        gate_open(&probes[0].go);
        await_quiet();
        gate_open(&probes[2].go);
        EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
    }
}

Test(gridlock, a_part_holds_its_jobs_key)
{
    OPEN_POOL(.workers = 3, .capacity = 1);
    start_a_submitting_part("k", NULL);
    fill(pool, "k");
    EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
}

Test(gridlock, a_part_waits_for_a_worker_outside_the_split)
{
    OPEN_POOL(.workers = 3, .capacity = 1);
    start_holder(pool, 1, NULL);
    start_a_submitting_part(NULL, NULL);
    fill(pool, NULL);
    expect_a_wait_for_the_holder();
}

static int split_off_a_holder(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_join(ctx, probe_submits, &probes[0], probe_holds, &probes[1]);
}

Test(gridlock, a_job_waits_for_the_worker_that_helps_it)
{
    OPEN_POOL(.workers = 2, .capacity = 1);
    FOLLOW_UP(0, pool);
    EXPECT_OK(rp_submit(pool, split_off_a_holder, NULL));
    tally_await(&ran, 2);
    fill(pool, NULL);
    expect_a_wait_for_the_holder();
}

enum {
    FEEDERS = UNDER_TSAN ? 100 : 500
};

static const char *feeds_key;

static int feed(rp_ctx *ctx, void *target)
{
    meet_job(ctx, AS_ARG(1 + FEEDERS));
    return SUBMIT_TO(target, .fn = count_job, .key = feeds_key);
}

/* How many of the threads run at all while the clock goes through several of the longest polls. */
static unsigned count_wakeful(const pid_t *ids, size_t count)
{
    static unsigned long long before[FEEDERS + 1];
    unsigned wakeful = 0;
    for (size_t i = 0; i < count; i++)
        before[i] = thread_switches(ids[i]);
    sleep_until_ns(now_ns() + 100 * NS_PER_MS);
    for (size_t i = 0; i < count; i++)
        wakeful += thread_switches(ids[i]) != before[i];
    return wakeful;
}

static void expect_one_feeder_polls(void)
{
    pid_t ids[FEEDERS + 1];
    OPEN_POOL(.workers = FEEDERS + 1, .stack_size = 1 << 20);
    rp_pool *source = NEW_CHILD(.workers = FEEDERS);
    rp_pool *sink = NEW_CHILD(.workers = 1, .capacity = feeds_key ? 2 : 1, .key_capacity = 1);
    start_holder(sink, 0, NULL);
    EXPECT_OK(SUBMIT_TO(sink, .fn = count_job, .key = feeds_key));
    submit_copies(source, FEEDERS, feed, sink);
    tally_await(&ran, 1 + FEEDERS);
    EXPECT_EQ(threads_named("ringpool-", ids, COUNT_OF(ids)), COUNT_OF(ids));
    AWAIT(count_wakeful(ids, COUNT_OF(ids)) <= 1);
    release_probes();
    drain();
    EXPECT_EQ(stats_of(sink).succeeded, 2 + FEEDERS);
}

Test(gridlock, of_hundreds_of_jobs_that_wait_to_feed_another_child_or_its_key_only_one_polls)
{
    expect_one_feeder_polls();
    feeds_key = "k";
    expect_one_feeder_polls();
}

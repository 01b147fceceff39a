/* How many jobs of one key may run, and how many may wait. */
#include "scenes.h"

SUITE(key_limits);

Test(key_limits, so_many_jobs_of_a_key_run_at_once_and_the_next_is_the_oldest)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 5, .key_limit = 3);
        for (unsigned i = 0; i < 5; i++)
            EXPECT_OK(SUBMIT(PROBE(probe_holds, i), .key = "k"));
        EXPECT_RAN_ONLY(3);
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "other"));
        gate_open(&probes[1].go);
        EXPECT_RAN_ONLY(5);
        EXPECT_EQ(tally_count(&probes[3].runs), 1);
        release_probes();
    }
}

Test(key_limits, they_are_taken_in_order)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 4, .key_limit = 4);
        hold_workers(3);
        start_holder(pool, 0, NULL);
        for (unsigned i = 1; i <= 200; i++) {
            EXPECT_OK(SUBMIT(.fn = in_order_job, .arg = AS_ARG(i), .key = "k"));
            if (i == 50)
                release_probes();
        }
        tally_await(&ran, 201);
    }
}

Test(key_limits, their_order_outranks_a_delay)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 3, .key_limit = 2);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k", .not_before = FAR, .token = token));
    for (unsigned i = 0; i < 2; i++)
        EXPECT_OK(SUBMIT(.fn = meet_job, .arg = AS_ARG(2), .key = "k"));
    EXPECT_RAN_ONLY(0);
    rp_token_cancel(token);
    drain();
}

Test(key_limits, a_job_in_backoff_keeps_its_place)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 3, .key_limit = 2, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .key = "k", .idempotent = true, .token = token));
    start_holder(pool, 1, "k");
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k"));
    EXPECT_RAN_ONLY(2);
    rp_token_cancel(token);
    EXPECT_SUCCEEDED(2);
    release_probes();
}

Test(key_limits, a_merge_joins_only_a_job_that_has_not_started)
{
    rp_job job = {.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE};
    OPEN_POOL(.workers = 2, .key_limit = 3);
    start_holder(pool, 0, "k");
    EXPECT_OK(submit_job(&job));
    tally_await(&ran, 2);
    start_holder(pool, 1, "k");
    EXPECT_OK(submit_job(&job));
    EXPECT_EQ(submit_job(&job), RP_EALREADY);
    release_probes();
}

static struct gauge gauges[3];

static void submit_on_each_key(unsigned index)
{
    for (unsigned i = 0; i < 60; i++) {
        unsigned key = (i + index) % COUNT_OF(gauges);
        EXPECT_OK(SUBMIT(.fn = gauge_job, .arg = &gauges[key], .key_bytes = &key, .key_len = sizeof key));
    }
}

Test(key_limits, both_hold_under_load)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 8, .capacity = 5, .key_limit = 2, .key_capacity = 2);
        race(4, submit_on_each_key);
        drain();
        EXPECT_EQ(tally_count(&ran), 4 * 60);
    }
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        EXPECT_IN(gauges[i].peak, 1, 2);
}

/* ---- Capacity ---- */

static struct tally accepted;

static void try_ten(unsigned index)
{
    for (unsigned i = 0; i < 10; i++) {
        int result = TRY_SUBMIT(.fn = count_job, .key = "k", .not_before = index % 2 ? BRIEFLY : RP_FOREVER);
        result == RP_OK ? (void)tally_add(&accepted) : EXPECT_EQ(result, RP_EFULL);
    }
}

Test(key_limits, the_capacity_is_exact_and_counts_the_jobs_that_are_not_running)
{
    for (unsigned own_key_runs = 0; own_key_runs < 2; own_key_runs++) {
        accepted = (struct tally){0};
        OPEN_POOL(.workers = 1, .key_capacity = 7);
        start_holder(pool, 0, own_key_runs ? "k" : NULL);
        race(4, try_ten);
        EXPECT_EQ(tally_count(&accepted), 7);
        EXPECT_EQ(stats().rejected, 4 * 10 - 7);
        EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job, .key = "k"));
        EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE), RP_EALREADY);
        EXPECT_OK(TRY_SUBMIT(.fn = count_job, .key = "other"));
        submit_copies(pool, 1024 - 7 - 1, count_job, NULL);
        release_probes();
    }
}

Test(key_limits, a_job_in_backoff_counts_and_re_enters_a_full_key)
{
    OPEN_POOL(.workers = 1, .key_capacity = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .key = "k", .idempotent = true));
    AWAIT_START(0);
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(TRY_SUBMIT(.fn = count_job, .key = "k", .group = group));
    release_probes();
    AWAIT(stats().queued == 2);
    rp_group_cancel(group);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "k"), RP_EFULL);
    rp_pool_cancel(pool);
}

static rp_job keyed = {.fn = count_job, .key = "k"};

/* Probe 0 runs with the key, probe 1 fills it, and the call that is returned waits for it. */
static struct call *block_on_the_key(rp_token *fillers, size_t capacity)
{
    OPEN_POOL(.workers = 2, .capacity = capacity, .key_capacity = 1);
    start_holder(pool, 0, "k");
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .key = "k", .token = fillers));
    return call_start_blocked(submit_job, &keyed);
}

Test(key_limits, a_waiter_gets_in_when_a_job_of_its_key_starts_dies_or_is_discarded)
{
    for (unsigned way = 0; way < 3; way++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        struct call *blocked = block_on_the_key(token, 0);
        if (way == 0)
            gate_open(&probes[0].go);
        else
            way == 1 ? rp_token_cancel(token) : EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        EXPECT_OK(call_join(blocked));
        release_probes();
    }
}

Test(key_limits, a_close_or_its_own_token_releases_a_waiter)
{
    keyed.token = new_token(NULL, RP_FOREVER);
    for (unsigned by_token = 0; by_token < 2; by_token++) {
        struct call *blocked = block_on_the_key(NULL, 0);
        by_token ? rp_token_cancel(keyed.token) : rp_pool_close(pool);
        EXPECT_EQ(call_join(blocked), by_token ? RP_ECANCELED : RP_ECLOSED);
        release_probes();
    }
}

Test(key_limits, a_waiter_for_a_key_delays_nobody_else_however_long_it_waits)
{
    struct call *for_key = block_on_the_key(NULL, 2);
    hold_workers(1);
    sleep_until_ns(rp_in_ms(25).ns);
    submit_copies(pool, 1, count_job, NULL);
    struct call *for_room = call_start_blocked(submit_plain, NULL);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(call_join(for_room));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(TRY_SUBMIT(.fn = count_job, .key = "other"));
    release_probes();
    EXPECT_OK(call_join(for_key));
}

Test(key_limits, a_waiter_for_room_whose_key_has_filled_passes_the_slot_on)
{
    OPEN_POOL(.caller_driven = true, .capacity = 2, .key_capacity = 1);
    submit_copies(pool, 2, count_job, NULL);
    struct call *first = call_start_blocked(submit_job, &keyed),
                *second = call_start_blocked(submit_job, &keyed);
    struct call *plain = call_start_blocked(submit_plain, NULL);
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), 2);
    EXPECT_OK(call_join(plain));
    for (unsigned i = 0; i < 3; i++)
        EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(call_join(first));
    EXPECT_OK(call_join(second));
}

static int cancel_and_submit_again(rp_ctx *ctx, void *token)
{
    (void)ctx;
    if (tally_count(&probes[0].runs) == 0)
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "k", .token = token));
    rp_token_cancel(token);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k"));
    return 0;
}

Test(key_limits, the_only_worker_may_wait_for_the_room_of_a_cancelled_job)
{
    for (unsigned in_backoff = 0; in_backoff < 2; in_backoff++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1, .key_capacity = 1, .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS));
        if (in_backoff)
            EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .key = "k", .token = token, .idempotent = true));
        EXPECT_OK(rp_submit(pool, cancel_and_submit_again, token));
        EXPECT_SUCCEEDED(1);
        drain();
        EXPECT_EQ(tally_count(&probes[0].runs), in_backoff);
    }
}

static struct gate offers_may_end;

static int keep_offering(void *unused)
{
    (void)unused;
    while (!gate_is_open(&offers_may_end))
        TRY_SUBMIT(.fn = count_job, .key = "k");
    return RP_OK;
}

/* Returns false if the waiter took so long to get its room that this may have stopped being kept. */
static bool outrun_a_rival(void)
{
    OPEN_POOL(.workers = 1, .key_capacity = 1);
    offers_may_end = (struct gate){0};
    start_holder(pool, 0, "k");
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .key = "k"));
    struct call *waiter = call_start_blocked(submit_job, &(rp_job){PROBE(probe_succeeds, 2), .key = "k"});
    sleep_until_ns(now_ns() + 20 * NS_PER_MS);
    struct call *rival = call_start(keep_offering, NULL);
    int64_t freed_at = now_ns();
    gate_open(&probes[0].go);
    AWAIT_START(1);
    AWAIT(stats().submitted == 3);
    bool was_prompt = now_ns() - freed_at < 10 * NS_PER_MS;
    gate_open(&offers_may_end);
    EXPECT_OK(call_join(rival));
    release_probes();
    EXPECT_OK(call_join(waiter));
    EXPECT_SUCCEEDED(2);
    EXPECT(!was_prompt || probes[2].position == 3);
    return was_prompt;
}

Test(key_limits, a_newcomer_cannot_take_the_room_of_one_who_has_waited_long)
{
    while (!outrun_a_rival())
        continue;
}

Test(key_limits, waiters_for_a_key_get_in_in_order_of_arrival)
{
    rp_job jobs[5];
    struct call *waiters[COUNT_OF(jobs)];
    OPEN_POOL(.workers = 1, .key_capacity = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i] = (rp_job){TRACED('a' + i), .key = "k"};
        waiters[i] = call_start_blocked(submit_job, &jobs[i]);
    }
    release_workers();
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        EXPECT_OK(call_join(waiters[i]));
    drain();
    EXPECT_STR(trace(), "abcde");
}

/* A key covers every callback: those of a job that is discarded behind it never overlap its other jobs. */
#include "kinds.h"
#include "scenes.h"

KINDS_SUITE(key_endings);

/* ---- They wait for the key's running job ---- */

enum way {
    BY_TOKEN,
    BY_EXPIRY,
    BY_DISCARD,
    BY_STOP,
    BY_CANCEL,
    BY_DEADLINE,
    WAYS
};

/* Only the key guards these. */
static bool key_is_in_use;
static char endings[8];

static void use_key(void)
{
    EXPECT(!key_is_in_use);
    key_is_in_use = true;
}

static int hold_key(rp_ctx *ctx, void *unused)
{
    (void)unused;
    use_key();
    probe_holds(ctx, &probes[0]);
    key_is_in_use = false;
    return 0;
}

static void note_ending(void *letter, const rp_outcome *outcome)
{
    (void)outcome;
    use_key();
    endings[strlen(endings)] = (char)AS_NUMBER(letter);
    sleep_until_ns(now_ns() + NS_PER_MS / 10); /* long enough for another thread to overlap it, if it may */
    key_is_in_use = false;
}

#define NOTED(job, letter) .fn = (job), .arg = AS_ARG(letter), .done = note_ending, .key = "k"

static enum way way;
static enum pool_kind pool_kind;

static void discard(rp_token *token)
{
    if (way == BY_TOKEN)
        rp_token_cancel(token);
    else if (way == BY_DISCARD)
        EXPECT_GE(rp_pool_discard(pool, SIZE_MAX), 2);
    else if (way == BY_CANCEL)
        rp_pool_cancel(pool);
    else if (way != BY_EXPIRY)
        EXPECT_EQ((way == BY_STOP ? rp_pool_stop : rp_pool_shutdown)(pool, PAST), RP_ETIMEDOUT);
}

static bool discard_behind_a_running_job(int64_t window_ns)
{
    OPEN_POOL_AS(pool_kind, .workers = 3);
    memset(endings, 0, sizeof endings);
    EXPECT_OK(SUBMIT(NOTED(hold_key, 'h')));
    AWAIT_START(0);
    rp_token *token;
    EXPECT_OK(rp_token_create(&token, NULL, way == BY_EXPIRY ? rp_in_ns(window_ns) : RP_FOREVER));
    bool is_set_up = SUBMIT(NOTED(fail_job, 'd'), .token = token) == RP_OK &&
                     SUBMIT(NOTED(fail_job, 'd'), .token = token, .not_before = FAR) == RP_OK &&
                     SUBMIT(PROBE(probe_succeeds, 1), .token = token, .not_before = FAR) == RP_OK;
    discard(token);
    rp_token_release(token);
    if (is_set_up) {
        tally_await(&probes[1].endings, 1);
        await_quiet();
        EXPECT_EQ(tally_count(&reports), 1);
    }
    release_probes();
    drain();
    EXPECT(!is_set_up || strcmp(endings, "hdd") == 0);
    return is_set_up;
}

Test(key_endings, they_follow_the_running_job_one_at_a_time_however_they_were_discarded)
{
    for (way = 0; way < WAYS; way++)
        for (pool_kind = 0; pool_kind < POOL_KINDS; pool_kind++)
            WIDENING(discard_behind_a_running_job);
}

Test(key_endings, they_free_their_room_at_once_and_go_before_the_keys_live_jobs)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL_AS(kind, .workers = 3, .capacity = 2, .key_capacity = 2);
        memset(endings, 0, sizeof endings);
        EXPECT_OK(SUBMIT(NOTED(hold_key, 'h')));
        AWAIT_START(0);
        EXPECT_OK(SUBMIT(NOTED(count_job, 'a')));
        EXPECT_OK(SUBMIT(NOTED(fail_job, 'd'), .token = token));
        rp_token_cancel(token);
        EXPECT_OK(SUBMIT_BY(PATIENTLY, NOTED(count_job, 'b')));
        release_probes();
        drain();
        EXPECT_STR(endings, "hdab");
    }
}

Test(key_endings, no_more_than_a_capacity_of_them_give_up_their_room)
{
    OPEN_POOL(.workers = 2, .capacity = 4);
    start_holder(pool, 0, "k");
    while (TRY_SUBMIT(.fn = count_job, .key = "k") == RP_OK && stats().submitted < 100)
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(stats().submitted, 1 + 2 * 4);
    release_probes();
    drain();
    EXPECT_EQ(tally_count(&reports), 2 * 4);
    submit_copies(pool, 4, count_job, NULL);
}

Test(key_endings, they_wait_for_an_attempt_and_not_for_a_backoff)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(probe_holds_and_fails, 0), .key = "k", .idempotent = true,
                     .retry = RETRY(.max_attempts = 2, .delay_ns = FAR_NS)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k", .token = token, .not_before = FAR));
    rp_token_cancel(token);
    await_quiet();
    EXPECT_EQ(tally_count(&probes[1].endings), 0);
    release_probes();
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_OK(stop_pool(NULL));
}

Test(key_endings, with_a_higher_key_limit_they_wait_for_nothing)
{
    OPEN_POOL(.workers = 3, .key_limit = 2);
    start_holder(pool, 0, "k");
    start_holder(pool, 1, "k");
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k"));
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    release_probes();
}

static int wait_for_a_discarded_job(rp_ctx *ctx, void *group)
{
    (void)ctx;
    EXPECT_OK(SUBMIT(.name = "probe", .arg = &probes[0], .key = "k", .group = group));
    rp_group_cancel(group);
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(rp_unregister(pool, "probe", RP_FOREVER), RP_EDEADLK);
    EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
    EXPECT_EQ(tally_count(&probes[0].endings), 0);
    return 0;
}

Test(key_endings, the_holder_cannot_wait_for_them)
{
    for (KINDS_BEFORE(KIND_PAUSED)) {
        EXPECT_OK(REGISTER("probe", .fn = probe_succeeds, .done = probe_done));
        EXPECT_OK(SUBMIT(.fn = wait_for_a_discarded_job, .arg = new_group(NULL, 0), .key = "k"));
        if (kind == KIND_DRIVEN)
            EXPECT_EQ(rp_pool_run(pool, 2, RP_FOREVER), 1);
        EXPECT_DISCARDED(0, RP_ECANCELED);
        EXPECT_OK(rp_unregister(pool, "probe", PATIENTLY));
    }
}

/* ---- A holder that has not started waits for a discarded job's callbacks ---- */

/* Has probe 0 hold the key without having started, and probe 1 stay in its `done` behind that. */
static void bar_the_holder(rp_job holder)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    EXPECT_OK(submit_job(&holder));
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[1], .done = probe_done_and_hold, .key = "k",
                     .token = token));
    rp_token_cancel(token);
    EXPECT_DISCARDED(1, RP_ECANCELED);
}

#define BAR_THE_HOLDER(...) bar_the_holder((rp_job){PROBE(probe_succeeds, 0), .key = "k", __VA_ARGS__})

/* Lets the only worker go on to the holder, and past it. */
static void let_the_worker_pass(void)
{
    release_workers();
    EXPECT_OK(SUBMIT_BY(PATIENTLY, PROBE(probe_succeeds, 2)));
    EXPECT_SUCCEEDED(2);
    await_quiet();
    EXPECT_EQ(tally_count(&probes[0].runs), 0);
}

Test(key_endings, a_holder_starts_only_after_them_and_occupies_no_worker_meanwhile)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        hold_workers(1);
        BAR_THE_HOLDER();
        let_the_worker_pass();
        release_probes();
        EXPECT_SUCCEEDED(0);
        drain();
    }
}

enum place {
    IN_THE_RING,
    ON_A_TIMER,
    PASSED_OVER,
    PLACES
};

Test(key_endings, discard_counts_such_a_holder_once_and_it_never_runs)
{
    for (unsigned i = 0; i < 2 * PLACES; i++) {
        enum place place = i / 2;
        OPEN_POOL(.workers = 1, .timing = i % 2);
        hold_workers(1);
        BAR_THE_HOLDER(.not_before = place == ON_A_TIMER ? FAR : RP_FOREVER);
        if (place == PASSED_OVER)
            let_the_worker_pass();
        EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 1);
        EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 0);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .key = "k", .key_mode = RP_KEY_MERGE));
        EXPECT_EQ(tally_count(&probes[0].endings), 0);
        release_probes();
        drain();
        EXPECT_DISCARDED(0, RP_ECANCELED);
        EXPECT_SUCCEEDED(3);
    }
}

Test(key_endings, such_a_holder_frees_its_room_when_it_is_cancelled)
{
    for (unsigned is_passed_over = 0; is_passed_over < 2; is_passed_over++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1, .capacity = 2);
        hold_workers(1);
        BAR_THE_HOLDER(.token = token);
        if (is_passed_over)
            let_the_worker_pass();
        rp_token_cancel(token);
        release_workers();
        await_quiet();
        for (unsigned i = 0; i < 2; i++)
            EXPECT_OK(SUBMIT_BY(PATIENTLY, .fn = count_job, .key = "k"));
        EXPECT_EQ(tally_count(&probes[0].endings), 0);
        release_probes();
        EXPECT_DISCARDED(0, RP_ECANCELED);
        drain();
    }
}

Test(key_endings, discard_ends_its_jobs_though_a_dead_one_is_ahead_of_them)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = "k", .not_before = FAR));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k", .not_before = FAR, .token = token));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k"));
    rp_token_cancel(token);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 2);
    EXPECT_EQ(stats().discarded, 3);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_DISCARDED(i, RP_ECANCELED);
}

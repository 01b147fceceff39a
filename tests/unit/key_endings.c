/* A key covers every callback: those of a job that is discarded behind it never overlap its other jobs. */
#include "kinds.h"
#include "scenes.h"

KINDS_SUITE(key_endings);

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

/* A merge never loses work: the job that stands for a request outlives whatever the request would have. */
#include "kinds.h"
#include "scenes.h"

KINDS_SUITE(merges);

#define MERGE(...) TRY_SUBMIT(.key = "k", .key_mode = RP_KEY_MERGE, __VA_ARGS__)
#define MERGE_SOONEST(...) TRY_SUBMIT(.key = "k", .key_mode = RP_KEY_MERGE_SOONEST, __VA_ARGS__)

static void run_the_rest(void)
{
    EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
}

Test(merges, the_work_runs_though_the_first_requests_token_or_group_is_cancelled)
{
    for (unsigned by_group = 0; by_group < 2; by_group++) {
        for (EACH_KIND) {
            rp_token *token = new_token(NULL, RP_FOREVER);
            EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
            EXPECT_OK(MERGE(PROBE(probe_succeeds, 0), .token = by_group ? NULL : token,
                            .group = by_group ? new_group(token, 0) : NULL));
            EXPECT_OK(MERGE(PROBE(probe_succeeds, 1)));
            EXPECT_EQ(MERGE(.fn = fail_job), RP_EALREADY);
            rp_token_cancel(token);
            run_the_rest();
            EXPECT_DISCARDED(0, RP_ECANCELED);
            EXPECT_SUCCEEDED(1);
        }
    }
}

Test(merges, a_request_merges_exactly_if_it_has_the_waiting_jobs_token_and_group)
{
    rp_token *tokens[] = {NULL, new_token(NULL, RP_FOREVER), new_token(NULL, RP_FOREVER)};
    rp_group *groups[] = {NULL, new_group(NULL, 0), new_group(NULL, 0)};
    OPEN_POOL(.caller_driven = true);
    for (unsigned first = 0; first < 9; first++) {
        for (unsigned second = 0; second < 9; second++) {
            bool merges =
                (first % 3 == 0 || first % 3 == second % 3) && (first / 3 == 0 || first / 3 == second / 3);
            EXPECT_OK(MERGE(.fn = count_job, .token = tokens[first % 3], .group = groups[first / 3]));
            EXPECT_EQ(MERGE(.fn = count_job, .token = tokens[second % 3], .group = groups[second / 3]),
                      merges ? RP_EALREADY : RP_OK);
            EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), merges ? 1 : 2);
        }
    }
}

Test(merges, a_request_that_is_a_job_of_its_own_needs_room)
{
    for (unsigned by_key = 0; by_key < 2; by_key++) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1, .capacity = by_key ? 8 : 1, .key_capacity = by_key);
        hold_workers(1);
        EXPECT_OK(MERGE(.fn = count_job, .token = token));
        EXPECT_EQ(MERGE(.fn = count_job), RP_EFULL);
        rp_job job = {PROBE(probe_succeeds, 0), .key = "k", .key_mode = RP_KEY_MERGE};
        struct call *blocked = call_start_blocked(submit_job, &job);
        rp_token_cancel(token);
        EXPECT_OK(call_join(blocked));
        drain();
        EXPECT_SUCCEEDED(0);
    }
}

static int tell_deadline(rp_ctx *ctx, void *deadline)
{
    *(rp_deadline *)deadline = rp_ctx_deadline(ctx);
    return 0;
}

Test(merges, the_waiting_job_takes_the_later_expiry_and_none_is_the_latest)
{
    rp_deadline expiries[] = {FAR, rp_in_ns(2 * FAR_NS), RP_FOREVER}, seen;
    OPEN_POOL(.caller_driven = true);
    for (unsigned first = 0; first < 3; first++) {
        for (unsigned second = 0; second < 3; second++) {
            EXPECT_OK(MERGE(.fn = tell_deadline, .arg = &seen, .expires = expiries[first]));
            EXPECT_EQ(MERGE(.fn = fail_job, .expires = expiries[second]), RP_EALREADY);
            EXPECT_EQ(run_one(NULL), 1);
            EXPECT_EQ(seen.ns, expiries[first > second ? first : second].ns);
        }
    }
}

static enum place {
    IN_THE_RING,
    BEHIND_ITS_KEY,
    ON_A_TIMER, /* which is set for its expiry, as that comes before its start */
    PLACES
} place;

static bool outlive_the_first_expiry(int64_t window_ns, bool expires_later)
{
    OPEN_POOL(.workers = 1);
    start_holder(pool, 0, place == BEHIND_ITS_KEY ? "k" : NULL);
    rp_deadline first = rp_in_ns(window_ns), later = rp_in_ns(2 * window_ns);
    bool has_merged =
        MERGE(PROBE(probe_succeeds, 1), .expires = first,
              .not_before = place == ON_A_TIMER ? rp_in_ns(3 * window_ns) : RP_FOREVER) == RP_OK &&
        MERGE(.fn = count_job, .expires = expires_later ? later : RP_FOREVER) == RP_EALREADY &&
        SUBMIT(PROBE(probe_succeeds, 2), .expires = first) == RP_OK;
    if (has_merged) {
        EXPECT_DISCARDED(2, RP_ETIMEDOUT);
        if (expires_later && place != BEHIND_ITS_KEY)
            tally_await(&probes[1].endings, 1);
        else if (expires_later)
            sleep_until_ns(later.ns);
        EXPECT(!expires_later || now_ns() >= later.ns);
    }
    release_probes();
    if (has_merged)
        EXPECT_ENDING(1, expires_later ? RP_END_DISCARDED : RP_END_SUCCEEDED,
                      expires_later ? RP_ETIMEDOUT : 0, !expires_later);
    return has_merged;
}

static bool run_after_the_first_expiry(int64_t window_ns)
{
    return outlive_the_first_expiry(window_ns, false);
}

static bool expire_with_the_request(int64_t window_ns)
{
    return outlive_the_first_expiry(window_ns, true);
}

Test(merges, it_outlives_its_own_expiry_wherever_it_waits_but_not_the_requests)
{
    for (place = 0; place < PLACES; place++) {
        WIDENING(run_after_the_first_expiry);
        WIDENING(expire_with_the_request);
    }
}

Test(merges, an_urgent_request_of_its_own_still_hurries_the_jobs_ahead)
{
    for (EACH_KIND) {
        EXPECT_OK(MERGE(TRACED('a'), .not_before = FAR, .token = new_token(NULL, RP_FOREVER)));
        EXPECT_OK(MERGE(TRACED('b'), .not_before = FAR, .group = new_group(NULL, 0)));
        EXPECT_OK(MERGE_SOONEST(TRACED('c')));
        run_the_rest();
        EXPECT_STR(trace(), "abc");
    }
}

Test(merges, so_does_one_that_merges_into_such_a_request)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(MERGE(TRACED('a'), .not_before = FAR, .token = new_token(NULL, RP_FOREVER)));
    EXPECT_OK(MERGE_SOONEST(TRACED('b'), .not_before = FAR));
    EXPECT_EQ(rp_pool_run(pool, 2, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(MERGE_SOONEST(TRACED('c')), RP_EALREADY);
    run_the_rest();
    EXPECT_STR(trace(), "ab");
}

Test(merges, a_request_that_a_closed_pool_refuses_changes_nothing)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(MERGE(TRACED('a'), .not_before = FAR));
    rp_pool_close(pool);
    EXPECT_EQ(MERGE_SOONEST(TRACED('b')), RP_ECLOSED);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
}

Test(merges, a_blocked_request_merges_once_its_twin_has_got_in)
{
    for (unsigned by_key = 0; by_key < 2; by_key++) {
        rp_job twin = {.fn = count_job, .key = "k", .key_mode = RP_KEY_MERGE};
        struct call *twins[3];
        int sum = 0;
        OPEN_POOL(.workers = 1, .capacity = by_key ? 8 : 1, .key_capacity = by_key);
        hold_workers(1);
        EXPECT_OK(
            SUBMIT(PROBE(probe_holds, 0), .key = by_key ? "k" : NULL, .token = new_token(NULL, RP_FOREVER)));
        for (size_t i = 0; i < COUNT_OF(twins); i++)
            twins[i] = call_start_blocked(submit_job, &twin);
        release_workers();
        for (size_t i = 0; i < COUNT_OF(twins); i++)
            sum += call_join(twins[i]);
        EXPECT_EQ(sum, RP_OK + 2 * RP_EALREADY);
        release_probes();
        drain();
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

/* A deadline for starting, which no longer matters once the job has started. */
#include "later.h"

KINDS_SUITE(start_by);

#define MERGE(...) TRY_SUBMIT(.key = "k", .key_mode = RP_KEY_MERGE, __VA_ARGS__)

Test(start_by, one_that_has_passed_is_refused_and_one_far_off_runs)
{
    for (EACH_KIND) {
        EXPECT_EQ(SUBMIT(.fn = fail_job, .start_by = PAST), RP_ETIMEDOUT);
        EXPECT_EQ(TRY_SUBMIT(.fn = fail_job, .start_by = RP_NO_WAIT, .expires = FAR), RP_ETIMEDOUT);
        EXPECT_EQ(SUBMIT(.fn = fail_job, .start_by = FAR, .expires = PAST), RP_ETIMEDOUT);
        EXPECT_EQ(RUN_JOB(.fn = count_job, .start_by = FAR)->end, RP_END_SUCCEEDED);
    }
}

static enum pool_kind pool_kind;

static bool discard_in_every_place(int64_t window_ns)
{
    OPEN_POOL_AS(pool_kind, .workers = 1);
    start_holder(pool, 0, "k");
    rp_deadline limit = rp_in_ns(window_ns);
    rp_job jobs[] = {{PROBE(probe_succeeds, 1)},
                     {PROBE(probe_succeeds, 2), .key = "free"},
                     {PROBE(probe_succeeds, 3), .not_before = FAR, .expires = FAR},
                     {PROBE(probe_succeeds, 4), .every_ns = FAR_NS},
                     {PROBE(probe_succeeds, 5), .group = new_group(NULL, RP_ORDERED)},
                     {PROBE(probe_succeeds, 6), .key = "k"}};
    bool fits = true;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i].start_by = limit;
        fits &= submit_job(&jobs[i]) == RP_OK;
    }
    for (unsigned i = 1; fits && i <= 5; i++)
        EXPECT_DISCARDED(i, RP_ETIMEDOUT);
    EXPECT(!fits || now_ns() >= limit.ns);
    sleep_until_ns(limit.ns);
    release_probes();
    if (fits)
        EXPECT_DISCARDED(6, RP_ETIMEDOUT);
    return fits;
}

Test(start_by, a_late_job_is_discarded_wherever_it_waits_though_the_worker_is_stuck)
{
    for (pool_kind = 0; pool_kind < POOL_KINDS; pool_kind++)
        WIDENING(discard_in_every_place);
}

static int fail_batch(rp_ctx *ctx, void *const *args, int *results, size_t count)
{
    (void)ctx, (void)args;
    return results[count - 1] = JOB_ERROR;
}

static bool discard_while_others_are_awaited(int64_t window_ns)
{
    OPEN_POOL_AS(pool_kind, .workers = 1);
    hold_workers(1);
    rp_group *unfinished = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = unfinished));
    EXPECT_OK(rp_register(pool, "batch", &(rp_definition){.batch = fail_batch, .linger_ns = FAR_NS}));
    rp_deadline limit = rp_in_ns(window_ns);
    if (SUBMIT(PROBE(probe_succeeds, 0), AFTER(unfinished), .start_by = limit) != RP_OK ||
        SUBMIT(PROBE(NULL, 1), .name = "batch", .start_by = limit) != RP_OK)
        return false;
    EXPECT_DISCARDED(0, RP_ETIMEDOUT);
    EXPECT_DISCARDED(1, RP_ETIMEDOUT);
    return true;
}

Test(start_by, so_is_one_that_waits_for_a_group_or_lingers)
{
    for (pool_kind = 0; pool_kind < POOL_KINDS; pool_kind++)
        WIDENING(discard_while_others_are_awaited);
}

Test(start_by, it_ends_a_wait_for_room)
{
    OPEN_POOL(.workers = 1, .capacity = 2, .key_capacity = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_TIMES_OUT(SUBMIT(.fn = fail_job, .key = "k", .start_by = deadline));
    EXPECT_OK(submit_plain(NULL));
    EXPECT_TIMES_OUT(SUBMIT(.fn = fail_job, .start_by = deadline));
}

static bool stay_suspended_past_it(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    memset(suspensions, 0, sizeof suspensions);
    rp_deadline limit = rp_in_ns(window_ns);
    if (SUBMIT(PROBE(probe_suspends, 0), .start_by = limit) != RP_OK)
        return false;
    AWAIT(stats().suspended + stats().discarded == 1);
    if (stats().discarded)
        return false;
    sleep_until_ns(limit.ns);
    rp_resume(HANDLE(0), give_status);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(CANCELS(0), 0);
    return true;
}

Test(start_by, it_does_not_cancel_a_suspended_job)
{
    WIDENING(stay_suspended_past_it);
}

static rp_job outlasting;

/* It is still running at `start_by`, and then fails or succeeds until it has run three times. */
static int outlast(rp_ctx *ctx, void *probe)
{
    count_job(ctx, NULL);
    tally_add(&((struct probe *)probe)->runs);
    EXPECT_OK(rp_ctx_sleep(ctx, outlasting.start_by));
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT_EQ(rp_ctx_deadline(ctx).ns, outlasting.expires.ns);
    bool is_last = tally_count(&ran) == 3;
    return (outlasting.every_ns ? is_last : outlasting.retry && !is_last) ? JOB_ERROR : 0;
}

static bool start_in_time(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    outlasting.start_by = rp_in_ns(window_ns);
    if (submit_job(&outlasting) != RP_OK)
        return false;
    tally_await(&probes[0].endings, 1);
    return tally_count(&ran) > 0;
}

Test(start_by, it_cancels_no_attempt_retry_or_beat_of_a_job_that_has_started)
{
    for (unsigned form = 0; form < 4; form++) {
        const rp_job job = {PROBE(outlast, 0), .key = form % 2 ? "k" : NULL,
                            .expires = form / 2 ? FAR : RP_FOREVER};
        outlasting = job;
        WIDENING(start_in_time);
        EXPECT_SUCCEEDED(0);
        outlasting.idempotent = true;
        outlasting.retry = RETRY(.max_attempts = 3, .delay_ns = form % 2 * NS_PER_MS);
        WIDENING(start_in_time);
        EXPECT_ENDING(0, RP_END_SUCCEEDED, 0, 3);
        outlasting = (rp_job){PROBE(outlast, 0), .expires = job.expires, .every_ns = NS_PER_MS};
        WIDENING(start_in_time);
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

static bool run_into_the_expiry(int64_t window_ns)
{
    OPEN_POOL(.workers = 1);
    outlasting =
        (rp_job){PROBE(probe_sleeps, 0), .start_by = rp_in_ns(window_ns), .expires = rp_in_ns(2 * window_ns)};
    if (submit_job(&outlasting) != RP_OK)
        return false;
    tally_await(&probes[0].endings, 1);
    return tally_count(&ran) > 0;
}

Test(start_by, an_expiry_or_a_timeout_beside_it_still_cancels_the_attempt)
{
    WIDENING(run_into_the_expiry);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ETIMEDOUT, 1);
    EXPECT_GE(now_ns(), outlasting.expires.ns);
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 1), .start_by = FAR, .timeout_ns = NS_PER_MS));
    EXPECT_ENDING(1, RP_END_FAILED, RP_ETIMEDOUT, 1);
}

/* The limits of a waiting job and of a request, in windows from now; 0 is none. */
static struct merge_case {
    struct {
        unsigned start_by, expires;
    } asks[2];
    bool runs; /* after two windows */
    bool is_delayed;
} merging;

static bool merge_and_wait(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    int64_t now = now_ns();
    rp_deadline times[] = {RP_FOREVER, {now + window_ns}, {now + 2 * window_ns}, FAR};
    for (unsigned i = 0; i < 2; i++)
        if (MERGE(PROBE(probe_succeeds, i), .not_before = times[merging.is_delayed ? 2 : 0],
                  .start_by = times[merging.asks[i].start_by],
                  .expires = times[merging.asks[i].expires]) != (i ? RP_EALREADY : RP_OK))
            return false;
    sleep_until_ns(times[2].ns);
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT_EQ(probes[0].outcome.result, merging.runs ? 0 : RP_ETIMEDOUT);
    return true;
}

Test(start_by, a_merge_takes_the_later_of_each_limit_and_none_is_the_latest)
{
    const struct merge_case cases[] = {{{{1, 0}, {0, 0}}, .runs = true},  {{{0, 0}, {1, 0}}, .runs = true},
                                       {{{1, 0}, {3, 0}}, .runs = true},  {{{3, 0}, {1, 0}}, .runs = true},
                                       {{{1, 0}, {0, 1}}, .runs = true},  {{{0, 1}, {1, 0}}, .runs = true},
                                       {{{1, 0}, {1, 0}}, .runs = false}, {{{1, 1}, {3, 1}}, .runs = false},
                                       {{{1, 1}, {1, 3}}, .runs = false}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        merging = cases[i / 2];
        merging.is_delayed = i % 2;
        WIDENING(merge_and_wait);
    }
}

static int tell_deadline(rp_ctx *ctx, void *deadline)
{
    *(rp_deadline *)deadline = rp_ctx_deadline(ctx);
    return 0;
}

Test(start_by, a_merged_job_runs_under_the_later_expiry)
{
    rp_deadline soon = FAR, later = rp_in_ns(2 * FAR_NS), last = rp_in_ns(3 * FAR_NS), seen;
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(MERGE(.fn = tell_deadline, .arg = &seen, .start_by = soon, .expires = later));
    EXPECT_EQ(MERGE(.fn = fail_job, .start_by = soon, .expires = last), RP_EALREADY);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT_EQ(seen.ns, last.ns);
}

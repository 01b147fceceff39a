/* What a running job sees, and how each source of cancellation reaches it. */
#include "fixture.h"

SUITE(ctx);

static rp_token *token;
static rp_group *group;

static int inspect(rp_ctx *ctx, void *has_options)
{
    EXPECT(rp_ctx_pool(ctx) == pool);
    EXPECT(rp_ctx_token(ctx) == (has_options ? token : NULL));
    EXPECT(rp_ctx_group(ctx) == (has_options ? group : NULL));
    EXPECT(rp_ctx_data(ctx) == (has_options ? probes : NULL));
    EXPECT(rp_ctx_local(ctx) == NULL);
    EXPECT_EQ(rp_ctx_worker(ctx), (int)stats().workers - 1);
    EXPECT_EQ(rp_ctx_attempt(ctx), 1);
    EXPECT_EQ(rp_ctx_deadline(ctx).ns, RP_FOREVER.ns);
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT(!is_readable(rp_ctx_fd(ctx)));
    return count_job(ctx, NULL);
}

Test(ctx, shows_what_was_submitted_and_nothing_of_the_job_before)
{
    token = new_token(NULL, RP_FOREVER);
    group = new_group(NULL, 0);
    for (unsigned workers = 0; workers <= 1; workers++) {
        OPEN_POOL(.workers = workers, .caller_driven = !workers, .token = new_token(NULL, RP_FOREVER));
        EXPECT_OK(REGISTER("named", .fn = inspect, .data = probes));
        EXPECT_OK(SUBMIT(.name = "named", .arg = AS_ARG(true), .token = token, .group = group));
        EXPECT_OK(rp_submit(pool, inspect, NULL));
        EXPECT_OK(SUBMIT(.fn = inspect, .key = "k"));
        destroy_pool();
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

static int sleep_briefly(rp_ctx *ctx, void *probe)
{
    rp_deadline until = BRIEFLY;
    EXPECT_OK(rp_ctx_sleep(ctx, RP_NO_WAIT));
    EXPECT_OK(rp_ctx_sleep(ctx, PAST));
    EXPECT_OK(rp_ctx_sleep(ctx, until));
    EXPECT_GE(now_ns(), until.ns);
    return probe_succeeds(ctx, probe);
}

Test(ctx, sleep_lasts_until_its_time_and_close_does_not_end_it)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(sleep_briefly, 0)));
    EXPECT_OK(SUBMIT(PROBE(sleep_briefly, 1), .timeout_ns = INT64_MAX, .token = new_token(NULL, FAR)));
    rp_pool_close(pool);
    EXPECT_SUCCEEDED(0);
    EXPECT_SUCCEEDED(1);
}

static int note_deadline(rp_ctx *ctx, void *deadline)
{
    *(rp_deadline *)deadline = rp_ctx_deadline(ctx);
    return 0;
}

Test(ctx, deadline_is_the_earliest_that_applies)
{
    for (unsigned earliest = 0; earliest < 5; earliest++) {
        int64_t spans[] = {2 * FAR_NS, 3 * FAR_NS, 4 * FAR_NS, 5 * FAR_NS, 6 * FAR_NS}, began = now_ns();
        rp_deadline seen;
        spans[earliest] = FAR_NS;
        OPEN_POOL(.workers = 1, .token = new_token(NULL, rp_in_ns(spans[0])));
        EXPECT_OK(SUBMIT(.fn = note_deadline, .arg = &seen, .expires = rp_in_ns(spans[1]),
                         .timeout_ns = spans[2],
                         .token = new_token(new_token(NULL, rp_in_ns(spans[3])), RP_FOREVER),
                         .group = new_group(new_token(NULL, rp_in_ns(spans[4])), 0)));
        drain();
        EXPECT_IN(seen.ns - FAR_NS, began, now_ns());
    }
}

Test(ctx, a_plain_job_has_the_deadline_of_its_pool)
{
    rp_deadline limit = FAR, seen;
    OPEN_POOL(.workers = 1, .token = new_token(NULL, limit));
    EXPECT_OK(rp_submit(pool, note_deadline, &seen));
    drain();
    EXPECT_EQ(seen.ns, limit.ns);
}

static int probe_polls(rp_ctx *ctx, void *probe)
{
    int fd = rp_ctx_fd(ctx);
    probe_succeeds(ctx, probe);
    await_readable(AS_ARG(fd));
    EXPECT_EQ(rp_ctx_fd(ctx), fd);
    EXPECT(is_readable(fd));
    return rp_ctx_status(ctx);
}

/* Asks for the descriptor, and sleeps, only after the status has changed. */
static int probe_checks(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    AWAIT(rp_ctx_status(ctx) != RP_OK);
    await_readable(AS_ARG(rp_ctx_fd(ctx)));
    return rp_ctx_sleep(ctx, FAR);
}

static const rp_job_fn listeners[] = {probe_sleeps, probe_polls, probe_checks};

enum source {
    JOBS_TOKEN,
    JOBS_ANCESTOR,
    GROUPS_PARENT,
    POOLS_TOKEN,
    SOURCES
};

/* Submits each listener to a new pool, which `token` reaches by this route. False if any is refused. */
static bool submit_listeners(enum source source, rp_deadline expires, int64_t timeout_ns)
{
    OPEN_POOL(.workers = COUNT_OF(listeners), .token = source == POOLS_TOKEN ? token : NULL);
    rp_token *child;
    EXPECT_OK(rp_token_create(&child, source == JOBS_ANCESTOR ? token : NULL, RP_FOREVER));
    rp_group_release(group);
    EXPECT_OK(rp_group_create(&group, source == GROUPS_PARENT ? token : NULL, 0));
    bool accepted = true;
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        accepted &= SUBMIT(PROBE(listeners[i], i), .token = source == JOBS_TOKEN ? token : child,
                           .group = group, .expires = expires, .timeout_ns = timeout_ns) == RP_OK;
    rp_token_release(child);
    return accepted;
}

static void expect_listeners_heard(int status)
{
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        EXPECT_ENDING(i, RP_END_FAILED, status, 1);
    rp_group_release(group);
    group = NULL;
}

Test(ctx, a_cancelled_token_reaches_a_running_job_by_every_route)
{
    for (enum source source = 0; source < SOURCES; source++) {
        token = new_token(NULL, source % 2 ? FAR : RP_FOREVER);
        EXPECT(submit_listeners(source, RP_FOREVER, 0));
        tally_await(&ran, COUNT_OF(listeners));
        EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
        rp_token_cancel(token);
        expect_listeners_heard(RP_ECANCELED);
    }
}

Test(ctx, a_cancelled_group_or_pool_reaches_a_running_job)
{
    for (unsigned by_pool = 0; by_pool < 2; by_pool++) {
        EXPECT(submit_listeners(SOURCES, FAR, FAR_NS));
        tally_await(&ran, COUNT_OF(listeners));
        by_pool ? rp_pool_cancel(pool) : rp_group_cancel(group);
        expect_listeners_heard(RP_ECANCELED);
    }
}

Test(ctx, a_cancelled_pool_reaches_plain_jobs)
{
    OPEN_POOL(.workers = COUNT_OF(listeners));
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        EXPECT_OK(rp_submit(pool, listeners[i], &probes[i]));
    tally_await(&ran, COUNT_OF(listeners));
    rp_pool_cancel(pool);
    drain();
    EXPECT_EQ(tally_count(&reports), COUNT_OF(listeners));
}

Test(ctx, a_timeout_reaches_a_running_job_and_not_the_next)
{
    EXPECT(submit_listeners(SOURCES, RP_FOREVER, NS_PER_MS));
    expect_listeners_heard(RP_ETIMEDOUT);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_polls, 0), .timeout_ns = 1));
    EXPECT_OK(rp_submit(pool, inspect, NULL));
    tally_await(&ran, 2);
}

static rp_job_fn own_listener;

static bool outlast_own_shutdown(int64_t window_ns)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(SUBMIT(PROBE(own_listener, 0)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    EXPECT_EQ(rp_pool_shutdown(pool, rp_in_ns(window_ns)), RP_ETIMEDOUT);
    finish_discarding();
    EXPECT_DISCARDED(1, RP_ECANCELED);
    return tally_count(&ran) > 0;
}

Test(ctx, the_deadline_of_a_shutdown_reaches_the_job_that_it_runs_itself)
{
    for (size_t i = 0; i < COUNT_OF(listeners); i++) {
        own_listener = listeners[i];
        WIDENING(outlast_own_shutdown);
        EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    }
}

static enum source expiring;

static bool expire_while_running(int64_t window_ns)
{
    rp_deadline deadline = rp_in_ns(window_ns);
    token = new_token(NULL, deadline);
    bool accepted = submit_listeners(expiring, expiring == SOURCES ? deadline : RP_FOREVER, 0);
    drain();
    EXPECT_GE(now_ns(), deadline.ns);
    return accepted && stats().discarded == 0;
}

Test(ctx, an_expiry_reaches_a_running_job_by_every_route)
{
    for (expiring = 0; expiring <= SOURCES; expiring++) {
        WIDENING(expire_while_running);
        expect_listeners_heard(RP_ETIMEDOUT);
    }
}

Test(ctx, a_timeout_counts_from_the_start_of_the_attempt)
{
    rp_deadline seen;
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = note_deadline, .arg = &seen, .timeout_ns = NS_PER_MS));
    sleep_until_ns(BRIEFLY.ns);
    int64_t released = now_ns();
    drain();
    EXPECT_IN(seen.ns - NS_PER_MS, released, now_ns());
}

/* A drain refuses other threads at once, and accepts follow-ups from the jobs that it waits for. */
#include "kinds.h"
#include "scenes.h"

KINDS_SUITE(follow_ups);

/* Begins a shutdown on another thread, and returns once that waits. */
static struct call *begin_drain(void)
{
    return call_start_blocked(shut_down_pool, NULL);
}

/* Returns once the pool is closed. A batch of nothing from another thread says so, and changes nothing. */
static int await_closing(void *target)
{
    AWAIT(rp_submit_batch(target, count_job, NULL, 0, RP_NO_WAIT, NULL) == RP_ECLOSED);
    return RP_OK;
}

static void wait_for_the_drain(rp_ctx *ctx)
{
    call_join(call_start(await_closing, rp_ctx_pool(ctx)));
}

/* ---- Who may submit ---- */

enum {
    BRANCHES = 3,
    LEVELS = 4,
    TREE_JOBS = 1 + 3 + 9 + 27 + 81
};

static int grow_tree(rp_ctx *ctx, void *level)
{
    if (AS_NUMBER(level) == 0)
        wait_for_the_drain(ctx);
    for (unsigned i = 0; i < BRANCHES && AS_NUMBER(level) < LEVELS; i++)
        EXPECT_OK(rp_submit(rp_ctx_pool(ctx), grow_tree, AS_ARG(AS_NUMBER(level) + 1)));
    return count_job(ctx, NULL);
}

Test(follow_ups, a_whole_tree_runs_though_destroy_comes_straight_after_its_root)
{
    for (EACH_KIND) {
        if (kind == KIND_HANDOFF)
            continue; /* It has no room for a tree. */
        EXPECT_OK(rp_submit(pool, grow_tree, AS_ARG(0)));
        destroy_pool();
        EXPECT_EQ(tally_count(&ran), TREE_JOBS);
    }
}

static int extend_chain(rp_ctx *ctx, void *left)
{
    if (tally_add(&ran) == 1)
        wait_for_the_drain(ctx);
    return left ? rp_submit(rp_ctx_pool(ctx), extend_chain, AS_ARG(AS_NUMBER(left) - 1)) : 0;
}

Test(follow_ups, shutdown_returns_only_when_a_chain_has_ended_and_then_nothing_gets_in)
{
    for (EACH_KIND) {
        EXPECT_OK(rp_submit(pool, extend_chain, AS_ARG(200)));
        EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
        EXPECT_EQ(stats().succeeded, 201);
        EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
        drain();
    }
}

static int submit_each_way(rp_ctx *ctx, void *unused)
{
    rp_pool *own = rp_ctx_pool(ctx);
    size_t accepted;
    wait_for_the_drain(ctx);
    EXPECT_OK(rp_submit(own, count_job, unused));
    EXPECT_OK(rp_try_submit(own, count_job, NULL));
    EXPECT_OK(rp_submit_batch(own, count_job, (void *[2]){0}, 2, RP_FOREVER, &accepted));
    EXPECT_OK(rp_submit_batch(own, count_job, NULL, 0, RP_FOREVER, NULL));
    EXPECT_OK(rp_submit_named(own, "count", NULL));
    EXPECT_EQ(rp_submit_named(own, "unknown", NULL), RP_ENOENT);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "own", .not_before = PAST, .expires = FAR));
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "own", .key_mode = RP_KEY_MERGE), RP_EALREADY);
    EXPECT_EQ(SUBMIT(.fn = count_job, .expires = PAST), RP_ETIMEDOUT);
    EXPECT_OK(SUBMIT(PROBE(probe_fails, 0), .idempotent = true,
                     .retry = RETRY(.max_attempts = 2, .delay_ns = NS_PER_MS)));
    for (unsigned i = 0; i < 10; i++) /* These are enough alike to share a record. */
        EXPECT_OK(SUBMIT(.fn = count_job, .group = rp_ctx_group(ctx)));
    return 0;
}

Test(follow_ups, every_way_to_submit_works)
{
    for (EACH_KIND) {
        if (kind == KIND_HANDOFF)
            continue;
        EXPECT_OK(REGISTER("count", .fn = count_job));
        EXPECT_OK(SUBMIT(.fn = submit_each_way, .key = "own", .group = new_group(NULL, 0)));
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&ran), 18);
        EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 2);
        drain();
    }
}

static void follow_up_from_done(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    EXPECT_OK(submit_plain(NULL));
}

static void follow_up_from_observer(void *user, const rp_event *event)
{
    if (event->arg)
        EXPECT_OK(submit_plain(user));
}

static bool follow_up_from_should_retry(void *user, const rp_outcome *attempt)
{
    follow_up_from_done(user, attempt);
    return false;
}

static int follow_up_from_part(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    EXPECT_OK(submit_plain(NULL));
    return JOB_ERROR;
}

static int split_in_the_drain(rp_ctx *ctx, void *unused)
{
    wait_for_the_drain(ctx);
    return join_apart(ctx, follow_up_from_part, follow_up_from_part, unused);
}

Test(follow_ups, parts_and_every_callback_may_submit)
{
    rp_retry retry = {2, .should_retry = follow_up_from_should_retry};
    OPEN_POOL(.workers = 2, .report = follow_up_from_done, .observer = follow_up_from_observer);
    EXPECT_OK(rp_pool_pause(pool, RP_FOREVER)); /* so that the job starts in the drain */
    EXPECT_OK(SUBMIT(.fn = split_in_the_drain, .arg = &retry, .done = follow_up_from_done, .idempotent = true,
                     .retry = &retry));
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT_EQ(tally_count(&ran), 7);
}

Test(follow_ups, so_may_the_callback_of_a_job_that_is_cancelled_in_the_drain)
{
    for (EACH_KIND) {
        rp_token *token = new_token(NULL, RP_FOREVER);
        EXPECT_OK(SUBMIT(.fn = fail_job, .done = follow_up_from_done, .not_before = FAR, .token = token));
        struct call *drainer = begin_drain();
        rp_token_cancel(token);
        EXPECT_OK(call_join(drainer));
        EXPECT_EQ(stats().succeeded, 1);
    }
}

static int submit_from_elsewhere(rp_ctx *ctx, void *unused)
{
    (void)ctx;
    return submit_plain(unused);
}

Test(follow_ups, other_threads_and_other_pools_jobs_are_refused_at_once)
{
    for (EACH_KIND_WITH_WORKERS) {
        rp_pool *other;
        EXPECT_OK(rp_pool_create(&other, &(rp_config){.caller_driven = true}));
        hold_workers(1);
        struct call *drainer = begin_drain();
        EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
        EXPECT_EQ(SUBMIT(.fn = count_job, .key = "k"), RP_ECLOSED);
        EXPECT_EQ(rp_pool_call(pool, count_job, NULL), RP_ECLOSED);
        EXPECT_OK(SUBMIT_TO(other, .fn = submit_from_elsewhere, .arg = &probes[0], .done = probe_done));
        rp_pool_destroy(other);
        EXPECT_EQ(probes[0].outcome.result, RP_ECLOSED);
        release_workers();
        EXPECT_OK(call_join(drainer));
        EXPECT_EQ(tally_count(&ran), 0);
    }
}

static int hop(rp_ctx *ctx, void *pools)
{
    unsigned hops = tally_add(&ran);
    if (hops == 1)
        wait_for_the_drain(ctx);
    return hops < 3000 ? rp_submit(((rp_pool **)pools)[hops % 3], hop, pools) : 0;
}

Test(follow_ups, a_parents_drain_lets_them_pass_between_all_its_pools)
{
    OPEN_POOL(.workers = 2);
    rp_pool *pools[] = {pool, NEW_CHILD(.workers = 1), NEW_CHILD(.priority = 1)};
    EXPECT_OK(rp_submit(pools[2], hop, pools));
    EXPECT_OK(shut_down_pool(NULL));
    EXPECT_EQ(tally_count(&ran), 3000);
    EXPECT_EQ(tally_count(&reports), 0);
}

Test(follow_ups, a_childs_drain_takes_none_from_its_parent_or_sibling)
{
    rp_pool *parent = OPEN_CHILD_OF(3, .name = "child"), *sibling;
    EXPECT_OK(rp_pool_create(&sibling, &(rp_config){.parent = parent}));
    rp_pool *sources[] = {parent, sibling, pool};
    for (unsigned i = 0; i < 3; i++) {
        FOLLOW_UP(i, pool);
        START_SUBMITTER(sources[i], i);
    }
    struct call *drainer = begin_drain();
    for (unsigned i = 0; i < 3; i++)
        EXPECT_EQ(follow_up_result(i), sources[i] == pool ? RP_OK : RP_ECLOSED);
    EXPECT_OK(call_join(drainer));
    rp_pool_destroy(sibling);
}

/* ---- What they may submit ---- */

static int submit_for_later(rp_ctx *ctx, void *unused)
{
    wait_for_the_drain(ctx);
    EXPECT_EQ(SUBMIT(.fn = count_job, .not_before = FAR), RP_ECLOSED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = 1), RP_ECLOSED);
    EXPECT_EQ(SUBMIT(.name = "unknown", .not_before = FAR), RP_ECLOSED);
    return submit_plain(unused);
}

Test(follow_ups, one_that_is_delayed_or_periodic_is_refused_and_periodic_jobs_end)
{
    for (EACH_KIND) {
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .every_ns = FAR_NS, .not_before = FAR));
        EXPECT_OK(rp_submit(pool, submit_for_later, NULL));
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_DISCARDED(0, RP_ECANCELED);
        EXPECT_EQ(stats().succeeded, 2);
    }
}

/* ---- The bound ---- */

/* Both workers run probes that will submit, and the pool is full. */
static void open_full_pool(enum pool_kind kind, rp_deadline not_before)
{
    OPEN_POOL_AS(kind, .workers = 2, .capacity = 2);
    for (unsigned i = 0; i < 2; i++) {
        FOLLOW_UP(i, pool, .not_before = not_before);
        START_SUBMITTER(pool, i);
    }
    submit_copies(pool, 2, count_job, NULL);
}

Test(follow_ups, they_wait_for_room_and_give_up_only_in_a_deadlock)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        open_full_pool(kind, RP_FOREVER);
        struct call *drainer = begin_drain();
        EXPECT_FOLLOW_UP_BLOCKS(0);
        EXPECT_EQ(follow_up_result(1), RP_EDEADLK);
        EXPECT_OK(follow_up_result(0));
        EXPECT_OK(call_join(drainer));
        EXPECT_EQ(tally_count(&ran), 5);
    }
}

Test(follow_ups, a_job_that_was_blocked_stays_so_while_another_thread_is_released)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_deadline start = kind % 2 ? rp_in_ms(20) : RP_FOREVER;
        open_full_pool(kind, start);
        struct call *outsider = call_start_blocked(submit_plain, NULL);
        EXPECT_FOLLOW_UP_BLOCKS(0);
        sleep_until_ns(start.ns); /* Its start is no longer to come. */
        struct call *drainer = begin_drain();
        EXPECT_EQ(call_join(outsider), RP_ECLOSED);
        EXPECT_FOLLOW_UP_BLOCKS(0);
        EXPECT_EQ(rp_pool_discard(pool, 1), 1);
        EXPECT_OK(follow_up_result(0));
        EXPECT_OK(follow_up_result(1));
        EXPECT_OK(call_join(drainer));
    }
}

static int overfill(rp_ctx *ctx, void *unused)
{
    int fd = rp_pool_room_fd(pool);
    wait_for_the_drain(ctx);
    submit_copies(pool, 2, count_job, unused);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job));
    EXPECT(is_readable(fd));
    return 0;
}

Test(follow_ups, a_full_pool_refuses_them_and_its_descriptor_still_shows_that_it_is_closed)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .capacity = 2);
        EXPECT_OK(rp_submit(pool, overfill, NULL));
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(stats().succeeded, 3);
        EXPECT_EQ(stats().rejected, 2);
    }
}

/* ---- Ending them ---- */

enum refusal {
    BY_CLOSE,
    BY_STOP,
    BY_CANCEL,
    BY_DEADLINE,
    REFUSALS
};

static void refuse_follow_ups(enum refusal how)
{
    if (how == BY_CLOSE)
        rp_pool_close(pool);
    else if (how == BY_CANCEL)
        rp_pool_cancel(pool);
    else
        EXPECT_EQ((how == BY_STOP ? rp_pool_stop : rp_pool_shutdown)(pool, PAST), RP_ETIMEDOUT);
}

Test(follow_ups, close_stop_cancel_and_the_deadline_refuse_them_before_a_drain_or_during_it)
{
    for (unsigned i = 0; i < 2 * REFUSALS * POOL_KINDS; i++) {
        bool comes_first = i % 2;
        open_full_pool(i / 2 / REFUSALS, RP_FOREVER);
        EXPECT_FOLLOW_UP_BLOCKS(0);
        struct call *drainer = comes_first ? NULL : begin_drain();
        refuse_follow_ups(i / 2 % REFUSALS);
        EXPECT_EQ(follow_up_result(0), RP_ECLOSED);
        drainer = comes_first ? begin_drain() : drainer;
        EXPECT_EQ(follow_up_result(1), RP_ECLOSED);
        EXPECT_OK(call_join(drainer));
    }
}

static int go_on_for_ever(rp_ctx *ctx, void *closes)
{
    unsigned links = tally_add(&ran);
    if (links == 1)
        wait_for_the_drain(ctx);
    if (links == 100 && closes)
        rp_pool_close(rp_ctx_pool(ctx));
    return rp_submit(rp_ctx_pool(ctx), go_on_for_ever, closes);
}

Test(follow_ups, a_job_ends_an_endless_chain_in_a_destroy_by_closing)
{
    for (EACH_KIND) {
        EXPECT_OK(rp_submit(pool, go_on_for_ever, AS_ARG(true)));
        destroy_pool();
        EXPECT_EQ(tally_count(&ran), 100);
        EXPECT_EQ(tally_count(&reports), 1);
    }
}

Test(follow_ups, so_does_the_deadline_of_a_shutdown)
{
    for (EACH_KIND) {
        EXPECT_OK(rp_submit(pool, go_on_for_ever, NULL));
        EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&reports), 1);
    }
}

/* ---- Other threads that run jobs ---- */

static int run_until_closed(void *unused)
{
    int result;
    while ((result = run_one(unused)) >= 0)
        continue;
    return result;
}

Test(follow_ups, a_thread_in_run_stays_until_none_can_come)
{
    OPEN_POOL(.caller_driven = true);
    FOLLOW_UP(0, pool);
    struct call *first = call_start(run_one, NULL);
    START_SUBMITTER(pool, 0);
    struct call *second = call_start_blocked(run_until_closed, NULL), *drainer = begin_drain();
    await_quiet();
    EXPECT(!gate_is_open(&second->returned));
    EXPECT_OK(follow_up_result(0));
    EXPECT_EQ(call_join(first), 1);
    EXPECT_EQ(call_join(second), RP_ECLOSED);
    EXPECT_OK(call_join(drainer));
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(follow_ups, an_idle_pool_is_drained_though_the_deadline_has_passed)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(rp_pool_shutdown(pool, RP_NO_WAIT));
}

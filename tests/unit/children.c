/* Child pools: what is their own, what their parent's calls cover, and how a family ends. */
#include "scenes.h"

SUITE(children);

static rp_pool *child, *sibling;

static void open_family(unsigned workers)
{
    OPEN_POOL(.workers = workers);
    child = NEW_CHILD(0);
    sibling = NEW_CHILD(0);
}

static int make_local(void *user, unsigned index, void **local)
{
    (void)user;
    *local = &probes[index];
    return 0;
}

static int inspect(rp_ctx *ctx, void *arg)
{
    EXPECT(rp_ctx_pool(ctx) == child);
    EXPECT_IN(rp_ctx_worker(ctx), 0, 1);
    EXPECT(rp_ctx_local(ctx) == &probes[rp_ctx_worker(ctx)]);
    return meet_job(ctx, arg);
}

Test(children, their_jobs_run_on_the_parents_workers_and_count_as_their_own)
{
    OPEN_POOL(.workers = 2, .worker_init = make_local);
    child = NEW_CHILD(.workers = 5, .capacity = 7);
    EXPECT_OK(rp_submit(child, inspect, AS_ARG(2)));
    EXPECT_OK(SUBMIT_TO(child, .fn = inspect, .arg = AS_ARG(2), .key = "k"));
    drain();
    rp_stats own = stats_of(child);
    EXPECT_EQ(own.succeeded, 2);
    EXPECT_EQ(own.workers, 5);
    EXPECT_EQ(own.capacity, 7);
    EXPECT_EQ(own.threads, 0);
    EXPECT_EQ(stats().submitted + stats().started, 0);
    EXPECT_EQ(stats().threads, 2);
}

Test(children, a_family_shares_one_service_thread)
{
    pid_t ids[32];
    OPEN_POOL(.workers = 2);
    size_t before = threads_named("", ids, COUNT_OF(ids));
    for (unsigned i = 0; i < 4; i++)
        EXPECT_OK(SUBMIT_TO(NEW_CHILD(.token = new_token(NULL, FAR), .rate = 1000), PROBE(probe_sleeps, i),
                            .not_before = BRIEFLY, .timeout_ns = NS_PER_MS));
    drain();
    EXPECT_IN(threads_named("", ids, COUNT_OF(ids)), before, before + 1);
}

Test(children, each_has_its_own_bound_and_discards_only_its_own_jobs)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    rp_pool *family[] = {pool, NEW_CHILD(.capacity = 2),
                         NEW_CHILD(.capacity = 3, .capacity_counts_running = true)};
    hold_workers(1);
    for (unsigned i = 0; i < 3; i++) {
        submit_copies(family[i], i + 1, count_job, NULL);
        EXPECT_EQ(rp_try_submit(family[i], count_job, NULL), RP_EFULL);
    }
    for (unsigned i = 0; i < 3; i++) {
        EXPECT_EQ(rp_pool_size(family[i]), i + 1 + (i == 0));
        EXPECT_EQ(rp_pool_discard(family[i], SIZE_MAX), i + 1);
        EXPECT_EQ(stats_of(family[i]).rejected, 1);
    }
}

Test(children, each_has_its_own_keys_and_names)
{
    open_family(3);
    EXPECT_OK(REGISTER("named", .fn = fail_job));
    EXPECT_EQ(rp_submit_named(child, "named", NULL), RP_ENOENT);
    EXPECT_OK(rp_register(child, "named", &(rp_definition){.fn = meet_job}));
    EXPECT_OK(SUBMIT_TO(child, .name = "named", .arg = AS_ARG(3), .key = "k"));
    EXPECT_OK(SUBMIT_TO(sibling, .fn = meet_job, .arg = AS_ARG(3), .key = "k"));
    EXPECT_OK(SUBMIT(.fn = meet_job, .arg = AS_ARG(3), .key = "k"));
    EXPECT_OK(rp_unregister(child, "named", PATIENTLY));
    drain();
    EXPECT_EQ(tally_count(&reports), 0);
}

static void count_report(void *tally, const rp_outcome *outcome)
{
    (void)outcome;
    tally_add(tally);
}

static void count_event(void *tally, const rp_event *event)
{
    (void)event;
    tally_add(tally);
}

Test(children, each_has_its_own_retry_and_callbacks)
{
    static struct tally parents_calls, childs_calls;
    OPEN_POOL(.workers = 1, .retry = RETRY(.max_attempts = 5), .report = count_report,
              .observer = count_event, .user = &parents_calls);
    child = NEW_CHILD(.retry = RETRY(.max_attempts = 2, .delay_ns = 1000), .report = count_report,
                      .observer = count_event, .user = &childs_calls);
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_fails, 0), .idempotent = true));
    EXPECT_OK(SUBMIT_TO(NEW_CHILD(0), PROBE(probe_fails, 1), .idempotent = true));
    drain();
    EXPECT_ENDING(0, RP_END_FAILED, JOB_ERROR, 2);
    EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 1);
    EXPECT_EQ(tally_count(&childs_calls), 4 + 1);
    EXPECT_EQ(tally_count(&parents_calls), 0);
}

Test(children, run_takes_only_the_parents_own_jobs_and_is_invalid_on_a_child)
{
    open_family(1);
    hold_workers(1);
    submit_copies(child, 1, count_job, NULL);
    submit_copies(pool, 1, count_job, NULL);
    EXPECT_EQ(rp_pool_run(child, 1, RP_NO_WAIT), RP_EINVAL);
    EXPECT_EQ(rp_pool_fd(child), RP_EINVAL);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), 1);
    EXPECT_EQ(rp_pool_run(pool, 5, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(rp_pool_size(child), 1);
}

Test(children, a_wait_for_the_parent_covers_them_and_a_wait_for_one_covers_no_other)
{
    open_family(2);
    start_holder(child, 0, NULL);
    submit_copies(sibling, 3, count_job, NULL);
    EXPECT_OK(rp_pool_wait(sibling, PATIENTLY));
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    struct call *waiter = call_start_blocked(wait_for_pool, NULL);
    release_probes();
    EXPECT_OK(call_join(waiter));
    EXPECT_EQ(stats_of(child).completed, 1);
}

/* Some pool of the family is always busy, though each is mostly idle. */
static int pass_round(rp_ctx *ctx, void *left)
{
    rp_pool *family[] = {pool, child, sibling};
    count_job(ctx, NULL);
    return left ? rp_submit(family[AS_NUMBER(left) % 3], pass_round, AS_ARG(AS_NUMBER(left) - 1)) : 0;
}

Test(children, a_wait_for_the_parent_misses_no_job_that_passes_between_them)
{
    open_family(2);
    for (unsigned round = 1; round <= 20; round++) {
        EXPECT_OK(rp_submit(pool, pass_round, AS_ARG(99)));
        while (rp_pool_wait(pool, round % 2 ? RP_NO_WAIT : PATIENTLY) != RP_OK)
            continue;
        EXPECT_EQ(tally_count(&ran), round * 100);
    }
}

static void expect_own_waits_refused(void *unused, const rp_outcome *outcome)
{
    (void)unused, (void)outcome;
    for (unsigned i = 0; i < 2; i++) {
        EXPECT_EQ(rp_pool_wait(i ? pool : child, RP_FOREVER), RP_EDEADLK);
        EXPECT_EQ(rp_pool_shutdown(i ? pool : child, RP_FOREVER), RP_EDEADLK);
        EXPECT_EQ(rp_pool_stop(i ? pool : child, RP_FOREVER), RP_EDEADLK);
    }
}

static int wait_for_a_sibling(rp_ctx *ctx, void *unused)
{
    if (rp_ctx_pool(ctx) == child)
        expect_own_waits_refused(NULL, NULL);
    EXPECT_OK(rp_submit(sibling, count_job, unused));
    return rp_pool_wait(sibling, RP_FOREVER);
}

Test(children, a_job_may_wait_for_another_child_but_not_for_its_own_or_the_parent)
{
    open_family(2);
    EXPECT_OK(SUBMIT_TO(child, .fn = wait_for_a_sibling, .done = expect_own_waits_refused));
    drain();
    EXPECT_OK(rp_submit(pool, wait_for_a_sibling, NULL));
    drain();
    EXPECT_EQ(stats_of(sibling).succeeded + stats_of(child).succeeded + stats().succeeded, 4);
}

/* ---- Stopping ---- */

enum way {
    CLOSE,
    SHUT_DOWN,
    STOP,
    CANCEL,
    CANCEL_TOKEN,
    WAYS
};

static rp_pool *stopped;
static rp_token *stopped_token;

static int stop_by(void *way)
{
    switch (AS_NUMBER(way)) {
    case CLOSE:
        rp_pool_close(stopped);
        return RP_OK;
    case SHUT_DOWN:
        return rp_pool_shutdown(stopped, PATIENTLY);
    case STOP:
        return rp_pool_stop(stopped, PATIENTLY);
    case CANCEL:
        rp_pool_cancel(stopped);
        return RP_OK;
    default:
        rp_token_cancel(stopped_token);
        return RP_OK;
    }
}

static int submit_to_child(void *unused)
{
    return rp_submit(child, count_job, unused);
}

/* The child has one job running, one waiting and one submitter blocked. */
static void stop_a_busy_child(enum way way, bool through_parent)
{
    stopped_token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 2, .token = through_parent ? stopped_token : NULL);
    child = NEW_CHILD(.workers = 1, .capacity = 1, .token = through_parent ? NULL : stopped_token);
    sibling = NEW_CHILD(0);
    stopped = through_parent ? pool : child;
    start_holder(child, 0, NULL);
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_succeeds, 1)));
    struct call *blocked = call_start_blocked(submit_to_child, NULL);
    struct call *stopper = call_start(stop_by, AS_ARG(way));
    EXPECT_EQ(call_join(blocked), RP_ECLOSED);
    if (way >= STOP)
        EXPECT_DISCARDED(1, RP_ECANCELED);
    await_quiet();
    EXPECT_EQ(gate_is_open(&stopper->returned), way != SHUT_DOWN && way != STOP);
    release_probes();
    EXPECT_OK(call_join(stopper));
    EXPECT_ENDING(0, way >= CANCEL ? RP_END_FAILED : RP_END_SUCCEEDED, way >= CANCEL ? RP_ECANCELED : 0, 1);
    if (way < STOP)
        EXPECT_SUCCEEDED(1);
    EXPECT_EQ(rp_submit(sibling, count_job, NULL), through_parent ? RP_ECLOSED : RP_OK);
    EXPECT_EQ(submit_plain(NULL), through_parent ? RP_ECLOSED : RP_OK);
    drain();
    EXPECT_EQ(stats_of(sibling).failed + stats().failed, 0);
}

Test(children, every_way_to_stop_one_leaves_the_rest_of_the_family_alone)
{
    for (enum way way = 0; way < WAYS; way++)
        stop_a_busy_child(way, false);
}

Test(children, every_way_to_stop_the_parent_covers_them)
{
    for (enum way way = 0; way < WAYS; way++)
        stop_a_busy_child(way, true);
}

Test(children, the_deadline_of_the_parents_shutdown_cancels_their_jobs)
{
    open_family(1);
    EXPECT_OK(SUBMIT_TO(child, PROBE(probe_sleeps, 0)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT_TO(sibling, PROBE(probe_succeeds, 1), .not_before = FAR));
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    EXPECT_DISCARDED(1, RP_ECANCELED);
}

static bool expire_the_parent(int64_t window_ns)
{
    rp_deadline expiry = rp_in_ns(window_ns);
    rp_pool *own;
    OPEN_POOL(.workers = 1, .token = new_token(NULL, expiry));
    if (rp_pool_create(&own, &(rp_config){.parent = pool}) != RP_OK)
        return false;
    SUBMIT_TO(own, PROBE(probe_sleeps, 0));
    bool accepted = SUBMIT_TO(own, PROBE(probe_succeeds, 1), .not_before = FAR) == RP_OK;
    rp_pool_destroy(own);
    EXPECT_GE(now_ns(), expiry.ns);
    return accepted && tally_count(&ran) == 1;
}

Test(children, they_expire_with_the_parents_token)
{
    WIDENING(expire_the_parent);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ETIMEDOUT, 1);
    EXPECT_DISCARDED(1, RP_ETIMEDOUT);
}

/* ---- Birth and death ---- */

Test(children, a_closed_parent_has_no_more)
{
    OPEN_POOL(.workers = 1);
    rp_pool_close(pool);
    child = pool;
    EXPECT_EQ(rp_pool_create(&child, &(rp_config){.parent = pool}), RP_ECLOSED);
    EXPECT(child == NULL);
}

Test(children, the_limit_counts_the_living)
{
    static rp_pool *brood[RP_MAX_CHILDREN];
    OPEN_POOL(.workers = 2);
    rp_config config = {.parent = pool, .capacity = 1};
    for (size_t i = 0; i < COUNT_OF(brood); i++)
        EXPECT_OK(rp_pool_create(&brood[i], &config));
    EXPECT_EQ(rp_pool_create(&child, &config), RP_EINVAL);
    rp_pool_destroy(brood[7]);
    EXPECT_OK(rp_pool_create(&brood[7], &config));
    for (size_t i = 0; i < COUNT_OF(brood); i += 63)
        EXPECT_OK(rp_submit(brood[i], count_job, NULL));
    drain();
    EXPECT_EQ(tally_count(&ran), 1 + (RP_MAX_CHILDREN - 1) / 63);
    for (size_t i = 0; i < COUNT_OF(brood); i++)
        rp_pool_destroy(brood[i]);
}

/* The test destroys this child, which has three jobs to drain. */
static rp_pool *create_busy_child(void)
{
    rp_pool *own;
    EXPECT_OK(rp_pool_create(&own, &(rp_config){.parent = pool}));
    EXPECT_OK(rp_submit(own, count_job, NULL));
    EXPECT_OK(SUBMIT_TO(own, .fn = count_job, .key = "k", .not_before = rp_in_ns(100000)));
    EXPECT_OK(SUBMIT_TO(own, .fn = count_job, .key = "k"));
    return own;
}

Test(children, destroying_one_drains_it_and_waits_for_no_other_job)
{
    OPEN_POOL(.workers = 2);
    hold_workers(1);
    rp_pool_destroy(create_busy_child());
    EXPECT_EQ(tally_count(&ran), 3);
    EXPECT_OK(submit_plain(NULL));
    tally_await(&ran, 4);
}

static void use_a_closing_child(void)
{
    EXPECT_EQ(rp_submit(child, count_job, NULL), RP_ECLOSED);
    EXPECT_EQ(SUBMIT_TO(child, .fn = count_job, .not_before = FAR), RP_ECLOSED);
    EXPECT_EQ(rp_pool_resize(child, 1), RP_ECLOSED);
    EXPECT_OK(rp_pool_wait(child, PATIENTLY));
    EXPECT_EQ(rp_pool_running(child, NULL, 0), 0);
    EXPECT_GE(rp_prometheus(NULL, 0, &child, 1), 1);
    EXPECT_EQ(rp_pool_discard(child, 1), 0);
    rp_pool_set_rate(child, 1, 1);
    rp_pool_resume(child);
    EXPECT_OK(rp_pool_stop(child, PATIENTLY));
    EXPECT_OK(rp_pool_shutdown(child, PATIENTLY));
    EXPECT_EQ(rp_pool_pause(child, PATIENTLY), RP_ECLOSED);
    rp_pool_cancel(child);
    EXPECT_EQ(stats_of(child).succeeded, tally_count(&ran));
}

Test(children, one_that_outlives_its_parent_is_drained_closed_and_valid)
{
    OPEN_POOL(.workers = 2);
    child = create_busy_child();
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 3);
    use_a_closing_child();
    rp_pool_destroy(child);
}

static void destroy_parent_or_use_child(unsigned index)
{
    if (index == 0) {
        destroy_pool();
        return;
    }
    while (SUBMIT_TO(child, .fn = count_job, .not_before = rp_in_ns(20000)) == RP_OK)
        rp_pool_resize(child, index);
    use_a_closing_child();
}

Test(children, calls_on_one_may_race_the_parents_destroy)
{
    for (unsigned round = 0; round < 20; round++) {
        OPEN_POOL(.workers = 2);
        child = create_busy_child();
        race(3, destroy_parent_or_use_child);
        rp_pool_destroy(child);
    }
}

static void destroy_one(unsigned index)
{
    index == 0 ? destroy_pool() : rp_pool_destroy(index == 1 ? child : sibling);
}

Test(children, a_whole_family_may_be_destroyed_at_once)
{
    for (unsigned round = 0; round < 30; round++) {
        OPEN_POOL(.workers = 2);
        child = create_busy_child();
        sibling = create_busy_child();
        race(3, destroy_one);
        EXPECT_EQ(tally_count(&ran), 6);
    }
}

static void come_and_go(unsigned index)
{
    for (unsigned i = 0; i < 30; i++) {
        EXPECT_OK(submit_plain(NULL));
        index ? rp_pool_destroy(create_busy_child()) : EXPECT_OK(wait_for_pool(NULL));
    }
}

Test(children, they_come_and_go_while_the_parent_works)
{
    OPEN_POOL(.workers = 2);
    race(4, come_and_go);
    drain();
    EXPECT_EQ(tally_count(&ran), 30 * (4 + 3 * 3));
}

static void close_or_breed(unsigned index)
{
    if (index == 0) {
        rp_pool_close(pool);
        return;
    }
    int result = rp_pool_create(&child, &(rp_config){.parent = pool});
    EXPECT_EQ(result, child ? RP_OK : RP_ECLOSED);
}

Test(children, none_escapes_a_close_that_races_its_birth)
{
    for (unsigned round = 0; round < 30; round++) {
        OPEN_POOL(.workers = 1);
        race(2, close_or_breed);
        if (child)
            EXPECT_EQ(submit_to_child(NULL), RP_ECLOSED);
        rp_pool_destroy(child);
    }
}

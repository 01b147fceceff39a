/* Waiting, and the ways to stop: close, shutdown, stop, cancel, discard and destroy. */
#include "fixture.h"

SUITE(shutdown);

enum way {
    CLOSE,
    SHUTDOWN,
    STOP,
    CANCEL,
    TOKEN,
    WAYS
};

static rp_token *pool_token;

static void stop_by(unsigned way)
{
    switch (way % WAYS) {
    case CLOSE:
        rp_pool_close(pool);
        break;
    case SHUTDOWN:
        EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
        break;
    case STOP:
        EXPECT_OK(rp_pool_stop(pool, PATIENTLY));
        break;
    case CANCEL:
        rp_pool_cancel(pool);
        break;
    default:
        rp_token_cancel(pool_token);
    }
}

static int call_stop_by(void *way)
{
    stop_by(AS_NUMBER(way));
    return RP_OK;
}

/* One running job, and one waiting job of each kind, on probes 0 to 3. */
static void open_busy_pool(rp_job_fn running)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(running, 0), .key = "k"));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k"));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .not_before = FAR));
    EXPECT_OK(rp_submit(pool, count_job, NULL));
}

/* While the job runs, the one behind its key cannot end. */
static void expect_all_but_the_keyed_job_discarded(void)
{
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_DISCARDED(3, RP_ECANCELED);
    AWAIT(stats().discarded == 3);
    EXPECT_EQ(tally_count(&probes[2].endings), 0);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_ECLOSED);
}

static void expect_waiting_jobs_discarded(void)
{
    for (unsigned i = 1; i <= 3; i++)
        EXPECT_DISCARDED(i, RP_ECANCELED);
    AWAIT(stats().discarded == 4);
    EXPECT_EQ(tally_count(&ran), 1);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_ECLOSED);
}

Test(shutdown, wait_times_out_and_changes_nothing)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(rp_pool_wait(pool, RP_NO_WAIT));
    EXPECT_OK(rp_pool_wait(pool, PAST));
    hold_workers(1);
    EXPECT_EQ(rp_pool_wait(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    struct call *first = call_start_blocked(wait_for_pool, NULL);
    struct call *second = call_start_blocked(wait_for_pool, NULL);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    release_workers();
    EXPECT_OK(call_join(first));
    EXPECT_OK(call_join(second));
    EXPECT_EQ(stats().succeeded, 2);
}

Test(shutdown, close_refuses_every_submit_and_runs_what_was_accepted)
{
    size_t accepted = 1;
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    hold_workers(1);
    EXPECT_OK(rp_submit(pool, count_job, NULL));
    rp_pool_close(pool);
    EXPECT_EQ(rp_submit(pool, count_job, NULL), RP_ECLOSED);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_ECLOSED);
    EXPECT_EQ(rp_submit_named(pool, "named", NULL), RP_ECLOSED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .key = "k", .not_before = FAR), RP_ECLOSED);
    EXPECT_EQ(rp_submit_batch(pool, count_job, (void *[]){NULL}, 1, RP_FOREVER, &accepted), RP_ECLOSED);
    EXPECT_EQ(accepted, 0);
    drain();
    EXPECT_EQ(stats().succeeded, 2);
    EXPECT_EQ(stats().rejected, 0);
}

static int close_then_submit(rp_ctx *ctx, void *probe)
{
    rp_pool_close(pool);
    EXPECT_EQ(submit_plain(NULL), RP_ECLOSED);
    return probe_succeeds(ctx, probe);
}

Test(shutdown, a_closed_pool_refuses_its_own_jobs_children)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(close_then_submit, 0)));
    EXPECT_SUCCEEDED(0);
}

Test(shutdown, every_way_releases_blocked_submitters)
{
    for (unsigned way = 0; way < WAYS; way++) {
        pool_token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 1, .capacity = 1, .token = pool_token);
        hold_workers(1);
        EXPECT_OK(submit_plain(NULL));
        struct call *plain = call_start_blocked(submit_plain, NULL);
        rp_job job = {.fn = count_job, .key = "k", .token = new_token(NULL, FAR)};
        struct call *keyed = call_start_blocked(submit_job, &job);
        struct call *stopper = call_start(call_stop_by, AS_ARG(way));
        EXPECT_EQ(call_join(plain), RP_ECLOSED);
        EXPECT_EQ(call_join(keyed), RP_ECLOSED);
        release_workers();
        call_join(stopper);
    }
}

static int destroy(void *to_destroy)
{
    rp_pool_destroy(to_destroy);
    return RP_OK;
}

Test(shutdown, destroy_releases_blocked_calls_and_waits_for_them)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    hold_workers(1);
    EXPECT_OK(submit_plain(NULL));
    struct call *submitter = call_start_blocked(submit_plain, NULL);
    struct call *waiter = call_start_blocked(wait_for_pool, NULL);
    struct call *destroyer = call_start(destroy, pool);
    gate_wait(&submitter->returned);
    release_workers();
    call_join(destroyer);
    EXPECT_EQ(call_join(submitter), RP_ECLOSED);
    EXPECT_OK(call_join(waiter));
    EXPECT_EQ(tally_count(&ran), 1);
    pool = NULL;
}

Test(shutdown, shutdown_and_destroy_honour_delays_retries_and_keys)
{
    for (unsigned by_destroy = 0; by_destroy < 2; by_destroy++) {
        OPEN_POOL(.workers = 2, .retry = RETRY(.max_attempts = 3, .delay_ns = NS_PER_MS));
        rp_deadline start = BRIEFLY;
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = start));
        EXPECT_OK(SUBMIT(PROBE(probe_fails, 1), .idempotent = true, .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .key = "k"));
        if (by_destroy)
            destroy_pool();
        else
            EXPECT_OK(rp_pool_shutdown(pool, RP_FOREVER));
        EXPECT_EQ(tally_count(&ran), 5);
        EXPECT_GE(probes[0].started_ns, start.ns);
        EXPECT_ENDING(1, RP_END_FAILED, JOB_ERROR, 3);
    }
}

Test(shutdown, a_stuck_job_outlasts_the_deadline_and_the_pool_stays_valid)
{
    open_busy_pool(probe_holds);
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    expect_all_but_the_keyed_job_discarded();
    EXPECT_EQ(rp_pool_size(pool), 2);
    EXPECT_EQ(rp_pool_shutdown(pool, RP_NO_WAIT), RP_ETIMEDOUT);
    gate_open(&probes[0].go);
    EXPECT_OK(rp_pool_shutdown(pool, RP_FOREVER));
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    expect_waiting_jobs_discarded();
    EXPECT_OK(rp_pool_shutdown(pool, RP_NO_WAIT));
}

Test(shutdown, stop_discards_waiting_jobs_and_never_cancels_running_ones)
{
    open_busy_pool(probe_holds);
    EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
    expect_all_but_the_keyed_job_discarded();
    struct call *stopper = call_start_blocked(stop_pool, NULL);
    gate_open(&probes[0].go);
    EXPECT_OK(call_join(stopper));
    expect_waiting_jobs_discarded();
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(tally_count(&reports), 4);
}

Test(shutdown, cancel_does_not_wait_for_a_stuck_worker)
{
    open_busy_pool(probe_holds);
    rp_pool_cancel(pool);
    expect_all_but_the_keyed_job_discarded();
    gate_open(&probes[0].go);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    expect_waiting_jobs_discarded();
}

Test(shutdown, cancel_cuts_short_a_shutdown_in_progress)
{
    open_busy_pool(probe_sleeps);
    struct call *drainer = call_start_blocked(shut_down_pool, NULL);
    rp_pool_cancel(pool);
    EXPECT_OK(call_join(drainer));
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    expect_waiting_jobs_discarded();
}

Test(shutdown, a_worker_that_overtakes_a_stop_runs_no_plain_job)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[1], .done = probe_done_and_hold));
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(rp_submit(pool, count_job, NULL));
    struct call *stopper = call_start(stop_pool, NULL);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    gate_open(&probes[0].go);
    AWAIT(stats().completed == 4);
    gate_open(&probes[1].go);
    EXPECT_OK(call_join(stopper));
    EXPECT_EQ(tally_count(&ran), 1);
}

static int cancel_own_pool(rp_ctx *ctx, void *probe)
{
    probe_holds(ctx, probe);
    rp_pool_cancel(pool);
    return rp_ctx_status(ctx);
}

Test(shutdown, a_job_may_cancel_its_own_pool)
{
    open_busy_pool(cancel_own_pool);
    gate_open(&probes[0].go);
    EXPECT_ENDING(0, RP_END_FAILED, RP_ECANCELED, 1);
    expect_waiting_jobs_discarded();
}

static void cancel_again(void *user, const rp_outcome *outcome)
{
    static _Thread_local unsigned depth;
    (void)user, (void)outcome;
    EXPECT_IN(++depth, 1, 2);
    rp_pool_cancel(pool);
    depth--;
}

Test(shutdown, a_callback_that_cancels_the_pool_does_not_recurse_per_job)
{
    OPEN_POOL(.caller_driven = true, .report = cancel_again);
    for (unsigned i = 0; i < 100; i++)
        EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    EXPECT_EQ(stats().discarded, 100);
}

static struct gate may_exit;

static void exit_slowly(void *user, unsigned index, void *local)
{
    (void)user, (void)index, (void)local;
    gate_wait(&may_exit);
    tally_add(&ran);
}

Test(shutdown, ok_means_that_every_worker_exit_has_returned)
{
    OPEN_POOL(.workers = 3, .worker_exit = exit_slowly);
    EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    gate_open(&may_exit);
    EXPECT_OK(rp_pool_stop(pool, RP_FOREVER));
    EXPECT_EQ(tally_count(&ran), 3);
}

Test(shutdown, discard_drops_the_oldest_runnable_jobs_first_and_stays_open)
{
    OPEN_POOL(.workers = 1, .capacity = 4);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 0);
    hold_workers(1);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .not_before = FAR));
    for (unsigned i = 1; i <= 3; i++)
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, i)));
    struct call *blocked = call_start_blocked(submit_plain, NULL);
    EXPECT_EQ(rp_pool_discard(pool, 0), 0);
    EXPECT_EQ(rp_pool_discard(pool, 2), 2);
    EXPECT_EQ(tally_count(&reports), 2);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_OK(call_join(blocked));
    release_workers();
    EXPECT_SUCCEEDED(3);
    tally_await(&ran, 2);
    EXPECT_EQ(rp_pool_discard(pool, 5), 1);
    EXPECT_DISCARDED(0, RP_ECANCELED);
}

Test(shutdown, discard_reaches_jobs_behind_a_running_key)
{
    open_busy_pool(probe_holds);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 4);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), .key = "k"));
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_SUCCEEDED(4);
}

Test(shutdown, a_null_pool_is_invalid_or_ignored)
{
    rp_pool_destroy(NULL);
    rp_pool_close(NULL);
    rp_pool_cancel(NULL);
    EXPECT_EQ(rp_pool_discard(NULL, 1), 0);
    EXPECT_EQ(rp_pool_size(NULL), 0);
    EXPECT_EQ(stats().capacity, 0);
    EXPECT_EQ(rp_pool_wait(NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_pool_shutdown(NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_pool_stop(NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_pool_resize(NULL, 1), RP_EINVAL);
    EXPECT_EQ(rp_pool_run(NULL, 1, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_pool_fd(NULL), RP_EINVAL);
}

enum {
    SUBMITTERS = 4,
    ROUNDS = 12
};

static struct tally accepted;
static unsigned first_way, stop_after;

static int submit_some(unsigned index, unsigned turn)
{
    size_t count = 0;
    int result;
    if (index == 0)
        result = rp_submit_batch(pool, count_job, (void *[5]){0}, 5, RP_FOREVER, &count);
    else if (index == 1)
        result = submit_plain(NULL);
    else if (index == 2)
        result = SUBMIT(.fn = count_job, .key = turn % 2 ? "k" : NULL);
    else
        result = SUBMIT(.fn = count_job, .not_before = rp_in_ns(20000));
    for (count += index != 0 && result == RP_OK; count > 0; count--)
        tally_add(&accepted);
    return result;
}

static void submit_or_stop(unsigned index)
{
    if (index >= SUBMITTERS) {
        tally_await(&accepted, stop_after);
        stop_by(first_way + index - SUBMITTERS);
        stop_by(first_way + index - SUBMITTERS);
        return;
    }
    int result = RP_OK;
    for (unsigned turn = 0; result == RP_OK; turn++)
        result = submit_some(index, turn);
    EXPECT_EQ(result, RP_ECLOSED);
}

static void race_submits_against(enum way way, unsigned ways)
{
    first_way = way;
    for (unsigned round = 0; round < ROUNDS; round++) {
        pool_token = new_token(NULL, RP_FOREVER);
        OPEN_POOL(.workers = 2, .capacity = round % 2 ? 3 : 256, .capacity_counts_running = round % 3 == 0,
                  .token = pool_token);
        accepted = (struct tally){0};
        stop_after = round * 10;
        race(SUBMITTERS + ways, submit_or_stop);
        EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
        drain();
        EXPECT_EQ(stats().submitted, tally_count(&accepted));
        EXPECT_EQ(tally_count(&ran) + tally_count(&reports), tally_count(&accepted));
        if (way + ways <= STOP)
            EXPECT_EQ(tally_count(&reports), 0);
    }
}

Test(shutdown, submits_racing_close_are_refused_or_run)
{
    race_submits_against(CLOSE, 1);
}

Test(shutdown, submits_racing_shutdown_are_refused_or_run)
{
    race_submits_against(SHUTDOWN, 1);
}

Test(shutdown, submits_racing_stop_are_refused_or_end_once)
{
    race_submits_against(STOP, 1);
}

Test(shutdown, submits_racing_cancel_are_refused_or_end_once)
{
    race_submits_against(CANCEL, 1);
}

Test(shutdown, submits_racing_the_pools_token_are_refused_or_end_once)
{
    race_submits_against(TOKEN, 1);
}

Test(shutdown, all_ways_may_race_each_other)
{
    race_submits_against(CLOSE, 2 * WAYS);
}

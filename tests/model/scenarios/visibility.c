/*
 * One thread makes a change, and another looks for it. If the second sees it, all that the first did before
 * must be visible there. These check what a function promises to its caller, whether or not any caller in the
 * library would go wrong without it.
 */
#include "scenarios/library.h"

static struct edge_under_test {
    void (*change)(void);
    bool (*is_seen)(void);
    struct moment before;
} tested;

static void make_the_change(void)
{
    rp_sys_thread_index(); /* Claiming an index later would order the two threads by itself. */
    tested.before = this_moment();
    tested.change();
}

static void look_for_it(void)
{
    bool is_seen = tested.is_seen();
    SOMETIMES(is_seen);
    CHECK(!is_seen || has_happened(tested.before));
}

static void check_visible(void (*change)(void), bool (*is_seen)(void))
{
    tested = (struct edge_under_test){change, is_seen, {0}};
    run_together(make_the_change, look_for_it);
}

/* Tokens, latches, counts and descriptors */

static rp_token *token;

static void cancel(void)
{
    rp_token_cancel(token);
}

static bool is_cancelled(void)
{
    return rp_token_status(token) == RP_ECANCELED;
}

SCENARIO(visibility, cancel_reaches_whoever_sees_it, SMALL, WEAK)
{
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    check_visible(cancel, is_cancelled);
    rp_token_release(token);
}

static rp_latch latch;

static void open_latch(void)
{
    rp_latch_open(&latch);
}

static bool latch_is_open(void)
{
    return rp_latch_wait(&latch, RP_NO_WAIT) == RP_OK;
}

SCENARIO(visibility, opening_a_latch_reaches_its_waiter, SMALL, WEAK)
{
    CHECK(rp_latch_init(&latch) == RP_OK);
    check_visible(open_latch, latch_is_open);
}

static struct job_count count;

static void leave_the_count(void)
{
    count_leave(&count, 0, 1);
}

static bool count_is_zero(void)
{
    return count_jobs(&count) == 0;
}

SCENARIO(visibility, last_job_reaches_whoever_sees_its_count_at_zero, SMALL, WEAK)
{
    count = (struct job_count){0};
    count_enter(&count, 0);
    check_visible(leave_the_count, count_is_zero);
}

static word flag;

static void open_flag(void)
{
    CHECK(flag_open(&flag));
}

static bool flag_is_open(void)
{
    return flag_fd(&flag) >= 0;
}

SCENARIO(visibility, opening_a_descriptor_reaches_whoever_gets_its_number, SMALL, WEAK)
{
    check_visible(open_flag, flag_is_open);
    flag_close(&flag);
}

/* A thread's status */

static struct status status;

static void end_the_attempt(void)
{
    status_end(&status);
}

static bool nothing_is_active(void)
{
    struct statuses statuses = {.table = {(char *)&status, {sizeof status, 1, false}, .used = {1}}};
    return rp_statuses_count(&statuses, NULL, NULL) == 0;
}

SCENARIO(visibility, attempt_reaches_whoever_no_longer_counts_it, SMALL, WEAK)
{
    status = (struct status){.sequence = {1}};
    check_visible(end_the_attempt, nothing_is_active);
}

/* The queue of values */

static rp_queue *queue;
static char item;

static void finish_queue(void)
{
    rp_queue_finish(queue);
}

static bool queue_is_finished(void)
{
    switch (pick(4)) {
    case 0:
        return rp_queue_write(queue, &item, RP_NO_WAIT) == RP_EFINISHED;
    case 1:
        return rp_queue_read(queue, &item, RP_NO_WAIT) == RP_EFINISHED;
    case 2:
        return rp_queue_wait(queue, RP_NO_WAIT) == RP_OK;
    default:
        return rp_queue_get_state(queue) == RP_QUEUE_FINISHED;
    }
}

SCENARIO(visibility, finishing_a_queue_reaches_whoever_is_told, SMALL, WEAK)
{
    CHECK(rp_queue_create(&queue, sizeof item, 1) == RP_OK);
    check_visible(finish_queue, queue_is_finished);
    rp_queue_destroy(queue);
}

static void write_item(void)
{
    CHECK(rp_queue_write(queue, &item, RP_NO_WAIT) == RP_OK);
}

static bool queue_has_an_item(void)
{
    return rp_queue_size(queue) > 0;
}

SCENARIO(visibility, write_reaches_whoever_sees_the_size, SMALL, WEAK)
{
    CHECK(rp_queue_create(&queue, sizeof item, 1) == RP_OK);
    check_visible(write_item, queue_has_an_item);
    rp_queue_destroy(queue);
}

static void acknowledge(void)
{
    rp_queue_ack(queue);
}

static bool queue_is_done(void)
{
    return rp_queue_wait(queue, RP_NO_WAIT) == RP_OK;
}

SCENARIO(visibility, acknowledgement_reaches_the_wait, SMALL, WEAK)
{
    CHECK(rp_queue_create(&queue, sizeof item, 1) == RP_OK);
    write_item();
    CHECK(rp_queue_read(queue, &item, RP_NO_WAIT) == RP_OK);
    finish_queue();
    check_visible(acknowledge, queue_is_done);
    rp_queue_destroy(queue);
}

/* A pool */

static rp_pool *pool;
static struct member *member;
static struct lane *lane;

static void open_pool(rp_config config)
{
    config.capacity = 2;
    config.caller_driven = !config.workers && !config.parent;
    CHECK(rp_pool_create(&pool, &config) == RP_OK);
    member = &pool->member;
    lane = &member->lane;
    await_rest();
}

static void check_in_pool(void (*change)(void), bool (*is_seen)(void))
{
    check_visible(change, is_seen);
    rp_pool_destroy(pool);
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

static rp_stats stats_now(void)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    return stats;
}

static void count_something(void)
{
    struct lane_thread *thread = lane_enter(lane);
    struct counters *own = thread_counters(thread);
    word *counters[] = {&own->submitted, &own->started, &own->succeeded, &own->failed, &own->discarded,
                        &own->panics,    &own->retries, &own->rejected,  &own->merged};
    counter_add(counters[pick(sizeof counters / sizeof counters[0])], 1);
    lane_leave(thread);
}

static bool something_is_counted(void)
{
    rp_stats stats = stats_now();
    return stats.submitted + stats.completed + stats.panics + stats.retries + stats.rejected + stats.merged >
           0;
}

SCENARIO(visibility, what_a_counter_shows_has_happened, SMALL, WEAK)
{
    open_pool((rp_config){0});
    check_in_pool(count_something, something_is_counted);
}

static void time_a_job(void)
{
    struct lane_thread *thread = lane_enter(lane);
    histogram_add(&lane_histograms(lane, thread)->ran, pick(2) ? 1 : NS_PER_US);
    lane_leave(thread);
}

static bool a_job_is_timed(void)
{
    struct snapshot snapshot;
    rp_pool_snapshot(pool, &snapshot);
    return snapshot.ran.buckets[0] + snapshot.ran.sum_us + snapshot.ran.sum_spare_ns > 0;
}

SCENARIO(visibility, what_a_histogram_shows_has_happened, SMALL, WEAK)
{
    open_pool((rp_config){.timing = true});
    check_in_pool(time_a_job, a_job_is_timed);
}

static void submit(void)
{
    CHECK(rp_submit(pool, do_nothing, NULL) == RP_OK);
}

static bool ring_has_a_job(void)
{
    return !ring_is_empty(&lane->shards->ring);
}

SCENARIO(visibility, submit_reaches_whoever_sees_the_ring_occupied, SMALL, WEAK)
{
    open_pool((rp_config){0});
    check_in_pool(submit, ring_has_a_job);
}

static void run_a_job(void)
{
    CHECK(rp_pool_run(pool, 1, RP_NO_WAIT) == 1);
}

static bool job_has_gone(void)
{
    return pick(2) ? rp_lane_is_idle_at(lane, lane_finished(lane)) : rp_lane_counted_at_least(lane) == 0;
}

SCENARIO(visibility, taker_reaches_whoever_sees_the_job_gone, SMALL, WEAK)
{
    open_pool((rp_config){0});
    submit();
    check_in_pool(run_a_job, job_has_gone);
}

static void close_pool(void)
{
    rp_pool_close(pool);
}

static bool pool_is_closed(void)
{
    return pick(2) ? lane_is_sealed(lane) : sched_state(member->sched) & STATE_DRAINED;
}

SCENARIO(visibility, close_reaches_whoever_sees_the_pool_sealed_or_drained, SMALL, WEAK)
{
    open_pool((rp_config){0});
    check_in_pool(close_pool, pool_is_closed);
}

static bool has_ended(void)
{
    return rp_family_has_ended(member);
}

SCENARIO(visibility, close_reaches_whoever_sees_the_child_ended, MEDIUM, WEAK)
{
    open_pool((rp_config){.workers = 1});
    rp_pool *root = pool;
    open_pool((rp_config){.parent = root});
    check_in_pool(close_pool, has_ended);
    rp_pool_destroy(root);
}

static void halt(void)
{
    rp_family_abandon(member, true);
}

static bool has_halted(void)
{
    return member_has_halted(member);
}

SCENARIO(visibility, halt_reaches_whoever_skips_its_own, SMALL, WEAK)
{
    open_pool((rp_config){0});
    check_in_pool(halt, has_halted);
}

static void end_the_work(void)
{
    lane_add_outstanding(lane, -1);
}

static bool no_work_is_left(void)
{
    return !lane_has_abandoned_work(lane);
}

SCENARIO(visibility, outstanding_work_reaches_the_stop_that_finds_it_over, SMALL, WEAK)
{
    open_pool((rp_config){0});
    lane_add_outstanding(lane, 1);
    halt();
    check_in_pool(end_the_work, no_work_is_left);
}

static void pause_pool(void)
{
    CHECK(rp_pool_pause(pool, RP_FOREVER) == RP_OK);
}

static bool is_paused(void)
{
    return stats_now().paused;
}

SCENARIO(visibility, pause_reaches_whoever_sees_it_in_the_stats, MEDIUM, WEAK)
{
    open_pool((rp_config){.workers = 1});
    rp_pool *root = pool;
    if (pick(2))
        open_pool((rp_config){.parent = root});
    check_in_pool(pause_pool, is_paused);
    if (pool != root)
        rp_pool_destroy(root);
}

static void lower_the_limit(void)
{
    rp_lane_set_limit(lane, 1);
}

static bool limit_is_lower(void)
{
    return pick(2) ? lane_is_limited(lane) : rp_lane_level(lane).free == 1;
}

SCENARIO(visibility, lower_limit_reaches_whoever_sees_it, MEDIUM, WEAK)
{
    open_pool((rp_config){.workers = 1, .target_wait_ns = NS_PER_S});
    check_in_pool(lower_the_limit, limit_is_lower);
}

static rp_pending *pending;

static int suspend(rp_ctx *ctx, void *arg)
{
    (void)arg;
    CHECK((pending = rp_ctx_suspend(ctx, NULL)));
    return 0;
}

static void complete(void)
{
    rp_complete(pending, 0);
}

static bool has_resumed(void)
{
    return pick(2) ? lane_has_resumed(lane) : lane_suspended_resumed(lane) > 0;
}

SCENARIO(visibility, resume_reaches_whoever_sees_the_job_runnable, SMALL, WEAK)
{
    open_pool((rp_config){0});
    CHECK(rp_submit(pool, suspend, NULL) == RP_OK);
    run_a_job();
    check_in_pool(complete, has_resumed);
}

static bool is_suspended(void)
{
    return lane_suspended(lane) > 0;
}

SCENARIO(visibility, suspending_reaches_whoever_counts_the_job, SMALL, WEAK)
{
    open_pool((rp_config){0});
    CHECK(rp_submit(pool, suspend, NULL) == RP_OK);
    check_visible(run_a_job, is_suspended);
    complete();
    rp_pool_destroy(pool);
}

static bool has_a_cancelled_job(void)
{
    return lane_has_cancelled(lane);
}

SCENARIO(visibility, cancel_reaches_whoever_sees_the_dead_job, SMALL, WEAK)
{
    open_pool((rp_config){0});
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    rp_job job = {.fn = do_nothing, .token = token, .not_before = {NEVER - 1}};
    CHECK(rp_submit_job(pool, &job, RP_FOREVER) == RP_OK);
    check_in_pool(cancel, has_a_cancelled_job);
    rp_token_release(token);
}

static struct entry *retired;

static void retire_the_name(void)
{
    retired = rp_registry_retire(lane_registry(lane), "name");
}

static bool name_is_refused(void)
{
    struct entry *entry = rp_registry_enter(lane_registry(lane), "name", 0);
    if (entry)
        registry_leave(lane_registry(lane), entry, 0, 1);
    return !entry;
}

SCENARIO(visibility, retiring_a_name_reaches_whoever_is_refused_it, SMALL, WEAK)
{
    open_pool((rp_config){0});
    CHECK(rp_register(pool, "name", &(rp_definition){.fn = do_nothing}) == RP_OK);
    check_visible(retire_the_name, name_is_refused);
    CHECK(rp_registry_remove(lane_registry(lane), retired, NEVER) == RP_OK);
    rp_pool_destroy(pool);
}

static int split(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, do_nothing, arg, do_nothing, arg);
}

static void call_a_split(void)
{
    CHECK(rp_pool_call(pool, split, NULL) == 0);
}

static bool part_is_offered(void)
{
    return rp_parts_are_offered(member->sched);
}

SCENARIO(visibility, offer_reaches_whoever_sees_it, MEDIUM, WEAK)
{
    open_pool((rp_config){.workers = 1});
    call_a_split(); /* so that the deque is in use already */
    await_rest();
    check_in_pool(call_a_split, part_is_offered);
}

static struct sched growing;

static void stop_seeking(void)
{
    runner_note_seeking(&(struct runner){.sched = &growing, .idle.is_seeking = true}, false);
}

static bool nobody_seeks(void)
{
    return workers_seeking(&growing) == 0;
}

SCENARIO(visibility, take_reaches_the_growth_that_sees_the_worker_busy, SMALL, WEAK)
{
    growing = (struct sched){.max_workers = 2, .workers.seeking = {1}};
    check_visible(stop_seeking, nobody_seeks);
}

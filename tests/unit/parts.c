/* The parts of a split: their context, who helps with them, and what a waiting splitter may run. */
#include "kinds.h"

#include <unistd.h>

KINDS_SUITE(parts);

static _Thread_local int own_index = -1;

static int remember_index(void *user, unsigned index, void **local)
{
    (void)user;
    own_index = (int)index;
    *local = &own_index;
    return 0;
}

static rp_job submitted;
static rp_deadline job_deadline;

static int check_context(rp_ctx *ctx, void *arg)
{
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT_EQ(rp_ctx_deadline(ctx).ns, job_deadline.ns);
    EXPECT_EQ(rp_ctx_attempt(ctx), 2);
    EXPECT(rp_ctx_data(ctx) == &submitted && rp_ctx_pool(ctx) == pool);
    EXPECT(rp_ctx_group(ctx) == submitted.group && rp_ctx_token(ctx) == submitted.token);
    EXPECT_EQ(rp_ctx_worker(ctx), own_index);
    EXPECT(rp_ctx_local(ctx) == &own_index);
    return count_job(ctx, arg);
}

static int check_both_contexts(rp_ctx *ctx, void *arg)
{
    job_deadline = rp_ctx_deadline(ctx);
    return rp_ctx_attempt(ctx) == 1 ? JOB_ERROR : join_apart(ctx, check_context, check_context, arg);
}

Test(parts, have_the_jobs_context_and_their_own_threads_index_and_local)
{
    OPEN_POOL(.workers = 2, .worker_init = remember_index, .retry = RETRY(.max_attempts = 2));
    EXPECT_OK(REGISTER("named", .fn = check_both_contexts, .data = &submitted, .idempotent = true));
    submitted = (rp_job){.name = "named",
                         .token = new_token(NULL, FAR),
                         .group = new_group(NULL, 0),
                         .timeout_ns = FAR_NS / 2};
    EXPECT_OK(run_job(submitted)->result);
    EXPECT_EQ(tally_count(&ran), 2);
}

/* Runs the function at `fn` in both halves, on two threads. */
static int run_on_two_threads(rp_ctx *ctx, void *fn)
{
    return join_apart(ctx, *(rp_job_fn *)fn, *(rp_job_fn *)fn, NULL);
}

#define ON_TWO_THREADS(part)                      \
    .fn = run_on_two_threads, .arg = &(rp_job_fn) \
    {                                             \
        part                                      \
    }

static int sleep_until_cancelled(rp_ctx *ctx, void *arg)
{
    count_job(ctx, arg);
    return rp_ctx_sleep(ctx, RP_FOREVER);
}

Test(parts, wake_on_every_thread_when_the_job_is_cancelled_or_times_out)
{
    for (unsigned i = 0; i < 6; i++) {
        rp_job_fn wait = i % 2 ? poll_for_status : sleep_until_cancelled;
        rp_group *group = new_group(NULL, 0);
        OPEN_POOL(.workers = 2);
        rp_job job = {ON_TWO_THREADS(wait), .group = group, .timeout_ns = i < 4 ? 0 : 20 * NS_PER_MS};
        EXPECT_OK(submit_job(&job));
        tally_await(&ran, 2);
        await_quiet_workers();
        if (i < 2)
            rp_group_cancel(group);
        else if (i < 4)
            rp_pool_cancel(pool);
        drain();
        EXPECT_EQ(rp_group_result(group), i < 4 ? RP_ECANCELED : RP_ETIMEDOUT);
    }
}

static int wait_for_own_job(rp_ctx *ctx, void *arg)
{
    EXPECT_EQ(wait_for_pool(NULL), RP_EDEADLK);
    EXPECT_EQ(shut_down_pool(NULL), RP_EDEADLK);
    EXPECT_EQ(rp_group_wait(rp_ctx_group(ctx), RP_FOREVER), RP_EDEADLK);
    EXPECT_EQ(rp_unregister(pool, "named", RP_FOREVER), RP_EDEADLK);
    return count_job(ctx, arg);
}

Test(parts, cannot_wait_for_their_own_pool_group_or_name_on_any_thread)
{
    for (EACH_KIND_WITH_WORKERS) {
        EXPECT_OK(REGISTER("named", .fn = run_on_two_threads));
        RUN_JOB(.name = "named", .arg = &(rp_job_fn){wait_for_own_job}, .group = new_group(NULL, 0));
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

/* Gives an idle worker every chance to take the other half. */
static int stay_on_thread(rp_ctx *ctx, void *thread)
{
    EXPECT_EQ(gettid(), AS_NUMBER(thread));
    await_quiet_workers();
    return count_job(ctx, NULL);
}

static int split_alone(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_join(ctx, stay_on_thread, AS_ARG(gettid()), stay_on_thread, AS_ARG(gettid()));
}

Test(parts, get_no_help_while_the_pool_or_its_parent_is_paused)
{
    for (unsigned i = 0; i < 3; i++) {
        rp_pool *parent = i ? OPEN_CHILD_OF(2, .name = "child") : (OPEN_POOL(.workers = 2), NULL);
        EXPECT_OK(rp_pool_pause(i == 2 ? parent : pool, RP_FOREVER));
        EXPECT_OK(rp_pool_call(pool, split_alone, NULL));
        if (i < 2)
            EXPECT_OK(RUN_JOB(.fn = split_alone)->result);
    }
}

Test(parts, get_help_only_within_a_childs_limit)
{
    OPEN_CHILD_OF(3, .workers = 1);
    EXPECT_OK(RUN_JOB(.fn = split_alone)->result);
    OPEN_CHILD_OF(3, .workers = 2);
    EXPECT_OK(RUN_JOB(ON_TWO_THREADS(count_job))->result);
}

static int hold_elsewhere(rp_ctx *ctx, void *probe)
{
    return join_apart(ctx, do_nothing, probe_holds, probe);
}

Test(parts, use_a_place_of_the_child_that_they_help)
{
    OPEN_CHILD_OF(3, .workers = 2);
    EXPECT_OK(SUBMIT(PROBE(hold_elsewhere, 0)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    await_quiet_workers();
    EXPECT_EQ(tally_count(&ran), 1);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(1);
}

Test(parts, get_help_while_the_pool_drains_and_use_no_rate)
{
    OPEN_POOL(.workers = 2, .rate = 1e-3);
    EXPECT_OK(SUBMIT(PROBE(hold_elsewhere, 0)));
    rp_pool_close(pool);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
}

Test(parts, hold_up_a_pause_and_count_as_one_active_job)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(hold_elsewhere, 0)));
    AWAIT_START(0);
    EXPECT(stats().active == 1 && stats().queued == 0 && rp_pool_size(pool) == 1);
    EXPECT_TIMES_OUT(rp_pool_pause(pool, deadline));
    gate_open(&probes[0].go);
    EXPECT_OK(rp_pool_pause(pool, PATIENTLY));
}

static int free_the_worker(rp_ctx *ctx, void *arg)
{
    (void)arg;
    if (rp_ctx_worker(ctx) >= 0)
        return tally_count(&ran) == 3 ? 0 : JOB_ERROR;
    release_workers();
    tally_await(&ran, 3);
    return 0;
}

static int offer_behind_a_backlog(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, free_the_worker, arg, free_the_worker, arg);
}

Test(parts, come_after_jobs_for_a_worker_that_becomes_free)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(rp_pool_call(pool, offer_behind_a_backlog, NULL));
}

Test(parts, a_waiting_splitter_sleeps_and_runs_no_job_and_no_part_of_another_split)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(SUBMIT(PROBE(hold_elsewhere, 0)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    EXPECT_OK(rp_pool_call(pool, split_alone, NULL));
    EXPECT_EQ(tally_count(&probes[1].runs), 0);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(1);
}

static int hand_a_part_back(rp_ctx *ctx, void *arg)
{
    return join_apart(ctx, do_nothing, run_on_two_threads, arg);
}

Test(parts, a_waiting_splitter_helps_with_parts_split_off_from_its_own)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(RUN_JOB(.fn = hand_a_part_back, .arg = &(rp_job_fn){count_job})->result);
    EXPECT_EQ(tally_count(&ran), 2);
}

struct node {
    const struct node *parent;
    unsigned depth;
};

/* The innermost split that this thread is inside: whatever starts on the thread must descend from it. */
static _Thread_local const struct node *inside;

static int descend(rp_ctx *ctx, void *parent);

static int descend_in_range(rp_ctx *ctx, void *parent, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        descend(ctx, parent);
    return 0;
}

static int descend(rp_ctx *ctx, void *parent)
{
    const struct node *outer = inside, *ancestor = parent;
    struct node node = {.parent = parent, .depth = ancestor ? ancestor->depth + 1 : 0};
    while (ancestor && ancestor != outer)
        ancestor = ancestor->parent;
    EXPECT(ancestor == outer);
    inside = &node;
    if (node.depth == 2)
        EXPECT_OK(rp_parallel_for(pool, 4, 1, descend_in_range, &node));
    else if (node.depth < 5)
        EXPECT_OK(rp_join(ctx, descend, &node, descend, &node));
    else if (tally_add(&ran) % 32 == 0)
        sleep_until_ns(now_ns() + 1); /* This lets other threads steal, even on one CPU. */
    inside = outer;
    return 0;
}

static void split_many_trees(unsigned index)
{
    for (unsigned i = 0; i < 20; i++)
        EXPECT_OK(index == 0 ? RUN_JOB(.fn = descend)->result : rp_pool_call(pool, descend, NULL));
}

Test(parts, nothing_foreign_runs_under_a_split_however_many_overlap)
{
    for (EACH_KIND) {
        race(3, split_many_trees);
        EXPECT_EQ(tally_count(&ran), 3 * 20 * 64);
    }
}

static void split_or_resize(unsigned index)
{
    for (unsigned i = 0; i < 30; i++) {
        if (index == 0)
            EXPECT_OK(rp_pool_resize(pool, 1 + i % 4));
        else if (index == 1)
            EXPECT_OK(rp_submit(pool, descend, NULL));
        EXPECT_OK(rp_pool_call(pool, descend, NULL));
    }
}

Test(parts, all_run_while_workers_come_and_go)
{
    OPEN_POOL(.workers = 4);
    race(3, split_or_resize);
    drain();
    EXPECT_EQ(tally_count(&ran), 4 * 30 * 64);
}

/* Returns once every leaf under the root runs at the same time as the others. */
struct meeting {
    struct tally *arrived;
    unsigned leaves, all;
};

static int meet_in_a_tree(rp_ctx *ctx, void *arg)
{
    struct meeting *whole = arg, left = *whole, right = *whole;
    if (whole->leaves == 1) {
        tally_add(whole->arrived);
        tally_await(whole->arrived, whole->all);
        return 0;
    }
    right.leaves -= left.leaves /= 2;
    return rp_join(ctx, meet_in_a_tree, &left, meet_in_a_tree, &right);
}

static int meet_on_threads(rp_ctx *ctx, void *count)
{
    return meet_in_a_tree(ctx, &(struct meeting){&(struct tally){0}, AS_NUMBER(count), AS_NUMBER(count)});
}

Test(parts, no_offer_is_missed_by_workers_that_are_just_falling_asleep_or_taking_a_job)
{
    for (EACH_KIND_WITH_WORKERS) {
        for (unsigned i = 0; i < 100; i++) {
            if (i % 3 == 0)
                EXPECT_OK(submit_plain(NULL));
            EXPECT_OK(rp_pool_call(pool, meet_on_threads, AS_ARG(2 + i / 3 % KIND_WORKERS)));
        }
    }
}

static int meet_in_a_call(void *count)
{
    return rp_pool_call(pool, meet_on_threads, count);
}

Test(parts, an_offer_gets_an_idle_worker_once_a_pause_or_a_childs_limit_allows)
{
    for (unsigned way = 0; way < 4; way++) {
        rp_pool *parent = OPEN_CHILD_OF(2, .workers = 1);
        if (way < 2)
            EXPECT_OK(rp_pool_pause(way ? parent : pool, RP_FOREVER));
        else
            hold_workers(1);
        struct call *splitter = call_start_blocked(meet_in_a_call, AS_ARG(2));
        if (way < 2)
            rp_pool_resume(way ? parent : pool);
        else if (way == 2)
            release_workers();
        else
            EXPECT_OK(rp_pool_resize(pool, 2));
        EXPECT_OK(call_join(splitter));
    }
}

Test(parts, a_thread_in_rp_pool_run_helps_and_the_descriptor_stays_quiet)
{
    OPEN_POOL(.caller_driven = true);
    int fd = rp_pool_fd(pool);
    struct call *runner = call_start_blocked(run_one, NULL);
    EXPECT_OK(meet_in_a_call(AS_ARG(2)));
    EXPECT(!is_readable(fd));
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(call_join(runner), 1);
}

static int pause_the_pool(rp_ctx *ctx, void *arg)
{
    (void)arg;
    return rp_pool_pause(rp_ctx_pool(ctx), PATIENTLY);
}

static int pause_in_parts(rp_ctx *ctx, void *which)
{
    return join_apart(ctx, AS_NUMBER(which) & 1 ? pause_the_pool : do_nothing,
                      AS_NUMBER(which) & 2 ? pause_the_pool : do_nothing, NULL);
}

Test(parts, may_pause_their_own_pool_on_any_thread)
{
    for (unsigned which = 1; which <= 3; which++) {
        OPEN_POOL(.workers = 2);
        EXPECT_OK(RUN_JOB(.fn = pause_in_parts, .arg = AS_ARG(which))->result);
        EXPECT_OK(rp_pool_call(pool, do_nothing, NULL));
        rp_pool_resume(pool);
        EXPECT_OK(rp_pool_call(pool, pause_in_parts, AS_ARG(which)));
    }
}

static rp_job_fn at_the_bottom;

static int meet_far_down(rp_ctx *ctx, void *depth)
{
    if (depth)
        return rp_join(ctx, meet_far_down, AS_ARG(AS_NUMBER(depth) - 1), do_nothing, NULL);
    return join_apart(ctx, count_job, at_the_bottom, "boom");
}

Test(parts, are_offered_and_may_panic_however_deep_the_split)
{
    OPEN_POOL(.workers = 1);
    at_the_bottom = panic_with;
    EXPECT_EQ(rp_pool_call(pool, meet_far_down, AS_ARG(1000)), RP_EPANIC);
    at_the_bottom = count_job;
    EXPECT_OK(rp_pool_call(pool, meet_far_down, AS_ARG(1000)));
}

/* A group wait never hangs for want of a worker: the waiter runs its group's jobs, or gets RP_EDEADLK. */
#include "kinds.h"
#include "scenes.h"

#include <unistd.h>

KINDS_SUITE(own_jobs);

/* ---- A probe that waits ---- */

static struct wait {
    rp_group *group;
    rp_deadline deadline;
    pid_t thread; /* set once `began` is open */
    int result;   /* set once `returned` is open */
    struct gate began, returned;
} waits[COUNT_OF(probes)];

static void wait_as(struct probe *probe)
{
    struct wait *self = &waits[probe - probes];
    gate_wait(&probe->go);
    self->thread = gettid();
    gate_open(&self->began);
    self->result = rp_group_wait(self->group, self->deadline);
    gate_open(&self->returned);
}

static int probe_waits(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    wait_as(probe);
    return 0;
}

static rp_group *plan_wait(unsigned index, unsigned flags)
{
    waits[index] = (struct wait){.group = new_group(NULL, flags)};
    return waits[index].group;
}

/* Starts a job that, once it is let go, waits for the new group that this returns. */
#define START_WAITER(target, index, ...) \
    start_waiter(target, index, (rp_job){PROBE(probe_waits, index), __VA_ARGS__})

static rp_group *start_waiter(rp_pool *target, unsigned index, rp_job job)
{
    rp_group *group = plan_wait(index, 0);
    EXPECT_OK(rp_submit_job(target, &job, RP_FOREVER));
    AWAIT_START(index);
    return group;
}

static int wait_result(unsigned index)
{
    gate_open(&probes[index].go);
    gate_wait(&waits[index].returned);
    return waits[index].result;
}

static bool wait_blocks(unsigned index)
{
    gate_open(&probes[index].go);
    gate_wait(&waits[index].began);
    AWAIT(gate_is_open(&waits[index].returned) || thread_stays_asleep(waits[index].thread));
    return !gate_is_open(&waits[index].returned);
}

/* Fails unless it runs inside the wait of probe AS_NUMBER(index). */
static int run_in_wait(rp_ctx *ctx, void *index)
{
    struct wait *wait = &waits[AS_NUMBER(index)];
    EXPECT(gate_is_open(&wait->began) && !gate_is_open(&wait->returned) && wait->thread == gettid());
    EXPECT_GE(rp_ctx_worker(ctx), 0);
    return count_job(ctx, NULL);
}

#define IN_WAIT(index) .fn = run_in_wait, .arg = AS_ARG(index), .group = waits[index].group

/* ---- Jobs that wait for their children ---- */

/* Submits `count` copies of a job to the context's pool, and waits for them. */
static int fan_out(rp_ctx *ctx, unsigned count, rp_job job)
{
    EXPECT_OK(rp_group_create(&job.group, NULL, 0));
    for (unsigned i = 0; i < count; i++)
        EXPECT_OK(rp_submit_job(rp_ctx_pool(ctx), &job, RP_FOREVER));
    EXPECT_OK(rp_group_wait(job.group, RP_FOREVER));
    int result = rp_group_result(job.group);
    rp_group_release(job.group);
    return result;
}

static int meet_and_fan_out(rp_ctx *ctx, void *count)
{
    meet_job(ctx, count);
    return fan_out(ctx, 1, (rp_job){.fn = count_job});
}

Test(own_jobs, every_worker_submits_a_child_and_waits_for_it)
{
    for (EACH_BUFFERED_KIND) {
        unsigned workers = kind == KIND_GROWING ? 2 * KIND_WORKERS : KIND_WORKERS;
        submit_copies(pool, workers, meet_and_fan_out, AS_ARG(workers));
        drain();
        EXPECT_EQ(stats().succeeded, 2 * workers);
    }
}

static int branch(rp_ctx *ctx, void *depth)
{
    count_job(ctx, NULL);
    return depth ? fan_out(ctx, 2, (rp_job){.fn = branch, .arg = AS_ARG(AS_NUMBER(depth) - 1)}) : 0;
}

Test(own_jobs, a_tree_of_waits_finishes_and_so_it_does_in_a_drain)
{
    for (unsigned drains = 0; drains < 2; drains++) {
        for (EACH_BUFFERED_KIND) {
            EXPECT_OK(rp_submit(pool, branch, AS_ARG(8)));
            if (drains)
                destroy_pool();
            else
                drain();
            EXPECT_EQ(tally_count(&ran), 511);
        }
    }
}

static int descend(rp_ctx *ctx, void *depth)
{
    return depth ? fan_out(ctx, 1, (rp_job){.fn = descend, .arg = AS_ARG(AS_NUMBER(depth) - 1)}) : JOB_ERROR;
}

Test(own_jobs, waits_nest_deeply_on_one_worker)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(RUN_JOB(.fn = descend, .arg = AS_ARG(500))->result, JOB_ERROR);
}

enum {
    WIDE = UNDER_TSAN || UNDER_ASAN ? 10000 : 300000 /* a search of them all for each would take minutes */
};

static int fan_out_widely(rp_ctx *ctx, void *unused)
{
    return fan_out(ctx, WIDE, (rp_job){.fn = count_job, .arg = unused});
}

Test(own_jobs, a_wide_group_takes_no_longer_for_each_job)
{
    OPEN_POOL(.workers = 1, .capacity = WIDE);
    EXPECT_OK(RUN_JOB(.fn = fan_out_widely)->result);
    EXPECT_EQ(tally_count(&ran), WIDE);
}

/* ---- Which jobs, and when ---- */

Test(own_jobs, the_waiter_runs_them_in_order_and_no_others)
{
    for (enum pool_kind kind = 0; kind < ORDERED_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        rp_group *group = START_WAITER(pool, 0), *other = new_group(NULL, 0);
        EXPECT_OK(rp_submit(pool, trace_job, AS_ARG('x')));
        EXPECT_OK(SUBMIT(TRACED('a'), .group = group));
        EXPECT_OK(SUBMIT(TRACED('y'), .group = other));
        EXPECT_OK(SUBMIT(TRACED('b'), .group = group));
        EXPECT_OK(SUBMIT(IN_WAIT(0)));
        EXPECT_OK(rp_submit(pool, trace_job, AS_ARG('z')));
        EXPECT_OK(wait_result(0));
        drain();
        EXPECT_STR(trace(), "abxyz");
    }
}

Test(own_jobs, it_sleeps_while_another_worker_may_come_back)
{
    for (unsigned has_timed_wait = 0; has_timed_wait < 2; has_timed_wait++) {
        OPEN_POOL(.workers = 2);
        rp_group *group = START_WAITER(pool, 0), *other = START_WAITER(pool, 1);
        waits[1].deadline = FAR;
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group));
        EXPECT_OK(SUBMIT(.fn = count_job, .group = other));
        EXPECT(!has_timed_wait || wait_blocks(1));
        EXPECT(wait_blocks(0));
        await_quiet();
        EXPECT_EQ(tally_count(&ran), 2);
        rp_group_cancel(other);
        EXPECT_OK(wait_result(1));
        EXPECT_OK(wait_result(0));
        EXPECT_SUCCEEDED(2);
    }
}

Test(own_jobs, a_wait_with_a_deadline_runs_none)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = START_WAITER(pool, 0)));
    waits[0].deadline = rp_in_ms(10);
    EXPECT_EQ(wait_result(0), RP_ETIMEDOUT);
}

Test(own_jobs, it_begins_when_the_last_other_worker_blocks_in_a_submit)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2, .capacity = 2);
        START_WAITER(pool, 0);
        FOLLOW_UP(1, pool);
        START_SUBMITTER(pool, 1);
        EXPECT_OK(rp_submit(pool, count_job, NULL));
        EXPECT_OK(SUBMIT(IN_WAIT(0)));
        EXPECT(wait_blocks(0));
        EXPECT_OK(follow_up_result(1));
        EXPECT_OK(wait_result(0));
        drain();
    }
}

Test(own_jobs, it_begins_when_the_last_other_worker_leaves)
{
    OPEN_POOL(.workers = 1);
    START_WAITER(pool, 0);
    EXPECT_OK(rp_pool_resize(pool, 2));
    hold_workers(1);
    EXPECT_OK(SUBMIT(IN_WAIT(0)));
    EXPECT(wait_blocks(0));
    EXPECT_OK(rp_pool_resize(pool, 1));
    release_workers();
    EXPECT_OK(wait_result(0));
}

static int run_on_added_worker(rp_ctx *ctx, void *unused)
{
    (void)unused;
    return rp_ctx_worker(ctx) == 1 ? 0 : JOB_ERROR;
}

static int refuse_added_workers(void *user, unsigned index, void **local)
{
    (void)user, (void)local;
    return index > 0 ? JOB_ERROR : 0;
}

Test(own_jobs, a_pool_that_can_grow_does_so_instead)
{
    OPEN_POOL(.workers = 1, .max_workers = 2);
    rp_group *group = START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(.fn = run_on_added_worker, .group = group));
    EXPECT_OK(wait_result(0));
    EXPECT_OK(rp_group_result(group));
}

Test(own_jobs, one_whose_growth_fails_counts_as_full_grown)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1, .worker_init = refuse_added_workers);
    START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(IN_WAIT(0)));
    EXPECT_OK(wait_result(0));
}

Test(own_jobs, there_a_job_that_submits_to_its_full_pool_is_refused)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .capacity = 1, .worker_init = refuse_added_workers);
    FOLLOW_UP(0, pool);
    START_SUBMITTER(pool, 0);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(follow_up_result(0), RP_EDEADLK);
}

Test(own_jobs, it_runs_those_that_become_runnable_later)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        rp_group *group = START_WAITER(pool, 0);
        rp_token *token = new_token(NULL, RP_FOREVER);
        rp_deadline start = rp_in_ms(10);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group, .not_before = start));
        EXPECT_OK(SUBMIT(PROBE(probe_fails, 2), .group = group, .idempotent = true,
                         .retry = RETRY(.max_attempts = 3, .delay_ns = NS_PER_MS)));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = group, .not_before = FAR, .token = token));
        EXPECT(wait_blocks(0));
        EXPECT_SUCCEEDED(1);
        EXPECT_GE(probes[1].started_ns, start.ns);
        EXPECT_ENDING(2, RP_END_FAILED, JOB_ERROR, 3);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), .group = group));
        EXPECT_SUCCEEDED(4);
        rp_token_cancel(token);
        EXPECT_OK(wait_result(0));
    }
}

static int survive_its_children(rp_ctx *ctx, void *unused)
{
    rp_ctx_fail(ctx, 0, "the waiter's");
    EXPECT_OK(rp_join(ctx, do_nothing, unused, do_nothing, NULL));
    EXPECT_EQ(fan_out(ctx, 2, (rp_job){.fn = panic_with, .arg = "the child's"}), RP_EPANIC);
    EXPECT_EQ(fan_out(ctx, 1, (rp_job){.fn = poll_for_status, .timeout_ns = 1}), RP_ETIMEDOUT);
    EXPECT_OK(rp_ctx_status(ctx));
    return JOB_ERROR;
}

Test(own_jobs, each_has_an_attempt_of_its_own)
{
    OPEN_POOL(.workers = 1, .timing = true);
    const rp_outcome *outcome = RUN_JOB(.fn = survive_its_children);
    EXPECT_EQ(outcome->result, JOB_ERROR);
    EXPECT_STR(outcome->message, "the waiter's");
    EXPECT_EQ(stats().panics, 2);
    drain();
}

static void done_and_wait(void *probe, const rp_outcome *outcome)
{
    probe_done(probe, outcome);
    wait_as(probe);
}

static int wait_in_a_call(rp_ctx *ctx, void *probe)
{
    return rp_pool_call(rp_ctx_pool(ctx), probe_waits, probe);
}

Test(own_jobs, a_worker_does_it_in_a_callback_or_a_call_too)
{
    const rp_job jobs[] = {{.fn = probe_holds, .arg = &probes[0], .done = done_and_wait},
                           {.fn = wait_in_a_call, .arg = &probes[0]}};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        OPEN_POOL(.workers = 1);
        plan_wait(0, 0);
        EXPECT_OK(rp_submit_job(pool, &jobs[i], RP_FOREVER));
        AWAIT_START(0);
        EXPECT_OK(SUBMIT(IN_WAIT(0)));
        EXPECT_OK(wait_result(0));
    }
}

/* ---- What it obeys ---- */

Test(own_jobs, it_obeys_a_pause_which_cannot_wait_for_it)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        for (unsigned workers = 1; workers <= 2; workers++) {
            OPEN_POOL_AS(kind, .workers = workers);
            rp_group *group = START_WAITER(pool, 0);
            EXPECT_EQ(rp_pool_pause(pool, RP_NO_WAIT), RP_ETIMEDOUT);
            EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
            EXPECT(wait_blocks(0));
            EXPECT_EQ(rp_pool_pause(pool, RP_FOREVER), RP_EDEADLK);
            EXPECT(wait_blocks(0));
            EXPECT_EQ(tally_count(&ran), 1);
            rp_pool_resume(pool);
            EXPECT_OK(wait_result(0));
        }
    }
}

Test(own_jobs, it_obeys_a_rate_and_sees_it_lifted)
{
    for (enum pool_kind kind = 0; kind <= CHILD_POOL; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .rate = HOURLY, .burst = 3);
        START_WAITER(pool, 0);
        for (unsigned i = 0; i < 5; i++)
            EXPECT_OK(SUBMIT(IN_WAIT(0)));
        EXPECT(wait_blocks(0));
        EXPECT_RAN_ONLY(3);
        EXPECT_OK(rp_pool_set_rate(pool, 0, 0));
        EXPECT_OK(wait_result(0));
    }
}

Test(own_jobs, it_obeys_keys_and_an_ordered_group)
{
    OPEN_POOL(.workers = 1);
    rp_group *group = START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(TRACED('a'), .group = group, .key = "k", .not_before = BRIEFLY));
    EXPECT_OK(SUBMIT(TRACED('b'), .group = group, .key = "k"));
    EXPECT_OK(SUBMIT(TRACED('c'), .group = group, .key = "k"));
    EXPECT_OK(wait_result(0));
    EXPECT_STR(trace(), "abc");

    START_WAITER(pool, 1);
    group = plan_wait(1, RP_ORDERED);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 2), .group = group, .not_before = BRIEFLY));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .group = group));
    gate_open(&probes[1].go);
    AWAIT_START(2);
    EXPECT_EQ(tally_count(&probes[3].endings), 0);
    gate_open(&probes[2].go);
    EXPECT_OK(wait_result(1));
    EXPECT_SUCCEEDED(3);
}

Test(own_jobs, it_lends_its_place_under_a_childs_limit_though_workers_idle)
{
    OPEN_CHILD_OF(3, .workers = 1);
    START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1)));
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(IN_WAIT(0)));
    EXPECT_OK(wait_result(0));
    EXPECT_SUCCEEDED(1);
    EXPECT_EQ(probes[1].position, 5);
}

Test(own_jobs, it_takes_a_free_place_in_another_child_and_never_a_held_one)
{
    OPEN_POOL(.workers = 2);
    rp_pool *limited = NEW_CHILD(.workers = 1), *other = NEW_CHILD(.workers = 1);
    rp_token *token = new_token(NULL, RP_FOREVER);
    START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = START_WAITER(limited, 1), .not_before = FAR, .token = token));
    EXPECT_OK(SUBMIT_TO(limited, PROBE(probe_succeeds, 2), .group = waits[0].group));
    EXPECT_OK(SUBMIT_TO(other, IN_WAIT(0)));
    EXPECT(wait_blocks(1));
    EXPECT(wait_blocks(0));
    EXPECT_RAN_ONLY(3);
    rp_token_cancel(token);
    EXPECT_OK(wait_result(0));
    EXPECT_SUCCEEDED(2);
}

/* ---- Who never does it ---- */

static int wait_for_group(void *group)
{
    return rp_group_wait(group, RP_FOREVER);
}

Test(own_jobs, a_thread_outside_the_pool_only_sleeps)
{
    OPEN_POOL(.workers = 1);
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_group *group = new_group(NULL, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = START_WAITER(pool, 0), .not_before = FAR, .token = token));
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    EXPECT(wait_blocks(0));
    struct call *outsider = call_start_blocked(wait_for_group, group);
    EXPECT_RAN_ONLY(1);
    rp_token_cancel(token);
    EXPECT_OK(call_join(outsider));
}

static int wait_in_a_part(rp_ctx *ctx, void *probe)
{
    return rp_join(ctx, probe_waits, probe, do_nothing, NULL);
}

Test(own_jobs, a_part_is_refused_instead)
{
    OPEN_POOL(.workers = 1);
    rp_group *group = plan_wait(0, 0);
    EXPECT_OK(rp_submit(pool, wait_in_a_part, &probes[0]));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    EXPECT_EQ(wait_result(0), RP_EDEADLK);
    EXPECT_OK(rp_group_wait(group, PATIENTLY));
}

Test(own_jobs, so_is_a_callers_job_unless_another_thread_runs_the_pool)
{
    for (unsigned has_other = 0; has_other < 2; has_other++) {
        OPEN_POOL(.caller_driven = true);
        struct call *first = call_start(run_one, NULL), *second = NULL;
        rp_group *group = START_WAITER(pool, 0);
        if (has_other) {
            second = call_start(run_one, NULL);
            start_holder(pool, 1, NULL);
        }
        EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
        EXPECT_EQ(wait_blocks(0), has_other);
        gate_open(&probes[1].go); /* The other thread then leaves without having run the job. */
        EXPECT_EQ(wait_result(0), RP_EDEADLK);
        EXPECT_EQ(call_join(first), 1);
        EXPECT(!second || call_join(second) == 1);
        EXPECT_EQ(tally_count(&ran), 1 + has_other);
    }
}

static int cancel_children_and_wait(rp_ctx *ctx, void *is_key_taken)
{
    (void)ctx;
    rp_token *token = new_token(NULL, RP_FOREVER);
    rp_group *group = new_group(token, 0);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k", .group = is_key_taken ? NULL : group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .key = is_key_taken ? "k" : NULL, .token = token,
                     .not_before = FAR));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group, .key = "k"));
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), RP_EDEADLK);
    rp_token_cancel(token);
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), is_key_taken ? RP_EDEADLK : RP_OK);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_EQ(tally_count(&probes[0].endings) + tally_count(&ran), 0);
    return 0;
}

static int cancel_children_in_a_part(rp_ctx *ctx, void *is_key_taken)
{
    return rp_join(ctx, cancel_children_and_wait, is_key_taken, do_nothing, NULL);
}

/* Nobody else would. It leaves other dead jobs alone, even if one of them has the key that its own need. */
Test(own_jobs, a_callers_job_ends_the_jobs_that_it_has_cancelled)
{
    for (unsigned i = 0; i < 4; i++) {
        OPEN_POOL(.caller_driven = true);
        EXPECT_OK(
            rp_submit(pool, i / 2 ? cancel_children_in_a_part : cancel_children_and_wait, AS_ARG(i % 2)));
        EXPECT_EQ(run_one(NULL), 1);
        destroy_pool();
        EXPECT_DISCARDED(0, RP_ECANCELED);
        EXPECT_DISCARDED(2, RP_ECANCELED);
    }
}

/* ---- RP_EDEADLK ---- */

Test(own_jobs, a_wait_for_a_job_behind_the_waiters_key_is_refused_though_workers_idle)
{
    for (EACH_KIND_WITH_WORKERS) {
        rp_group *group = START_WAITER(pool, 0, .key = "k");
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
        AWAIT_START(1);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group, .key = "k"));
        EXPECT_EQ(wait_result(0), RP_EDEADLK);
        EXPECT_SUCCEEDED(2);
        release_probes();
    }
}

Test(own_jobs, so_is_one_that_began_before_that_job_came)
{
    OPEN_POOL(.workers = 3);
    rp_group *group = START_WAITER(pool, 0, .key = "k");
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
    EXPECT(wait_blocks(0));
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group, .key = "k"));
    EXPECT_EQ(wait_result(0), RP_EDEADLK);
    release_probes();
}

Test(own_jobs, a_key_with_a_free_place_is_no_obstacle)
{
    OPEN_POOL(.workers = 1, .key_limit = 2);
    START_WAITER(pool, 0, .key = "k");
    for (unsigned i = 0; i < 3; i++)
        EXPECT_OK(SUBMIT(IN_WAIT(0), .key = "k"));
    EXPECT_OK(wait_result(0));
}

Test(own_jobs, a_job_behind_one_that_the_waiter_may_not_run_is_stuck_too)
{
    OPEN_POOL(.workers = 1);
    rp_group *group = START_WAITER(pool, 0);
    EXPECT_OK(SUBMIT(TRACED('x'), .key = "k"));
    EXPECT_OK(SUBMIT(TRACED('a'), .key = "k", .group = group));
    EXPECT_EQ(wait_result(0), RP_EDEADLK);
    drain();
    EXPECT_STR(trace(), "xa");
}

Test(own_jobs, of_two_jobs_that_wait_for_each_other_the_last_is_refused)
{
    OPEN_POOL(.workers = 3);
    rp_group *own = new_group(NULL, 0), *others = START_WAITER(pool, 0, .group = own);
    START_WAITER(pool, 1, .group = others);
    waits[1].group = own;
    EXPECT(wait_blocks(0));
    EXPECT_EQ(wait_result(1), RP_EDEADLK);
    EXPECT_OK(wait_result(0));
}

Test(own_jobs, a_wait_for_a_cancelled_group_outlasts_every_job_that_can_end)
{
    OPEN_POOL(.workers = 2);
    rp_group *group = START_WAITER(pool, 0, .key = "k");
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1), .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .group = group, .key = "k"));
    AWAIT_START(1);
    rp_group_cancel(group);
    EXPECT(wait_blocks(0));
    gate_open(&probes[1].go);
    EXPECT_EQ(wait_result(0), RP_EDEADLK);
    EXPECT_EQ(tally_count(&probes[1].endings), 1);
    EXPECT_DISCARDED(2, RP_ECANCELED);
}

/* The service thread would end them, but it is in a callback that waits for the worker. */
Test(own_jobs, a_waiter_ends_its_dead_jobs_when_no_other_thread_can)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        rp_token *first = new_token(NULL, RP_FOREVER), *second = new_token(NULL, RP_FOREVER);
        OPEN_POOL_AS(kind, .workers = 1);
        rp_group *group = START_WAITER(pool, 0);
        EXPECT_OK(SUBMIT(.fn = count_job, .arg = &probes[1], .done = probe_done_and_hold, .token = first));
        rp_token_cancel(first);
        EXPECT_DISCARDED(1, RP_ECANCELED);
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2), .token = second));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 3), .token = second, .group = group, .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 4), .token = second, .group = group, .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 5), .token = second, .group = group, .not_before = FAR));
        EXPECT_OK(SUBMIT(IN_WAIT(0), .not_before = BRIEFLY));
        rp_token_cancel(second);
        EXPECT_OK(wait_result(0));
        for (unsigned i = 2; i <= 5; i++)
            EXPECT_DISCARDED(i, RP_ECANCELED);
        release_probes();
    }
}

#include "sched/attempt.h"

#include "sched/batch.h"
#include "sched/slice.h"
#include "sched/starting.h"
#include "sched/suspend.h"

void rp_attempt_returned(struct runner *runner, int result)
{
    rp_ctx *ctx = &runner->ctx;
    if (ctx->pending) {
        rp_suspend_leave(runner, result);
        return;
    }
    struct record *record = rp_starting_describe(runner);
    char *message = rp_ctx_end_attempt(ctx);
    if (lane_shape(&ctx->member->lane)->keeps_time)
        ctx->ran_ns = rp_sys_now() - ctx->started_at;
    rp_ending_after_attempt(runner, record, result, message);
}

void rp_attempt_drop(struct runner *runner, taken_job job)
{
    struct record *record = job.label ? adopt(runner, job, TO_DISCARD) : NULL;
    if (!record)
        runner->drops++; /* It has been discarded, and ends later. */
    else if (record_is_suspended(record))
        rp_suspend_notify(runner, record);
    else
        rp_ending_drop(runner, record);
}

static NEVER_INLINE void go_on(struct runner *runner, struct record *record)
{
    int result;
    rp_job_fn next = rp_suspend_return(runner, record, &result);
    rp_attempt_returned(runner, next ? next(&runner->ctx, record->arg) : result);
}

/* Calls the function of a job whose status has begun. `record` is as for end_job(). */
ALWAYS_INLINE void call_job(struct runner *runner, struct record *record, rp_job_fn fn, void *arg)
{
    int result = fn(&runner->ctx, arg);
    if (likely(result == 0 && !runner->ctx.touched))
        end_job(runner, record, 0, NULL);
    else
        rp_attempt_returned(runner, result);
}

/* A plain job needs no record unless it fails. */
ALWAYS_INLINE void attempt_plain(struct runner *runner, taken_job job)
{
    runner_prepare_to_work(runner);
    counter_add(&thread_counters(taker_thread(&runner->taker))->started, 1);
    status_begin(runner->status, plain_job_fn(job), job.arg);
    call_job(runner, NULL, plain_job_fn(job), job.arg);
}

NEVER_INLINE void rp_attempt_run(struct runner *runner, taken_job job)
{
    rp_ctx *ctx = &runner->ctx;
    struct record *record = adopt(runner, job, TO_ATTEMPT);
    if (record && unlikely(record_is_suspended(record))) {
        go_on(runner, record);
        return;
    }
    if (unlikely(!record || !may_start(runner, record))) {
        lane_end_gathering(&runner->taker);
        runner_prepare_to_work(runner);
        if (runner->slice.has_token)
            rp_slice_refund(runner, 0);
        lane_note_lapsed(&ctx->member->lane);
        if (record)
            rp_ending_drop(runner, record);
        return;
    }
    if (unlikely(record->options & JOB_BATCHED)) {
        rp_batch_run(runner, job, record);
        return;
    }
    record->attempts++;
    bool keeps_time = lane_shape(&ctx->member->lane)->keeps_time;
    if (keeps_time || record->attempts > 1 || record_entry(record) || record_tag(record))
        status_detail(runner->status, record, keeps_time ? ctx->started_at : 0, 0);
    status_begin(runner->status, record->fn, record->arg);
    if (unlikely(keeps_time))
        rp_starting_observe(runner, record);
    if (unlikely(record->options & JOB_HAS_LIMITS) && with_arg_of(record)->timeout_ns) {
        ctx->times_out = time_after(rp_sys_now(), with_arg_of(record)->timeout_ns);
        ctx->touched = true;
    }
    call_job(runner, record, record->fn, record->arg);
}

unsigned rp_attempt_take_and_run(struct runner *runner, unsigned most)
{
    unsigned left = most;
    for (taken_job job; left > 0 && lane_take(&runner->taker, &job);) {
        left--;
        if (likely(job_is_plain(&runner->taker, job)))
            attempt_plain(runner, job);
        else
            rp_attempt_run(runner, job);
        if (likely(runner->slice.ends_at == NEVER))
            continue;
        if (has_passed(runner->slice.ends_at))
            break;
        runner_owe_wake(runner); /* So that rivals are told if the next job is the member's last. */
    }
    return most - left;
}

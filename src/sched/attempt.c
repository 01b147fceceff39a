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

/* Calls the function of a job whose status has begun. `record` is as for end_job(). Returns whether the job
 * simply succeeded. */
ALWAYS_INLINE bool call_job(struct runner *runner, struct accounts accounts, struct record *record,
                            rp_job_fn fn, void *arg)
{
    int result = fn(&runner->ctx, arg);
    if (unlikely(result != 0 || runner->ctx.touched)) {
        rp_attempt_returned(runner, result);
        return false;
    }
    end_job(runner, accounts, record, 0, NULL);
    return true;
}

/* A plain job needs no record unless it fails. */
ALWAYS_INLINE bool attempt_plain(struct runner *runner, struct accounts accounts, taken_job job)
{
    counter_add(&accounts.counters->started, 1);
    status_begin(accounts.status, plain_job_fn(job), job.arg);
    return call_job(runner, accounts, NULL, plain_job_fn(job), job.arg);
}

/* Follows a plain job that has simply succeeded. Returns how many more it has run. */
static NEVER_INLINE unsigned run_streak(struct runner *runner, unsigned most)
{
    struct accounts accounts = accounts_of(runner);
    struct streak streak = lane_begin_streak(&runner->taker, most);
    for (taken_job job;
         lane_take_in_streak(&runner->taker, &streak, &job) && attempt_plain(runner, accounts, job);)
        continue;
    return lane_end_streak(&runner->taker, &streak);
}

ALWAYS_INLINE void attempt(struct runner *runner, taken_job job)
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
    call_job(runner, accounts_of(runner), record, record->fn, record->arg);
}

void rp_attempt_run(struct runner *runner, taken_job job)
{
    attempt(runner, job);
}

unsigned rp_attempt_take_and_run(struct runner *runner, unsigned most)
{
    unsigned left = most;
    for (taken_job job; left > 0 && lane_take(&runner->taker, &job);) {
        left--;
        if (job_is_plain(&runner->taker, job)) {
            runner_prepare_to_work(runner);
            if (attempt_plain(runner, accounts_of(runner), job) && lane_allows_streak(&runner->taker) &&
                runner->slice.ends_at == NEVER)
                left -= run_streak(runner, left);
        } else {
            attempt(runner, job);
        }
        if (likely(runner->slice.ends_at == NEVER))
            continue;
        if (has_passed(runner->slice.ends_at))
            break;
        runner_owe_wake(runner); /* So that rivals are told if the next job is the member's last. */
    }
    return most - left;
}

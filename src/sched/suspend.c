#include "sched/suspend.h"

#include "family/polls.h"
#include "lane/suspended.h"
#include "sched/slice.h"
#include "sched/starting.h"

/* A split keeps a stash for as long as it lasts, and a part, a batch or a call has no runner. */
rp_pending *rp_ctx_suspend(rp_ctx *ctx, void (*on_cancel)(void *arg))
{
    if (!ctx || !ctx_is_innermost(ctx) || !ctx->runner || ctx->in_callback || ctx->stash || ctx->pending)
        return NULL;
    struct taker *taker = &ctx->runner->taker;
    ctx->touched = true;
    struct record *record = rp_taker_keep(taker, rp_starting_describe(ctx->runner));
    if (!record)
        return NULL;
    ctx->record = record;
    return ctx->pending = rp_suspended_begin(taker, record, on_cancel);
}

void rp_suspend_leave(struct runner *runner, int result)
{
    rp_ctx *ctx = &runner->ctx;
    struct member *member = ctx->member;
    struct status *status = runner->status;
    rp_pending *job = ctx->pending;
    int64_t started_at = status_is_detailed(status) ? (int64_t)load_relaxed(&status->started_at) : 0;
    job->attempt = (struct attempt_state){
        .message = ctx->message,
        .note = rp_status_copy_note(status),
        .alarm = ctx->alarm,
        .times_out = ctx->times_out,
        .waited_ns = ctx->waited_ns,
        .started_at = started_at ? started_at : rp_status_first_seen(&runner->sched->statuses, status),
        .status = ctx->status,
        .is_reported =
            member->config.stuck_ns && !status_claim_report(status, load_relaxed(&status->sequence)),
    };
    ctx->pending = NULL;
    ctx->alarm = NULL;
    rp_ctx_end_attempt(ctx);
    let_go(runner, true);
    rp_suspended_note_returned(&runner->taker, job, result);
    if (member->config.stuck_ns)
        rp_monitor_note_suspended(runner->sched);
    if (member_limit(member)) { /* The job has the slice's place now. */
        runner->slice.is_over = true;
        runner->slice.ends_at = 1;
    }
}

void rp_suspend_notify(struct runner *runner, struct record *record)
{
    rp_pending *job = record->pending;
    runner->drops++;
    runner->ctx.in_callback = true;
    runner->is_sweeping = lane_flags(&runner->ctx.member->lane) & LANE_DISCARDING;
    job->on_cancel(record->arg);
    runner->is_sweeping = false;
    let_go(runner, false);
    taker_add_events(&runner->taker, rp_suspended_note_notified(job));
}

rp_job_fn rp_suspend_return(struct runner *runner, struct record *record, int *result)
{
    rp_ctx *ctx = &runner->ctx;
    struct status *status = runner->status;
    rp_pending job = rp_suspended_end(&runner->taker, record);
    if (runner->slice.has_token || member_limit(ctx->member))
        rp_slice_refund(runner, 0);
    runner_prepare_to_work(runner);
    ctx->message = job.attempt.message;
    ctx->alarm = job.attempt.alarm;
    ctx->times_out = job.attempt.times_out;
    ctx->waited_ns = job.attempt.waited_ns;
    ctx->started_at = job.attempt.started_at;
    ctx->status = job.attempt.status;
    if (job.attempt.is_reported)
        status_claim_report(status, load_relaxed(&status->sequence) + 1);
    status_detail(status, record, job.attempt.started_at, 0);
    status_begin(status, record->fn, record->arg);
    if (job.attempt.note) {
        rp_status_note(status, job.attempt.note);
        free(job.attempt.note);
    }
    *result = job.result;
    return job.next;
}

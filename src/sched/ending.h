/* What follows an attempt, and the one ending of every job, whether it ran or was discarded. */
#ifndef RP_SCHED_ENDING_H
#define RP_SCHED_ENDING_H

#include "family/report.h"
#include "lane/finish.h"
#include "sched/runner.h"

#include <stdlib.h>

/* RP_OK if the job may start another attempt. */
ALWAYS_INLINE int status_of(const struct member *member, const struct record *record)
{
    int status = lane_job_status(&member->lane, record);
    if (status != RP_OK || likely(!(lane_flags(&member->lane) & LANE_DISCARDING)))
        return status;
    return token_status(member->token) == RP_ETIMEDOUT ? RP_ETIMEDOUT : RP_ECANCELED;
}

ALWAYS_INLINE rp_end end_of(unsigned attempts, int result)
{
    if (unlikely(attempts == 0))
        return RP_END_DISCARDED;
    return result == 0 ? RP_END_SUCCEEDED : result == RP_EPANIC ? RP_END_PANICKED : RP_END_FAILED;
}

ALWAYS_INLINE rp_outcome outcome_of(const struct record *record, int result, const char *message)
{
    return (rp_outcome){end_of(record->attempts, result),
                        result,
                        record->attempts,
                        record->arg,
                        record_name(record),
                        message,
                        record_tag(record)};
}

ALWAYS_INLINE void observe(const rp_ctx *ctx, const struct record *record, rp_event_kind kind, int result)
{
    const rp_config *config = &ctx->member->config;
    if (unlikely(config->observer))
        config->observer(config->user, &(rp_event){kind, record_name(record), record->arg, record->attempts,
                                                   result, ctx->waited_ns, ctx->ran_ns, record_tag(record)});
}

enum purpose {
    TO_ATTEMPT,
    TO_END,
    TO_DISCARD
};

/* Makes a job that has been taken the runner's current one. Returns NULL if it has gone back to wait. For an
 * attempt of a batch it wakes nobody yet, since the jobs that wait are about to be gathered. */
ALWAYS_INLINE struct record *adopt(struct runner *runner, taken_job job, enum purpose purpose)
{
    rp_ctx *ctx = &runner->ctx;
    struct record *record = lane_open_job(&runner->taker, job, purpose == TO_DISCARD);
    if (purpose != TO_ATTEMPT || (record && !(record->options & JOB_BATCHED)))
        runner_prepare_to_work(runner);
    if (unlikely(!record))
        return NULL;
    ctx->record = record;
    if (lane_shape(&ctx->member->lane)->keeps_time) {
        ctx->started_at = rp_sys_now();
        ctx->waited_ns = MAX(ctx->started_at - record->waiting_since, 0);
        ctx->ran_ns = 0;
    }
    return record;
}

/* The runner has no current job any more. */
ALWAYS_INLINE void let_go(struct runner *runner, bool has_surely_run)
{
    if (has_surely_run || (runner->status && status_has_begun(runner->status)))
        status_end(runner->status);
    runner->ctx.record = &rp_no_record;
    runner->ctx.in_callback = false;
}

/* Ends a job in the order that <ringpool/job.h> promises, and frees the message. `record` is NULL for a plain
 * job that has succeeded, which has nobody to tell. Returns the next job of an ordered group if that was
 * waiting for its turn. */
ALWAYS_INLINE struct record *end_job(struct runner *runner, struct accounts accounts, struct record *record,
                                     int result, char *message)
{
    if (!record) {
        status_end(accounts.status);
        count_ending(accounts.counters, RP_END_SUCCEEDED);
        return NULL;
    }
    struct taker *taker = &runner->taker;
    rp_group *group = record_group(record);
    rp_done_fn done = record_done(record);
    rp_end end = end_of(record->attempts, result);
    runner->ctx.in_callback = true;
    lane_free_room(taker);
    if (unlikely(result != 0) && group)
        rp_group_note_failure(group, result);
    observe(&runner->ctx, record, RP_EVENT_END, result);
    if (done || unlikely(result != 0)) {
        rp_outcome outcome = outcome_of(record, result, message);
        if (unlikely(result != 0))
            rp_report(runner->ctx.member, &outcome, done || group);
        if (done)
            done(record->arg, &outcome);
    }
    if (unlikely(message))
        free(message);
    lane_release_key(taker, record);
    struct record *next = unlikely(record->options & JOB_ORDERED) ? rp_lane_pass_turn(record) : NULL;
    let_go(runner, false);
    count_ending(accounts.counters, end);
    lane_finish(taker, record);
    return next;
}

/* The attempt of the runner's current job is over, and the context is at rest. The job goes back to wait, or
 * ends. */
void rp_ending_after_attempt(struct runner *runner, struct record *record, int result, char *message);

/* Ends the runner's current job without another attempt. */
void rp_ending_drop(struct runner *runner, struct record *record);

#endif

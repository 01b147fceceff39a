#include "sched/attempt.h"

#include "job/retry.h"
#include "sched/report.h"
#include "sched/stint.h"

#include <stdlib.h>

static const char *name_of(const struct record *record)
{
    return record->entry ? record->entry->name : NULL;
}

static rp_outcome outcome_of(const struct record *record, int result, const char *message)
{
    rp_end end = RP_END_FAILED;
    if (record->attempts == 0)
        end = RP_END_DISCARDED;
    else if (result == 0)
        end = RP_END_SUCCEEDED;
    else if (result == RP_EPANIC)
        end = RP_END_PANICKED;
    return (rp_outcome){end, result, record->attempts, record->arg, name_of(record), message};
}

static void observe(struct runner *runner, const struct record *record, rp_event_kind kind, int result)
{
    const rp_config *config = &runner->ctx.member->config;
    if (config->observer)
        config->observer(config->user, &(rp_event){kind, name_of(record), record->arg, record->attempts,
                                                   result, runner->waited_ns, runner->ran_ns});
}

/* Makes a job that has been taken the runner's current one, and returns its record or the stand-in. */
ALWAYS_INLINE struct record *adopt(struct runner *runner, const struct ring_item *job)
{
    struct lane *lane = runner->taker.lane;
    struct taker *taker = &runner->taker;
    struct record *record = job->fn ? &runner->stand_in : job->arg;
    if (job->fn)
        record_fill_from(record, job);
    taker->news |= ledger_prepare(&taker->ledger, lane, taker->slot, record,
                                  item_is_plain(job) ? NULL : item_template(job));
    runner_deliver(runner);
    runner->ctx.record = record;
    if (unlikely(lane->shape.keeps_time)) {
        runner->started_at = rp_sys_now();
        runner->waited_ns = MAX(runner->started_at - record->waiting_since, 0);
        runner->ran_ns = 0;
    }
    return record;
}

/* The runner has no current job any more. */
ALWAYS_INLINE void let_go(struct runner *runner)
{
    if (runner->status && status_has_begun(runner->status))
        status_end(runner->status);
    runner->ctx.record = &rp_no_record;
    runner->ctx.in_callback = false;
}

/* The one ending of a job, in the order that <ringpool/job.h> promises. Frees the message. Returns the next
 * job of an ordered group if this thread must end that too. */
ALWAYS_INLINE struct record *end_job(struct runner *runner, struct record *record, int result, char *message)
{
    struct taker *taker = &runner->taker;
    struct member *member = runner->ctx.member;
    rp_outcome outcome = outcome_of(record, result, message);
    runner->ctx.in_callback = true;
    taker_release_room(taker);
    if (unlikely(result != 0) && record->group)
        rp_group_note_failure(record->group, result);

    observe(runner, record, RP_EVENT_END, result);
    if (unlikely(result != 0))
        rp_report(member, &outcome, record->done || record->group);
    if (record->done)
        record->done(record->arg, &outcome);
    if (unlikely(message))
        free(message);

    if (record->options & JOB_KEYED)
        rp_lane_release_key(taker, record);
    tsan_release(&taker->lane->finished);
    let_go(runner);
    struct counters *counters = &taker->slot->counters;
    if (likely(outcome.end == RP_END_SUCCEEDED))
        counter_add(&counters->succeeded, 1);
    else
        counter_add(outcome.end == RP_END_DISCARDED ? &counters->discarded : &counters->failed, 1);
    struct record *next = record->options & JOB_ORDERED ? rp_lane_pass_turn(taker, record) : NULL;
    lane_recycle(taker, record);
    taker->unflushed++;
    return next;
}

/* After a failure that cancels an ordered group, no later job succeeds, so its output has no gap. */
static int result_in_turn(const struct record *record)
{
    bool follows_failure = record->group->cancel_on_failure && rp_group_result(record->group) != 0;
    return follows_failure && record->attempts > 0 ? RP_ECANCELED : long_of(record)->last_result;
}

/* Ends a job of an ordered group in its turn, and then those that were waiting for it. */
static void end_in_order(struct runner *runner, struct record *record, int result, char *message)
{
    struct long_record *more = long_of(record);
    more->last_result = result;
    more->last_message = message;
    more->waited_ns = runner->waited_ns;
    more->ran_ns = runner->ran_ns;
    if (!rp_lane_has_turn(record)) {
        let_go(runner); /* first, as another thread may end the job and free its name at once */
        if (rp_lane_park(&runner->taker, record))
            return;
        runner->ctx.record = record;
    }
    while ((record = end_job(runner, record, result_in_turn(record), more->last_message))) {
        more = long_of(adopt(runner, &(struct ring_item){.arg = record}));
        runner->waited_ns = more->waited_ns;
        runner->ran_ns = more->ran_ns;
        if (runner->taker.unflushed >= MOST_UNFLUSHED)
            rp_taker_flush(&runner->taker);
    }
}

ALWAYS_INLINE void end_in_turn(struct runner *runner, struct record *record, int result, char *message)
{
    if (unlikely(record->options & JOB_ORDERED))
        end_in_order(runner, record, result, message);
    else
        end_job(runner, record, result, message);
}

/* RP_OK if the job may start another attempt. */
ALWAYS_INLINE int status_of(const struct member *member, const struct record *record)
{
    int status = lane_job_status(&member->lane, record);
    if (status != RP_OK || likely(!(lane_flags(&member->lane) & LANE_DISCARDING)))
        return status;
    return rp_token_status(member->token) == RP_ETIMEDOUT ? RP_ETIMEDOUT : RP_ECANCELED;
}

static void drop(struct runner *runner, struct record *record)
{
    int status = record->attempts > 0 ? RP_OK : status_of(runner->ctx.member, record);
    runner->drops++;
    runner->is_sweeping = lane_flags(runner->taker.lane) & LANE_DISCARDING;
    if (record->attempts > 0)
        end_in_turn(runner, record, long_of(record)->last_result, long_of(record)->last_message);
    else
        end_in_turn(runner, record, status == RP_OK ? RP_ECANCELED : status, NULL);
    runner->is_sweeping = false;
}

void rp_attempt_drop(struct runner *runner, const struct ring_item *job)
{
    if (job->fn || job->arg)
        drop(runner, adopt(runner, job));
    else
        runner->drops++;
}

/* Prepares a job that may have more than one attempt. Returns false if it is too late for this one. */
static bool begin_one_of_many(struct runner *runner, struct record *record)
{
    struct long_record *more = long_of(record);
    struct counters *counters = &runner->taker.slot->counters;
    bool is_retry = record->attempts > 0 && !more->between_beats;
    if (is_retry && has_passed(more->last_start))
        return false;
    if (record->attempts > 0)
        free(more->last_message);
    if (is_retry || record->attempts == 0)
        counter_add(is_retry ? &counters->retries : &counters->started, 1);
    if (is_retry)
        return true;
    record->attempts = 0;
    more->between_beats = false;
    bool has_limit = (record->options & JOB_RETRIES) && more->retry.max_elapsed_ns;
    more->last_start = has_limit ? time_after(rp_sys_now(), more->retry.max_elapsed_ns) : NEVER;
    return true;
}

static void note_start(struct runner *runner, const struct record *record)
{
    struct histograms *histograms = lane_histograms(runner->taker.lane, runner->taker.slot);
    if (histograms)
        histogram_add(&histograms->waited, MAX(runner->started_at - record->due, 0));
    runner->ctx.in_callback = true;
    observe(runner, record, RP_EVENT_START, 0);
    runner->ctx.in_callback = false;
}

static void note_return(struct runner *runner)
{
    struct histograms *histograms = lane_histograms(runner->taker.lane, runner->taker.slot);
    runner->ran_ns = rp_sys_now() - runner->started_at;
    if (histograms)
        histogram_add(&histograms->ran, runner->ran_ns);
}

/* When a failed job should be tried again: NEVER, 0 for at once, or a time. */
static int64_t time_of_retry(struct runner *runner, struct record *record, int result, const char *message,
                             int64_t now)
{
    const struct member *member = runner->ctx.member;
    const rp_retry *retry = &long_of(record)->retry;
    if (!(record->options & JOB_RETRIES) || record->attempts >= retry->max_attempts)
        return NEVER;
    int64_t delay =
        rp_retry_delay(retry, record->attempts, &member->lane.seed, (uint64_t)now ^ (uintptr_t)record);
    int64_t start = MIN(time_after(now, delay), NEVER - 1);
    rp_outcome attempt = outcome_of(record, result, message);
    if (start > long_of(record)->last_start || !retry->should_retry(member->config.user, &attempt))
        return NEVER;
    observe(runner, record, RP_EVENT_RETRY, result);
    return delay > 0 ? start : 0;
}

/* The first point of a periodic job's grid that is after `now`. */
static int64_t time_of_beat(struct long_record *more, int64_t now)
{
    int64_t missed = (now - more->beat) / more->every_ns;
    more->beat = MIN(time_after(more->beat + missed * more->every_ns, more->every_ns), NEVER - 1);
    return more->beat;
}

/* Sends the job back to wait for a retry or a beat, with the message, if it should have one. Otherwise it
 * returns false, and may change the result. */
static bool go_round_again(struct runner *runner, struct record *record, int *result, char *message)
{
    struct long_record *more = long_of(record);
    if (*result == 0 && !(record->options & JOB_PERIODIC))
        return false;
    more->between_beats = *result == 0;
    if (status_of(runner->ctx.member, record) != RP_OK)
        return false;
    int64_t now = rp_sys_now();
    runner->ctx.in_callback = true;
    int64_t start =
        *result == 0 ? time_of_beat(more, now) : time_of_retry(runner, record, *result, message, now);
    if (start == NEVER)
        return false;
    more->last_result = *result;
    more->last_message = message;
    record->due = record->waiting_since = now;
    let_go(runner); /* first, as another thread may end the job and free its name at once */
    if (rp_lane_reenter(&runner->taker, record, start))
        return true;
    runner->ctx.record = record;
    if (*result == 0) /* A periodic job must not stop in silence. */
        *result = RP_ENOMEM;
    return false;
}

ALWAYS_INLINE void finish_attempt(struct runner *runner, struct record *record, int result)
{
    rp_ctx *ctx = &runner->ctx;
    char *message = unlikely(ctx->touched) ? rp_ctx_end_attempt(ctx) : NULL;
    if (unlikely(runner->taker.lane->shape.keeps_time))
        note_return(runner);
    if (unlikely(result == RP_EPANIC))
        counter_add(&runner->taker.slot->counters.panics, 1);
    if (likely(!(record->options & (JOB_RETRIES | JOB_PERIODIC))) ||
        !go_round_again(runner, record, &result, message))
        end_in_turn(runner, record, result, message);
}

void rp_attempt_returned(struct runner *runner, int result)
{
    struct record *record = (struct record *)(uintptr_t)runner->ctx.record;
    if (record == &rp_no_record) { /* The shortcut for plain jobs describes them only in the status. */
        streak_end(runner);
        record =
            adopt(runner, &(struct ring_item){.fn = (rp_job_fn)(uintptr_t)load_relaxed(&runner->status->fn),
                                              .arg = (void *)(uintptr_t)load_relaxed(&runner->status->arg)});
        record->attempts = 1;
    }
    finish_attempt(runner, record, result);
}

void rp_attempt_run(struct runner *runner, const struct ring_item *job)
{
    if (unlikely(!job->fn && !job->arg))
        return;
    struct record *record = adopt(runner, job);
    bool has_many = record->options & (JOB_RETRIES | JOB_PERIODIC);
    if (unlikely(status_of(runner->ctx.member, record) != RP_OK ||
                 (has_many && !begin_one_of_many(runner, record)))) {
        if (runner->has_token)
            rp_stint_refund(runner);
        drop(runner, record);
        return;
    }
    if (!has_many)
        counter_add(&runner->taker.slot->counters.started, 1);
    record->attempts++;
    runner->attempts++;
    runner->has_token = false;
    bool keeps_time = runner->taker.lane->shape.keeps_time;
    if (keeps_time || has_many || record->entry)
        status_detail(runner->status, record, keeps_time ? runner->started_at : 0);
    status_begin(runner->status, record->fn, record->arg);
    if (unlikely(keeps_time))
        note_start(runner, record);
    if (unlikely(record->options & JOB_HAS_TIMEOUT)) {
        runner->ctx.times_out = time_after(rp_sys_now(), record->timeout_ns);
        runner->ctx.touched = true;
    }
    finish_attempt(runner, record, record->fn(&runner->ctx, record->arg));
}

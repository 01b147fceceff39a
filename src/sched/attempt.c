#include "sched/attempt.h"

#include "job/retry.h"
#include "sched/ending.h"
#include "sched/slice.h"

/* RP_OK if the job may start another attempt. */
ALWAYS_INLINE int status_of(const struct member *member, const struct record *record)
{
    int status = lane_job_status(&member->lane, record);
    if (status != RP_OK || likely(!(lane_flags(&member->lane) & LANE_DISCARDING)))
        return status;
    return token_status(member->token) == RP_ETIMEDOUT ? RP_ETIMEDOUT : RP_ECANCELED;
}

static struct histograms *histograms_of(const struct runner *runner)
{
    return lane_histograms(&runner->ctx.member->lane, taker_thread(&runner->taker));
}

/* After an attempt */

/* When a failed job should be tried again: NEVER, 0 for at once, or a time. */
static int64_t time_of_retry(struct runner *runner, struct record *record, int result, const char *message,
                             int64_t now)
{
    const struct member *member = runner->ctx.member;
    const rp_retry *retry = &long_of(record)->retry;
    if (!(record->options & JOB_RETRIES) || record->attempts >= retry->max_attempts)
        return NEVER;
    int64_t delay =
        rp_retry_delay(retry, record->attempts, lane_seed(&member->lane), (uint64_t)now ^ (uintptr_t)record);
    int64_t start = MIN(time_after(now, delay), NEVER - 1);
    rp_outcome attempt = outcome_of(record, record->attempts, result, message);
    if (start > long_of(record)->last_start || !retry->should_retry(member->config.user, &attempt))
        return NEVER;
    observe(&runner->ctx, record, RP_EVENT_RETRY, result);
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
    let_go(runner, true); /* first, as another thread may end the job and free its name at once */
    if (rp_lane_reenter(&runner->taker, record, start))
        return true;
    runner->ctx.record = record;
    if (*result == 0) /* A periodic job must not stop in silence. */
        *result = RP_ENOMEM;
    return false;
}

void rp_attempt_returned(struct runner *runner, int result)
{
    rp_ctx *ctx = &runner->ctx;
    struct record *record = (struct record *)(uintptr_t)ctx->record;
    if (record == &rp_no_record) { /* A plain job is described only in its status. */
        ctx->record = record =
            lane_describe(&runner->taker, (rp_job_fn)(uintptr_t)load_relaxed(&runner->status->fn),
                          (void *)(uintptr_t)load_relaxed(&runner->status->arg));
        record->attempts = 1;
    }
    char *message = rp_ctx_end_attempt(ctx);
    if (lane_shape(&ctx->member->lane)->keeps_time) {
        struct histograms *histograms = histograms_of(runner);
        ctx->ran_ns = rp_sys_now() - ctx->started_at;
        if (histograms)
            histogram_add(&histograms->ran, ctx->ran_ns);
    }
    if (result == RP_EPANIC)
        counter_add(&thread_counters(taker_thread(&runner->taker))->panics, 1);
    if (!(record->options & (JOB_RETRIES | JOB_PERIODIC)) ||
        !go_round_again(runner, record, &result, message))
        rp_ending_in_turn(runner, record, result, message);
}

/* In place of an attempt */

static void drop(struct runner *runner, struct record *record)
{
    runner->drops++;
    runner->is_sweeping = lane_flags(&runner->ctx.member->lane) & LANE_DISCARDING;
    if ((record->options & JOB_ORDERED) && record_is(record, STATE_RESUMES)) {
        rp_ending_resume(runner, record);
    } else if (record->attempts > 0) {
        rp_ending_in_turn(runner, record, long_of(record)->last_result, long_of(record)->last_message);
    } else {
        int status = status_of(runner->ctx.member, record);
        rp_ending_in_turn(runner, record, status == RP_OK ? RP_ECANCELED : status, NULL);
    }
    runner->is_sweeping = false;
}

void rp_attempt_drop(struct runner *runner, taken_job job)
{
    struct record *record = job.label ? adopt(runner, job, ANY_NEEDS, true) : NULL;
    if (record)
        drop(runner, record);
    else
        runner->drops++; /* It has been discarded, and ends later. */
}

/* Before an attempt */

/* Prepares a job that may have more than one attempt. Returns false if it is too late for this one. */
static bool begin_one_of_many(struct runner *runner, struct record *record)
{
    struct long_record *more = long_of(record);
    struct counters *counters = thread_counters(taker_thread(&runner->taker));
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

/* Whether the job may start, which it is then counted as having done. */
ALWAYS_INLINE bool may_start(struct runner *runner, struct record *record, unsigned needs)
{
    if (unlikely((needs & DETOUR_FOR_LANE ? status_of(runner->ctx.member, record) : record_status(record)) !=
                 RP_OK))
        return false;
    if (unlikely(record->options & needs & JOB_HAS_LIMITS) && !record_note_start(record))
        return false;
    if (unlikely(record->options & needs & (JOB_RETRIES | JOB_PERIODIC | JOB_ORDERED))) {
        if (record_is(record, STATE_RESUMES))
            return false;
        runner->ctx.touched = true; /* so that its ending is not taken for granted */
        if (record->options & (JOB_RETRIES | JOB_PERIODIC))
            return runner->ctx.touched = begin_one_of_many(runner, record);
    }
    counter_add(&thread_counters(taker_thread(&runner->taker))->started, 1);
    return true;
}

static NEVER_INLINE void note_start(struct runner *runner, const struct record *record)
{
    rp_ctx *ctx = &runner->ctx;
    struct histograms *histograms = histograms_of(runner);
    if (histograms)
        histogram_add(&histograms->waited, MAX(ctx->started_at - record->due, 0));
    ctx->in_callback = true;
    observe(ctx, record, RP_EVENT_START, 0);
    ctx->in_callback = false;
    ctx->touched = true;
}

/* Calls the function of a job whose status has begun. The other arguments are as for end_job(). */
ALWAYS_INLINE void call_job(struct runner *runner, struct record *record, unsigned needs, rp_job_fn fn,
                            void *arg)
{
    int result = fn(&runner->ctx, arg);
    if (likely(result == 0 && !runner->ctx.touched))
        end_job(runner, record, needs, 0, NULL);
    else
        rp_attempt_returned(runner, result);
}

/* `needs` is a constant with at least the bits of job_needs(), so that the compiler drops the other steps. */
ALWAYS_INLINE void attempt(struct runner *runner, taken_job job, unsigned needs)
{
    rp_ctx *ctx = &runner->ctx;
    if (!needs) { /* A plain job needs no record unless it fails. */
        runner_prepare_to_work(runner);
        counter_add(&thread_counters(taker_thread(&runner->taker))->started, 1);
        status_begin(runner->status, plain_job_fn(job), job.arg);
        call_job(runner, NULL, needs, plain_job_fn(job), job.arg);
        return;
    }
    struct record *record = adopt(runner, job, needs, false);
    if (unlikely(!record || !may_start(runner, record, needs))) {
        if (runner->slice.has_token)
            rp_slice_refund(runner);
        if (record)
            drop(runner, record);
        return;
    }
    record->attempts = needs & JOB_NEEDS_RECORD ? record->attempts + 1 : 1;
    bool keeps_time = (needs & DETOUR_FOR_LANE) && lane_shape(&ctx->member->lane)->keeps_time;
    if (keeps_time || record->attempts > 1 || record_entry(record))
        status_detail(runner->status, record, keeps_time ? ctx->started_at : 0);
    status_begin(runner->status, record->fn, record->arg);
    if (unlikely(keeps_time))
        note_start(runner, record);
    if (unlikely(record->options & needs & JOB_HAS_LIMITS) && with_arg_of(record)->timeout_ns) {
        ctx->times_out = time_after(rp_sys_now(), with_arg_of(record)->timeout_ns);
        ctx->touched = true;
    }
    call_job(runner, record, needs, record->fn, record->arg);
}

NEVER_INLINE void rp_attempt_run(struct runner *runner, taken_job job)
{
    attempt(runner, job, ANY_NEEDS);
}

unsigned rp_attempt_take_and_run(struct runner *runner, unsigned most)
{
    enum {
        COMMON_NEEDS = JOB_HAS_LINKS | JOB_HAS_TIMES | JOB_HAS_ARG | JOB_HAS_MORE_ARG | JOB_CANCELLABLE |
                       DETOUR_TO_SETTLE
    };
    unsigned left = most;
    for (taken_job job; left > 0 && lane_take(&runner->taker, &job);) {
        left--;
        unsigned needs = job_needs(&runner->taker, job);
        if (likely(!needs))
            attempt(runner, job, 0);
        else if (!(needs & ~(unsigned)COMMON_NEEDS))
            attempt(runner, job, COMMON_NEEDS);
        else
            rp_attempt_run(runner, job);
        if (unlikely(runner->slice.ends_at != NEVER) && has_passed(runner->slice.ends_at))
            break;
    }
    return most - left;
}

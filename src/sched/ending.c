#include "sched/ending.h"

#include "job/retry.h"

/* After a failure that cancels an ordered group, no later job succeeds, so its output has no gap. */
static int result_in_turn(const struct record *record)
{
    bool follows_failure = record->group->cancel_on_failure && rp_group_result(record->group) != 0;
    return follows_failure && record->attempts > 0 ? RP_ECANCELED : long_of(record)->last_result;
}

/* A pause waits for an open slice, so the endings that follow a running job's are inside it. */
static bool may_end_next(const struct runner *runner, const struct record *next)
{
    const struct member *member = runner->ctx.member;
    bool is_paused = !long_of(next)->was_dropped && !runner->slice.is_open && member_is_paused(member) &&
                     !(lane_flags(&member->lane) & LANE_DISCARDING);
    return !is_paused && !has_passed(runner->gives_up_at);
}

/* It goes on with the jobs that were waiting for this one, while it may. */
static void end_in_order(struct runner *runner, struct record *record)
{
    for (;;) {
        const struct long_record *more = long_of(record);
        runner->ctx.waited_ns = more->waited_ns;
        runner->ctx.ran_ns = more->ran_ns;
        if (!(record =
                  end_job(runner, accounts_of(runner), record, result_in_turn(record), more->last_message)))
            return;
        if (!may_end_next(runner, record)) {
            rp_lane_queue_turn(&runner->taker, record);
            return;
        }
        rp_taker_queue_successor(&runner->taker);
        taker_flush_if_due(&runner->taker);
        adopt(runner, rp_lane_hand_over(&runner->taker, record), TO_END);
    }
}

/* Ends the runner's current job, or leaves it to end in its turn. */
static void end_in_turn(struct runner *runner, struct record *record, int result, char *message,
                        bool was_dropped)
{
    if (likely(!(record->options & JOB_ORDERED))) {
        end_job(runner, accounts_of(runner), record, result, message);
        return;
    }
    struct long_record *more = long_of(record);
    more->was_dropped = was_dropped;
    more->last_result = result;
    more->last_message = message;
    more->waited_ns = runner->ctx.waited_ns;
    more->ran_ns = runner->ctx.ran_ns;
    if (!rp_lane_has_turn(record)) {
        let_go(runner, false); /* first, as another thread may end the job and free its name at once */
        if (rp_lane_await_turn(&runner->taker, record))
            return;
        runner->ctx.record = record;
    }
    end_in_order(runner, record);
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
        rp_retry_delay(retry, record->attempts, lane_seed(&member->lane), (uint64_t)now ^ (uintptr_t)record);
    int64_t start = MIN(time_after(now, delay), NEVER - 1);
    rp_outcome attempt = outcome_of(record, result, message);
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

void rp_ending_after_attempt(struct runner *runner, struct record *record, int result, char *message)
{
    struct histograms *histograms = taker_histograms(&runner->taker);
    if (histograms)
        histogram_add(&histograms->ran, runner->ctx.ran_ns);
    if (result == RP_EPANIC)
        counter_add(&accounts_of(runner).counters->panics, 1);
    if (!(record->options & (JOB_RETRIES | JOB_PERIODIC)) ||
        !go_round_again(runner, record, &result, message))
        end_in_turn(runner, record, result, message, false);
}

void rp_ending_drop(struct runner *runner, struct record *record)
{
    runner->drops++;
    runner->is_sweeping = lane_flags(&runner->ctx.member->lane) & LANE_DISCARDING;
    if ((record->options & JOB_ORDERED) && record_is(record, STATE_RESUMES)) {
        end_in_order(runner, record);
    } else if (record->attempts > 0) {
        end_in_turn(runner, record, long_of(record)->last_result, long_of(record)->last_message, true);
    } else {
        int status = status_of(runner->ctx.member, record);
        end_in_turn(runner, record, status == RP_OK ? RP_ECANCELED : status, NULL, true);
    }
    runner->is_sweeping = false;
}

#include "sched/ending.h"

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
    bool is_paused = next->attempts > 0 && !runner->slice.is_open && member_is_paused(member) &&
                     !(lane_flags(&member->lane) & LANE_DISCARDING);
    return !is_paused && !has_passed(runner->gives_up_at);
}

/* It goes on with the jobs that were waiting for this one, while it may. */
void rp_ending_resume(struct runner *runner, struct record *record)
{
    for (;;) {
        const struct long_record *more = long_of(record);
        runner->ctx.waited_ns = more->waited_ns;
        runner->ctx.ran_ns = more->ran_ns;
        if (!(record = end_job(runner, record, ANY_NEEDS, result_in_turn(record), more->last_message)))
            return;
        if (!may_end_next(runner, record)) {
            rp_lane_queue_turn(&runner->taker, record);
            return;
        }
        taker_flush_if_due(&runner->taker);
        adopt(runner, rp_lane_hand_over(&runner->taker, record), ANY_NEEDS, false);
    }
}

void rp_ending_in_turn(struct runner *runner, struct record *record, int result, char *message)
{
    if (likely(!(record->options & JOB_ORDERED))) {
        end_job(runner, record, ANY_NEEDS, result, message);
        return;
    }
    struct long_record *more = long_of(record);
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
    rp_ending_resume(runner, record);
}

#include "sched/maintenance.h"

#include "family/drain.h"
#include "family/members.h"
#include "family/timetable.h"
#include "lane/bound.h"
#include "lane/reaper.h"
#include "sched/share.h"
#include "sched/slice.h"

enum {
    SWEEP_SLICE_NS =
        50000 /* choosing a member again costs as much as ending a job, and no timer minds this */
};

static void maintain(struct runner *runner, bool at_once)
{
    struct member *member = runner->ctx.member;
    struct sched *sched = runner->sched;
    if (has_passed(member->token->deadline))
        rp_family_heed_token(member);
    if (has_passed(load_time(&member->resume_at))) {
        lock_acquire(&sched->lock);
        rp_share_review(member);
        lock_release(&sched->lock);
        taker_add_events(&runner->taker, EVENT_RUNNABLE);
    }
    int64_t detach_at = load_time(&member->detach_at);
    if (has_passed(detach_at) && compare_swap(&member->detach_at, (uint64_t)detach_at, NEVER))
        rp_drain_start_thread(member);
    taker_add_events(&runner->taker, rp_lane_maintain(&member->lane, taker_thread(&runner->taker), at_once));
}

/* Dead jobs go first, but not for ever: a caller ends all that can be there before it runs a live one, and a
 * worker takes turns. */
static bool take_dead(struct runner *runner, taken_job *job)
{
    struct lane *lane = &runner->ctx.member->lane;
    if (runner->drops_in_a_row == 0) /* Continuations and retries can be beyond the capacity. */
        runner->most_in_a_row = runner->scope ? 2 * lane_capacity(lane) + rp_lane_waiting(lane) : 1;
    bool may_starve = (runner->duties & DUTY_JOBS) && !(lane_flags(lane) & LANE_DISCARDING);
    if (may_starve && runner->drops_in_a_row >= runner->most_in_a_row) {
        runner->drops_in_a_row = 0;
        return false;
    }
    runner->drops_in_a_row++;
    return rp_lane_take_dead(&runner->taker, job);
}

static bool find_in_scope(struct runner *runner, taken_job *job)
{
    struct member *member = runner->scope;
    struct lane *lane = &member->lane;
    /* Only before the first of a series of jobs, or each one that cancels a token would cost a scan. */
    bool at_once = member->config.caller_driven && runner_attempts(runner) == runner->idle.attempts_at_wait;
    rp_runner_visit(runner, member);
    if (runner->duties & DUTY_JOBS) {
        int64_t timer = lane_next_timer(lane), now = timer == NEVER ? 0 : rp_sys_now();
        bool is_due = timer <= now || (lane_flags(lane) & LANE_BEATS_TO_END) ||
                      has_passed(load_time(&member->resume_at));
        for (; is_due; is_due = lane_next_timer(lane) <= now)
            maintain(runner, false);
        /* After the timers: a job that the service thread was taking off one may have expired meanwhile. */
        if (at_once && rp_lane_suspects_dead(lane))
            maintain(runner, true);
        runner_deliver(runner);
    }
    return (lane_has_dead(lane) || (lane_flags(lane) & LANE_DISCARDING)) && take_dead(runner, job);
}

/* Visits the member whose maintenance is first, if that is due by `now`, and takes it out of the heap. */
static bool visit_due(struct runner *runner, int64_t now)
{
    struct sched *sched = runner->sched;
    lock_acquire(&sched->lock);
    struct heap_node *first = heap_first(&sched->timetable);
    bool is_due = first && first->major <= now;
    if (is_due) {
        rp_runner_visit(runner, container_of(first, struct member, due));
        rp_timetable_remove(runner->ctx.member);
    }
    lock_release(&sched->lock);
    return is_due;
}

static void schedule_one(struct member *member, void *arg)
{
    (void)arg;
    rp_timetable_add(member);
}

bool rp_maintenance_find_dead(struct runner *runner, taken_job *job)
{
    struct sched *sched = runner->sched;
    if (runner->scope)
        return find_in_scope(runner, job);
    if (timetable_take_rescan(sched))
        rp_family_visit(sched->root, schedule_one, NULL);
    int64_t now = rp_sys_now();
    if (now < runner->sweeps_until && runner->ctx.member && take_dead(runner, job)) {
        rp_timetable_hand_to_workers(sched);
        return true;
    }
    /* A member that has more to do goes back with a later time than this. */
    while (load_time(&sched->next_due) <= now) {
        rp_slice_end(runner);
        if (!visit_due(runner, now))
            break;
        maintain(runner, false);
        bool found = !sched->caller_driven && take_dead(runner, job);
        taker_add_events(&runner->taker, EVENT_MAINTENANCE);
        runner_deliver(runner);
        if (found && (runner->duties & DUTY_SERVICE)) {
            runner->sweeps_until = now + SWEEP_SLICE_NS;
            rp_timetable_hand_to_workers(sched);
        }
        if (found || (runner->duties & DUTY_JOBS))
            return found;
    }
    return false;
}

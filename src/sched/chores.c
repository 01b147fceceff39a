#include "sched/chores.h"

#include "sched/drain.h"
#include "sched/family.h"
#include "sched/monitor.h"
#include "sched/service.h"
#include "sched/share.h"
#include "sched/stint.h"
#include "sched/wake.h"

static void publish(struct sched *sched)
{
    const struct heap_node *first = heap_first(&sched->chores);
    int64_t next = first ? first->major : NEVER;
    if ((int64_t)exchange(&sched->next_chore, (uint64_t)next) <= next)
        return;
    rp_service_wake(sched);
    if (sched_state(sched) & STATE_AWAY)
        rp_wake_any(sched);
}

void rp_chores_schedule_at(struct member *member, int64_t time)
{
    if (member->has_left || !lower_time(&member->chore_at, time))
        return;
    member->chore.major = time;
    rp_heap_update(&member->sched->chores, &member->chore);
    publish(member->sched);
}

void rp_chores_cancel(struct member *member)
{
    /* Handshake P: whoever has made a chore earlier sees this, or the next look at the member sees that. */
    exchange(&member->chore_at, NEVER);
    rp_heap_remove(&member->sched->chores, &member->chore);
    publish(member->sched);
}

bool rp_chores_are_due(const struct member *member)
{
    return lane_has_dead(&member->lane) ||
           (member->config.caller_driven && rp_lane_suspects_dead(&member->lane));
}

static int64_t next_chore(const struct member *member)
{
    /* Only the callers of a caller-driven pool may run its callbacks. */
    if (!member->config.caller_driven && lane_has_dead(&member->lane))
        return 1;
    int64_t lanes = rp_lane_next_chore(&member->lane), rates = load_time(&member->resume_at);
    int64_t detach_at = load_time(&member->detach_at);
    return MIN(MIN(MIN(lanes, rates), detach_at),
               member_has_halted(member) ? NEVER : member->token->deadline);
}

void rp_chores_schedule(struct member *member)
{
    struct sched *sched = member->sched;
    int64_t time = next_chore(member);
    if (sched->caller_driven && rp_chores_are_due(member))
        rp_wake_any(sched);
    if (time == NEVER || (sched->caller_driven && time == 1 && !service_has_started(sched)))
        return;
    if (time == 1) /* Behind the timers of other members that are overdue. */
        time = rp_sys_now();
    if (time >= load_time(&member->chore_at))
        return;
    lock_acquire(&sched->lock);
    rp_chores_schedule_at(member, time);
    lock_release(&sched->lock);
    if (rp_service_need(sched) != RP_OK)
        rp_service_go_away(sched);
}

static void tend(struct runner *runner, bool at_once)
{
    struct member *member = runner->ctx.member;
    struct sched *sched = runner->sched;
    if (has_passed(member->token->deadline))
        rp_family_heed_token(member);
    if (has_passed(load_time(&member->resume_at))) {
        lock_acquire(&sched->lock);
        rp_share_review(member);
        lock_release(&sched->lock);
        runner->taker.news |= NEWS_RUNNABLE;
    }
    int64_t detach_at = load_time(&member->detach_at);
    if (has_passed(detach_at) && compare_swap(&member->detach_at, (uint64_t)detach_at, NEVER))
        rp_drain_detach(member);
    runner->taker.news |= rp_lane_tend(&member->lane, runner->taker.slot, at_once);
}

/* Dead jobs go first, but not for ever: a caller ends all that can be there before it runs a live one, and a
 * worker takes turns. */
static bool take_dead(struct runner *runner, struct ring_item *job)
{
    struct lane *lane = runner->taker.lane;
    uint64_t most = runner->scope ? 2 * lane_capacity(lane) : 1;
    bool may_starve = (runner->duties & DUTY_JOBS) && !(lane_flags(lane) & LANE_DISCARDING);
    if (may_starve && runner->dead_streak >= most) {
        runner->dead_streak = 0;
        return false;
    }
    runner->dead_streak++;
    return rp_lane_take_dead(&runner->taker, job);
}

static bool find_in_scope(struct runner *runner, struct ring_item *job)
{
    struct member *member = runner->scope;
    struct lane *lane = &member->lane;
    /* Only before the first of a series of jobs, or each one that cancels a token would cost a scan. */
    bool at_once = member->config.caller_driven && runner->attempts == runner->attempts_at_wait;
    rp_runner_visit(runner, member);
    if (runner->duties & DUTY_JOBS) {
        int64_t timer = lane_next_timer(lane), now = timer == NEVER ? 0 : rp_sys_now();
        bool is_due = timer <= now || (lane_flags(lane) & LANE_BEATS_TO_END) ||
                      has_passed(load_time(&member->resume_at));
        for (; is_due; is_due = lane_next_timer(lane) <= now)
            tend(runner, false);
        /* After the timers: a job that the service thread was taking off one may have expired meanwhile. */
        if (at_once && rp_lane_suspects_dead(lane))
            tend(runner, true);
        runner_deliver(runner);
    }
    return (lane_has_dead(lane) || (lane_flags(lane) & LANE_DISCARDING)) && take_dead(runner, job);
}

/* Visits the member whose chore is first, if that is due by `now`, and takes it out of the heap. */
static bool visit_due(struct runner *runner, int64_t now)
{
    struct sched *sched = runner->sched;
    lock_acquire(&sched->lock);
    struct heap_node *first = heap_first(&sched->chores);
    bool is_due = first && first->major <= now;
    if (is_due) {
        rp_runner_visit(runner, container_of(first, struct member, chore));
        rp_chores_cancel(runner->ctx.member);
    }
    lock_release(&sched->lock);
    return is_due;
}

static void schedule_one(struct member *member, void *arg)
{
    (void)arg;
    rp_chores_schedule(member);
}

bool rp_chores_find_dead(struct runner *runner, struct ring_item *job)
{
    struct sched *sched = runner->sched;
    if (runner->scope)
        return find_in_scope(runner, job);
    if (rp_service_take_rescan(sched))
        rp_family_visit(sched->root, schedule_one, NULL);
    if (runner->duties & DUTY_SERVICE)
        rp_monitor_poll(runner);
    /* A member that has more to do goes back with a later time than this. */
    for (int64_t now = rp_sys_now(); load_time(&sched->next_chore) <= now;) {
        rp_stint_end(runner);
        if (!visit_due(runner, now))
            break;
        tend(runner, false);
        bool found = !sched->caller_driven && take_dead(runner, job);
        runner->taker.news |= NEWS_CHORE;
        runner_deliver(runner);
        if (found && (runner->duties & DUTY_SERVICE))
            rp_service_go_away(sched);
        if (found || (runner->duties & DUTY_JOBS))
            return found;
    }
    return false;
}

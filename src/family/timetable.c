#include "family/timetable.h"

#include "family/wake.h"
#include "lane/reaper.h"

void rp_timetable_hand_to_workers(struct sched *sched)
{
    if (sched->caller_driven || (sched_state(sched) & STATE_AWAY))
        return;
    set_bits(&sched->state, STATE_AWAY);
    if (load_time(&sched->next_due) != NEVER || timetable_must_rescan(sched))
        rp_wake_any(sched);
}

void rp_timetable_ask_rescan(struct sched *sched)
{
    exchange(&sched->service.rescan, 1);
    wake_service(sched);
    if (sched_state(sched) & STATE_AWAY)
        rp_wake_any(sched);
}

static void publish(struct sched *sched)
{
    const struct heap_node *first = heap_first(&sched->timetable);
    int64_t next = first ? first->major : NEVER;
    if ((int64_t)exchange(&sched->next_due, (uint64_t)next) <= next)
        return;
    wake_service(sched);
    if (sched_state(sched) & STATE_AWAY)
        rp_wake_any(sched);
}

void rp_timetable_add_at(struct member *member, int64_t time)
{
    if (member->has_left || !lower_time(&member->due_at, time))
        return;
    member->due.major = time;
    rp_heap_update(&member->sched->timetable, &member->due);
    publish(member->sched);
}

void rp_timetable_remove(struct member *member)
{
    /* Handshake P: whoever has made something due earlier sees this, or the next look at the member sees
     * that. */
    exchange(&member->due_at, NEVER);
    rp_heap_remove(&member->sched->timetable, &member->due);
    publish(member->sched);
}

bool rp_timetable_is_due_for_caller(const struct member *member)
{
    return lane_has_dead(&member->lane) ||
           (member->config.caller_driven && rp_lane_suspects_dead(&member->lane));
}

static int64_t next_due(const struct member *member)
{
    /* Only the callers of a caller-driven pool may run its callbacks. */
    if (!member->config.caller_driven && lane_has_dead(&member->lane))
        return 1;
    int64_t lanes = rp_lane_next_maintenance(&member->lane), rates = load_time(&member->resume_at);
    int64_t detach_at = load_time(&member->detach_at);
    return MIN(MIN(MIN(lanes, rates), detach_at),
               member_has_halted(member) ? NEVER : member->token->deadline);
}

void rp_timetable_add(struct member *member)
{
    struct sched *sched = member->sched;
    int64_t time = next_due(member);
    if (sched->caller_driven && rp_timetable_is_due_for_caller(member))
        rp_wake_any(sched);
    if (time == NEVER || (sched->caller_driven && time == 1 && !service_has_started(sched)))
        return;
    if (time == 1) /* Behind the timers of other members that are overdue. */
        time = rp_sys_now();
    if (time >= load_time(&member->due_at))
        return;
    lock_acquire(&sched->lock);
    rp_timetable_add_at(member, time);
    lock_release(&sched->lock);
    if (sched->service.start(sched) != RP_OK)
        rp_timetable_hand_to_workers(sched);
}

#include "family/timetable.h"

#include "family/wake.h"
#include "lane/reaper.h"

enum {
    GATHER_NS = 8000000,           /* as long as a job that is cancelled in the ring waits for the reaper */
    STREAM_GAP_NS = GATHER_NS / 2, /* so a canceller that stops to wait for an ending breaks its stream */
    MOST_DOUBLINGS = 7             /* such a canceller then loses under a percent of its time */
};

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

static bool is_gathering(const struct member *member)
{
    return load_relaxed(&member->cancels.last_at) > load_relaxed(&member->cancels.gathers_from);
}

/* While cancels keep coming the service thread returns unasked, so that none of them has to wake it. */
static int64_t next_gathering(const struct member *member)
{
    int64_t last_at = (int64_t)load_relaxed(&member->cancels.last_at);
    bool is_awaited = (lane_flags(&member->lane) & LANE_CLOSED) ||
                      eventcount_has_waiters(&member->watchers) ||
                      eventcount_has_waiters(&member->sched->watchers);
    if (!is_gathering(member) || is_awaited)
        return NEVER;
    /* Unless a visit is due by then anyway, the stream must still be going on. */
    int64_t time = last_at + GATHER_NS;
    return load_time(&member->due_at) <= time || !has_passed(last_at + STREAM_GAP_NS) ? time : NEVER;
}

static int64_t next_due(const struct member *member)
{
    int64_t gathering = next_gathering(member);
    /* Only the callers of a caller-driven pool may run its callbacks. */
    if (!member->config.caller_driven && lane_has_dead(&member->lane) &&
        (gathering == NEVER || !lane_dead_can_wait(&member->lane)))
        return 1;
    int64_t lanes = rp_lane_next_maintenance(&member->lane), rates = load_time(&member->resume_at);
    int64_t detach_at = load_time(&member->detach_at);
    return MIN(MIN(MIN(lanes, rates), MIN(detach_at, gathering)),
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

void rp_timetable_note_cancel(struct member *member)
{
    int64_t now = rp_sys_now();
    if (now - (int64_t)load_relaxed(&member->cancels.last_at) > STREAM_GAP_NS) {
        /* Gathering may be what stopped a stream that ended as soon as that began. */
        uint64_t gathered =
            load_relaxed(&member->cancels.last_at) - load_relaxed(&member->cancels.gathers_from);
        uint64_t doublings = load_relaxed(&member->cancels.doublings);
        if (is_gathering(member))
            doublings = gathered < GATHER_NS ? MIN(doublings + 1, MOST_DOUBLINGS) : 0;
        store_relaxed(&member->cancels.doublings, doublings);
        store_relaxed(&member->cancels.gathers_from, (uint64_t)now + ((uint64_t)GATHER_NS << doublings));
    }
    store_relaxed(&member->cancels.last_at, (uint64_t)now);
}

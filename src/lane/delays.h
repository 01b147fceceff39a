/* The hold of a job that waits for a time. lane/firing.h releases it. */
#ifndef RP_LANE_DELAYS_H
#define RP_LANE_DELAYS_H

#include "lane/lane.h"

static inline void delays_lock(struct lane *lane)
{
    lock_acquire(&lane->delays.lock);
}

/* Returns events. */
static inline unsigned delays_unlock(struct lane *lane)
{
    bool is_earlier = timers_publish(&lane->delays.timers, &lane->delays.times);
    lock_release(&lane->delays.lock);
    return is_earlier ? EVENT_MAINTENANCE : 0;
}

/* The rest need the lock. */

/* Makes room for one more timer. Returns false if memory ran out. */
static inline bool delays_reserve(struct lane *lane)
{
    return rp_timers_reserve(&lane->delays.timers);
}

/* Needs that room, and a job that has HOLD_TIMER. The timer also fires if the job expires first. */
static inline void delays_add(struct lane *lane, struct record *record, int64_t start)
{
    int64_t deadline = record_deadline(record), due = MIN(start, deadline);
    bool is_beat = (record->options & JOB_PERIODIC) && record->attempts > 0 && long_of(record)->between_beats;
    int64_t delay = is_beat ? long_of(record)->every_ns : due - rp_sys_now();
    record->due = start;
    record->timer_run =
        rp_timers_add(&lane->delays.timers, (uintptr_t)record, due, timer_slack(delay, due, deadline));
    if (record->options & JOB_PERIODIC)
        list_append(&lane->delays.periodic, &record->link);
}

/* Call once the job's timer has been popped. */
static inline void delays_note_popped(struct record *record)
{
    if (record->options & JOB_PERIODIC)
        list_remove(&record->link);
}

/* It leaves the hold to the caller. */
static inline void delays_remove(struct lane *lane, struct record *record)
{
    rp_timers_remove(&lane->delays.timers, record->timer_run, (uintptr_t)record);
    delays_note_popped(record);
}

#endif

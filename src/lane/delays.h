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
    int64_t before = load_time(&lane->delays.next_due), due = rp_timers_next_due(&lane->delays.timers);
    if (due != before)
        store_relaxed(&lane->delays.next_due, (uint64_t)due);
    lock_release(&lane->delays.lock); /* This is the read-modify-write of handshake P for that store. */
    return due < before ? EVENT_MAINTENANCE : 0;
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
    int64_t deadline = record_deadline(record);
    record->due = start;
    record->timer_run = rp_timers_add(&lane->delays.timers, (uintptr_t)record, MIN(start, deadline));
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

/*
 * When a lane's maintenance is due. A cancel or an expiry says only that some waiting job may be dead, and
 * lane/reaper.h later finds out which. So a submit pays almost nothing for being cancellable. Each function
 * that returns a number returns events.
 */
#ifndef RP_LANE_DUE_H
#define RP_LANE_DUE_H

#include "lane/closing.h"

enum {
    TRIM_NS = 1000000000 /* memory is given back after two of these */
};

/* Says that some waiting job may have died. Async-signal-safe. */
unsigned rp_due_note_cancel(struct lane *lane);

/* The acquire is handshake P, with rp_due_note_cancel(). */
static inline uint64_t due_cancels(const struct lane *lane)
{
    return load_acquire(&lane->reaper.cancels);
}

/* Call after a read-modify-write that put a job where it waits, with the time at which it dies. It makes sure
 * that a reaping or a sweep which began too early to see the job is repeated. */
ALWAYS_INLINE unsigned due_note_waiting(struct lane *lane, int64_t deadline)
{
    if (unlikely(lane_flags(lane) & LANE_DISCARDING)) {
        set_bits(&lane->flags, LANE_UNSWEPT);
        return EVENT_MAINTENANCE;
    }
    return deadline != NEVER && lower_time(&lane->reaper.due, MAX(deadline, 1)) ? EVENT_MAINTENANCE : 0;
}

/* Call when the record cache asks for a trim. */
unsigned rp_due_note_spare(struct lane *lane);

/* Gives a record back to the cache. */
ALWAYS_INLINE unsigned lane_give_record(struct lane *lane, struct lane_thread *thread, struct record *record)
{
    return unlikely(cache_give(&lane->cache, thread->magazines, record)) ? rp_due_note_spare(lane) : 0;
}

#endif

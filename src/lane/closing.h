/* Whether a lane is closed, and whether it is idle. lane/life.h closes it. */
#ifndef RP_LANE_CLOSING_H
#define RP_LANE_CLOSING_H

#include "lane/lane.h"

static inline uint64_t lane_flags(const struct lane *lane)
{
    return load_acquire(&lane->flags); /* Handshake P, with whoever sets one. */
}

/* Whether closing has begun. It is slower than the flag, as it reads the submitters' line. */
static inline bool lane_is_closing(const struct lane *lane)
{
    return ring_is_closed(&lane->shards[0].ring);
}

/* Whether it is closed to follow-ups as well. */
static inline bool lane_is_sealed(const struct lane *lane)
{
    return (~lane_flags(lane) & (LANE_CLOSED | LANE_SEALED)) == 0;
}

/* In lane.finished, above the bits that count: the lane was sealed and idle, and will never have a job again.
 */
#define LANE_HAS_ENDED (UINT64_C(1) << 63)

/* A pin keeps the lane from being idle, as an unfinished job does. Pinning is handshake P: a submitter that
 * then finds the lane unsealed is seen by whoever seals it and then waits for it to be idle. It returns false
 * if the lane has ended. Either way it must be undone. */
static inline bool lane_pin(struct lane *lane)
{
    return !(fetch_sub(&lane->finished, 1) & LANE_HAS_ENDED);
}

/* It adds a whole wrap of the count too, so that rp_lane_end() cannot miss that there was a pin. */
static inline unsigned lane_unpin(struct lane *lane)
{
    fetch_add(&lane->finished, 1 + (UINT64_C(1) << POSITION_BITS));
    return EVENT_FINISHED;
}

/* Outstanding work, as in <ringpool/work.h>. Returns events. */
static inline unsigned lane_add_outstanding(struct lane *lane, int change)
{
    tsan_release(&lane->finished);
    return fetch_add(&lane->outstanding, (uint64_t)change) + (uint64_t)change == 0 ? EVENT_FINISHED : 0;
}

/* Ask this before looking for jobs, since work may submit one and then end. The acquire is handshake P, with
 * lane_add_outstanding(). */
static inline bool lane_has_outstanding(const struct lane *lane)
{
    return load_acquire(&lane->outstanding) && !(lane_flags(lane) & LANE_DISCARDING);
}

/* For a lane that has ended. The acquire pairs with the change in lane_add_outstanding(). */
static inline bool lane_has_abandoned_work(const struct lane *lane)
{
    return load_acquire(&lane->outstanding) && (lane_flags(lane) & LANE_DISCARDING);
}

/* Whether every admission is over, and flushed, given lane_finished() from just before. All that the jobs did
 * is then visible. */
bool rp_lane_is_idle_at(const struct lane *lane, uint64_t finished);

static inline uint64_t lane_finished(const struct lane *lane)
{
    uint64_t finished = load_acquire(&lane->finished); /* Pairs with rp_taker_flush(). */
    tsan_acquire(&lane->finished);
    return finished;
}

/* Marks a sealed lane as ended, if it is idle and has no outstanding work. Returns whether it has ended. */
bool rp_lane_end(struct lane *lane);

#endif

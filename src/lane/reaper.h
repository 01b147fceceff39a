/*
 * A lane's chores: firing timers, finding jobs that died while they waited, and giving back spare memory.
 *
 * A cancel or an expiry says only that some job may be dead. The reaper then notes the rings' tails and gives
 * the workers a moment to get there, as they usually do. If they have not, it moves the rest of those jobs,
 * in order, to a ready queue, where it can see which are dead. So a submit pays almost nothing for this.
 */
#ifndef RP_LANE_REAPER_H
#define RP_LANE_REAPER_H

#include "job/set.h"
#include "lane/lane.h"

/* Says that some waiting job may have died, and returns news. Async-signal-safe. */
unsigned rp_reaper_suspect(struct lane *lane);

/* The lane's listener. Its argument is the lane. */
void rp_reaper_note_cancel(void *arg);

/* The acquire is handshake P, with rp_reaper_note_cancel(). */
static inline uint64_t reaper_cancels(const struct lane *lane)
{
    return load_acquire(&lane->reaper.cancels);
}

/* Call after a read-modify-write that put a job where it waits, with the time at which it dies. It makes sure
 * that a reaping or a sweep which began too early to see the job is repeated. Returns news. */
unsigned rp_reaper_note_waiting(struct lane *lane, int64_t deadline);

/* The same for a mortal job, given reaper_cancels() from before its status was read. Its tokens may be gone
 * by now, so this asks the lane whether a cancel came too early to see it. */
ALWAYS_INLINE unsigned reaper_note_mortal(struct lane *lane, uint64_t cancels, int64_t deadline)
{
    if (unlikely(reaper_cancels(lane) != cancels))
        deadline = 1;
    return deadline == NEVER ? 0 : rp_reaper_note_waiting(lane, deadline);
}

/* Call when the record cache asks for a trim. Returns news. */
unsigned rp_reaper_note_spare(struct lane *lane);

/* Gives a record back to the cache, and returns news. */
ALWAYS_INLINE unsigned lane_give_record(struct lane *lane, struct lane_slot *slot, struct record *record)
{
    return unlikely(cache_give(&lane->cache, slot->magazines, record)) ? rp_reaper_note_spare(lane) : 0;
}

/* When rp_lane_tend() next has something to do, or NEVER. */
int64_t rp_lane_next_chore(const struct lane *lane);

/* Whether a waiting job may be dead by now and not yet doomed. */
bool rp_lane_owes_reaping(const struct lane *lane);

/* Whether a reaping is owed, and could be done now. */
bool rp_lane_suspects_dead(const struct lane *lane);

/* Does some of the chores that are due, and returns news. It runs no user code. With `at_once` it does not
 * wait for workers before it looks for dead jobs. */
unsigned rp_lane_tend(struct lane *lane, struct lane_slot *slot, bool at_once);

/* Counts up to `most` live, runnable jobs of the set. If `taken` is given, `most` must be 1, and that job is
 * removed into it. Returns news. */
unsigned rp_reaper_find(struct lane *lane, struct lane_slot *slot, const struct job_set *set, size_t most,
                        struct record **taken, size_t *count);

#endif

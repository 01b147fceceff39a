/*
 * The queues of jobs that wait outside the ring and need only a thread. Each function that returns a number
 * returns events.
 *
 *   late      runnable since a hold was released. Its `order` is the ring's tail at that moment.
 *   resumed   it only has to go on from where it was. Its `order` is how many late jobs had come before it.
 *   dead      cancelled or expired, and waiting for its callbacks; or suspended, and waiting for
 *             its on_cancel.
 */
#ifndef RP_LANE_READY_H
#define RP_LANE_READY_H

#include "job/set.h"
#include "lane/bound.h"

/* Queues a job whose last hold has been released, as late or, if it has died, as dead. It may have to linger
 * first. */
unsigned rp_ready_push(struct lane *lane, struct shard *shard, struct record *record);

unsigned rp_ready_push_resumed(struct shard *shard, struct record *record);

/* Queues lingering jobs; see lane/linger.h. */
unsigned rp_ready_end_lingering(struct lane *lane, bool even_unripe);

static inline bool lane_has_lingering(const struct lane *lane)
{
    return load_relaxed(&lane->linger.count); /* Handshake P, with rp_linger_add(); the lock acquires. */
}

static inline unsigned ready_end_lingering_if_full(struct lane *lane)
{
    return unlikely(lane_has_lingering(lane)) && rp_lane_level(lane).free == 0
               ? rp_ready_end_lingering(lane, true)
               : 0;
}

struct record *rp_ready_pop_lingering(struct lane *lane);

enum ready_choice {
    POP_FIRST, /* whichever of the two queues' jobs came first */
    POP_RESUMED,
    POP_ENDING, /* an ordered job whose turn to end has come */
    POP_LATE,
    POP_BEFORE_RING /* a late job, if it became runnable before the one at the ring's head */
};

/* Returns NULL if there is no such job, or if `veto`, which may be NULL, forbids it. */
struct record *rp_ready_pop(struct shard *shard, enum ready_choice choice, const struct veto *veto);

/* rp_ready_push() and a pop of the first job, in one turn of the lock. It pops nothing if the record is dead.
 * Either way it adds to `events`. */
struct record *rp_ready_swap(struct lane *lane, struct shard *shard, struct record *record,
                             const struct veto *veto, unsigned *events);

/* Removes a job from the middle of either queue. It needs the shard's lock. */
void rp_ready_remove(struct shard *shard, struct record *record);

/* How many jobs with the key are queued as late and are live, or are queued as resumed or dead if asked. */
size_t rp_ready_count_holders(struct lane *lane, const struct key *key, bool counts_resumed,
                              bool counts_dead);

/* Queues a dead job for its callbacks. Its room is freed at once, unless as many dead jobs as the capacity
 * have already been let off so. */
unsigned rp_dead_push(struct lane *lane, struct record *record);

/* The same for one that was cancelled on its timer, whose ending may be left for a while. */
unsigned rp_dead_push_from_timer(struct lane *lane, struct record *record);

/* Frees a dead job's room likewise, while it must wait for its key before it can be queued. */
void rp_dead_defer(struct lane *lane, struct record *record);

/* Whether a job of the set is queued so. */
bool rp_dead_has(struct lane *lane, const struct job_set *set);

/* Removes the first, or the first of the set unless that is NULL. */
struct record *rp_dead_pop(struct lane *lane, const struct job_set *set);

#endif

/* The queues of jobs that wait outside the ring and need only a thread: ready ones, and dead ones. */
#ifndef RP_LANE_READY_H
#define RP_LANE_READY_H

#include "job/set.h"
#include "lane/lane.h"

/* Queues a job that has become runnable late, or dooms it if it is dead. Returns news. */
unsigned rp_ready_push(struct lane *lane, struct shard *shard, struct record *record);

enum ready_choice {
    POP_LATE,
    POP_MOVED,
    POP_OLDEST /* whichever became runnable first; nothing if that is the job at the ring's head */
};

/* Returns NULL if there is no such job, or if `veto`, which may be NULL, forbids it. */
struct record *rp_ready_pop(struct shard *shard, enum ready_choice choice, const struct veto *veto);

/* rp_ready_push() and a pop of the oldest late job, in one turn of the lock. It pops nothing if the record is
 * dead. Either way it adds to `news`. */
struct record *rp_ready_swap(struct lane *lane, struct shard *shard, struct record *record,
                             const struct veto *veto, unsigned *news);

/* Call with the shard locked, after changing its queues by `change` jobs. */
void rp_ready_publish(struct shard *shard, int64_t change);

/* Queues a dead job for its callbacks. Its room is freed at once, unless as many dead jobs as the capacity
 * have already been let off so. Returns news. */
unsigned rp_dead_push(struct lane *lane, struct record *record);

/* Frees the room of a dead job likewise, before it can be queued. */
void rp_dead_free_room(struct lane *lane, struct record *record);

/* Whether a job of the set is queued so. */
bool rp_dead_has(struct lane *lane, const struct job_set *set);

/* Removes the first, or the first of the set unless that is NULL. */
struct record *rp_dead_pop(struct lane *lane, const struct job_set *set);

#endif

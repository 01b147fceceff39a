/*
 * Runnable jobs that wait for others to fill their batch. Each name keeps its own in a list, until that is
 * ripe: full, old enough, or of a name or a pool that is going away. lane/ready.c then queues them all. These
 * need the first shard's lock.
 *
 * Several workers may come for those jobs, and would split the batch if each took one. So in such a lane a
 * late job is taken under the `gathering` lock, which is kept until its batch is complete if it has lingered.
 */
#ifndef RP_LANE_LINGER_H
#define RP_LANE_LINGER_H

#include "lane/closing.h"

/* The lane's time while ripe jobs are on their way to the queue. It has passed, so nobody finds that nothing
 * is due and nothing is queued. A close or an unregister may still lower it. */
enum {
    LINGER_COLLECTING = 2
};

/* These two append the jobs of ripe names to `ripe`. The first returns events. The second returns the next
 * time, which the caller swaps for LINGER_COLLECTING once it has queued those. */
unsigned rp_linger_add(struct lane *lane, struct record *record, struct link *ripe);
int64_t rp_linger_collect(struct lane *lane, bool even_unripe, struct link *ripe);

void rp_linger_remove(struct lane *lane, struct record *record);

static inline struct entry *entry_linked_by(struct link *in_lane)
{
    return container_of(in_lane, struct entry, in_lane);
}

#endif

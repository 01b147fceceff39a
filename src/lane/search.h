/* Looking through a lane's runnable jobs in order, and taking some out from wherever they are. */
#ifndef RP_LANE_SEARCH_H
#define RP_LANE_SEARCH_H

#include "job/set.h"
#include "lane/lane.h"
#include "ring/extract.h"

/* Set the fields above the gap, and zero the rest. */
struct search {
    struct lane *lane;
    struct lane_thread *thread;
    /* It sees the jobs that have one of these options, and those with a record. It runs under the shard's
     * lock.
     */
    enum pick (*pick)(struct search *search, const struct record *job);
    unsigned options;
    bool is_thorough; /* it gets past a frozen submitter */
    bool sees_resumed;

    struct link *found; /* a circle of the records that were picked, which still have their room */
    bool has_stopped;
    bool is_incomplete; /* it met a submit in progress, or memory ran out */
    unsigned events;
};

/* With `to_reap`, it looks only at the ring's jobs before the shard's `reap_before`. */
void rp_search_shard(struct search *search, struct shard *shard, bool to_reap);

/* Counts the live, runnable jobs of the set, up to `most`. If `taken` is given, it gets the first of them,
 * and `most` must be 1. Either way it adds to `events`. */
size_t rp_search_for_set(struct lane *lane, struct lane_thread *thread, const struct job_set *set,
                         size_t most, struct record **taken, unsigned *events);

#endif

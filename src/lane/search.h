/* Looking through a lane's runnable jobs in order, and taking some out from wherever they are. */
#ifndef RP_LANE_SEARCH_H
#define RP_LANE_SEARCH_H

#include "job/set.h"
#include "lane/lane.h"
#include "ring/extract.h"

/* Which jobs a search sees. */
enum {
    SEES_RESUMED = 1,  /* those that only have to go on from where they were */
    SEES_STARTING = 2, /* those in the rings and the late queues */
    SEES_LINGERING = 4
};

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
    unsigned sees;

    /* A circle of the records that were picked, which still have their room. One from a ring has its ticket
     * as its `order`. */
    struct link *found;
    bool has_stopped;
    bool is_incomplete; /* it met a submit in progress, or memory ran out */
    unsigned events;
};

/* With `to_reap`, it looks only at the ring's jobs before the shard's `reap_before`. */
void rp_search_shard(struct search *search, struct shard *shard, bool to_reap);

/* Which runnable jobs to find: the live ones of `set` and of the name, either of which may be NULL. */
struct wanted {
    const struct job_set *set;
    const struct entry *batch;
    unsigned sees;
    size_t most;
};

/* Counts them, in order. If `taken` is given, they are taken out into that circle, and
 * keep their room. Either way it adds to `events`. */
size_t rp_search_for(struct lane *lane, struct lane_thread *thread, const struct wanted *wanted,
                     struct link **taken, unsigned *events);

#endif

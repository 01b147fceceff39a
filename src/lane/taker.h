/* A taker is one thread's visit to a lane, during which it takes jobs and finishes them. */
#ifndef RP_LANE_TAKER_H
#define RP_LANE_TAKER_H

#include "lane/lane.h"

enum {
    /* About the most admissions between flushes. All threads' together must stay well under a count's wrap.
     */
    LONGEST_RUN = 1024,
    /* How far late jobs may get ahead of the ring's in their turns. A little slack lets a worker go straight
     * on with a key's next job, without the ready queue's lock. */
    MOST_LATE_LEAD = 3
};

/* Why a job needs more than its options say. These share a word with those. */
enum {
    TAKEN_FROM_QUEUE = 1 << 12, /* in the label of a record that was not at a ring's head */
    DETOUR_TO_SETTLE = 1 << 13, /* there are deferred counts */
    DETOUR_FOR_LANE =
        1 << 14 /* the lane keeps time, counts running jobs or discards; or a sanitizer watches */
};

/*
 * What a taker owes a token, a group and a name for the jobs that it has ended. While someone waits for one
 * of those, all workers would write the same word for every job. So each settles a run of like jobs at once.
 *
 * Nobody may be kept waiting by this. So a taker settles before it waits, and before it starts a job with
 * some other group or name. While it runs one with the same, a wait could not end anyway.
 */
struct deferred_counts {
    rp_token *token;
    rp_group *group;
    struct entry *entry;
    uint64_t jobs;
};

struct taker {
    struct lane *lane; /* NULL between visits */
    struct lane_thread *thread;
    struct histograms *histograms; /* that thread's, or NULL */
    struct shard *home, *shard;    /* where it prefers to take, and where it takes now */
    const word *version;           /* it takes no job from a ring or a queue once this differs from `seen` */
    uint64_t seen;
    struct head_cache head;
    uint64_t streak_end;      /* the ticket at which a streak must stop; there is no register left for it */
    struct record *successor; /* a job that its last ending has released, which nobody else can see yet */
    struct record
        *spare; /* where a job that travelled as a value is described: `own`, or one from the cache */
    struct deferred_counts deferred;
    unsigned detours;
    unsigned events;    /* pending, for the scheduler; they must be delivered before any user code runs */
    bool holds_room;    /* the job that it took last still counts against the bound */
    bool is_gathering;  /* it has that lock; see lane/linger.h */
    uint8_t outer_home; /* the thread's, before this visit */

    /* In a lane with several shards. */
    uint8_t run_length;
    int64_t run_began;

    alignas(CACHE_LINE) struct record_with_arg own;
};

/* `version` is as in the struct. */
void rp_taker_init(struct taker *taker, const word *version);

/* A visit is a call in flight. Takers with different numbers prefer different shards. */
void rp_taker_open(struct taker *taker, struct lane *lane, unsigned number);

/* Needs a flush first, and the events delivered. */
void rp_taker_close(struct taker *taker);

/* Hands on all that it holds, so that nobody waits for this thread. */
void rp_taker_flush(struct taker *taker);

static inline uint64_t thread_admissions_ended(const struct lane_thread *thread)
{
    const struct counters *counters = &thread->counters;
    return load_relaxed(&counters->succeeded) + load_relaxed(&counters->failed) +
           load_relaxed(&counters->discarded) + load_relaxed(&counters->readmitted);
}

/* Call it between jobs, at least once in LONGEST_RUN. */
static inline void taker_flush_if_due(struct taker *taker)
{
    if (thread_admissions_ended(taker->thread) - taker->thread->flushed >= LONGEST_RUN)
        rp_taker_flush(taker);
}

/* Two parts of a flush. If the taker `will_take` next, the second may give it a successor. */
void rp_taker_queue_successor(struct taker *taker);
void rp_taker_settle(struct taker *taker, bool will_take);

/* Gives the job that was taken last a record of its own, if it has none, and returns that; or NULL if memory
 * ran out. */
struct record *rp_taker_keep(struct taker *taker, struct record *job);

/* Counts the job that was taken last as waiting again, whether or not there is room. */
void rp_taker_readmit(struct taker *taker, struct record *record);

static inline struct lane_thread *taker_thread(const struct taker *taker)
{
    return taker->thread;
}

static inline struct histograms *taker_histograms(const struct taker *taker)
{
    return taker->histograms;
}

static inline uint64_t taker_version(const struct taker *taker)
{
    return taker->seen;
}

/* Lets it take jobs for as long as the version is this one. */
static inline void taker_set_version(struct taker *taker, uint64_t version)
{
    taker->seen = version;
}

static inline bool taker_holds_room(const struct taker *taker)
{
    return taker->holds_room;
}

/* How many jobs it has ended that its group does not yet know of. */
static inline uint64_t taker_unsettled(const struct taker *taker)
{
    return taker->deferred.jobs;
}

/* The scheduler may add events of its own, above those of enum event. */

static inline unsigned taker_events(const struct taker *taker)
{
    return taker->events;
}

static inline void taker_add_events(struct taker *taker, unsigned events)
{
    taker->events |= events;
}

static inline void taker_clear_events(struct taker *taker, unsigned events)
{
    taker->events &= ~events;
}

#endif

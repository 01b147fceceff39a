/* What waits in a lane, as any thread may see it with no lock. */
#ifndef RP_LANE_LOOK_H
#define RP_LANE_LOOK_H

#include "lane/closing.h"

/* RP_OK while a waiting job may still start, if the lane is not discarding. */
ALWAYS_INLINE int lane_job_status_at(const struct lane *lane, const struct record *record, int64_t now)
{
    int status = record_status_at(record, now);
    if (likely(!(record->options & JOB_PERIODIC)) || status != RP_OK)
        return status;
    const struct entry *entry = record_entry(record);
    bool beats_are_over = (lane_flags(lane) & LANE_CLOSED) || (entry && entry_is_retired(entry));
    return beats_are_over && long_of(record)->between_beats ? RP_ECANCELED : RP_OK;
}

ALWAYS_INLINE int lane_job_status(const struct lane *lane, const struct record *record)
{
    return lane_job_status_at(lane, record, 0);
}

static inline uint64_t shard_attention(const struct shard *shard)
{
    return load_acquire(&shard->attention); /* Handshake P, with lane/ready.c. */
}

/* Whether a job is plainly there to take. Only after a doubted ticket does it read a submitters' tail. */
static inline bool lane_peek(const struct lane *lane)
{
    EACH_SHARD (shard, lane)
        if (ring_peek(&shard->ring) || (shard_attention(shard) & SHARD_QUEUED))
            return true;
    return false;
}

/* Whether there is a job to take, or a claimed ticket to look into. It never misses one. */
static inline bool lane_has_work(const struct lane *lane)
{
    EACH_SHARD (shard, lane)
        if (!ring_is_empty(&shard->ring) || (shard_attention(shard) & SHARD_QUEUED))
            return true;
    return false;
}

/* Whether some job only has to go on from where it was, for which it needs no rate and no new place. */
static inline bool lane_has_resumed(const struct lane *lane)
{
    EACH_SHARD (shard, lane)
        if (shard_attention(shard) & SHARD_RESUMED)
            return true;
    return false;
}

/* The acquire is handshake P, with sched/share.c and sched/suspend.c. */
static inline uint64_t lane_suspended(const struct lane *lane)
{
    return load_acquire(&lane->suspended.count);
}

/* How many of those need only a worker. It errs low, as a job may be taken before it has been counted. The
 * acquire pairs with their counting, so a search finds them. */
static inline uint64_t lane_suspended_resumed(const struct lane *lane)
{
    uint64_t resumes = load_acquire(&lane->suspended.resumes),
             returns = load_relaxed(&lane->suspended.returns);
    return resumes - MIN(returns, resumes);
}

/* About how many jobs are runnable. */
uint64_t rp_lane_backlog(const struct lane *lane);

/* About how many jobs have ever become runnable, how many of those have left the rings and ready queues, and
 * how many did so to start or would have fitted in a batch that started. Jobs leave roughly in order, so two
 * looks show whether any has waited between them. `started` needs has_limit. */
struct lane_flow {
    uint64_t arrived, departed, started;
};

struct lane_flow rp_lane_flow(const struct lane *lane);

static inline void lane_note_lapsed(struct lane *lane)
{
    if (unlikely(lane->shape.has_limit))
        fetch_add(&lane->lapsed, 1);
}

static inline uint64_t lane_lapsed(const struct lane *lane)
{
    return load_relaxed(&lane->lapsed);
}

static inline void lane_note_unfilled(struct lane *lane, uint64_t places)
{
    fetch_add(&lane->unfilled, places);
}

static inline bool lane_has_cancelled(const struct lane *lane)
{
    return load_acquire(&lane->dead.count); /* Handshake P, with rp_dead_push(). */
}

/* Whether the cancelled jobs hold up no other, and nobody has begun to end them. It orders nothing: whoever
 * makes it false has an event, or goes on to end them all. */
static inline bool lane_dead_can_wait(const struct lane *lane)
{
    return load_relaxed(&lane->dead.can_wait);
}

/* Whether a discarded job waits for its key. The acquire keeps a look at the dead queue later, as it goes
 * there. */
static inline bool lane_has_deferred(const struct lane *lane)
{
    return load_acquire(&lane->dead.deferred);
}

/* Whether there may be jobs to end without running them. */
static inline bool lane_has_dead(const struct lane *lane)
{
    return lane_has_cancelled(lane) || (lane_flags(lane) & LANE_UNSWEPT);
}

static inline void lane_prefetch_tail(const struct lane *lane)
{
    __builtin_prefetch(&lane->shards[0].ring.tail);
}

#endif

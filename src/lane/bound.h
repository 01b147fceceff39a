/* A lane's bound: taking room, with a ticket in a ring or without, and giving it back. Nothing here waits. */
#ifndef RP_LANE_BOUND_H
#define RP_LANE_BOUND_H

#include "lane/look.h"

/* One submit call's tries. Set those that apply of the fields above the first gap, and zero the rest.
 */
struct admission {
    struct lane *lane;
    struct lane_thread *thread;
    struct key_request *key;
    struct dependencies *after;
    int64_t start;   /* 0 unless the job is delayed */
    size_t arg_size; /* of a job that travels as a value, whose argument is copied only into the ring */
    bool is_continuation;

    bool is_follow_up; /* the lane is closed and pinned; see admission_refused_by() */
    uint8_t kept;      /* free slots to leave for a blocked submitter */
    bool passes_limit; /* only the capacity bounds this try */
    bool nearby;       /* give up after a few shards, as the caller would wait a moment and try again */

    bool key_is_full; /* why the last try gave RP_EFULL */
    bool has_timers;  /* this try has their lock */
    unsigned events;  /* the caller clears this as it delivers them */
};

/* Taking room */

/* Pushes from 1 to `count` jobs that differ only in their argument, and returns how many; or RP_EFULL or
 * RP_ECLOSED. */
int rp_lane_push(struct admission *admission, uint64_t label, void *const *args, size_t count,
                 struct luggage luggage);

/* Whether a job needs only room in its own shard's ring. */
ALWAYS_INLINE bool lane_room_is_plain(const struct lane *lane)
{
    return likely(!(load_relaxed(&lane->room.kept) | load_relaxed(&lane->overdrawn)));
}

/* A shard begins with its ring. Before the thread's first submit this is NULL. */
ALWAYS_INLINE struct ring *thread_ring(const struct lane_thread *thread)
{
    return (void *)thread->shard;
}

/* Sees that the thread has a run of claims in that ring. Returns as rp_ring_begin_run() does. */
ALWAYS_INLINE int lane_ready_run(const struct lane *lane, struct lane_thread *thread)
{
    if (!lane_room_is_plain(lane))
        return NOT_TRIED;
    if (claim_run_is_ready(thread_ring(thread), &thread->claims))
        return RP_OK;
    return load_relaxed(&thread->counters.submitted) < thread->turn_at
               ? rp_ring_begin_run(thread_ring(thread), &thread->claims)
               : NOT_TRIED;
}

/* rp_lane_push() for one job, which returns RP_OK. It first tries the thread's run of claims. If it
 * `is_hasty` it tries no more, and gives NOT_TRIED unless that has shown the whole lane to be full. */
ALWAYS_INLINE int lane_push(struct admission *admission, struct ring_item item, struct luggage luggage,
                            bool is_hasty)
{
    struct lane_thread *thread = admission->thread;
    struct ring *ring = thread_ring(thread);
    int ready = lane_ready_run(admission->lane, thread);
    struct claim claim;
    if (likely(ready == RP_OK) && likely(ring_claim_in_run(ring, &thread->claims, &claim))) {
        admission->events |= EVENT_RUNNABLE; /* The claim was the read-modify-write. */
        if (likely(ring_publish(ring, claim, item, luggage)))
            return RP_OK;
    }
    if (is_hasty)
        return ready == RP_EFULL && admission->lane->shape.shards == 1 ? RP_EFULL : NOT_TRIED;
    int pushed = rp_lane_push(admission, item.label, &(void *){item.arg}, 1, luggage);
    return pushed > 0 ? RP_OK : pushed;
}

enum placing {
    NOT_PLACED,
    PLACED,
    PLACED_IN_DOUBT /* lane_ticket_stands() must follow */
};

/* lane_push() for a plain job, with no call at all. A job that is placed owes EVENT_RUNNABLE. */
ALWAYS_INLINE enum placing lane_place_plain(const struct lane *lane, struct lane_thread *thread, rp_job_fn fn,
                                            void *arg, uint64_t *ticket)
{
    struct ring *ring = thread_ring(thread);
    struct claim claim;
    if (unlikely(lane->is_unusual) || !lane_room_is_plain(lane) ||
        !claim_run_is_ready(ring, &thread->claims) || !ring_claim_in_run(ring, &thread->claims, &claim))
        return NOT_PLACED;
    *ticket = claim.ticket;
    return ring_fill(ring, claim, (struct ring_item){label_of(fn, 0), arg}, (struct luggage){0}, false)
               ? PLACED
               : PLACED_IN_DOUBT;
}

static inline bool lane_ticket_stands(const struct lane_thread *thread, uint64_t ticket)
{
    return rp_ring_resolve_doubt(&thread->shard->ring, ticket);
}

/* Takes room for a record that stays out of the ring. Returns RP_OK, RP_EFULL, RP_ECLOSED or RP_ENOMEM. */
int rp_lane_take_room(struct admission *admission, struct record *record);

/* The flag of a closed lane that refuses this submit. */
static inline uint64_t admission_refused_by(const struct admission *admission)
{
    return !admission->is_follow_up     ? LANE_CLOSED
           : admission->is_continuation ? LANE_DISCARDING
                                        : LANE_SEALED;
}

/* Whether the lane is closed to this submit. If so it finishes the close, or a later one could still get in.
 */
bool rp_lane_refuses(const struct admission *admission);

/* Counts a job that was taken as waiting again in this shard, whether or not there is room. */
void rp_lane_readmit(struct lane *lane, struct lane_thread *thread, struct shard *shard);

/* Giving it back */

ALWAYS_INLINE uint64_t shard_position(const struct lane *lane, const struct shard *shard, uint64_t count)
{
    return (uint64_t)shard_number(lane, shard) << POSITION_BITS | count;
}

/* These free the room of jobs that are not in a ring. */

static inline void lane_give_back_many(struct lane *lane, unsigned shard_index, uint64_t jobs)
{
    struct shard *shard = &lane->shards[shard_index];
    room_note_freed(&lane->room, shard_position(lane, shard, ring_give_back(&shard->ring, jobs)));
}

static inline void lane_give_back(struct lane *lane, unsigned shard_index)
{
    lane_give_back_many(lane, shard_index, 1);
}

/* Accounts for abandoned tickets that the caller moved a head past, and returns events. */
unsigned rp_lane_note_voids(struct lane *lane, unsigned freed);

/* After RP_EFULL: frees the room that abandoned tickets hold, such as the caller's own. Returns whether there
 * was any. */
bool rp_lane_reclaim(struct admission *admission);

/* Looking */

/* Whether frozen submitters own every slot of a ring, so that a claim fails whatever the level says. */
bool rp_lane_is_clogged(const struct admission *admission);

/* The bound as a blocked submitter sees it. */
struct room_view rp_lane_view(const struct admission *admission, bool nearby);

/* How many jobs wait, in any place. It errs high. */
uint64_t rp_lane_waiting(const struct lane *lane);

/* The sums of rp_ring_level() and rp_ring_counted_at_least(). */
struct ring_level rp_lane_level(const struct lane *lane);
uint64_t rp_lane_counted_at_least(const struct lane *lane);

static inline uint64_t lane_capacity(const struct lane *lane)
{
    return lane->shape.most_capacity ? ring_capacity(&lane->shards[0].ring) : lane->shape.capacity;
}

/* For a lane with most_capacity. */
void rp_lane_set_capacity(struct lane *lane, size_t capacity);

/* The limit is the bound in force. It is the capacity, unless it has been lowered. */

static inline uint64_t lane_withheld(const struct lane *lane)
{
    return load_acquire(&lane->withheld); /* Handshake P, with rp_lane_set_limit(). */
}

static inline bool lane_is_limited(const struct lane *lane)
{
    return unlikely(lane_withheld(lane) != 0);
}

static inline uint64_t lane_limit(const struct lane *lane)
{
    return lane_capacity(lane) - lane_withheld(lane);
}

/* Whether it is lowered, and a try that `passes_limit` would find room. */
static inline bool lane_withholds_room(const struct lane *lane)
{
    return lane_is_limited(lane) && rp_lane_level(lane).counted < lane_capacity(lane);
}

/* For a lane with has_limit, and for one thread at a time. */
void rp_lane_set_limit(struct lane *lane, uint64_t limit);

/* Blocked submitters */

/* Wakes a blocked submitter if there is room; see rp_room_wake_oldest(). */
bool rp_lane_wake_submitter(struct lane *lane);

/* Call when a thread stops taking, and may not come back to see whether the one that it woke has frozen. */
void rp_lane_note_leaving(struct lane *lane);

/* The same, as a caller's run ends; see rp_room_nudge(). */
void rp_lane_note_polled(struct lane *lane);

#endif

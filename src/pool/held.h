/*
 * Jobs that wait outside the ring: for a key, a delay or a backoff. They count against the same bound as the
 * ring's jobs, and once ready they take turns with those in order of arrival.
 *
 * `lock` guards all but the timers, which have `timers_lock` so that workers can take jobs while more are
 * popped. Whoever changes the timers takes `lock` as well before letting go. So with both held, every job in
 * `count` is on a timer, behind its key or ready. Locks nest in this order: a token's, `timers_lock`, `lock`.
 */
#ifndef RP_POOL_HELD_H
#define RP_POOL_HELD_H

#include "pool/state.h"

void rp_held_init(struct held *held);
void rp_held_destroy(struct held *held);

/* Lets a cancel reach the timed record while it is on its timer. Call it before admitting or readmitting. */
void rp_held_watch(struct record *record);

/* For any record, and may be repeated. */
static inline void held_unwatch(struct record *record)
{
    if (record->watching) {
        record_unwatch(record, &long_of(record)->watch);
        record->watching = false;
    }
}

/* Admits a keyed or delayed record; `start` is 0 for no delay. RP_OK, RP_ECLOSED, RP_EALREADY, RP_EFULL or
 * RP_ENOMEM. */
int rp_held_admit(rp_pool *pool, struct record *record, int64_t start);

/* Whether admitting would give RP_EALREADY. A blocked merge needs no wake for this: the job that it could
 * join must first get a freed slot, and that wakes it. */
bool rp_held_would_merge(rp_pool *pool, const struct record *record);

/* Holds a record, still first on its key, until its next attempt, admitting it again if it had given its room
 * back. Returns false, with nothing done, if memory ran out. */
bool rp_held_back_off(rp_pool *pool, struct record *record, int64_t start);

enum held_choice {
    TAKE_DOOMED,
    TAKE_READY, /* or doomed */
    TAKE_ANY
};

/* Hands the caller the first such record, or NULL. Its room is given back as if it had left the ring. */
struct record *rp_held_take(rp_pool *pool, enum held_choice choice);

/* Lets the next job with this record's key go. The caller then owes a wake, as in core/idle.h. */
void rp_held_release_key(rp_pool *pool, struct record *record);

/* Fires the timers that are due. */
void rp_held_tick(rp_pool *pool);

bool rp_held_is_empty(rp_pool *pool);

static inline int64_t held_next_due(const struct held *held)
{
    return (int64_t)load_acquire(&held->next_due); /* P */
}

/* With POOL_READY set: whether the first ready job goes before the ring's head. */
static inline bool held_goes_first(const rp_pool *pool)
{
    return !ring_glimpse(&pool->ring) || tickets_between(load_relaxed(&pool->held.front_turn),
                                                         load_relaxed(&pool->ring.head)) <= CURSOR_TICKET / 2;
}

#endif

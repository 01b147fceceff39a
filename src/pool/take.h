/* Taking the next job, to run or to discard, and waiting for one. Workers and callers share these. */
#ifndef RP_POOL_TAKE_H
#define RP_POOL_TAKE_H

#include "pool/held.h"
#include "pool/lifecycle.h"

/* For `bare`, see ring_take(). */
ALWAYS_INLINE bool take_from_ring(rp_pool *pool, struct hunch *head, bool bare, struct ring_item *item)
{
    if (!ring_take(&pool->ring, head, bare, item))
        return false;
    if (bare || !pool->counts_running)
        room_note_freed(&pool->room, item->position);
    return true;
}

/* When workers must next look at the timers or the pool's token, because the service thread cannot. */
static inline int64_t pool_timer_duty(const rp_pool *pool)
{
    if ((pool_flags(pool) & (POOL_SERVICE_AWAY | POOL_DISCARDING)) != POOL_SERVICE_AWAY)
        return NEVER;
    int64_t timer_due = held_next_due(&pool->held);
    return MIN(timer_due, pool->token->deadline);
}

/* The oldest runnable job that is plainly there, or NULL. */
struct record *rp_take(rp_ctx *ctx);

/* Gets past a ticket that blocks the ring's head. Returns false if the ring is empty. */
bool rp_unblock_ring(rp_pool *pool);

/* Discards up to `max` waiting jobs, and returns how many. */
size_t rp_discard(rp_ctx *ctx, size_t max);

/* Discards them all, unless this thread is already doing so further out. */
void rp_sweep(rp_ctx *ctx);

/* Call when there was nothing to take. Returns when there may be, when `done` may hold, or at the deadline.
 * `done` gets the context; whatever makes it true must wake all idlers. */
void rp_await_work(rp_ctx *ctx, condition_fn done, int64_t deadline);

#endif

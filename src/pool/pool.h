/* The public handle. The files of this folder check a call's arguments, and then make one call downward. */
#ifndef RP_POOL_POOL_H
#define RP_POOL_POOL_H

#include "family/family.h"

#include <ringpool/work.h>

struct rp_pool {
    struct member member; /* first, so that rp_ctx_pool() can convert */
    word references;      /* see <ringpool/work.h>; it has one itself until it is destroyed */
    struct lock lock;     /* guards the attachments */
    rp_attachment *attachments;
    struct watch on_token;
    rp_retry retry;
    unsigned *cpus;
    char name[RP_MAX_NAME_BYTES + 1];
};

/* The first check of every public call: RP_OK, RP_EINVAL or RP_EFORKED. */
static inline int pool_check(const rp_pool *pool)
{
    if (unlikely(!pool))
        return RP_EINVAL;
    return unlikely(fork_mark_is_inherited(&pool->member.fork_mark)) ? RP_EFORKED : RP_OK;
}

/* Begins a call in flight, which destroy waits for. End it with lane_leave(). */
ALWAYS_INLINE struct lane_thread *pool_enter(rp_pool *pool)
{
    return lane_enter(&pool->member.lane);
}

/* Ends a call that may have run user code. If that destroyed a caller-driven pool, and this is the thread's
 * outermost call on it, the pool is drained and freed here. */
void rp_pool_leave_after_callbacks(rp_pool *pool, struct lane_thread *thread);

/* Drains and frees the pool on this thread, which must not be inside it. */
void rp_pool_destroy_now(struct member *member);

/* Frees a pool that has been shut down. */
void rp_pool_free(rp_pool *pool);

static inline bool rate_is_valid(double rate)
{
    return rate >= 0 && rate <= __DBL_MAX__; /* Not a number fails both. */
}

#endif

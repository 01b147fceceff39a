/*
 * Timers in a 4-ary heap. Not locked.
 *
 * A timer's owner holds a handle, and positions are kept by handle in an array of their own. Sifting
 * therefore touches only dense arrays, never the owners, which with a million timers would each be a cache
 * miss.
 */
#ifndef RP_JOB_TIMERS_H
#define RP_JOB_TIMERS_H

#include "sys/clock.h"

struct timer {
    int64_t due;
    uint32_t order; /* equal times fire in the order added; it wraps */
    uint32_t handle;
};

/* Zero is empty. */
struct timers {
    struct timer *heap;  /* beyond `count`, the entries hold the unused handles */
    void **owners;       /* by handle */
    uint32_t *positions; /* by handle */
    uint32_t count, room, added;
};

/* Makes room for one more. Returns false if memory ran out. */
bool rp_timers_reserve(struct timers *timers);

/* Needs that room. Returns the handle. */
uint32_t rp_timers_add(struct timers *timers, void *owner, int64_t due);

void rp_timers_remove(struct timers *timers, uint32_t handle);

/* Removes the earliest timer. Its handle finds its owner until the next one is added. */
uint32_t rp_timers_pop(struct timers *timers);

void rp_timers_destroy(struct timers *timers);

static inline int64_t timers_next_due(const struct timers *timers)
{
    return timers->count ? timers->heap[0].due : NEVER;
}

/* The earliest timer's owner, or NULL. */
static inline void *timers_first(const struct timers *timers)
{
    return timers->count ? timers->owners[timers->heap[0].handle] : NULL;
}

#endif

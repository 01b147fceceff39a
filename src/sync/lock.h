/*
 * A futex lock for the paths that plain jobs never take: the three-state mutex of Drepper's "Futexes Are
 * Tricky". It goes through sys/atomic.h, so that the schedule explorer sees it. Zero is unlocked.
 */
#ifndef RP_SYNC_LOCK_H
#define RP_SYNC_LOCK_H

#include "sys/futex.h"
#include "sys/tsan.h"

enum {
    LOCK_FREE,
    LOCK_HELD,
    LOCK_AWAITED
};

struct lock {
    word state;
};

void rp_lock_wait(struct lock *lock);

static inline void lock_acquire(struct lock *lock)
{
    if (!compare_swap(&lock->state, LOCK_FREE, LOCK_HELD))
        rp_lock_wait(lock);
    tsan_acquire(lock);
}

/* For a thread that feeds the other holders, which would run out of work while it backed off. */
void rp_lock_acquire_eagerly(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    if (!compare_swap(&lock->state, LOCK_FREE, LOCK_HELD))
        return false;
    tsan_acquire(lock);
    return true;
}

/* The acquire pairs with the release: if it says no, all that earlier holders did is visible. */
static inline bool lock_is_held(const struct lock *lock)
{
    return load_acquire(&lock->state) != LOCK_FREE;
}

static inline void lock_release(struct lock *lock)
{
    tsan_release(lock);
    if (exchange(&lock->state, LOCK_FREE) == LOCK_AWAITED)
        rp_sys_futex_wake(&lock->state, 1);
}

#endif

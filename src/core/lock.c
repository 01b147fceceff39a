#include "core/lock.h"

#include "sys/clock.h"

/* Holders stay for tens of nanoseconds. Looking rarely lets one thread keep the guarded lines for a while. */
#ifndef RP_LOCK_LOOKS
#define RP_LOCK_LOOKS 6
#endif
enum {
    PAUSES_PER_LOOK = 64
};

void rp_lock_wait(struct lock *lock)
{
    for (int look = 0; look < RP_LOCK_LOOKS; look++) {
        for (int i = 0; i < PAUSES_PER_LOOK; i++)
            cpu_pause();
        if (load_relaxed(&lock->state) == LOCK_FREE && compare_swap(&lock->state, LOCK_FREE, LOCK_HELD))
            return;
    }
    while (exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
        rp_sys_futex_wait(&lock->state, LOCK_AWAITED, NEVER);
}

#include "sync/lock.h"

#include "sys/clock.h"

/* Looks at a held lock before sleeping. Test builds take none. */
#ifndef RP_LOCK_LOOKS
#define RP_LOCK_LOOKS 4
#endif

enum {
    EAGER_PAUSES = 4,  /* between an eager waiter's looks, so that it sees the gap between two holders */
    FIRST_PAUSES = 16, /* a holder stays for about this long */
    LATER_PAUSES = 256 /* under steady contention, lets one thread keep the guarded lines for a run of jobs */
};

void rp_lock_wait(struct lock *lock)
{
    for (int look = 0; look < RP_LOCK_LOOKS; look++) {
        for (int i = 0; i < (look ? LATER_PAUSES : FIRST_PAUSES); i++)
            cpu_pause();
        if (load_relaxed(&lock->state) == LOCK_FREE && compare_swap(&lock->state, LOCK_FREE, LOCK_HELD))
            return;
    }
    while (exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
        rp_sys_futex_wait(&lock->state, LOCK_AWAITED, NEVER);
}

void rp_lock_acquire_eagerly(struct lock *lock)
{
    for (int pauses = 0; pauses < (RP_LOCK_LOOKS ? LATER_PAUSES : 0); pauses += EAGER_PAUSES) {
        if (load_relaxed(&lock->state) == LOCK_FREE && lock_try(lock))
            return;
        for (int i = 0; i < EAGER_PAUSES; i++)
            cpu_pause();
    }
    lock_acquire(lock);
}

#include "sys/clock.h"
#include "sys/futex.h"
#include "sys/tsan.h"

#include <ringpool/latch.h>
#include <ringpool/result.h>

enum {
    LATCH_OPEN = 1,
    LATCH_AWAITED = 2
};

void rp_latch_open(rp_latch *latch)
{
    word *state = (word *)latch;
    tsan_release(latch);
    if (exchange(state, LATCH_OPEN) & LATCH_AWAITED)
        rp_sys_futex_wake(state, WAKE_ALL);
}

int rp_latch_wait(rp_latch *latch, rp_deadline deadline)
{
    word *state = (word *)latch;
    /* The acquire pairs with the exchange that opens it. */
    for (uint64_t seen; !((seen = load_acquire(state)) & LATCH_OPEN);) {
        if (has_passed(time_of(deadline)))
            return RP_ETIMEDOUT;
        if (compare_swap(state, seen, seen | LATCH_AWAITED))
            rp_sys_futex_wait(state, seen | LATCH_AWAITED, time_of(deadline));
    }
    tsan_acquire(latch);
    return RP_OK;
}

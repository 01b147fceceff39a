#include "job/set.h"

/* A latch's state, which is also its futex. */
enum {
    LATCH_OPEN = 1,
    LATCH_AWAITED = 2,
    LATCH_INTERRUPTION = 4
};

static word *state_of(rp_latch *latch)
{
    return (word *)latch;
}

void rp_latch_open(rp_latch *latch)
{
    tsan_release(latch);
    if (exchange(state_of(latch), LATCH_OPEN) & LATCH_AWAITED)
        rp_sys_futex_wake(state_of(latch), WAKE_ALL);
}

static bool await_latch(rp_latch *latch, const word *interrupted, int64_t deadline)
{
    word *state = state_of(latch);
    /* The acquire pairs with the exchange that opens it, and with an interruption. */
    for (uint64_t seen; !((seen = load_acquire(state)) & LATCH_OPEN);) {
        if (load_relaxed(interrupted) || has_passed(deadline))
            return false;
        if (compare_swap(state, seen, seen | LATCH_AWAITED))
            rp_sys_futex_wait(state, seen | LATCH_AWAITED, deadline);
    }
    tsan_acquire(latch);
    return true;
}

bool rp_job_set_await(const struct job_set *set, const word *interrupted, int64_t deadline)
{
    return set->group ? rp_group_await(set->group, interrupted, deadline)
                      : await_latch(set->latch, interrupted, deadline);
}

void rp_job_set_interrupt(void *arg)
{
    const struct job_set *set = arg;
    if (set->group) {
        rp_eventcount_notify(&set->group->waiters);
    } else {
        fetch_add(state_of(set->latch), LATCH_INTERRUPTION);
        rp_sys_futex_wake(state_of(set->latch), WAKE_ALL);
    }
}

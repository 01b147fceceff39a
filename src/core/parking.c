#include "core/parking.h"

#include "sys/clock.h"
#include "sys/futex.h"

bool rp_park(struct parking *parking, condition_fn ready, void *arg, int64_t deadline)
{
    /* Read before registering, so that a waker who sees the registration advances it from this value. */
    uint64_t seen = load_relaxed(&parking->futex);
    fetch_add(&parking->state, 1); /* P */
    bool in_time = ready(arg) || rp_sys_futex_wait(&parking->futex, seen, deadline);
    fetch_add(&parking->state, PARKING_EPOCH - 1); /* P, for wakers that held back because of `noted` */
    return in_time;
}

bool rp_park_until(struct parking *parking, condition_fn ready, void *arg, int64_t deadline)
{
    while (!ready(arg)) {
        if (has_passed(deadline))
            return false;
        rp_park(parking, ready, arg, deadline);
    }
    return true;
}

static void wake(struct parking *parking, int count)
{
    fetch_add(&parking->futex, 1);
    rp_sys_futex_wake(&parking->futex, count);
}

void rp_wake_one(struct parking *parking)
{
    uint64_t state = load_acquire(&parking->state); /* P */
    uint64_t note = state / PARKING_EPOCH + 1;
    if ((state & PARKING_SLEEPERS) == 0 || load_relaxed(&parking->noted) == note)
        return;
    wake(parking, 1);
    /* Only now: a waker frozen between noting and waking would silence all the others. */
    store_relaxed(&parking->noted, note);
}

void rp_wake_all(struct parking *parking)
{
    if (load_acquire(&parking->state) & PARKING_SLEEPERS) /* P */
        wake(parking, WAKE_ALL);
}

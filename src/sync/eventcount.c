#include "sync/eventcount.h"

#include "sys/clock.h"
#include "sys/futex.h"

void rp_eventcount_wait(struct eventcount *event, condition_fn ready, void *arg, int64_t deadline)
{
    /* Read before registering, so that a waker who sees the registration advances it from this value. */
    uint64_t seen = load_relaxed(&event->epoch);
    fetch_add(&event->waiters, 1);
    if (!ready(arg))
        rp_sys_futex_wait(&event->epoch, seen, deadline);
    fetch_sub(&event->waiters, 1);
}

bool rp_eventcount_await(struct eventcount *event, condition_fn ready, void *arg, int64_t deadline)
{
    while (!ready(arg)) {
        if (has_passed(deadline))
            return false;
        rp_eventcount_wait(event, ready, arg, deadline);
    }
    return true;
}

void rp_eventcount_notify(struct eventcount *event)
{
    if (!eventcount_has_waiters(event))
        return;
    fetch_add(&event->epoch, 1);
    rp_sys_futex_wake(&event->epoch, WAKE_ALL);
}

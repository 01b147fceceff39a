#include "job/set.h"

#include "sync/backoff.h"
#include "sys/local.h"

enum {
    SPIN_NS = 50000,  /* enough for a sleeping worker to wake and run a short job */
    YIELD_NS = 15000, /* between yields, which are for a worker that is waiting for this very CPU */
    MOST_SKIPPED = 63 /* spins skipped after repeated failures */
};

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

int rp_latch_init(rp_latch *latch)
{
    struct fork_mark mark;
    if (!rp_sys_fork_mark(&mark))
        return RP_ENOMEM;
    *latch = (rp_latch){0, mark.current, mark.generation};
    return RP_OK;
}

static bool has_ended(const struct job_set *set)
{
    /* This load orders nothing: rp_job_set_await() reads the state again. */
    return set->group ? group_unfinished(set->group) == 0 : load_relaxed(state_of(set->latch)) & LATCH_OPEN;
}

bool rp_latch_is_orphaned(rp_latch *latch)
{
    return fork_mark_is_inherited(&(struct fork_mark){latch->process, latch->generation}) &&
           !has_ended(&(struct job_set){.latch = latch});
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

void rp_job_set_spin(const struct job_set *set, int64_t deadline)
{
    struct backoff *backoff = rp_sys_local_hints();
    if (!backoff || has_ended(set) || !backoff_may_spin(backoff))
        return;
    int64_t now = rp_sys_now(), end = MIN(now + SPIN_NS, deadline);
    int64_t yield_at = backoff->shares_cpu ? now : now + YIELD_NS;
    bool ended;
    for (; !(ended = has_ended(set)) && now < end; now = rp_sys_now()) {
        if (now < yield_at)
            cpu_pause();
        else if (backoff_yield(backoff))
            yield_at = backoff->shares_cpu ? now : now + YIELD_NS;
        else
            break; /* Threads that hog the CPUs are about, and a sleeper gets ahead of those. */
    }
    rp_backoff_note_spin(backoff, ended, MOST_SKIPPED);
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

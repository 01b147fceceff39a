#include "sync/idle.h"

#include "sync/flag.h"
#include "sys/thread.h"

#include <ringpool/result.h>

enum {
    SEARCH_NS = 20000,      /* about what a sleep and its wake cost in delay */
    LOOK_NS_PER_SLOT = 10,  /* so that a producer at full speed does not fill the ring between looks */
    LOOK_NS_PER_ITEM = 128, /* looks grow rarer only while items come faster than this */
    MOST_LOOK_NS = 4000,    /* the most that looking rarely may add to an item's wait */
    SPINS_PER_YIELD = 8,    /* in a long search; a yield after each spin adds a tenth to the median delay */
    MOST_SKIPPED = 15       /* searches skipped after repeated failures */
};

bool rp_idle_init(struct idle_set *idle, struct spin_rate spin_rate)
{
    idle->spin_rate = spin_rate;
    return rp_waitlist_init(&idle->sleepers);
}

void rp_idle_destroy(struct idle_set *idle)
{
    flag_close(&idle->fd);
    rp_waitlist_destroy(&idle->sleepers);
}

static void raise_fd(struct idle_set *idle)
{
    uint64_t note = load_acquire(&idle->fd_epoch) + 1; /* Handshake P, with rp_idle_refresh_fd(). */
    if (load_relaxed(&idle->fd_noted) == note)
        return;
    rp_sys_flag_raise(flag_fd(&idle->fd));
    store_relaxed(&idle->fd_noted, note);
}

/* The count is below 0 while a sleeper has left and its waker has yet to count it. */
static uint64_t waking_in(uint64_t state)
{
    return (uint64_t)MAX((int32_t)(state / IDLE_WAKING_ONE), 0);
}

void rp_idle_wake(struct idle_set *idle, uint64_t wanted)
{
    if (idle_state(idle) & IDLE_POLLED)
        raise_fd(idle);
    rp_idle_wake_sleeper(idle, wanted);
}

bool rp_idle_wake_sleeper(struct idle_set *idle, uint64_t wanted)
{
    uint64_t state = idle_state(idle), waking = waking_in(state);
    if (waking >= MIN(state & IDLE_SLEEPERS, wanted) || waking + idle_searchers(idle) >= wanted)
        return false;
    /* It repeats if the sleeper that it found has left, or been woken, meanwhile. */
    for (struct waitlist_entry *first; (first = rp_waitlist_first(&idle->sleepers).entry);) {
        unsigned result = rp_waitlist_wake(first);
        /* Only now: a waker that froze between counting the wake and making it would silence the others. */
        if (result & WAKE_COMPLETED)
            fetch_add(&idle->state, IDLE_WAKING_ONE);
        if (result & WAKE_FOUND)
            return true;
    }
    return false;
}

void rp_idle_wake_all(struct idle_set *idle)
{
    uint64_t state = idle_state(idle);
    if (state & IDLE_POLLED)
        raise_fd(idle);
    if (state & IDLE_SLEEPERS)
        rp_waitlist_broadcast(&idle->sleepers);
}

static bool spin(struct spin_rate rate, const struct wait_condition *condition)
{
    /* After a lone item, the next is wanted at once. In a stream, looking often would only fight the
     * producer for the line that it is filling. */
    uint64_t most_ns = MIN(condition->capacity * LOOK_NS_PER_SLOT, MOST_LOOK_NS);
    unsigned look_ns = condition->burst > 1 ? (unsigned)MIN(condition->burst * LOOK_NS_PER_ITEM, most_ns) : 0;
    for (unsigned spent = 0; spent < SEARCH_NS;) {
        spent += rp_spin_for(rate, look_ns);
        if (condition->peek(condition->arg))
            return true;
    }
    return false;
}

/* It stops once yielding is banned: beside threads that hog the CPUs, a spinner waits for its turn while it
 * holds back the wakes, and a sleeper would get ahead of them. */
static bool spin_on(struct spin_rate rate, struct backoff *backoff, const struct wait_condition *condition)
{
    for (unsigned spins = 1;
         condition->goes_on && has_passed(backoff->yield_from) && condition->goes_on(condition->arg);
         spins++) {
        if (backoff->shares_cpu ||
            spins % SPINS_PER_YIELD == 0) /* The producer may be waiting for this CPU. */
            backoff_yield(backoff);
        if (spin(rate, condition))
            return true;
    }
    return false;
}

bool rp_idle_search(struct idle_set *idle, struct backoff *backoff, const struct wait_condition *condition)
{
    if (backoff->slept_long && condition->burst <= 1)
        return false;
    /* The producer may be waiting for this very CPU. */
    if (spinning_helps(idle->spin_rate) && backoff->shares_cpu && backoff_yield(backoff) &&
        condition->peek(condition->arg))
        return true;
    bool is_counted = condition->most_searchers != 0;
    if (spinning_helps(idle->spin_rate) && backoff_may_spin(backoff) &&
        (!is_counted || idle_begin_search(idle, condition->most_searchers))) {
        bool found = spin(idle->spin_rate, condition) || spin_on(idle->spin_rate, backoff, condition);
        if (is_counted)
            idle_end_search(idle);
        rp_backoff_note_spin(backoff, found, MOST_SKIPPED);
        backoff->slept_long = false;
        if (found)
            return true;
    }
    /* While another consumer searches, a slow yield delays no item, and it spares producers a wake. */
    if (load_relaxed(&idle->searching))
        rp_sys_yield();
    else if (!backoff_yield(backoff))
        return false;
    return condition->peek(condition->arg);
}

int64_t rp_idle_sleep(struct idle_set *idle, struct backoff *backoff, const struct wait_condition *condition,
                      int64_t deadline)
{
    struct waitlist_sleep sleep;
    if (!rp_waitlist_join(&idle->sleepers, condition->rank, &sleep))
        return 0;
    fetch_add(&idle->state, 1);
    int64_t slept = 0;
    if (!condition->ready(condition->arg))
        slept = rp_backoff_sleep(backoff, &sleep.entry->state, sleep.asleep, deadline);
    bool was_woken = rp_waitlist_leave(&idle->sleepers, sleep);
    /* This is handshake P for the wakers that held back because this wake was under way. */
    fetch_sub(&idle->state, was_woken ? IDLE_WAKING_ONE + 1 : 1);
    return slept;
}

int rp_idle_fd(struct idle_set *idle, condition_fn ready, void *arg)
{
    if (!flag_open(&idle->fd))
        return RP_ENOMEM;
    set_bits(&idle->state, IDLE_POLLED);
    if (ready(arg))
        raise_fd(idle);
    return flag_fd(&idle->fd);
}

void rp_idle_refresh_fd(struct idle_set *idle, condition_fn ready, void *arg)
{
    if (!(idle_state(idle) & IDLE_POLLED))
        return;
    if (!ready(arg)) {
        rp_sys_flag_lower(flag_fd(&idle->fd));
        fetch_add(&idle->fd_epoch, 1);
        if (!ready(arg))
            return;
    }
    raise_fd(idle);
}

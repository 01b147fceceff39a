#include "sync/idle.h"

#include "sync/flag.h"
#include "sync/words.h"
#include "sys/futex.h"
#include "sys/thread.h"

#include <ringpool/result.h>

enum {
    SEARCH_NS = 20000,      /* about what a sleep and its wake cost in delay */
    LOOK_NS_PER_SLOT = 10,  /* so that a producer at full speed does not fill the ring between looks */
    LOOK_NS_PER_ITEM = 128, /* looks grow rarer only while items come faster than this */
    MOST_LOOK_NS = 4000,    /* the most that looking rarely may add to an item's wait */
    MOST_SKIPPED = 15       /* searches skipped after repeated failures */
};

/* A sleeper's entry holds the number of its sleep above one of these stages. */
enum {
    ASLEEP = 1,
    SIGNALLED = 2, /* a waker has changed the futex word, and may yet freeze before its system call */
    WOKEN = 3,     /* that call has been made */
    STAGE = 3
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

/* Returns whether the entry had a sleeper to wake. */
static bool wake_entry(struct idle_set *idle, word *entry)
{
    uint64_t seen = load_acquire(entry); /* Handshake P, with the sleeper's claim. */
    uint64_t sleep = seen & ~(uint64_t)STAGE;
    if (seen == 0 || (seen & STAGE) == WOKEN)
        return false;
    /* If this fails, another waker has made the same change, or the sleeper has left and will look. */
    compare_swap(entry, sleep | ASLEEP, sleep | SIGNALLED);
    rp_sys_futex_wake(entry, 1);
    /* Only now: a waker that froze between counting the wake and making it would silence all the others. */
    if (compare_swap(entry, sleep | SIGNALLED, sleep | WOKEN))
        fetch_add(&idle->state, IDLE_WAKING_ONE);
    return true;
}

/* The count is below 0 while a sleeper has left and its waker has yet to count it. */
static uint64_t waking_in(uint64_t state)
{
    return (uint64_t)MAX((int32_t)(state / IDLE_WAKING_ONE), 0);
}

bool rp_idle_wake(struct idle_set *idle, uint64_t wanted)
{
    if (idle_state(idle) & IDLE_POLLED)
        raise_fd(idle);
    return rp_idle_wake_sleeper(idle, wanted);
}

bool rp_idle_wake_sleeper(struct idle_set *idle, uint64_t wanted)
{
    uint64_t state = idle_state(idle), waking = waking_in(state);
    if (waking >= MIN(state & IDLE_SLEEPERS, wanted) || waking + idle_searchers(idle) >= wanted)
        return false;
    for (size_t i = 0, used = waitlist_used(&idle->sleepers); i < used; i++)
        if (wake_entry(idle, &idle->sleepers.entries[i]))
            return true;
    return false;
}

void rp_idle_wake_all(struct idle_set *idle)
{
    uint64_t state = idle_state(idle);
    if (state & IDLE_POLLED)
        raise_fd(idle);
    for (size_t i = 0; (state & IDLE_SLEEPERS) && i < waitlist_used(&idle->sleepers); i++)
        wake_entry(idle, &idle->sleepers.entries[i]);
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

bool rp_idle_search(struct idle_set *idle, struct backoff *backoff, const struct wait_condition *condition)
{
    if (backoff->slept_long && condition->burst <= 1)
        return false;
    /* The producer may be waiting for this very CPU. */
    if (spinning_helps(idle->spin_rate) && backoff->shares_cpu && backoff_yield(backoff) &&
        condition->peek(condition->arg))
        return true;
    bool is_counted = condition->most_searchers != 0;
    if (rp_backoff_may_spin(backoff, idle->spin_rate) &&
        (!is_counted || join_if_fewer(&idle->searching, condition->most_searchers))) {
        bool found = spin(idle->spin_rate, condition);
        if (is_counted)
            fetch_sub(&idle->searching, 1);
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
    uint64_t asleep = fetch_add(&idle->sleeps, STAGE + 1) | ASLEEP;
    word *entry = rp_waitlist_claim(&idle->sleepers, condition->first_entry, asleep);
    if (!entry)
        return 0;
    fetch_add(&idle->state, 1);
    int64_t slept = condition->ready(condition->arg) ? 0 : rp_backoff_sleep(backoff, entry, asleep, deadline);
    bool was_woken = (exchange(entry, 0) & STAGE) == WOKEN;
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

#include "core/idle.h"

#include "sys/clock.h"
#include "sys/pollfd.h"
#include "sys/thread.h"

#include <ringpool/result.h>

enum {
    SEARCH_NS = 20000,      /* about what a sleep and its wake cost in delay */
    LOOK_NS_PER_SLOT = 10,  /* so that a producer at full speed does not fill the ring between looks */
    LOOK_NS_PER_ITEM = 128, /* looks grow rarer only while items come faster than this */
    MOST_LOOK_NS = 4000,    /* the most that looking rarely may add to an item's wait */
    MOST_SKIPPED = 15       /* searches skipped after repeated failures */
};

static void raise_fd(struct idlers *idlers)
{
    uint64_t note = load_acquire(&idlers->fd_epoch) + 1; /* P, with the epoch in rp_idlers_refresh_fd() */
    if (load_relaxed(&idlers->fd_noted) == note)
        return;
    rp_sys_flag_raise((int)load_relaxed(&idlers->fd) - 1);
    store_relaxed(&idlers->fd_noted, note);
}

static bool is_polled(const struct idlers *idlers)
{
    return (load_acquire(&idlers->parking.state) & PARKING_POLLED) != 0; /* P, with rp_idlers_fd() */
}

void rp_idlers_wake(struct idlers *idlers)
{
    if (is_polled(idlers))
        raise_fd(idlers);
    if (!load_acquire(&idlers->searching)) /* P */
        rp_wake_one(&idlers->parking);
}

void rp_idlers_wake_all(struct idlers *idlers)
{
    if (is_polled(idlers))
        raise_fd(idlers);
    rp_wake_all(&idlers->parking);
}

static bool spin(struct pace pace, const struct errand *errand)
{
    /* After a lone item, the next is wanted at once. In a stream, looking often would only fight the
     * producer for the line that it is filling. */
    uint64_t most_ns = MIN(errand->capacity * LOOK_NS_PER_SLOT, MOST_LOOK_NS);
    unsigned look_ns = errand->burst > 1 ? (unsigned)MIN(errand->burst * LOOK_NS_PER_ITEM, most_ns) : 0;
    for (unsigned spent = 0; spent < SEARCH_NS;) {
        spent += rp_spin_for(pace, look_ns);
        if (errand->glimpse(errand->arg))
            return true;
    }
    return false;
}

bool rp_idlers_search(struct idlers *idlers, struct pace pace, struct habit *habit,
                      const struct errand *errand)
{
    if (habit->slept_long && errand->burst <= 1)
        return false;
    /* The producer may be waiting for this very CPU. */
    if (pace_spins(pace) && habit->shares_cpu && rp_habit_yield(habit) && errand->glimpse(errand->arg))
        return true;
    if (rp_habit_may_spin(habit, pace) && compare_swap(&idlers->searching, 0, 1)) {
        bool found = spin(pace, errand);
        exchange(&idlers->searching, 0); /* P */
        rp_habit_note_spin(habit, found, MOST_SKIPPED);
        habit->slept_long = false;
        if (found)
            return true;
    }
    /* While another consumer searches, a slow yield delays no item, and it spares producers a wake. */
    if (load_relaxed(&idlers->searching))
        rp_sys_yield();
    else if (!rp_habit_yield(habit))
        return false;
    return errand->glimpse(errand->arg);
}

int rp_idlers_fd(struct idlers *idlers, condition_fn ready, void *arg)
{
    if (!load_acquire(&idlers->fd)) { /* pairs with the swap below */
        int fd = rp_sys_flag_open();
        if (fd < 0)
            return RP_ENOMEM;
        if (!compare_swap(&idlers->fd, 0, (uint64_t)fd + 1))
            rp_sys_close(fd);
    }
    set_bits(&idlers->parking.state, PARKING_POLLED); /* P */
    if (ready(arg))
        raise_fd(idlers);
    return (int)load_relaxed(&idlers->fd) - 1;
}

void rp_idlers_refresh_fd(struct idlers *idlers, condition_fn ready, void *arg)
{
    if (!is_polled(idlers))
        return;
    if (!ready(arg)) {
        rp_sys_flag_lower((int)load_relaxed(&idlers->fd) - 1);
        fetch_add(&idlers->fd_epoch, 1); /* P */
        if (!ready(arg))
            return;
    }
    raise_fd(idlers);
}

void rp_idlers_destroy(struct idlers *idlers)
{
    if (load_relaxed(&idlers->fd))
        rp_sys_close((int)load_relaxed(&idlers->fd) - 1);
}

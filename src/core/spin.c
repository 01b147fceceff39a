#include "core/spin.h"

#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/thread.h"

enum {
    BACK_OFF_NS = 1000,      /* about a hundred uncontended operations */
    LONG_SLEEP_NS = 200000,  /* a spin would have been a small part of such a wait, and wasted */
    LONE_YIELD_NS = 1000,    /* a yield that switches to nobody is quicker than this */
    SLOW_YIELD_NS = 1000000, /* longer than this, and a thread that hogs the CPU got it */
    MOST_BAN_SHIFT = 7       /* bans run from 1 to 128 times SLOW_YIELD_NS */
};

struct pace rp_pace_measure(unsigned cpus)
{
    return (struct pace){.cpus = cpus, .pauses_per_us = cpus > 1 ? rp_sys_pauses_per_us() : 0};
}

unsigned rp_spin_for(struct pace pace, unsigned ns)
{
    if (!pace_spins(pace))
        return ns;
    unsigned pauses = MAX(ns * pace.pauses_per_us / 1000, 1);
    for (unsigned i = 0; i < pauses; i++)
        cpu_pause();
    return pauses * 1000 / pace.pauses_per_us + 1;
}

void rp_spin_back_off(struct pace pace)
{
    rp_spin_for(pace, BACK_OFF_NS);
}

bool rp_habit_may_spin(struct habit *habit, struct pace pace)
{
    if (habit->spins_to_skip == 0)
        return pace_spins(pace);
    habit->spins_to_skip--;
    return false;
}

void rp_habit_note_spin(struct habit *habit, bool paid, uint8_t most_skipped)
{
    habit->spins_to_skip = paid ? 0 : habit->penalty;
    habit->penalty = paid ? 0 : (uint8_t)MIN(habit->penalty * 2 + 1, most_skipped);
}

bool rp_habit_yield(struct habit *habit)
{
    int64_t start = rp_sys_now();
    if (start < habit->yield_from)
        return false;
    rp_sys_yield();
    int64_t end = rp_sys_now();
    habit->shares_cpu = end - start > LONE_YIELD_NS;
    if (end - start > SLOW_YIELD_NS) {
        habit->yield_from = end + ((int64_t)SLOW_YIELD_NS << habit->ban_shift);
        habit->ban_shift = (uint8_t)MIN(habit->ban_shift + 1, MOST_BAN_SHIFT);
    } else if (start - habit->yield_from > ((int64_t)SLOW_YIELD_NS << MOST_BAN_SHIFT)) {
        habit->ban_shift = 0;
    }
    return true;
}

bool rp_habit_park(struct habit *habit, struct parking *parking, condition_fn ready, void *arg,
                   int64_t deadline)
{
    int64_t start = rp_sys_now();
    bool in_time = rp_park(parking, ready, arg, deadline);
    habit->slept_long = rp_sys_now() - start > LONG_SLEEP_NS;
    return in_time;
}

/* What all waiters share before they sleep: timed pauses, and the memory of whether spinning has paid. */
#ifndef RP_CORE_SPIN_H
#define RP_CORE_SPIN_H

#include "core/parking.h"

/* How this machine spins. */
struct pace {
    unsigned cpus;
    unsigned pauses_per_us; /* 0 on one CPU, where a spin only delays the thread that it waits for */
};

/* One thread's recent luck. Zero is a fresh start. */
struct habit {
    uint8_t spins_to_skip;
    uint8_t penalty;    /* what the next failed spin adds to spins_to_skip */
    uint8_t ban_shift;  /* doubles the next ban on yielding */
    bool shares_cpu;    /* another thread ran during the last yield */
    bool slept_long;    /* the last wait was long, so the next probably is too */
    int64_t yield_from; /* yielding is banned until this time */
};

struct pace rp_pace_measure(unsigned cpus);

static inline bool pace_spins(struct pace pace)
{
    return pace.pauses_per_us != 0;
}

/* Pauses for about `ns`, and at least once if the pace spins at all. Returns about how long it took. */
unsigned rp_spin_for(struct pace pace, unsigned ns);

/* Called after losing a compare-and-swap, so that the winner gets a run of operations on a warm line. */
void rp_spin_back_off(struct pace pace);

/* Whether to spin this time. After a yes, say how it went: failures skip the next 0, 1, 3, ... spins. */
bool rp_habit_may_spin(struct habit *habit, struct pace pace);
void rp_habit_note_spin(struct habit *habit, bool paid, uint8_t most_skipped);

/* Offers the CPU to another thread, unless that lately cost a whole time slice. Returns whether it did. */
bool rp_habit_yield(struct habit *habit);

/* rp_park(), noting whether the sleep was long. */
bool rp_habit_park(struct habit *habit, struct parking *parking, condition_fn ready, void *arg,
                   int64_t deadline);

#endif

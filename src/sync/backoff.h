/* What all waiters do before they sleep: timed pauses, and remembering whether spinning has paid. */
#ifndef RP_SYNC_BACKOFF_H
#define RP_SYNC_BACKOFF_H

#include "sys/atomic.h"
#include "sys/clock.h"
#include "sys/thread.h"

/* This machine's spin calibration. */
struct spin_rate {
    unsigned cpus;
    unsigned pauses_per_us; /* 0 on one CPU, where a spin only delays the thread that it waits for */
};

/* One thread's back-off state. Zero is a fresh start. */
struct backoff {
    uint8_t spins_to_skip;
    uint8_t penalty;     /* what the next failed spin adds to spins_to_skip */
    uint8_t ban_shift;   /* doubles the next ban on yielding */
    uint8_t slow_yields; /* modulo 256 */
    bool shares_cpu;     /* another thread seems to have run during the last yield */
    bool slept_long;     /* the last wait was long, so the next probably is too */
    int64_t yield_from;  /* yielding is banned until this time */
};

struct spin_rate rp_spin_rate_measure(unsigned cpus);

static inline bool spinning_helps(struct spin_rate rate)
{
    return rate.pauses_per_us != 0;
}

/* Pauses for about `ns`, and at least once if spinning helps at all. Returns about how long it took. */
unsigned rp_spin_for(struct spin_rate rate, unsigned ns);

/* Backs off after losing a compare-and-swap, exponentially in the earlier `losses` of the same call. Winners
 * come straight back, so on many cores a few threads keep the line and the rest stay out of their way. */
void rp_spin_after_loss(struct spin_rate rate, unsigned losses);

/* Whether to spin this time. After a yes, say how it went: failures skip the next 0, 1, 3, ... spins. */
static inline bool backoff_may_spin(struct backoff *backoff)
{
    if (backoff->spins_to_skip == 0)
        return true;
    backoff->spins_to_skip--;
    return false;
}

void rp_backoff_note_spin(struct backoff *backoff, bool paid, uint8_t most_skipped);

/* Forgets the failures, for a waiter that has better reason to think that a spin will pay. */
static inline void backoff_expect_work(struct backoff *backoff)
{
    backoff->spins_to_skip = 0;
    backoff->slept_long = false;
}

/* Learns from a yield that began at `start` and has just ended. */
void rp_backoff_note_yield(struct backoff *backoff, int64_t start);

/* Offers the CPU to another thread, unless that lately cost a whole time slice. Returns whether it did. It is
 * inline because after a context switch the processor mispredicts each return from an earlier call. */
ALWAYS_INLINE bool backoff_yield(struct backoff *backoff)
{
    int64_t start = rp_sys_now();
    if (start < backoff->yield_from)
        return false;
    rp_sys_yield();
    rp_backoff_note_yield(backoff, start);
    return true;
}

/* Sleeps on a futex, noting whether the sleep was long. Returns how long it was. */
int64_t rp_backoff_sleep(struct backoff *backoff, word *futex, uint64_t seen, int64_t deadline);

#endif

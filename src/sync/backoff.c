#include "sync/backoff.h"

#include "sys/cpus.h"
#include "sys/futex.h"

enum {
    BACK_OFF_NS = 1000,      /* about a hundred uncontended operations */
    MOST_BACK_OFFS = 128,    /* of those at once; it bounds how long a thread ignores waiting work */
    LONG_SLEEP_NS = 200000,  /* a spin would have been a small part of such a wait, and wasted */
    LONE_YIELD_NS = 1000,    /* a yield that switches to nobody is usually quicker than this */
    SLOW_YIELD_NS = 1000000, /* longer than this, and a thread that hogs the CPU got it */
    MOST_BAN_SHIFT = 7       /* bans run from 1 to 128 times SLOW_YIELD_NS */
};

struct spin_rate rp_spin_rate_measure(unsigned cpus)
{
    return (struct spin_rate){.cpus = cpus, .pauses_per_us = cpus > 1 ? rp_sys_pauses_per_us() : 0};
}

unsigned rp_spin_for(struct spin_rate rate, unsigned ns)
{
    if (!spinning_helps(rate))
        return ns;
    unsigned pauses = MAX(ns * rate.pauses_per_us / 1000, 1);
    for (unsigned i = 0; i < pauses; i++)
        cpu_pause();
    return pauses * 1000 / rate.pauses_per_us + 1;
}

void rp_spin_after_loss(struct spin_rate rate, unsigned losses)
{
    /* The more cores may compete, the longer each must stay away. */
    unsigned most = MIN(MAX(rate.cpus * rate.cpus / 4, 1), MOST_BACK_OFFS);
    rp_spin_for(rate, BACK_OFF_NS * MIN(1U << MIN(losses * 2, 16), most));
}

void rp_backoff_note_spin(struct backoff *backoff, bool paid, uint8_t most_skipped)
{
    backoff->spins_to_skip = paid ? 0 : backoff->penalty;
    backoff->penalty = paid ? 0 : (uint8_t)MIN(backoff->penalty * 2 + 1, most_skipped);
}

void rp_backoff_note_yield(struct backoff *backoff, int64_t start)
{
    int64_t end = rp_sys_now();
    /* On some machines a lone yield is slow too. A waiter that then yielded first each time would never learn
     * that a spin pays, so every 256th slow yield is disbelieved. */
    backoff->shares_cpu = end - start > LONE_YIELD_NS && ++backoff->slow_yields != 0;
    if (end - start > SLOW_YIELD_NS) {
        backoff->yield_from = end + ((int64_t)SLOW_YIELD_NS << backoff->ban_shift);
        backoff->ban_shift = (uint8_t)MIN(backoff->ban_shift + 1, MOST_BAN_SHIFT);
    } else if (start - backoff->yield_from > ((int64_t)SLOW_YIELD_NS << MOST_BAN_SHIFT)) {
        backoff->ban_shift = 0;
    }
}

int64_t rp_backoff_sleep(struct backoff *backoff, word *futex, uint64_t seen, int64_t deadline)
{
    int64_t start = rp_sys_now();
    rp_sys_futex_wait(futex, seen, deadline);
    int64_t slept = rp_sys_now() - start;
    backoff->slept_long = slept > LONG_SLEEP_NS;
    return slept;
}

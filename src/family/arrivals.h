/*
 * How fast jobs have lately been coming, for the idle modes that go by that; see sched/idle.c. The times are
 * only hints, so threads may overwrite each other's. Zero is a pool that has been idle for long.
 */
#ifndef RP_FAMILY_ARRIVALS_H
#define RP_FAMILY_ARRIVALS_H

#include "sync/eventcount.h"
#include "sys/clock.h"

enum {
    SPIN_BELOW_NS = 250000, /* RP_IDLE_LOW_LATENCY: the mean gap between jobs that <ringpool/pool.h> gives */
    LONGEST_GAP_NS =
        1000000 /* a longer gap counts as this, so that one pause does not hide a steady stream */
};

struct arrivals {
    alignas(CACHE_PAIR) word busy_at; /* when a worker last ran out of work */
    word closeness;                   /* LONGEST_GAP_NS less the mean gap */
    word has_spinner;                 /* RP_IDLE_LOW_LATENCY: a worker is spinning for longer than usual */
    word woke_for_parts;              /* a worker has been woken for a split since one last ran out of work */

    /* RP_IDLE_LOW_CPU */
    word nap_ends_at; /* the latest */
    alignas(CACHE_LINE) word flooded_until;
    struct eventcount nappers;
};

/* Call when a worker runs out of work. The time since that last happened counts as so many equal gaps. */
void rp_arrivals_note_work(struct arrivals *arrivals, uint64_t gaps);

/* Until when more work is to be expected, if the mean gap is below `most_gap_ns`; or else 0. */
int64_t rp_arrivals_expects_until(const struct arrivals *arrivals, int64_t most_gap_ns);

/* Call when a submitter finds no room. It ends the naps, and none begins in the next few milliseconds. */
void rp_arrivals_note_full(struct arrivals *arrivals);

bool rp_arrivals_is_flooded(void *arrivals);

/* Naps until the next turn, or the deadline. Nappers take turns, so two wake no more often than one. */
void rp_arrivals_nap(struct arrivals *arrivals, int64_t deadline);

#endif

/*
 * A wait queue that needs no lock, so a frozen thread holds up nobody and a signal handler may wake. Each
 * sleeper has a rank, and a futex word of its own. The sleeper with the lowest rank is the first.
 *
 * The entries form a tree, in which each knows a lower bound of the ranks below it. So joining the list and
 * finding the first take O(log n) steps, and with few sleepers both are a short scan.
 */
#ifndef RP_SYNC_WAITLIST_H
#define RP_SYNC_WAITLIST_H

#include "sync/table.h"

/* The highest rank. Its sleepers are never the first: only rp_waitlist_signal() and a broadcast wake them. */
#define UNRANKED ((UINT64_C(1) << 44) - 1)

struct waitlist_entry {
    word state; /* the futex: 0 if the entry is free, or else the number of a sleep and its stage */
    word rank;
    word bound; /* no sleeper below this entry has a lower rank; it has a version beside it */
};

struct waitlist {
    word sleeps; /* numbers them, so that a slow waker cannot take a later sleep for its own */
    word sweep;  /* how far broadcasts have got */
    word pacing; /* threads that will carry a broadcast on after a nap */
    struct table entries;
};

/* Returns false if memory ran out. A zeroed list may be destroyed. */
bool rp_waitlist_init(struct waitlist *list);
void rp_waitlist_destroy(struct waitlist *list);

/* Sleepers */

struct waitlist_sleep {
    struct waitlist_entry *entry;
    uint64_t asleep; /* the entry's state until it is woken */
};

/* Joins the list, by a read-modify-write. The caller then tests its condition, waits on the entry's state and
 * leaves. If memory has run out, this naps and returns false. */
bool rp_waitlist_join(struct waitlist *list, uint64_t rank, struct waitlist_sleep *sleep);

/* Returns whether an rp_waitlist_wake() has reported WAKE_COMPLETED for this sleep. */
bool rp_waitlist_leave(struct waitlist *list, struct waitlist_sleep sleep);

/* Wakers */

/* The first sleeper that has not been woken, and its rank; or NULL and UNRANKED. */
struct waitlist_first {
    struct waitlist_entry *entry;
    uint64_t rank;
};

struct waitlist_first rp_waitlist_first(struct waitlist *list);

enum {
    WAKE_FOUND = 1,     /* the entry had a sleeper, which will look at its condition again */
    WAKE_UNBLOCKED = 2, /* that was blocked in the kernel, and so was not frozen */
    WAKE_COMPLETED = 4  /* this call marked it as woken; only one can, and only before it leaves */
};

/* Returns those bits. Afterwards this sleep is no longer the first. */
unsigned rp_waitlist_wake(struct waitlist_entry *entry);

/* Makes the entry's sleeper look again, but leaves it its place. Returns whether it was blocked. */
bool rp_waitlist_signal(struct waitlist_entry *entry);

/* Signals every sleeper. The caller signals only a few, and each one that leaves signals another. So a crowd
 * neither delays the caller nor takes the CPUs from it. Async-signal-safe. */
void rp_waitlist_broadcast(struct waitlist *list);

/* Whether a broadcast has yet to reach this entry, which rp_waitlist_first() has just given. */
bool rp_waitlist_will_signal(const struct waitlist *list, const struct waitlist_entry *entry);

#endif

/*
 * A waiter list that needs no lock: a table of futex words, of which each waiter claims the lowest free one.
 * Wakers scan the table. So a waiter that is frozen holds up nobody, and a signal handler may wake.
 */
#ifndef RP_SYNC_WAITLIST_H
#define RP_SYNC_WAITLIST_H

#include "sync/slots.h"

struct waitlist {
    word *entries; /* MOST_THREADS of them; 0 is free, and the list's owner gives other values a meaning */
    word used;     /* every entry that has ever been claimed is below this */
};

/* Returns false if memory ran out. A zeroed list may be destroyed. */
bool rp_waitlist_init(struct waitlist *list);
void rp_waitlist_destroy(struct waitlist *list);

/* Puts `value` in the first free entry from index `from` on, by a read-modify-write, and returns that entry.
 * If there is none it naps, and returns NULL. */
word *rp_waitlist_claim(struct waitlist *list, size_t from, uint64_t value);

static inline size_t waitlist_used(const struct waitlist *list)
{
    return load_acquire(&list->used); /* Handshake P, with the claim. */
}

#endif

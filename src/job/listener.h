/*
 * How a cancel reaches the pools in which a token's jobs wait. A watch for each job would make every submit
 * lock the token. Instead a pool has one listener, and subscribes it to a token once. The token may outlive
 * the pool, so a listener is counted and can be closed.
 */
#ifndef RP_JOB_LISTENER_H
#define RP_JOB_LISTENER_H

#include "sync/lock.h"

enum {
    LISTENER_MEMORY = 64 /* shared tokens; a submit with one of these need not lock it */
};

struct listener {
    word references;
    struct lock lock;        /* held while it fires */
    word closed;             /* set under the lock */
    void (*fire)(void *arg); /* runs with a token locked, so it runs no user code */
    void *arg;
    word joined[LISTENER_MEMORY]; /* the serial numbers of some sets that it is in, each at its own place */
};

/* Returns NULL if memory ran out. */
struct listener *rp_listener_create(void (*fire)(void *arg), void *arg);

/* On return it is not firing and never will. */
void rp_listener_close(struct listener *listener);

/* Closes it, and drops the creator's reference. NULL is fine. */
void rp_listener_destroy(struct listener *listener);

/* A set of listeners. Its token's lock guards one that is not empty. */
struct listeners {
    word first;  /* 0, a listener, or a table of several */
    word serial; /* once it has several, a number that no other set ever has */
};

/* It may miss. The acquires keep the caller's later look at the token after another thread's adding. */
ALWAYS_INLINE bool listeners_have(const struct listeners *set, const struct listener *listener)
{
    if (likely(load_acquire(&set->first) == (uintptr_t)listener))
        return true;
    uint64_t serial = load_relaxed(&set->serial);
    return serial && load_acquire(&listener->joined[serial % LISTENER_MEMORY]) == serial;
}

/* Returns false if memory ran out. */
bool rp_listeners_add(struct listeners *set, struct lock *lock, struct listener *listener);

/* Needs the lock. */
void rp_listeners_fire(const struct listeners *set);

void rp_listeners_release(const struct listeners *set);

#endif

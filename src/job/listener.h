/*
 * How a cancel reaches the pools in which a token's jobs wait. A watch for each job would make every submit
 * lock the token. Instead a pool has one listener, and subscribes it to a token once. The token may outlive
 * the pool, so a listener is counted and can be closed.
 */
#ifndef RP_JOB_LISTENER_H
#define RP_JOB_LISTENER_H

#include "sync/lock.h"

struct listener {
    word references;
    struct lock lock;        /* held while it fires */
    word closed;             /* set under the lock */
    void (*fire)(void *arg); /* runs with a token locked, so it runs no user code */
    void *arg;
};

/* Returns NULL if memory ran out. */
struct listener *rp_listener_create(void (*fire)(void *arg), void *arg);

/* On return it is not firing and never will. */
void rp_listener_close(struct listener *listener);

/* Closes it, and drops the creator's reference. NULL is fine. */
void rp_listener_destroy(struct listener *listener);

/* A set of listeners is one word: 0, a listener, or a list of several. `lock` guards a set that is not 0. */

/* Returns false if memory ran out. */
bool rp_listeners_add(word *set, struct lock *lock, struct listener *listener);

/* Needs the lock. */
void rp_listeners_fire(const word *set);

void rp_listeners_release(const word *set);

#endif

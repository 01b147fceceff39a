/*
 * An eventcount: a place where threads sleep until some condition holds. Zero is a valid empty one.
 *
 * No wake-up is lost, because the two sides mirror each other. Comments all through the library call this
 * "handshake P", and name the other side:
 *
 *     sleeper: register (a read-modify-write), then test the condition, then sleep
 *     waker:   make the condition true (a read-modify-write), then look for sleepers
 *
 * Every read-modify-write is a full fence, so at least one side sees the other. A waker therefore must change
 * the condition with a read-modify-write, or follow the change with one. The loads need no ordering of their
 * own: one acquires only if something after it depends on what it saw.
 */
#ifndef RP_SYNC_EVENTCOUNT_H
#define RP_SYNC_EVENTCOUNT_H

#include "sys/atomic.h"

struct eventcount {
    word waiters;
    word epoch; /* the futex, which every notification advances */
};

typedef bool (*condition_fn)(void *arg);

static inline bool eventcount_has_waiters(const struct eventcount *event)
{
    return load_acquire(&event->waiters) != 0; /* Handshake P, with a waiter's registration. */
}

/* Sleeps at most once, unless `ready` holds after registering. */
void rp_eventcount_wait(struct eventcount *event, condition_fn ready, void *arg, int64_t deadline);

/* Sleeps until `ready` holds, and returns true; or until the deadline. */
bool rp_eventcount_await(struct eventcount *event, condition_fn ready, void *arg, int64_t deadline);

/* Wakes every waiter. Async-signal-safe. */
void rp_eventcount_notify(struct eventcount *event);

#endif

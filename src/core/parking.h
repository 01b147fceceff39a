/*
 * A place where threads sleep until some condition holds. Zero is a valid empty one.
 *
 * No wake-up is lost, because the two sides mirror each other (handshake P):
 *
 *     sleeper: register (a read-modify-write), then test the condition, then sleep
 *     waker:   make the condition true (a read-modify-write), then look for sleepers
 *
 * A waker therefore must change the condition with a read-modify-write, or follow the change with one.
 */
#ifndef RP_CORE_PARKING_H
#define RP_CORE_PARKING_H

#include "sys/atomic.h"

#define PARKING_SLEEPERS ((UINT64_C(1) << 22) - 1) /* as many as Linux has thread ids */
#define PARKING_POLLED (UINT64_C(1) << 22)
#define PARKING_EPOCH (UINT64_C(1) << 23)

struct parking {
    /* Bits 0-21 count registered sleepers. Bit 22 says that a descriptor wants every wake too (core/idle.h).
     * The rest is the epoch, which advances whenever a sleeper leaves. */
    word state;
    /* One more than an epoch in which a wake was completed. While it matches, a sleeper is on its way out and
     * will see whatever has happened, so another wake would be wasted. */
    word noted;
    word futex; /* advanced by every wake */
};

typedef bool (*condition_fn)(void *arg);

static inline bool parking_is_occupied(const struct parking *parking)
{
    return (load_acquire(&parking->state) & (PARKING_SLEEPERS | PARKING_POLLED)) != 0; /* P */
}

/* Sleeps at most once, unless `ready` holds after registering. Returns false if the deadline passed. */
bool rp_park(struct parking *parking, condition_fn ready, void *arg, int64_t deadline);

/* Sleeps until `ready` holds, and returns true; or until the deadline. */
bool rp_park_until(struct parking *parking, condition_fn ready, void *arg, int64_t deadline);

/* Makes sure that a sleeper, if there is any, leaves after this call began. That one owes the next wake. */
void rp_wake_one(struct parking *parking);

/* Async-signal-safe. */
void rp_wake_all(struct parking *parking);

#endif

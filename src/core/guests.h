/*
 * Who is inside a call on an object. A submit still touches the pool after its job is visible, and that job
 * may be what lets another thread destroy the pool; so destroy waits until every guest has left.
 *
 * A shared count would cost each call two read-modify-writes. Instead a thread takes a seat of its own, for
 * good, the first time that it calls, and then uses plain stores. Threads that find no seat share the last
 * one. A seat also holds the thread's counters and habits.
 */
#ifndef RP_CORE_GUESTS_H
#define RP_CORE_GUESTS_H

#include "core/hunch.h"
#include "core/spin.h"
#include "sys/local.h"
#include "sys/thread.h"
#include "sys/tsan.h"

enum {
    SEAT_BITS = 6,
    SEATS = 1 << SEAT_BITS
};

struct guest {
    alignas(CACHE_PAIR) word owner; /* a thread's identity, or 0; it changes once */
    word inside;                    /* calls in progress; they nest through callbacks and signal handlers */
    word submitted, rejected, merged;
    bool shared;
    /* Only for a seat that is not shared: */
    union {
        void *stash[2]; /* a pool's spare records, by size */
        uint64_t reads; /* from a queue, since the thread last waited */
    };
    struct hunch tail;
    struct habit room_habit, idle_habit;
};

_Static_assert(sizeof(struct guest) == CACHE_PAIR, "a seat is found with a shift");

struct guests {
    struct guest seats[SEATS + 1];
};

/* The memory must be zeroed. */
static inline void guests_init(struct guests *guests)
{
    guests->seats[SEATS].shared = true;
}

/* Fibonacci hashing: identities are addresses a whole stack apart. */
static inline size_t first_seat_of(uint64_t identity)
{
    return identity * UINT64_C(0x9E3779B97F4A7C15) >> (64 - SEAT_BITS);
}

struct guest *rp_guests_find_seat(struct guests *guests, uint64_t identity);

/* The calling thread's own seat if it is in the first place to look, else NULL. */
ALWAYS_INLINE struct guest *guest_usual_seat(struct guests *guests)
{
    uint64_t identity = thread_key();
    struct guest *guest = &guests->seats[first_seat_of(identity)];
    return likely(load_relaxed(&guest->owner) == identity) ? guest : NULL;
}

/* Async-signal-safe. The count is visible to whoever sees an effect of the call, since every such effect is
 * a later release or read-modify-write. */
ALWAYS_INLINE struct guest *guest_enter(struct guests *guests)
{
    struct guest *guest = guest_usual_seat(guests);
    if (!guest)
        guest = rp_guests_find_seat(guests, thread_key());
    counter_add(&guest->inside, 1, guest->shared);
    return guest;
}

/* The call's last touch of the object. Its release pairs with the acquire in rp_guests_wait_gone(). */
ALWAYS_INLINE void guest_leave(struct guest *guest)
{
    tsan_release(guest);
    counter_add(&guest->inside, (uint64_t)-1, guest->shared);
}

/* Nothing may keep a guest inside for long: close the object first. */
void rp_guests_wait_gone(struct guests *guests);

#endif

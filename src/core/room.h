/*
 * Producers that wait for room, in a pool or a queue.
 *
 * Waking one for every freed slot would cost a system call per item. So a blocked producer first naps, having
 * asked to be woken when half the capacity is free. If the nap runs out, items are slow: it then asks to be
 * woken by the very next free slot, and sleeps for as long as that takes. The nap also bounds the harm when
 * the one producer that was woken is frozen or goes away.
 */
#ifndef RP_CORE_ROOM_H
#define RP_CORE_ROOM_H

#include "core/parking.h"
#include "core/spin.h"

/* A position counts the slots ever freed. Only this many of its bits are used. */
#define POSITION_BITS 26

struct room {
    /* Bit 0: a sleeper wants the next slot. Bit 1: a napper wants the position in the top bits. */
    alignas(CACHE_PAIR) word wanted;
    struct parking parking;
};

struct room_view {
    uint64_t free; /* the whole capacity if the producer has some other reason to stop waiting */
    uint64_t capacity;
    uint64_t position;
};

typedef struct room_view (*room_look_fn)(void *arg);

void rp_room_answer(struct room *room, uint64_t position);

/* Call after the read-modify-write that freed a slot (handshake P of core/parking.h). */
ALWAYS_INLINE void room_note_freed(struct room *room, uint64_t position)
{
    if (unlikely(load_acquire(&room->wanted)))
        rp_room_answer(room, position);
}

/* Call when a consumer runs out of items, so that it does not idle through a producer's nap. */
static inline void room_note_empty(struct room *room)
{
    rp_wake_one(&room->parking);
}

/* Makes every blocked producer look again. Async-signal-safe. */
static inline void room_wake_all(struct room *room)
{
    rp_wake_all(&room->parking);
}

/* Returns when it is worth trying again, or at the deadline. */
void rp_room_wait(struct room *room, struct pace pace, struct habit *habit, room_look_fn look, void *arg,
                  int64_t deadline);

#endif

/*
 * Blocked submitters: producers that wait for room, in a pool or a queue.
 *
 * A producer spins briefly, and then takes a ticket and sleeps in a wait queue. The sleeper with the oldest
 * ticket is the front, and only the front asks the consumers for a wake. A waiter that leaves wakes the next
 * one, unless an older one still sleeps. So a crowd costs what one waiter does.
 *
 * A wake for every freed slot would cost a system call per item. So the front asks for more at first, and
 * for less the longer it waits:
 *
 *   1. It naps until a low watermark, where half the capacity is free.
 *   2. If the nap runs out, it asks for the very next slot.
 *   3. Once it is starving, it also has that slot kept for it, like the starvation mode of Go's mutex.
 *
 * A waiter may freeze after it has been woken, and so never wake the next. Consumers therefore also wake the
 * front unasked: when they run out of items, and at intervals while they are busy.
 */
#ifndef RP_SYNC_ROOM_H
#define RP_SYNC_ROOM_H

#include "sync/backoff.h"
#include "sync/waitlist.h"

/* A position counts, in this many bits, the slots ever freed in one ring. Bits above them number the ring. */
#define POSITION_BITS 26

enum {
    ROOM_RECHECK_NS = 2000000 /* a woken waiter gets this long to find a CPU before it is taken for frozen */
};

/* The fields of room.wanted. */
enum {
    WANTS_NEXT = 1, /* a wake at the next freed slot */
    WANTS_MARK = 2, /* a nudge at the position in the high bits */
    WANTS_FD = 4,   /* the descriptor raised at the next freed slot */
    MARK_SHIFT = 3
};

struct room {
    alignas(CACHE_PAIR) word wanted; /* what waiters ask of consumers, or 0 */
    word kept; /* the ticket for which a slot is kept, or 0; older tickets may take it */
    word fd;
    struct spin_rate spin_rate;
    alignas(CACHE_LINE) word sleepers; /* those in line, which leaves out any that wait aside */
    word tickets;
    word kept_until; /* NEVER until the slot that is to be kept has come free */
    word woken_at;   /* a hint: when a waiter was last woken, or 0 if a front has gone to sleep since */
    word is_slow;    /* a hint: the last front slept long */
    struct waitlist list;
};

struct room_view {
    uint64_t free;
    uint64_t capacity, position; /* of the ring nearest to the waiter */
    bool over;                   /* the waiter has some other reason to stop waiting */
};

/* One call that needs room. Set the first four fields, and zero the rest. */
struct room_waiter {
    struct room *room;
    struct backoff *backoff;
    struct room_view (*look)(void *arg, bool nearby); /* `nearby` allows a cheap look that misses room */
    void *arg;
    word entry;      /* its address in the wait queue, while it sleeps */
    uint64_t ticket; /* 0 until it first sleeps */
    int64_t since;   /* when it began to wait, or 0 */
    bool is_in_line; /* it has slept in line, so those behind it may count on it for a wake */
    bool has_napped;
};

/* Returns false if memory ran out. A zeroed room may be destroyed. */
bool rp_room_init(struct room *room, struct spin_rate spin_rate);
void rp_room_destroy(struct room *room);

/* Producers */

static inline bool room_is_kept(const struct room *room)
{
    return load_relaxed(&room->kept) != 0;
}

/* How many free slots this call must leave to another: 0 or 1. */
unsigned rp_room_kept_from(struct room_waiter *waiter);

/* Spins or yields, unless that is unlikely to pay. Returns whether it saw room. */
bool rp_room_wait_briefly(struct room_waiter *waiter);

/* Returns when it is worth trying again, or at the deadline. The waiter keeps its place meanwhile. */
void rp_room_sleep(struct room_waiter *waiter, int64_t deadline);

/* Sleeps out of line, until the view is over, rp_room_wake() or the deadline. */
void rp_room_wait_aside(struct room_waiter *waiter, int64_t deadline);

void rp_room_leave_line(struct room_waiter *waiter);

/* Call when the call is over, whether or not it waited. It may also wait again, as a newcomer. */
static inline void room_leave(struct room_waiter *waiter)
{
    if (waiter->is_in_line)
        rp_room_leave_line(waiter);
    waiter->ticket = 0;
    waiter->since = 0;
}

/* Makes one waiter, which has not left, look again. Call it after a read-modify-write that its view shows. */
void rp_room_wake(void *waiter);

/* Makes them all look again. Async-signal-safe. */
void rp_room_wake_all(struct room *room);

/* Consumers */

void rp_room_answer(struct room *room, uint64_t position);

ALWAYS_INLINE uint64_t room_wanted(const struct room *room)
{
    return load_acquire(&room->wanted); /* Handshake P, with a waiter's asking. */
}

/* Whether a position's count has reached the mark in `wanted`, whichever ring that is for. */
ALWAYS_INLINE bool has_reached_mark(uint64_t wanted, uint64_t position)
{
    return !((position - (wanted >> MARK_SHIFT)) & UINT64_C(1) << (POSITION_BITS - 1));
}

/* Whether there may be anything to answer at this position, of which only the count matters. While anyone
 * waits every take asks, and few have reached the mark. */
ALWAYS_INLINE bool room_may_need_answer(const struct room *room, uint64_t position)
{
    uint64_t wanted = room_wanted(room);
    return unlikely(wanted) &&
           unlikely((wanted & (WANTS_NEXT | WANTS_FD)) || has_reached_mark(wanted, position));
}

/* Call after the read-modify-write that freed a slot. */
ALWAYS_INLINE void room_note_freed(struct room *room, uint64_t position)
{
    if (room_may_need_answer(room, position))
        rp_room_answer(room, position);
}

static inline bool room_has_waiters(const struct room *room)
{
    return load_acquire(&room->sleepers) != 0; /* Handshake P, with a waiter's going to sleep. */
}

/* Wakes the front, and returns false if nobody sleeps. Call it when out of items while there is room. After a
 * true, come back within about ROOM_RECHECK_NS, in case that waiter freezes. */
bool rp_room_wake_oldest(struct room *room);

/* The same for a consumer that may call in a tight loop: it does nothing if a waiter was woken lately. */
void rp_room_nudge(struct room *room);

/* The descriptor */

/* Returns it, readable, or RP_ENOMEM. */
int rp_room_fd(struct room *room);

/* Call when refusing a submit. Lowers the descriptor, if there is one, until there is room. */
void rp_room_lower_fd(struct room_waiter *waiter);

/* Call when room has come, or ceased to matter, other than by a freed slot. Async-signal-safe. */
void rp_room_raise_fd(struct room *room);

#endif

/*
 * Blocked submitters: producers that wait for room, in a pool or a queue.
 *
 * Each takes a ticket on arrival and sleeps in a waiter list. Only the front one deals with the consumers,
 * and when it leaves it wakes the oldest of the others to take its place. So a crowd costs what one does.
 *
 * Waking the front for every freed slot would cost a system call per item. So it first naps, having asked to
 * be woken when half the capacity is free. If the nap runs out, items are slow: it then asks for the very
 * next slot. Once it has waited 10 ms, it has that slot kept for it. While fronts sleep long, nobody spins.
 *
 * The front may freeze. So consumers never wake "the front", but the oldest waiter that is really asleep,
 * which thereby becomes the front; and the others ask for that after each whole lap of freed slots. It is
 * done once the last front to be woken has had time to get a CPU.
 */
#ifndef RP_SYNC_ROOM_H
#define RP_SYNC_ROOM_H

#include "sync/backoff.h"
#include "sync/waitlist.h"

/* A position counts, in this many bits, the slots ever freed in one ring. Bits above them number the ring. */
#define POSITION_BITS 26

/* The fields of room.wanted. */
enum {
    WANTS_NEXT = 1,    /* a wake at the next freed slot */
    WANTS_MARK = 2,    /* a wake at the position in the high bits */
    WANTS_FD = 4,      /* the descriptor raised at the next freed slot */
    FRONT_NAPPING = 8, /* the mark is the front's */
    MARK_SHIFT = 4
};

struct room {
    alignas(CACHE_PAIR) word wanted; /* what waiters ask of consumers*/
    word kept; /* 0; 1 if the next free slot is the front's; or the time that this ends */
    word fd;
    uint64_t lap; /* in positions */
    unsigned most_spinners;
    struct spin_rate spin_rate;
    alignas(CACHE_LINE) word front; /* a ticket, or 0 */
    word tickets, waiters;
    word chosen_at; /* a hint: when a waiter was last woken to take room */
    word is_slow;   /* a hint: there are waiters, and their front's last sleep was long */
    struct waitlist list;
    alignas(CACHE_PAIR) word spinners; /* changed for every spin, and read by no consumer */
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
    word entry; /* its address in the list, once it has one */
    uint64_t ticket;
    int64_t since; /* its second spin or its first sleep, whichever came first; or 0 */
    unsigned spins, sleeps;
    bool napped, keeps;
};

/* Returns false if memory ran out. A zeroed room may be destroyed. */
bool rp_room_init(struct room *room, uint64_t capacity, unsigned rings, struct spin_rate spin_rate);
void rp_room_destroy(struct room *room);

/* Producers */

static inline bool room_is_kept(const struct room *room)
{
    return load_relaxed(&room->kept) != 0;
}

/* How many free slots this call must leave to another: 0 or 1. */
unsigned rp_room_kept_from(struct room_waiter *waiter);

/* Spins or yields, if it is this waiter's turn to. Returns whether it saw room. */
bool rp_room_wait_briefly(struct room_waiter *waiter);

/* Returns when it is worth trying again, or at the deadline. The waiter keeps its place meanwhile. */
void rp_room_sleep(struct room_waiter *waiter, int64_t deadline);

/* Sleeps out of line, until the view is over, rp_room_wake() or the deadline. */
void rp_room_wait_aside(struct room_waiter *waiter, int64_t deadline);

void rp_room_leave_list(struct room_waiter *waiter);

/* Call when the call is over, whether or not it waited. It may also wait again, as a newcomer. */
static inline void room_leave(struct room_waiter *waiter)
{
    if (waiter->ticket)
        rp_room_leave_list(waiter);
    waiter->spins = 0;
    waiter->since = 0;
}

/* Makes one waiter, which has not left, look again. */
void rp_room_wake(void *waiter);

/* Makes them all look again. Async-signal-safe. */
void rp_room_wake_all(struct room *room);

/* Consumers */

void rp_room_answer(struct room *room, uint64_t position);

ALWAYS_INLINE bool room_is_wanted(const struct room *room)
{
    return load_acquire(&room->wanted) != 0; /* Handshake P, with a waiter's asking. */
}

/* Call after the read-modify-write that freed a slot. */
ALWAYS_INLINE void room_note_freed(struct room *room, uint64_t position)
{
    if (unlikely(room_is_wanted(room)))
        rp_room_answer(room, position);
}

static inline bool room_has_waiters(const struct room *room)
{
    return load_acquire(&room->waiters) != 0; /* Handshake P, with a waiter's arrival. */
}

/* Only a hint: a front that is missed wakes after its nap. */
static inline bool room_front_naps(const struct room *room)
{
    return load_relaxed(&room->wanted) & FRONT_NAPPING;
}

/* Call when out of items while there is room, so as not to idle through the front's nap. */
void rp_room_end_nap(struct room *room);

/* Wakes the oldest sleeper and makes it the front. Returns false if none sleeps. */
bool rp_room_wake_oldest(struct room *room);

/* Call when about to sleep while there is room, as the front may have frozen. After a true, look again soon,
 * in case the next one freezes too. */
bool rp_room_note_idle(struct room *room);

/* The same for a consumer that will not wait. It may poll in a tight loop, so this does nothing if a waiter
 * was woken lately. */
void rp_room_note_polled(struct room *room);

enum {
    ROOM_RECHECK_NS = 2000000 /* "soon" and "lately" */
};

/* The descriptor */

/* Returns it, readable, or RP_ENOMEM. */
int rp_room_fd(struct room *room);

/* Call when refusing a submit. Lowers the descriptor, if there is one, until there is room. */
void rp_room_lower_fd(struct room_waiter *waiter);

/* Call when room has come, or ceased to matter, other than by a freed slot. Async-signal-safe. */
void rp_room_raise_fd(struct room *room);

#endif

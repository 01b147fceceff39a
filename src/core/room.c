#include "core/room.h"

#include "sys/clock.h"

enum {
    WANTS_NEXT = 1,
    WANTS_MARK = 2,
    MARK_SHIFT = 64 - POSITION_BITS
};

enum {
    SPIN_NS = 9000,          /* for the first free slot; less than a sleep and its wake cost */
    BRISK_NS_PER_SLOT = 120, /* slower consumers need the CPU more than a spinning producer does */
    ENOUGH_SLOTS = 256,      /* a run this long pays for the cache misses of starting it */
    LOOK_NS_PER_SLOT = 8,    /* each look takes a line from the consumers, so look when there may be enough */
    MOST_SKIPPED = 63,       /* spins skipped after repeated failures */
    SMALL_CAPACITY = 64,     /* half of this many microsecond jobs last no longer than a wake takes */
    MOST_YIELDS = 32,        /* about 10 us on an otherwise idle CPU */
    NAP_NS = 1500000         /* the longest that a free slot goes unnoticed */
};

struct waiter {
    struct room *room;
    room_look_fn look;
    void *arg;
};

void rp_room_answer(struct room *room, uint64_t position)
{
    uint64_t wanted = load_relaxed(&room->wanted);
    bool reached = (int64_t)((position << MARK_SHIFT) - (wanted >> MARK_SHIFT << MARK_SHIFT)) >= 0;
    if (!(wanted & WANTS_NEXT) && !reached)
        return;
    if (exchange(&room->wanted, 0) & WANTS_NEXT)
        rp_wake_all(&room->parking);
    else
        rp_wake_one(&room->parking);
}

static uint64_t half_of(uint64_t capacity)
{
    return (capacity + 1) / 2;
}

/* Returns whether there is room. */
static bool spin(const struct waiter *waiter, struct pace pace, struct habit *habit, uint64_t capacity)
{
    uint64_t enough = MIN(half_of(capacity), ENOUGH_SLOTS);
    uint64_t free = 0;
    for (unsigned spent = 0; free < enough && spent < (free ? free * BRISK_NS_PER_SLOT : SPIN_NS);) {
        spent += rp_spin_for(pace, (unsigned)enough * LOOK_NS_PER_SLOT);
        free = waiter->look(waiter->arg).free;
    }
    rp_habit_note_spin(habit, free >= enough, MOST_SKIPPED);
    return free > 0;
}

static bool ask_for_half(void *arg)
{
    const struct waiter *waiter = arg;
    struct room_view view = waiter->look(waiter->arg);
    if (view.free > 0)
        return true;
    /* If this loses, another producer has just asked, or the nap runs out. */
    uint64_t wanted = load_relaxed(&waiter->room->wanted);
    uint64_t mark = (view.position + half_of(view.capacity)) << MARK_SHIFT;
    compare_swap(&waiter->room->wanted, wanted, (wanted & WANTS_NEXT) | WANTS_MARK | mark); /* P */
    return waiter->look(waiter->arg).free >= half_of(view.capacity);
}

static bool ask_for_next(void *arg)
{
    const struct waiter *waiter = arg;
    set_bits(&waiter->room->wanted, WANTS_NEXT); /* P */
    return waiter->look(waiter->arg).free > 0;
}

/* Yields, and returns whether there is room. A small ring would run dry before a sleeping producer woke, so
 * there it goes on yielding: that costs nothing to a thread that wants the CPU. */
static bool linger(const struct waiter *waiter, struct habit *habit)
{
    struct room_view view = {0};
    for (int i = 0; i < MOST_YIELDS && rp_habit_yield(habit); i++) {
        view = waiter->look(waiter->arg);
        if (view.free >= half_of(view.capacity) || view.capacity > SMALL_CAPACITY || habit->slept_long)
            break;
    }
    return view.free > 0;
}

void rp_room_wait(struct room *room, struct pace pace, struct habit *habit, room_look_fn look, void *arg,
                  int64_t deadline)
{
    struct waiter waiter = {room, look, arg};
    if ((rp_habit_may_spin(habit, pace) && spin(&waiter, pace, habit, look(arg).capacity)) ||
        linger(&waiter, habit)) {
        habit->slept_long = false;
        return;
    }
    int64_t nap_end = rp_sys_now() + NAP_NS;
    if (!rp_habit_park(habit, &room->parking, ask_for_half, &waiter, MIN(nap_end, deadline)) &&
        nap_end < deadline)
        rp_park(&room->parking, ask_for_next, &waiter, deadline);
}

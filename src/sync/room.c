#include "sync/room.h"

#include "sync/flag.h"
#include "sync/words.h"

#include <ringpool/result.h>

enum {
    SPIN_NS = 9000,          /* for the first free slot; less than a sleep and its wake cost */
    BRISK_NS_PER_SLOT = 120, /* slower consumers need the CPU more than a spinning producer does */
    ENOUGH_SLOTS = 256,      /* a run this long pays for the cache misses of starting it */
    LOOK_NS_PER_SLOT = 8,    /* each look takes a line from the consumers, so look when there may be enough */
    MOST_SKIPPED = 63,       /* spins skipped after repeated failures */
    SMALL_CAPACITY = 64,     /* half of this many microsecond jobs last no longer than a wake takes */
    MOST_YIELDS = 32,        /* about 10 us on an otherwise idle CPU */
    NAP_NS = 1500000,        /* a free slot goes unnoticed for at most two of these */
    NUDGE_SLOTS = 256,       /* freed between nudges, so that busy consumers seldom read the clock */
    KEEP_AFTER_NS = 10000000, /* this and the next are promised by <ringpool/submit.h> */
    KEEP_FOR_NS = 10000000
};

#define COUNT_MASK ((UINT64_C(1) << POSITION_BITS) - 1)

bool rp_room_init(struct room *room, struct spin_rate spin_rate)
{
    room->spin_rate = spin_rate;
    return rp_waitlist_init(&room->list);
}

void rp_room_destroy(struct room *room)
{
    flag_close(&room->fd);
    rp_waitlist_destroy(&room->list);
}

/* The kept slot */

/* Returns the time from which the waiter is starving. The first call starts its wait. */
static int64_t starves_at(struct room_waiter *waiter)
{
    if (!waiter->since)
        waiter->since = rp_sys_now();
    return waiter->since + KEEP_AFTER_NS;
}

static bool may_take_kept_slot(const struct room_waiter *waiter, uint64_t kept)
{
    return !kept || (waiter->ticket && waiter->ticket <= kept);
}

static void keep_next_slot(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    if (may_take_kept_slot(waiter, load_relaxed(&room->kept))) {
        store_relaxed(&room->kept_until, NEVER);
        exchange(&room->kept, waiter->ticket);
    }
}

/* Call when there is room. The slot is kept only for a while, as its owner may have frozen. */
static void start_keeping(struct room *room)
{
    if (room_is_kept(room))
        lower_time(&room->kept_until, rp_sys_now() + KEEP_FOR_NS);
}

unsigned rp_room_kept_from(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    uint64_t kept =
        load_acquire(&room->kept); /* Pairs with keep_next_slot(), so the time is this keeping's. */
    if (may_take_kept_slot(waiter, kept))
        return 0;
    int64_t until = load_time(&room->kept_until);
    if (until == NEVER && waiter->look(waiter->arg, false).free > 0)
        start_keeping(room);
    return !has_passed(until) || !compare_swap(&room->kept, kept, 0);
}

/* Waking */

/* Wakes the front, for a consumer (ticket 0) or for an older waiter that leaves. A sleeper that was not
 * blocked in the kernel may be frozen, so then the next is woken too. */
static bool wake_front_behind(struct room *room, uint64_t ticket)
{
    for (;;) {
        struct waitlist_first front = rp_waitlist_first(&room->list);
        if (!front.entry || front.rank < ticket)
            return false;
        /* Otherwise each waiter that a close sends away would begin a chain of wakes of its own. */
        if (ticket && rp_waitlist_will_signal(&room->list, front.entry))
            return false;
        store_relaxed(&room->woken_at, (uint64_t)rp_sys_now());
        if (rp_waitlist_wake(front.entry) & WAKE_UNBLOCKED)
            return true;
    }
}

bool rp_room_wake_oldest(struct room *room)
{
    start_keeping(room);
    return wake_front_behind(room, 0);
}

/* More woken waiters would only crowd the CPUs: with no such limit, 64 producers get half the throughput. */
void rp_room_nudge(struct room *room)
{
    if (has_passed((int64_t)load_relaxed(&room->woken_at) + ROOM_RECHECK_NS))
        rp_room_wake_oldest(room);
}

void rp_room_wake(void *waiter)
{
    /* The acquire is handshake P, with the exchange in join(). */
    struct waitlist_entry *entry = load_pointer_acquire(&((struct room_waiter *)waiter)->entry);
    if (entry)
        rp_waitlist_signal(entry);
}

void rp_room_wake_all(struct room *room)
{
    rp_waitlist_broadcast(&room->list);
}

/* Requests, and their answers */

static uint64_t mark_at(uint64_t position, uint64_t ahead)
{
    return ((position & ~COUNT_MASK) | ((position + ahead) & COUNT_MASK)) << MARK_SHIFT | WANTS_MARK;
}

static bool is_answered_by(uint64_t wanted, uint64_t position)
{
    bool is_same_ring = ((wanted >> MARK_SHIFT) ^ position) <= COUNT_MASK;
    return (wanted & WANTS_NEXT) ||
           ((wanted & WANTS_MARK) && is_same_ring && has_reached_mark(wanted, position));
}

/* It may replace another waiter's mark, as a nap ends by itself, but never a request for the next slot. */
static void ask(struct room *room, uint64_t request)
{
    uint64_t wanted;
    do
        wanted = load_relaxed(&room->wanted);
    while (!compare_swap(&room->wanted, wanted, (wanted & (WANTS_FD | WANTS_NEXT)) | request));
}

/* Sees that some request stands, in case the waiter that should make one has frozen. */
static void ask_for_nudge(struct room *room, uint64_t position)
{
    for (uint64_t wanted; !((wanted = load_relaxed(&room->wanted)) & (WANTS_NEXT | WANTS_MARK));)
        compare_swap(&room->wanted, wanted, wanted | mark_at(position, NUDGE_SLOTS));
}

void rp_room_answer(struct room *room, uint64_t position)
{
    uint64_t wanted = load_relaxed(&room->wanted);
    if (wanted & WANTS_FD) {
        clear_bits(&room->wanted, WANTS_FD);
        rp_room_raise_fd(room);
    }
    for (; is_answered_by(wanted, position); wanted = load_relaxed(&room->wanted)) {
        if (!compare_swap(&room->wanted, wanted, wanted & WANTS_FD))
            continue;
        if (room_has_waiters(room))
            ask_for_nudge(room, position);
        if (wanted & WANTS_NEXT)
            rp_room_wake_oldest(room);
        else
            rp_room_nudge(room);
        return;
    }
}

/* Spinning */

static uint64_t half_of(uint64_t capacity)
{
    return (capacity + 1) / 2;
}

/* Returns whether there is room. Giving up at 80 ns a slot would make jobs of 100 ns a quarter faster on idle
 * CPUs, but a sixth slower beside other busy threads. */
static bool spin(const struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    if (!spinning_helps(room->spin_rate) || !backoff_may_spin(waiter->backoff))
        return false;
    uint64_t enough = MIN(half_of(waiter->look(waiter->arg, true).capacity), ENOUGH_SLOTS);
    uint64_t free = 0;
    for (unsigned spent = 0; free < enough && spent < (free ? free * BRISK_NS_PER_SLOT : SPIN_NS);) {
        spent += rp_spin_for(room->spin_rate, (unsigned)enough * LOOK_NS_PER_SLOT);
        free = waiter->look(waiter->arg, true).free;
    }
    rp_backoff_note_spin(waiter->backoff, free >= enough, MOST_SKIPPED);
    return free > 0;
}

/* Yields, and returns whether there is room. A small ring would run dry before a sleeping producer woke, so
 * there it goes on yielding, unless the thread's last sleep showed that items are slow. */
static bool yield(const struct room_waiter *waiter)
{
    struct room_view view = {0};
    for (int i = 0; i < MOST_YIELDS && backoff_yield(waiter->backoff); i++) {
        view = waiter->look(waiter->arg, true);
        if (view.free >= half_of(view.capacity) || view.capacity > SMALL_CAPACITY ||
            waiter->backoff->slept_long)
            break;
    }
    return view.free > 0;
}

bool rp_room_wait_briefly(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    /* In a slow line a wake comes in good time, and spinning would add two fifths to the line's CPU time. */
    if (room_is_kept(room) || (load_relaxed(&room->is_slow) && room_has_waiters(room)))
        return false;
    if (waiter->has_napped || has_passed(starves_at(waiter)) || !(spin(waiter) || yield(waiter)))
        return false;
    waiter->backoff->slept_long = false;
    return true;
}

/* Sleeping */

/* These two tell the consumers what the waiter needs, and return until when it may sleep. */

static int64_t ask_as_front(struct room_waiter *waiter, struct room_view view)
{
    int64_t now = rp_sys_now(), starving_from = starves_at(waiter);
    if (now >= starving_from)
        keep_next_slot(waiter);
    store_relaxed(&waiter->room->woken_at, 0);
    ask(waiter->room, waiter->has_napped ? WANTS_NEXT : mark_at(view.position, half_of(view.capacity)));
    if (!waiter->has_napped)
        return now + NAP_NS;
    return now < starving_from ? starving_from : NEVER;
}

static int64_t ask_from_behind(struct room_waiter *waiter, struct room_view view)
{
    ask_for_nudge(waiter->room, view.position);
    return NEVER;
}

/* Returns false if memory has run out. */
static bool join(struct room_waiter *waiter, struct waitlist_sleep *sleep, bool is_in_line)
{
    struct room *room = waiter->room;
    if (!waiter->ticket)
        waiter->ticket = fetch_add(&room->tickets, 1) % (UNRANKED - 1) + 1;
    if (!rp_waitlist_join(&room->list, is_in_line ? waiter->ticket : UNRANKED, sleep))
        return false;
    exchange(&waiter->entry, (uintptr_t)sleep->entry);
    return true;
}

static void leave(struct room_waiter *waiter, struct waitlist_sleep sleep)
{
    store_relaxed(&waiter->entry, 0);
    rp_waitlist_leave(&waiter->room->list, sleep);
}

static bool may_nap(struct room_waiter *waiter)
{
    return !waiter->has_napped && !has_passed(starves_at(waiter) - NAP_NS);
}

/* How much room is worth going back for. A producer that went back to a large ring for a few slots would
 * follow the consumers from slot to slot, with a cache miss for each, and keep a CPU from them. That costs a
 * quarter of the throughput of short jobs where threads outnumber the CPUs. */
static uint64_t enough_for(struct room_waiter *waiter, uint64_t capacity, bool is_new_front)
{
    uint64_t least = 1 + rp_room_kept_from(waiter);
    return may_nap(waiter) && (capacity > SMALL_CAPACITY || is_new_front) ? MAX(half_of(capacity), least)
                                                                          : least;
}

/* Sleeps unless there is enough room. Returns whether it slept behind another waiter. */
static bool sleep_in_line(struct room_waiter *waiter, int64_t deadline, bool was_behind)
{
    struct room *room = waiter->room;
    struct waitlist_sleep sleep;
    starves_at(waiter);
    if (!join(waiter, &sleep, true))
        return false;
    /* An older waiter that has been woken, and has yet to run, is out of the list but still counts here. */
    bool follows_another = fetch_add(&room->sleepers, 1) > 0 && !waiter->is_in_line;
    waiter->is_in_line = true;

    bool is_front = rp_waitlist_first(&room->list).rank >= waiter->ticket;
    int64_t until = (is_front ? ask_as_front : ask_from_behind)(waiter, waiter->look(waiter->arg, true));
    struct room_view view = waiter->look(waiter->arg, false);
    bool sleeps = !view.over && view.free < enough_for(waiter, view.capacity, is_front && was_behind);
    if (sleeps) {
        if (view.free > 0) /* Nobody will tell it when a slot stops being kept. */
            until = MIN(until, rp_sys_now() + KEEP_FOR_NS);
        rp_backoff_sleep(waiter->backoff, &sleep.entry->state, sleep.asleep, MIN(until, deadline));
        waiter->has_napped |= is_front && has_passed(until);
    }
    if (is_front)
        store_relaxed(&room->is_slow, sleeps && waiter->backoff->slept_long);

    fetch_sub(&room->sleepers, 1);
    leave(waiter, sleep);
    return sleeps && (!is_front || follows_another);
}

void rp_room_sleep(struct room_waiter *waiter, int64_t deadline)
{
    /* A new front finds the few slots that came free while it woke. If it took them and woke the next, the
     * waiters would keep a CPU busy waking each other, which costs a sixth of the throughput. */
    if (sleep_in_line(waiter, deadline, false) && may_nap(waiter))
        sleep_in_line(waiter, deadline, true);
}

void rp_room_leave_line(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    waiter->is_in_line = waiter->has_napped = false;
    if (load_relaxed(&room->kept) == waiter->ticket)
        compare_swap(&room->kept, waiter->ticket, 0);
    wake_front_behind(room, waiter->ticket);
}

void rp_room_wait_aside(struct room_waiter *waiter, int64_t deadline)
{
    struct waitlist_sleep sleep;
    if (waiter->is_in_line)
        rp_room_leave_line(waiter);
    starves_at(waiter);
    if (!join(waiter, &sleep, false))
        return;
    if (!waiter->look(waiter->arg, false).over)
        rp_backoff_sleep(waiter->backoff, &sleep.entry->state, sleep.asleep, deadline);
    leave(waiter, sleep);
}

/* The descriptor */

int rp_room_fd(struct room *room)
{
    bool is_new = flag_fd(&room->fd) < 0;
    if (!flag_open(&room->fd))
        return RP_ENOMEM;
    if (is_new)
        rp_room_raise_fd(room);
    return flag_fd(&room->fd);
}

void rp_room_lower_fd(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    if (flag_fd(&room->fd) < 0)
        return;
    rp_sys_flag_lower(flag_fd(&room->fd));
    set_bits(&room->wanted, WANTS_FD);
    struct room_view view = waiter->look(waiter->arg, false);
    if (view.over || view.free > 0)
        rp_room_raise_fd(room);
}

void rp_room_raise_fd(struct room *room)
{
    if (flag_fd(&room->fd) >= 0)
        rp_sys_flag_raise(flag_fd(&room->fd));
}

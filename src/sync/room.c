#include "sync/room.h"

#include "sync/flag.h"
#include "sync/words.h"
#include "sys/clock.h"
#include "sys/futex.h"

#include <ringpool/result.h>

/* A waiter's entry holds its ticket, a count of its sleeps, and a stage. */
enum {
    SIGNALLED, /* a waker has chosen it, and may not have made the system call */
    AWAKE,
    IN_LINE,
    ASIDE,
    STAGE = 3,
    SLEEP_ONE = 4,
    TICKET_ONE = 4096
};

enum {
    SPIN_NS = 9000,          /* for the first free slot; less than a sleep and its wake cost */
    BRISK_NS_PER_SLOT = 120, /* slower consumers need the CPU more than a spinning producer does */
    ENOUGH_SLOTS = 256,      /* a run this long pays for the cache misses of starting it */
    LOOK_NS_PER_SLOT = 8,    /* each look takes a line from the consumers, so look when there may be enough */
    MOST_SKIPPED = 63,       /* spins skipped after repeated failures */
    MOST_SPINS = 16,         /* by one call; if it still has no slot, others are quicker and it must queue */
    SMALL_CAPACITY = 64,     /* half of this many microsecond jobs last no longer than a wake takes */
    MOST_YIELDS = 32,        /* about 10 us on an otherwise idle CPU */
    NAP_NS = 1500000,        /* the longest that a free slot goes unnoticed */
    LINE_NS = 5000000,       /* over the number of waiters: how long a woken front is given */
    KEEP_AFTER_NS = 10000000, /* this and the next are promised by <ringpool/submit.h> */
    KEEP_FOR_NS = 10000000,
    KEPT_NEXT = 1
};

#define COUNT_MASK ((UINT64_C(1) << POSITION_BITS) - 1)

bool rp_room_init(struct room *room, uint64_t capacity, unsigned rings, struct spin_rate spin_rate)
{
    room->lap = MAX(capacity / rings, ENOUGH_SLOTS);
    /* With only one, a spinner that has been preempted would send every other producer to sleep. */
    room->most_spinners = MAX(MIN(rings, spin_rate.cpus / 2), 2);
    room->spin_rate = spin_rate;
    return rp_waitlist_init(&room->list);
}

void rp_room_destroy(struct room *room)
{
    flag_close(&room->fd);
    rp_waitlist_destroy(&room->list);
}

/* Only the waiter stores this, and then exchanges the entry, which is a fence. So it needs no ordering. */
static word *entry_of(const struct room_waiter *waiter)
{
    return (word *)(uintptr_t)load_relaxed(&waiter->entry);
}

/* Waking. Each load of an entry is handshake P, with the exchange in sleep_as(). None need acquire: only
 * read-modify-writes act on what it saw. */

/* Returns whether a thread was in the kernel to be woken. */
static bool wake_entry(word *entry, uint64_t seen)
{
    uint64_t signalled = (seen & ~(uint64_t)STAGE) | SIGNALLED;
    /* Even a swap that changes nothing shows that the entry has not passed to another waiter. */
    if (!seen || (seen & STAGE) == AWAKE || !compare_swap(entry, seen, signalled))
        return false;
    /* Only the entry's owner sleeps there. Asked for more, the kernel would search its whole hash chain. */
    bool was_asleep = rp_sys_futex_wake(entry, 1) > 0;
    /* Only now: a waker that froze before its system call would hide the sleeper from all the others. */
    compare_swap(entry, signalled, signalled | AWAKE);
    return was_asleep;
}

void rp_room_wake(void *waiter)
{
    word *entry = entry_of(waiter);
    if (entry)
        wake_entry(entry, load_relaxed(entry));
}

void rp_room_wake_all(struct room *room)
{
    for (size_t i = 0; room_has_waiters(room) && i < waitlist_used(&room->list); i++)
        wake_entry(&room->list.entries[i], load_relaxed(&room->list.entries[i]));
}

static word *find_oldest(const struct room *room, uint64_t *seen)
{
    word *oldest = NULL;
    *seen = UINT64_MAX;
    for (size_t i = 0, used = room_has_waiters(room) ? waitlist_used(&room->list) : 0; i < used; i++) {
        uint64_t value = load_relaxed(&room->list.entries[i]);
        if (value && ((value & STAGE) == IN_LINE || (value & STAGE) == SIGNALLED) && value < *seen) {
            oldest = &room->list.entries[i];
            *seen = value;
        }
    }
    return oldest;
}

bool rp_room_wake_oldest(struct room *room)
{
    /* Each repeat has taken a waiter out of the line, or vacated the front and must look once more. */
    for (;;) {
        uint64_t seen;
        word *oldest = find_oldest(room, &seen);
        uint64_t deposed = exchange(&room->front, oldest ? seen - seen % TICKET_ONE : 0);
        if (oldest)
            store_relaxed(&room->chosen_at, (uint64_t)rp_sys_now());
        if (oldest ? wake_entry(oldest, seen) : !deposed)
            return oldest != NULL;
    }
}

/* Call when there is room. */
static void start_keeping(struct room *room)
{
    if (load_relaxed(&room->kept) == KEPT_NEXT)
        compare_swap(&room->kept, KEPT_NEXT, (uint64_t)(rp_sys_now() + KEEP_FOR_NS));
}

bool rp_room_note_idle(struct room *room)
{
    start_keeping(room);
    uint64_t kept = load_relaxed(&room->kept), seen;
    if (kept <= KEPT_NEXT || has_passed((int64_t)kept))
        return rp_room_wake_oldest(room);
    /* The front is on its way to the kept slot, which would pass to a new front. So the next waiter is only
     * woken: it takes other room, or outwaits the keeping in prepare_in_line(). Each repeat has taken a
     * waiter out of the line. */
    store_relaxed(&room->chosen_at, (uint64_t)rp_sys_now());
    for (word *next; (next = find_oldest(room, &seen)) && !wake_entry(next, seen);)
        continue;
    return true;
}

void rp_room_note_polled(struct room *room)
{
    if (has_passed((int64_t)load_relaxed(&room->chosen_at) + ROOM_RECHECK_NS))
        rp_room_note_idle(room);
}

static uint64_t mark_at(uint64_t position, uint64_t ahead)
{
    return ((position & ~COUNT_MASK) | ((position + ahead) & COUNT_MASK)) << MARK_SHIFT | WANTS_MARK;
}

static bool is_answered_by(uint64_t wanted, uint64_t position)
{
    uint64_t mark = wanted >> MARK_SHIFT;
    return (wanted & WANTS_NEXT) || ((wanted & WANTS_MARK) && (mark ^ position) <= COUNT_MASK &&
                                     ((position - mark) & COUNT_MASK) <= COUNT_MASK / 2);
}

/* A lap of quick items is shorter than a wake. Waking another waiter for each would only crowd the CPUs. */
static bool front_has_had_time(const struct room *room, uint64_t waiters)
{
    return has_passed((int64_t)(load_relaxed(&room->chosen_at) + LINE_NS / waiters));
}

static NEVER_INLINE void answer(struct room *room, uint64_t wanted, uint64_t position)
{
    if (wanted & WANTS_FD) {
        clear_bits(&room->wanted, WANTS_FD);
        rp_room_raise_fd(room);
    }
    for (; is_answered_by(wanted, position); wanted = load_relaxed(&room->wanted)) {
        uint64_t waiters = load_relaxed(&room->waiters);
        uint64_t others = waiters > 1 ? mark_at(position, room->lap) : 0;
        if (compare_swap(&room->wanted, wanted, (wanted & WANTS_FD) | others)) {
            start_keeping(room);
            if (!others || (wanted & (WANTS_NEXT | FRONT_NAPPING)) || front_has_had_time(room, waiters))
                rp_room_wake_oldest(room);
            return;
        }
    }
}

/* While anyone waits, every take comes here, and few have anything to answer. */
void rp_room_answer(struct room *room, uint64_t position)
{
    uint64_t wanted = load_relaxed(&room->wanted);
    if (unlikely((wanted & WANTS_FD) || is_answered_by(wanted, position)))
        answer(room, wanted, position);
}

void rp_room_end_nap(struct room *room)
{
    uint64_t wanted = load_relaxed(&room->wanted);
    if ((wanted & FRONT_NAPPING) && compare_swap(&room->wanted, wanted, wanted & ~(uint64_t)FRONT_NAPPING))
        rp_room_wake_oldest(room);
}

/* Waiting */

static bool is_front(const struct room_waiter *waiter)
{
    /* The acquire is handshake P, with the exchange in rp_room_wake_oldest(). */
    return waiter->ticket && load_acquire(&waiter->room->front) == waiter->ticket;
}

unsigned rp_room_kept_from(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    uint64_t kept = load_relaxed(&room->kept);
    if (!kept || is_front(waiter))
        return 0;
    if (kept == KEPT_NEXT && waiter->look(waiter->arg, false).free > 0)
        start_keeping(room);
    return kept == KEPT_NEXT || !has_passed((int64_t)kept) || !compare_swap(&room->kept, kept, 0);
}

static uint64_t half_of(uint64_t capacity)
{
    return (capacity + 1) / 2;
}

/* Returns whether there is room. */
static bool spin(const struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    if (!rp_backoff_may_spin(waiter->backoff, room->spin_rate) ||
        !join_if_fewer(&room->spinners, room->most_spinners))
        return false;
    uint64_t enough = MIN(half_of(waiter->look(waiter->arg, true).capacity), ENOUGH_SLOTS);
    uint64_t free = 0;
    for (unsigned spent = 0; free < enough && spent < (free ? free * BRISK_NS_PER_SLOT : SPIN_NS);) {
        spent += rp_spin_for(room->spin_rate, (unsigned)enough * LOOK_NS_PER_SLOT);
        free = waiter->look(waiter->arg, true).free;
    }
    fetch_sub(&room->spinners, 1);
    rp_backoff_note_spin(waiter->backoff, free >= enough, MOST_SKIPPED);
    return free > 0;
}

/* Yields, and returns whether there is room. A small ring would run dry before a sleeping producer woke, so
 * there it goes on yielding: that costs nothing to a thread that wants the CPU. */
static bool linger(const struct room_waiter *waiter)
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

static uint64_t entry_value(const struct room_waiter *waiter, uint64_t stage)
{
    return waiter->ticket | waiter->sleeps * SLEEP_ONE % TICKET_ONE | stage;
}

/* Says in the list that the waiter is about to sleep, and returns its entry; or NULL if the list is full. */
static word *sleep_as(struct room_waiter *waiter, uint64_t stage)
{
    struct room *room = waiter->room;
    if (!waiter->ticket) {
        waiter->ticket = fetch_add(&room->tickets, TICKET_ONE) + TICKET_ONE;
        waiter->since = waiter->since ? waiter->since : rp_sys_now();
        fetch_add(&room->waiters, 1);
    }
    word *entry = entry_of(waiter);
    if (!entry && (entry = rp_waitlist_claim(&room->list, 0, waiter->ticket | AWAKE)))
        store_relaxed(&waiter->entry, (uintptr_t)entry);
    waiter->sleeps++;
    if (entry)
        exchange(entry, entry_value(waiter, stage));
    return entry;
}

/* It never weakens a request, as the caller may have been deposed by a front that now sleeps for good. */
static void ask(struct room *room, uint64_t request)
{
    uint64_t wanted;
    do
        wanted = load_relaxed(&room->wanted);
    while (!compare_swap(&room->wanted, wanted, (wanted & (WANTS_FD | WANTS_NEXT)) | request));
}

/* These two tell consumers what the waiter needs. They return until when it may sleep, or 0 if it has room.
 */

static int64_t prepare_as_front(struct room_waiter *waiter, struct room_view view)
{
    int64_t now = rp_sys_now(), keep_from = waiter->since + KEEP_AFTER_NS;
    if (now >= keep_from) {
        exchange(&waiter->room->kept, KEPT_NEXT);
        waiter->keeps = true;
    }
    ask(waiter->room,
        waiter->napped ? WANTS_NEXT : mark_at(view.position, half_of(view.capacity)) | FRONT_NAPPING);
    view = waiter->look(waiter->arg, false);
    if (view.over || view.free >= (waiter->napped ? 1 : half_of(view.capacity)))
        return 0;
    return !waiter->napped ? now + NAP_NS : waiter->keeps ? NEVER : keep_from;
}

static int64_t prepare_in_line(const struct room_waiter *waiter, struct room_view view)
{
    struct room *room = waiter->room;
    uint64_t wanted = load_relaxed(&room->wanted);
    if (!(wanted & (WANTS_NEXT | WANTS_MARK)))
        compare_swap(&room->wanted, wanted, wanted | mark_at(view.position, room->lap));
    return view.free > 0 ? rp_sys_now() + KEEP_FOR_NS : NEVER;
}

/* Sleeps unless there is room; `naps` asks for half the capacity. Returns whether it slept behind a front. */
static bool sleep_once(struct room_waiter *waiter, int64_t deadline, bool naps)
{
    word *entry = sleep_as(waiter, IN_LINE);
    if (!entry)
        return false;
    bool front = is_front(waiter) || compare_swap(&waiter->room->front, 0, waiter->ticket);
    struct room_view view = waiter->look(waiter->arg, false);
    int64_t until = 0;
    if (!view.over && ((naps && front) || view.free <= rp_room_kept_from(waiter)))
        until = front ? prepare_as_front(waiter, view) : prepare_in_line(waiter, view);
    if (until) {
        rp_backoff_sleep(waiter->backoff, entry, entry_value(waiter, IN_LINE), MIN(until, deadline));
        waiter->napped |= front && has_passed(until);
    }
    if (front)
        store_relaxed(&waiter->room->is_slow, until && waiter->backoff->slept_long);
    exchange(entry, waiter->ticket | AWAKE);
    return until && !front;
}

/* Spinning must not put off the keeping of a slot. Most first spins succeed, so they read no clock. */
static bool has_spun_enough(struct room_waiter *waiter)
{
    if (waiter->spins++ == 0)
        return false;
    int64_t now = rp_sys_now();
    waiter->since = waiter->since ? waiter->since : now;
    return waiter->spins > MOST_SPINS || now >= waiter->since + KEEP_AFTER_NS;
}

bool rp_room_wait_briefly(struct room_waiter *waiter)
{
    bool may_spin = waiter->ticket ? is_front(waiter) && !waiter->napped : !room_is_kept(waiter->room);
    /* In a slow line a wake comes in good time, and spinning would cost as much CPU as all the wakes. */
    if (!may_spin || load_relaxed(&waiter->room->is_slow) || has_spun_enough(waiter) ||
        !(spin(waiter) || linger(waiter)))
        return false;
    waiter->backoff->slept_long = false;
    return true;
}

void rp_room_sleep(struct room_waiter *waiter, int64_t deadline)
{
    /* A new front finds the few slots that came free while it woke. If it took them and woke the next, the
     * waiters would keep a CPU busy waking each other. */
    if (sleep_once(waiter, deadline, false) && is_front(waiter) &&
        !has_passed(waiter->since + KEEP_AFTER_NS - NAP_NS))
        sleep_once(waiter, deadline, true);
}

/* Gives up the front, and any kept slot. The waiter's entry must not be in line. */
static void step_down(struct room_waiter *waiter)
{
    struct room *room = waiter->room;
    bool front = compare_swap(&room->front, waiter->ticket, 0);
    if ((front || waiter->keeps) && room_is_kept(room))
        exchange(&room->kept, 0);
    waiter->keeps = false;
    if (front)
        rp_room_wake_oldest(room);
    else if (load_relaxed(&room->kept) > KEPT_NEXT) /* It may have been woken in case the front has frozen. */
        rp_room_note_idle(room);
}

void rp_room_wait_aside(struct room_waiter *waiter, int64_t deadline)
{
    word *entry = sleep_as(waiter, ASIDE);
    if (!entry)
        return;
    step_down(waiter);
    if (!waiter->look(waiter->arg, false).over)
        rp_sys_futex_wait(entry, entry_value(waiter, ASIDE), deadline);
    exchange(entry, waiter->ticket | AWAKE);
}

void rp_room_leave_list(struct room_waiter *waiter)
{
    word *entry = entry_of(waiter);
    if (entry)
        exchange(entry, 0);
    if (fetch_sub(&waiter->room->waiters, 1) == 1)
        store_relaxed(&waiter->room->is_slow, 0);
    step_down(waiter);
    store_relaxed(&waiter->entry, 0);
    waiter->ticket = 0;
    waiter->napped = false;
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

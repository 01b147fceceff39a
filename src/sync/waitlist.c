#include "sync/waitlist.h"

#include "sync/words.h"
#include "sys/futex.h"
#include "sys/thread.h"

/* The children of an entry, and the entries that have no parent. Test builds may shrink it. */
#ifndef RP_WAITLIST_FAN_OUT
#define RP_WAITLIST_FAN_OUT 32
#endif

enum {
    FAN_OUT = RP_WAITLIST_FAN_OUT,
    BROADCAST_WIDTH = FAN_OUT, /* sleepers that carry a broadcast on at once; it stalls if all freeze */
    MOST_UNPACED = TABLE_FIRST_ITEMS, /* entries; waking this many takes about 20 ms */
    PACE_NS = 2000000, /* in a crowd a wake takes up to 50 us, so this leaves over one CPU to others */
    VERSION_BITS = 20  /* what a bound has left beside a rank */
};

/* The stages of a sleep, in the low bits of an entry's state. */
enum {
    ASLEEP = 1,
    SIGNALLED = 2, /* a waker has changed the futex word, and may yet freeze before its system call */
    AWAKE = 3,     /* that call has been made, or the sleep has not begun */
    STAGE = 3
};

bool rp_waitlist_init(struct waitlist *list)
{
    return rp_table_init(&list->entries,
                         (struct table_shape){sizeof(struct waitlist_entry), TABLE_FIRST_ITEMS, false});
}

void rp_waitlist_destroy(struct waitlist *list)
{
    rp_table_destroy(&list->entries);
}

static struct waitlist_entry *entry_at(const struct waitlist *list, size_t index)
{
    return table_at(&list->entries, index);
}

static bool is_sleeping(uint64_t state)
{
    return state && (state & STAGE) != AWAKE;
}

/* The tree. It is laid out like a heap, except that the entries below FAN_OUT are all roots. A sleeper that
 * joins refreshes the bounds above it. One that leaves does not: whoever finds a bound too low mends it. */

static size_t first_child(size_t index)
{
    return (index + 1) * FAN_OUT;
}

/* A bound holds its rank's distance from UNRANKED, so that zero means that nobody is below. */
static uint64_t rank_in(uint64_t bound)
{
    return UNRANKED - (bound >> VERSION_BITS);
}

struct best {
    uint64_t rank;
    size_t index;
    bool is_below; /* the rank is the entry's bound, and not its own */
};

/* The lowest rank in or below the FAN_OUT siblings that begin at `from`. */
static struct best best_of_siblings(const struct waitlist *list, size_t from)
{
    struct best best = {UNRANKED, 0, false};
    size_t used = table_used(&list->entries), end = MIN(from + FAN_OUT, used);
    for (size_t i = from; i < end && best.rank > 0; i++) {
        const struct waitlist_entry *entry = entry_at(list, i);
        /* The acquire pairs with the exchange in rp_waitlist_join(), so the rank is not an earlier sleep's.
         */
        uint64_t rank = is_sleeping(load_acquire(&entry->state)) ? load_relaxed(&entry->rank) : UNRANKED;
        if (rank < best.rank)
            best = (struct best){rank, i, false};
    }
    for (size_t i = from; i < end && best.rank > 0 && first_child(i) < used; i++) {
        /* The acquire pairs with the swap in refresh_above(), so the sleeper behind the bound is seen. */
        uint64_t rank = rank_in(load_acquire(&entry_at(list, i)->bound));
        if (rank < best.rank)
            best = (struct best){rank, i, true};
    }
    return best;
}

/* The version fails a swap whose scan may have missed a sleeper that has joined since. */
static void refresh_above(struct waitlist *list, size_t index)
{
    while (index >= FAN_OUT) {
        size_t parent = index / FAN_OUT - 1;
        word *bound = &entry_at(list, parent)->bound;
        uint64_t seen = load_acquire(bound); /* Pairs with the last swap, so the scan sees what that saw. */
        uint64_t rank = best_of_siblings(list, first_child(parent)).rank;
        if (compare_swap(bound, seen, (UNRANKED - rank) << VERSION_BITS | (seen + 1) % (1U << VERSION_BITS)))
            index = parent;
    }
}

struct waitlist_first rp_waitlist_first(struct waitlist *list)
{
    struct best best = best_of_siblings(list, 0);
    while (best.is_below) {
        struct best child = best_of_siblings(list, first_child(best.index));
        if (child.rank > best.rank) {
            refresh_above(list, first_child(best.index));
            child = best_of_siblings(list, 0);
        }
        best = child;
    }
    return (struct waitlist_first){best.rank == UNRANKED ? NULL : entry_at(list, best.index), best.rank};
}

/* Waking. Each load of a state is handshake P, with the exchange in rp_waitlist_join(). None need acquire, as
 * only read-modify-writes act on what it saw. */

static bool signal_sleep(struct waitlist_entry *entry, uint64_t sleep)
{
    /* If this fails, another waker has made the same change, or the sleeper has left and will look. */
    compare_swap(&entry->state, sleep | ASLEEP, sleep | SIGNALLED);
    /* Only the entry's owner sleeps there. Asked for more, the kernel would search its whole hash chain. */
    return rp_sys_futex_wake(&entry->state, 1) > 0;
}

bool rp_waitlist_signal(struct waitlist_entry *entry)
{
    uint64_t seen = load_relaxed(&entry->state);
    return is_sleeping(seen) && signal_sleep(entry, seen & ~(uint64_t)STAGE);
}

unsigned rp_waitlist_wake(struct waitlist_entry *entry)
{
    uint64_t seen = load_relaxed(&entry->state), sleep = seen & ~(uint64_t)STAGE;
    if (!is_sleeping(seen))
        return 0;
    unsigned result = signal_sleep(entry, sleep) ? WAKE_FOUND | WAKE_UNBLOCKED : WAKE_FOUND;
    /* Only now: a waker that froze before its system call would hide the sleeper from all the others. */
    return compare_swap(&entry->state, sleep | SIGNALLED, sleep | AWAKE) ? result | WAKE_COMPLETED : result;
}

/* Broadcasts. Each needs a whole pass over the entries that begins after it, so at most two passes are owed.
 * The sweep word has the next index, then the passes owed, and then a count of those done. A pass goes
 * upwards, so about oldest first, which is the order in which the kernel searches its own lists. */

#define PASS_OWED (UINT64_C(1) << 32)
#define PASS_DONE (UINT64_C(1) << 34)

static uint64_t passes_owed(uint64_t sweep)
{
    return sweep % PASS_DONE / PASS_OWED;
}

/* Goes on until no pass is owed, or it has unblocked `count` sleepers. The index moves after each signal, so
 * a thread that freezes here hides nobody. */
static void sweep(struct waitlist *list, unsigned count)
{
    /* The acquire pairs with the swap in rp_waitlist_broadcast(), so the sleepers before that are seen. */
    for (uint64_t seen; count > 0 && passes_owed(seen = load_acquire(&list->sweep)) > 0;) {
        size_t index = seen % PASS_OWED;
        count -= rp_waitlist_signal(entry_at(list, index));
        bool is_last = index + 1 >= table_used(&list->entries);
        compare_swap(&list->sweep, seen, is_last ? seen - index - PASS_OWED + PASS_DONE : seen + 1);
    }
}

void rp_waitlist_broadcast(struct waitlist *list)
{
    if (table_used(&list->entries) == 0)
        return;
    uint64_t seen;
    do
        seen = load_relaxed(&list->sweep);
    while (!compare_swap(&list->sweep, seen, passes_owed(seen) < 2 ? seen + PASS_OWED : seen));
    sweep(list, BROADCAST_WIDTH);
}

bool rp_waitlist_will_signal(const struct waitlist *list, const struct waitlist_entry *entry)
{
    uint64_t seen = load_relaxed(&list->sweep); /* The caller has acquired the entry, which orders this. */
    return passes_owed(seen) > 1 ||
           (passes_owed(seen) == 1 && rp_table_index_of(&list->entries, entry) > seen % PASS_OWED);
}

/* Linux may run an unbroken chain of newly woken threads ahead of any other. Unpaced, a broadcast to 20,000
 * kept its caller from a CPU for up to a second. */
static void carry_broadcast_on(struct waitlist *list)
{
    /* This is handshake P, with the swap of a broadcast. */
    if (passes_owed(load_relaxed(&list->sweep)) > 0 && table_used(&list->entries) > MOST_UNPACED) {
        if (!join_if_fewer(&list->pacing, BROADCAST_WIDTH))
            return;
        rp_sys_nap(PACE_NS);
        fetch_sub(&list->pacing, 1);
    }
    sweep(list, 1);
}

/* Sleeping */

bool rp_waitlist_join(struct waitlist *list, uint64_t rank, struct waitlist_sleep *sleep)
{
    uint64_t number = fetch_add(&list->sleeps, STAGE + 1);
    size_t index = rp_table_claim(&list->entries, 0, number | AWAKE);
    if (index == NO_ITEM)
        return false;
    *sleep = (struct waitlist_sleep){entry_at(list, index), number | ASLEEP};
    store_relaxed(&sleep->entry->rank, rank);
    exchange(&sleep->entry->state, sleep->asleep);
    refresh_above(list, index);
    return true;
}

bool rp_waitlist_leave(struct waitlist *list, struct waitlist_sleep sleep)
{
    bool was_woken = (exchange(&sleep.entry->state, 0) & STAGE) == AWAKE;
    carry_broadcast_on(list);
    return was_woken;
}

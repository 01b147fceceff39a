/*
 * Where one thread last left a cursor. Loading a word just after swapping it stalls for nearly as long as the
 * swap, so a thread that has had the cursor to itself skips the load. That is always safe: a hunch is only a
 * load made long ago, and the next compare-and-swap checks it.
 */
#ifndef RP_CORE_HUNCH_H
#define RP_CORE_HUNCH_H

#include "sys/atomic.h"

/* Zero is no hunch. */
struct hunch {
    uint64_t cursor;
    bool trusted; /* nobody else moved the cursor between this thread's last two swaps */
};

ALWAYS_INLINE uint64_t hunch_load(const struct hunch *hunch, const word *cursor)
{
    return likely(hunch->trusted) ? hunch->cursor : load_acquire(cursor);
}

ALWAYS_INLINE bool hunch_swap(struct hunch *hunch, word *cursor, uint64_t expected, uint64_t desired)
{
    *hunch = (struct hunch){desired, hunch->cursor == expected};
    return compare_swap(cursor, expected, desired);
}

#endif

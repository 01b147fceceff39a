/*
 * Where one thread last left a cursor. Loading a word just after swapping it stalls for nearly as long as the
 * swap, so a thread that has had the cursor to itself skips the load. That is always safe: a hunch is only a
 * load made long ago, and the next compare-and-swap checks it.
 */
#ifndef RP_CORE_HUNCH_H
#define RP_CORE_HUNCH_H

#include "sys/atomic.h"
#include "sys/memory.h"

/* Zero is no hunch. */
struct hunch {
    uint64_t cursor;
    uint64_t lost_at; /* the ticket at which a swap last lost a race */
    bool trusted;     /* nobody else moved the cursor between this thread's last two swaps */
};

ALWAYS_INLINE uint64_t hunch_load(const struct hunch *hunch, const word *cursor)
{
    if (likely(hunch->trusted))
        return hunch->cursor;
    /* Another core probably has the line. Owning it makes the load and the swap one transfer, not two. */
    prefetch_for_write((uintptr_t)cursor);
    return load_acquire(cursor);
}

ALWAYS_INLINE bool hunch_swap(struct hunch *hunch, word *cursor, uint64_t expected, uint64_t desired)
{
    hunch->trusted = hunch->cursor == expected;
    hunch->cursor = desired;
    return compare_swap(cursor, expected, desired);
}

#endif

/*
 * Where one thread last left a cursor. Loading a word just after swapping it stalls for nearly as long as the
 * swap, so a thread that has had the cursor to itself skips the load. A cached cursor is only a load made
 * long ago: the next compare-and-swap checks it, and a thread that gives up before one must load it again.
 */
#ifndef RP_RING_CURSOR_CACHE_H
#define RP_RING_CURSOR_CACHE_H

#include "sys/atomic.h"
#include "sys/memory.h"

/* Zero is an empty cache. */
struct cursor_cache {
    uint64_t cursor;
    bool trusted; /* this thread last found the cursor where it had left it */
};

ALWAYS_INLINE uint64_t cached_load(const struct cursor_cache *cache, const word *cursor)
{
    if (likely(cache->trusted))
        return cache->cursor;
    /* Another core probably has the line. Owning it makes the load and the swap one transfer, not two. */
    prefetch_for_write((uintptr_t)cursor);
    return load_acquire(cursor); /* Pairs with the swap that stored it (R2 for the head). */
}

#endif

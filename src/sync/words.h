/* Small lock-free updates of one shared word. */
#ifndef RP_SYNC_WORDS_H
#define RP_SYNC_WORDS_H

#include "sys/atomic.h"

/* Reads a word that holds a time. The acquire is handshake P, with whoever lowered it. */
static inline int64_t load_time(const word *time)
{
    return (int64_t)load_acquire(time);
}

/* Sets a bit, and returns whether this call was the one that did. */
static inline bool set_bit_first(word *flags, uint64_t bit)
{
    for (uint64_t seen; !((seen = load_relaxed(flags)) & bit);)
        if (compare_swap(flags, seen, seen | bit))
            return true;
    return false;
}

/* Counts the caller into `count` and returns true, unless it has reached `most`. */
static inline bool join_if_fewer(word *count, uint64_t most)
{
    for (uint64_t seen; (seen = load_relaxed(count)) < most;)
        if (compare_swap(count, seen, seen + 1))
            return true;
    return false;
}

/* Lowers a word that holds a time, and returns whether it did. A swap fails only if another one went in. */
static inline bool lower_time(word *time, int64_t to)
{
    /* The acquire is handshake P, with whoever resets the word and then looks for what it stood for. */
    for (uint64_t seen; to < (int64_t)(seen = load_acquire(time));)
        if (compare_swap(time, seen, (uint64_t)to))
            return true;
    return false;
}

/* Raises a high-water mark. It orders nothing: the caller goes on to take its entry with a fence. */
static inline void raise_mark(word *mark, uint64_t to)
{
    for (uint64_t seen; to > (seen = load_relaxed(mark));)
        compare_swap(mark, seen, to);
}

#endif

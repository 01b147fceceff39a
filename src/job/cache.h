/*
 * The record cache. Submitters take records and workers give them back, so they travel in magazines, as in
 * Bonwick and Adams's allocator: each thread keeps one of each size, and locks the cache only to swap it. A
 * magazine is an array, so a worker does not write the records that it frees, and a submitter can prefetch.
 */
#ifndef RP_JOB_CACHE_H
#define RP_JOB_CACHE_H

#include "job/slabs.h"

enum {
    MAGAZINE_RECORDS = 62, /* makes the lock's cost small, and a thread hoards no more of a size */
    MAGAZINE_PREFETCH = 12 /* records; far enough ahead to hide a miss to another core */
};

struct magazine {
    struct magazine *next;
    size_t count;
    struct record *records[MAGAZINE_RECORDS];
};

_Static_assert((int)MOST_SLAB_RECORDS <= (int)MAGAZINE_RECORDS, "a magazine holds a slab's records");

struct record_cache {
    alignas(CACHE_PAIR) struct lock lock; /* guards all but the slabs */
    struct magazine *full[RECORD_SIZES], *empty;
    size_t spare;       /* records in `full` */
    size_t least_spare; /* the fewest since a trim last ended */
    bool awaits_trim;
    bool is_trimming; /* a trim has begun, and has steps to go */
    size_t to_trim;   /* spare records that it may still take */
    struct slabs slabs;
};

/* `family_records` is a count that the pools with one service thread share. It must outlive the cache. */
void rp_cache_init(struct record_cache *cache, word *family_records);

/* Frees every record. Threads' magazines are theirs to free(). */
void rp_cache_destroy(struct record_cache *cache);

struct record *rp_cache_refill(struct record_cache *cache, struct magazine **magazine, enum record_size size,
                               unsigned lines);
bool rp_cache_overflow(struct record_cache *cache, struct magazine **magazine, struct record *record);

/* The cache lines of a record beside its first. */
enum {
    RECORD_SECOND_LINE = 1,
    RECORD_ARG_LINE = 2,
    RECORD_LONG_LINES = 4
};

/* Asks for some of a record, which may be anybody's by now. */
ALWAYS_INLINE void record_prefetch(uintptr_t record, unsigned lines)
{
    prefetch_for_write(record);
    if (lines & RECORD_SECOND_LINE)
        prefetch_for_write(record + CACHE_LINE);
    if (lines & RECORD_ARG_LINE)
        prefetch_for_write(record + sizeof(struct record));
    for (size_t at = offsetof(struct long_record, watch) / CACHE_LINE * CACHE_LINE;
         (lines & RECORD_LONG_LINES) && at < sizeof(struct long_record); at += CACHE_LINE)
        prefetch_for_write(record + at);
}

/* `magazines` are the calling thread's, which start as NULL. `lines` is what the caller, and so probably its
 * next calls, will write. Returns NULL if memory ran out. */
ALWAYS_INLINE struct record *cache_take(struct record_cache *cache, struct magazine **magazines,
                                        enum record_size size, unsigned lines)
{
    struct magazine *magazine = magazines[size];
    if (unlikely(!magazine || magazine->count == 0))
        return rp_cache_refill(cache, &magazines[size], size, lines);
    size_t index = --magazine->count;
    if (index >= MAGAZINE_PREFETCH)
        record_prefetch((uintptr_t)magazine->records[index - MAGAZINE_PREFETCH], lines);
    else if (index == MAGAZINE_PREFETCH - 1)
        prefetch_for_write((uintptr_t)&cache->lock);
    return magazine->records[index];
}

/* Returns true if so much has become spare that rp_cache_trim() should be called in a while. */
ALWAYS_INLINE bool cache_give(struct record_cache *cache, struct magazine **magazines, struct record *record)
{
    struct magazine *magazine = magazines[record->size];
    if (unlikely(!magazine || magazine->count == MAGAZINE_RECORDS))
        return rp_cache_overflow(cache, &magazines[record->size], record);
    if (magazine->count == MAGAZINE_RECORDS - MAGAZINE_PREFETCH)
        prefetch_for_write((uintptr_t)&cache->lock);
    magazine->records[magazine->count++] = record;
    return false;
}

enum trim_result {
    TRIM_GOES_ON = 1, /* call it again as soon as other work has had a turn */
    TRIM_FREED = 2,   /* it has ended, and has given memory back */
    TRIM_AGAIN = 4    /* it has ended; call it again in a while */
};

/* Gives spare records back to the kernel if most were not needed since the last trim. It works in steps of
 * about a millisecond, for one thread at a time. Returns any of the bits above. */
unsigned rp_cache_trim(struct record_cache *cache);

#endif

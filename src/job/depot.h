/*
 * Recycles records. Submitters take them and workers give them back, so they travel in chains: each thread
 * keeps one chain of each size, and locks the depot once per chain. The depot grows on demand and is freed
 * with the pool.
 */
#ifndef RP_JOB_DEPOT_H
#define RP_JOB_DEPOT_H

#include "job/record.h"
#include "sys/memory.h"

enum {
    DEPOT_CHAIN = 32 /* records; makes the lock's cost small, and a thread hoards no more of a size */
};

struct depot {
    alignas(CACHE_PAIR) struct lock lock;
    struct record *chains[RECORD_SIZES];
    struct slab *slabs[RECORD_SIZES];
};

/* Returns a chain of at least one record, or NULL if memory ran out. */
struct record *rp_depot_take(struct depot *depot, enum record_size size);

/* NULL is fine. */
void rp_depot_give(struct depot *depot, enum record_size size, struct record *chain);

void rp_depot_destroy(struct depot *depot);

static inline struct record *chain_pop(struct record **chain, struct depot *depot, enum record_size size)
{
    struct record *record = *chain ? *chain : rp_depot_take(depot, size);
    *chain = record ? record->next_free : NULL;
    if (*chain)
        prefetch_for_write((uintptr_t)*chain);
    return record;
}

static inline void chain_push(struct record **chain, struct record *record)
{
    record->next_free = *chain;
    *chain = record;
}

#endif

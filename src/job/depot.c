#include "job/depot.h"

#include <stdlib.h>

struct slab {
    struct record records[DEPOT_CHAIN];
    struct slab *next;
};

static struct record *add_slab(struct depot *depot)
{
    struct slab *slab = rp_sys_alloc_aligned(sizeof *slab);
    if (!slab)
        return NULL;
    for (size_t i = 1; i < DEPOT_CHAIN; i++)
        slab->records[i - 1].next_free = &slab->records[i];
    lock_acquire(&depot->lock);
    slab->next = depot->slabs;
    depot->slabs = slab;
    lock_release(&depot->lock);
    return slab->records;
}

struct record *rp_depot_take(struct depot *depot)
{
    lock_acquire(&depot->lock);
    struct record *chain = depot->chains;
    if (chain)
        depot->chains = chain->next_chain;
    lock_release(&depot->lock);
    return chain ? chain : add_slab(depot);
}

void rp_depot_give(struct depot *depot, struct record *chain)
{
    if (!chain)
        return;
    lock_acquire(&depot->lock);
    chain->next_chain = depot->chains;
    depot->chains = chain;
    lock_release(&depot->lock);
}

void rp_depot_destroy(struct depot *depot)
{
    for (struct slab *slab = depot->slabs, *next; slab; slab = next) {
        next = slab->next;
        for (size_t i = 0; i < DEPOT_CHAIN; i++)
            free(slab->records[i].key.buffer);
        free(slab);
    }
}

#include "job/depot.h"

#include <stdlib.h>

struct slab {
    struct slab *next;
    struct record records[]; /* a chain's worth, all of one size */
};

static size_t bytes_of(enum record_size size)
{
    return size == RECORD_LONG ? sizeof(struct long_record) : sizeof(struct record);
}

static struct record *record_at(struct slab *slab, enum record_size size, size_t index)
{
    return (struct record *)(void *)((char *)slab->records + index * bytes_of(size));
}

static struct record *add_slab(struct depot *depot, enum record_size size)
{
    struct slab *slab = rp_sys_alloc_aligned(sizeof *slab + DEPOT_CHAIN * bytes_of(size));
    if (!slab)
        return NULL;
    struct record *chain = NULL;
    for (size_t i = DEPOT_CHAIN; i-- > 0;) {
        chain_push(&chain, record_at(slab, size, i));
        chain->is_long = size == RECORD_LONG;
    }
    lock_acquire(&depot->lock);
    slab->next = depot->slabs[size];
    depot->slabs[size] = slab;
    lock_release(&depot->lock);
    return chain;
}

struct record *rp_depot_take(struct depot *depot, enum record_size size)
{
    lock_acquire(&depot->lock);
    struct record *chain = depot->chains[size];
    if (chain)
        depot->chains[size] = chain->next_chain;
    lock_release(&depot->lock);
    return chain ? chain : add_slab(depot, size);
}

void rp_depot_give(struct depot *depot, enum record_size size, struct record *chain)
{
    if (!chain)
        return;
    lock_acquire(&depot->lock);
    chain->next_chain = depot->chains[size];
    depot->chains[size] = chain;
    lock_release(&depot->lock);
}

void rp_depot_destroy(struct depot *depot)
{
    for (enum record_size size = 0; size < RECORD_SIZES; size++) {
        for (struct slab *slab = depot->slabs[size], *next; slab; slab = next) {
            next = slab->next;
            for (size_t i = 0; size == RECORD_LONG && i < DEPOT_CHAIN; i++)
                free(key_of(record_at(slab, size, i))->buffer);
            free(slab);
        }
    }
}

/*
 * A table with an item for each thread that is using something. It grows without a lock, by mapping chunks
 * that double in size. Items start as zeros, cost no memory until they are touched, and never move.
 */
#ifndef RP_SYNC_TABLE_H
#define RP_SYNC_TABLE_H

#include "sys/atomic.h"

/* Enough that few programs ever map a second chunk. Test builds may shrink it. */
#ifndef RP_TABLE_FIRST_ITEMS
#define RP_TABLE_FIRST_ITEMS 2048
#endif

enum {
    TABLE_FIRST_ITEMS = RP_TABLE_FIRST_ITEMS,
    TABLE_LATER_CHUNKS = 12 /* enough for the 2^22 threads that Linux allows, with gaps between them */
};

#define NO_ITEM SIZE_MAX

struct table_shape {
    size_t item_bytes;
    size_t first_items;  /* in the chunk that is mapped at once */
    bool holds_pointers; /* so LeakSanitizer must look in it */
};

struct table {
    char *first; /* NULL in a table that was never made */
    struct table_shape shape;
    word used; /* every item that has ever been claimed is below this */
    word later[TABLE_LATER_CHUNKS];
};

/* Returns false if memory ran out. A zeroed table may be destroyed. */
bool rp_table_init(struct table *table, struct table_shape shape);
void rp_table_destroy(struct table *table);

/* Returns the item, or NULL if its chunk has not been mapped. Async-signal-safe. */
void *rp_table_find(const struct table *table, size_t index);

static inline void *table_at(const struct table *table, size_t index)
{
    return likely(index < table->shape.first_items) ? table->first + index * table->shape.item_bytes
                                                    : rp_table_find(table, index);
}

/* The same, but it maps the chunk if need be. Returns NULL if memory ran out. */
void *rp_table_reach(struct table *table, size_t index);

size_t rp_table_index_of(const struct table *table, const void *item);

/*
 * For items that begin with a word that is 0 while they are free: swaps `value` into a free one, from index
 * `from` on, and returns its index. It prefers low ones, and tries O(log n) of them. If the table has to grow
 * and memory has run out, it naps and returns NO_ITEM.
 */
size_t rp_table_claim(struct table *table, size_t from, uint64_t value);

static inline size_t table_used(const struct table *table)
{
    return load_acquire(&table->used); /* Pairs with raise_mark() in a claim: the chunk is seen mapped. */
}

#endif

#include "sync/table.h"

#include "sync/words.h"
#include "sys/clock.h"
#include "sys/lsan.h"
#include "sys/memory.h"
#include "sys/thread.h"

enum {
    SEARCHED_BYTES = 4096, /* a claim tries every item this near, so that a few threads share one page */
    STRIDE_DIVISOR = 8     /* beyond that, it skips up to this fraction of the way that it has come */
};

/* Chunk 0 is the first. Chunk n is later[n - 1], and has as many items as all those before it. */
static size_t items_in(const struct table *table, unsigned chunk)
{
    return table->shape.first_items << (chunk ? chunk - 1 : 0);
}

static size_t bytes_in(const struct table *table, unsigned chunk)
{
    return items_in(table, chunk) * table->shape.item_bytes;
}

static unsigned chunk_of(const struct table *table, size_t index)
{
    unsigned chunk = 0;
    while (index >= table->shape.first_items << chunk)
        chunk++;
    return chunk;
}

static char *start_of(const struct table *table, unsigned chunk)
{
    /* The acquire pairs with the swap in rp_table_reach(). */
    return chunk ? load_pointer_acquire(&table->later[chunk - 1]) : table->first;
}

static char *map_chunk(const struct table *table, unsigned chunk)
{
    char *start = rp_sys_map_sparse(bytes_in(table, chunk));
    if (table->shape.holds_pointers)
        lsan_scan(start, bytes_in(table, chunk));
    return start;
}

static void unmap_chunk(const struct table *table, unsigned chunk, char *start)
{
    if (table->shape.holds_pointers)
        lsan_stop_scanning(start, bytes_in(table, chunk));
    rp_sys_unmap(start, bytes_in(table, chunk));
}

bool rp_table_init(struct table *table, struct table_shape shape)
{
    table->shape = shape;
    table->first = map_chunk(table, 0);
    return table->first != NULL;
}

void rp_table_destroy(struct table *table)
{
    char *start;
    for (unsigned chunk = 0; chunk <= TABLE_LATER_CHUNKS && (start = start_of(table, chunk)); chunk++)
        unmap_chunk(table, chunk, start);
}

void *rp_table_find(const struct table *table, size_t index)
{
    unsigned chunk = chunk_of(table, index);
    char *start = chunk <= TABLE_LATER_CHUNKS ? start_of(table, chunk) : NULL;
    return start ? start + index % items_in(table, chunk) * table->shape.item_bytes : NULL;
}

/* Chunks are mapped in order, so every item below one that can be found can be found too. */
void *rp_table_reach(struct table *table, size_t index)
{
    void *item;
    for (unsigned chunk = 1; !(item = table_at(table, index)) && chunk <= TABLE_LATER_CHUNKS;) {
        if (start_of(table, chunk)) {
            chunk++;
            continue;
        }
        char *start = map_chunk(table, chunk);
        if (!start)
            break;
        if (!compare_swap(&table->later[chunk - 1], 0, (uintptr_t)start))
            unmap_chunk(table, chunk, start);
    }
    return item;
}

size_t rp_table_index_of(const struct table *table, const void *item)
{
    for (unsigned chunk = 0;; chunk++) {
        size_t offset = (uintptr_t)item - (uintptr_t)start_of(table, chunk);
        if (offset < bytes_in(table, chunk))
            return (chunk ? items_in(table, chunk) : 0) + offset / table->shape.item_bytes;
    }
}

size_t rp_table_claim(struct table *table, size_t from, uint64_t value)
{
    uint64_t random = 0;
    word *item;
    for (size_t index = from; (item = rp_table_reach(table, index)); index++) {
        if (!load_relaxed(item)) {
            raise_mark(&table->used, index + 1);
            if (compare_swap(item, 0, value)) /* Pairs with the release of the item's last owner. */
                return index;
        }
        if ((index - from) * table->shape.item_bytes >= SEARCHED_BYTES) {
            /* Each claim takes another path, so the gaps that one leaves are filled by others. */
            random = (random ? random : (uint64_t)rp_sys_now() | 1) * UINT64_C(0x9E3779B97F4A7C15);
            index += (random >> 32) % ((index - from) / STRIDE_DIVISOR + 1);
        }
    }
    rp_sys_nap(NS_PER_MS);
    return NO_ITEM;
}

#include "job/slabs.h"

#include "sys/invariant.h"
#include "sys/lsan.h"

#include <string.h>

enum {
    REGION_SLABS = 64, /* the bits of one word */
    REGION_BYTES = REGION_SLABS * SLAB_BYTES
};

struct region {
    struct link link;
    uint64_t in_use; /* a bit for each slab that is not empty */
};

struct slab {
    struct region region; /* only in a region's first slab, which therefore stays resident */
    struct link link;     /* while it is partial */
    uint64_t free;        /* a bit for each record */
    unsigned index;       /* in its region */
    enum record_size size;
    alignas(CACHE_LINE) struct record records[];
};

_Static_assert(sizeof(struct slab) + sizeof(struct long_record) <= SLAB_BYTES && MOST_SLAB_RECORDS < 64,
               "a slab holds a record of any size, and has a bit for each");

static unsigned bytes_of(enum record_size size)
{
    static const unsigned bytes[] = {sizeof(struct record), sizeof(struct record_with_arg),
                                     sizeof(struct long_record)};
    return bytes[size];
}

static unsigned records_in(const struct slab *slab)
{
    return (unsigned)(SLAB_BYTES - sizeof *slab) / bytes_of(slab->size);
}

static uint64_t bit(unsigned index)
{
    return UINT64_C(1) << index;
}

static struct record *record_at(struct slab *slab, unsigned index)
{
    return (void *)((char *)slab->records + (size_t)index * bytes_of(slab->size));
}

static struct slab *slab_at(struct region *region, unsigned index)
{
    return (void *)((char *)region + (size_t)index * SLAB_BYTES);
}

static void move_region(struct region *region, struct link *list)
{
    list_remove(&region->link);
    list_append(list, &region->link);
}

static void count_records(struct slabs *slabs, uint64_t change)
{
    own_add_relaxed(&slabs->records, change);
    fetch_add(slabs->family_records, change);
}

void rp_slabs_init(struct slabs *slabs, word *family_records)
{
    for (enum record_size size = 0; size < RECORD_SIZES; size++)
        list_init(&slabs->partial[size]);
    list_init(&slabs->full);
    list_init(&slabs->roomy);
    list_init(&slabs->dirty);
    slabs->family_records = family_records;
}

static void unmap_region(struct region *region)
{
    lsan_stop_scanning(region, REGION_BYTES);
    rp_sys_unmap(region, REGION_BYTES);
}

void rp_slabs_destroy(struct slabs *slabs)
{
    struct link *lists[] = {&slabs->full, &slabs->roomy, &slabs->dirty};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        LIST_EACH (link, lists[i])
            unmap_region(container_of(link, struct region, link));
    if (load_relaxed(&slabs->records))
        count_records(slabs, 0 - load_relaxed(&slabs->records));
}

/* Returns NULL if memory ran out. */
static struct region *region_with_room(struct slabs *slabs)
{
    struct link *list = list_is_empty(&slabs->dirty) ? &slabs->roomy : &slabs->dirty;
    if (!list_is_empty(list))
        return container_of(list->next, struct region, link);
    struct region *region = rp_sys_map_sparse(REGION_BYTES);
    if (!region)
        return NULL;
    lsan_scan(region, REGION_BYTES);
    list_append(list, &region->link);
    return region;
}

/* Returns NULL if memory ran out. */
static struct slab *begin_slab(struct slabs *slabs, enum record_size size)
{
    struct region *region = region_with_room(slabs);
    if (!region)
        return NULL;
    unsigned index = (unsigned)__builtin_ctzll(~region->in_use);
    region->in_use |= bit(index);
    if (region->in_use == UINT64_MAX)
        move_region(region, &slabs->full);

    struct slab *slab = slab_at(region, index);
    slab->index = index;
    slab->size = size;
    slab->free = bit(records_in(slab)) - 1;
    memset(slab->records, 0, SLAB_BYTES - sizeof *slab); /* It may have held records of another size. */
    for (unsigned i = 0; i < records_in(slab); i++)
        record_at(slab, i)->size = (uint8_t)size;
    count_records(slabs, records_in(slab));
    return slab;
}

size_t rp_slabs_take(struct slabs *slabs, enum record_size size, struct record **records)
{
    size_t count = 0;
    lock_acquire(&slabs->lock);
    struct link *partial = list_pop(&slabs->partial[size]);
    struct slab *slab = partial ? container_of(partial, struct slab, link) : begin_slab(slabs, size);
    if (slab) {
        /* The last to be stored is the first to be used, so a thread walks the slab upwards. */
        for (unsigned i = records_in(slab); i-- > 0;)
            if (slab->free & bit(i))
                records[count++] = record_at(slab, i);
        slab->free = 0;
    }
    lock_release(&slabs->lock);
    return count;
}

static void end_slab(struct slabs *slabs, struct slab *slab)
{
    struct region *region = (void *)((char *)slab - (size_t)slab->index * SLAB_BYTES);
    list_remove(&slab->link);
    region->in_use &= ~bit(slab->index);
    move_region(region, &slabs->dirty);
    count_records(slabs, 0 - (uint64_t)records_in(slab));
}

void rp_slabs_give(struct slabs *slabs, struct record *const *records, size_t count)
{
    lock_acquire(&slabs->lock);
    for (size_t i = 0; i < count; i++) {
        unsigned offset = (uintptr_t)records[i] % SLAB_BYTES;
        struct slab *slab = (void *)((char *)records[i] - offset);
        uint64_t its_bit = bit((offset - (unsigned)sizeof *slab) / bytes_of(slab->size));
        INVARIANT(!(slab->free & its_bit));
        if (!slab->free)
            list_append(&slabs->partial[slab->size], &slab->link);
        slab->free |= its_bit;
        if (slab->free == bit(records_in(slab)) - 1)
            end_slab(slabs, slab);
    }
    lock_release(&slabs->lock);
}

/* Each run of empty slabs goes in one call, which also lets a larger page go once all its slabs are empty. */
static void purge_empty_slabs(struct region *region)
{
    for (unsigned first = 1, end; first < REGION_SLABS; first = end + 1) {
        for (end = first; end < REGION_SLABS && !(region->in_use & bit(end));)
            end++;
        rp_sys_purge(slab_at(region, first), (size_t)(end - first) * SLAB_BYTES);
    }
}

bool rp_slabs_purge(struct slabs *slabs)
{
    lock_acquire(&slabs->lock);
    struct link *dirty = list_pop(&slabs->dirty);
    struct region *region = dirty ? container_of(dirty, struct region, link) : NULL;
    bool is_unused = region && region->in_use == 0;
    if (region && !is_unused) {
        purge_empty_slabs(region);
        list_append(&slabs->roomy, &region->link);
    }
    lock_release(&slabs->lock);
    if (is_unused)
        unmap_region(region);
    return region != NULL;
}

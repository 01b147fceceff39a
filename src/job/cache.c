#include "job/cache.h"

#include <stdlib.h>

enum {
    SLAB_RECORDS = MAGAZINE_RECORDS / 2,
    WORTH_TRIMMING = 4096, /* records; fewer are about a megabyte at most, and not worth a thread */
    BEING_FREED = -1
};

struct slab {
    struct link link;
    int spare; /* how many of its records a trim has found; 0 between trims */
    struct record records[];
};

static size_t bytes_of(enum record_size size)
{
    static const size_t bytes[] = {sizeof(struct record), sizeof(struct record_with_arg),
                                   sizeof(struct long_record)};
    return bytes[size];
}

static struct slab *slab_of(struct record *record)
{
    return container_of((char *)record - record->seat * bytes_of(record->size), struct slab, records);
}

void rp_cache_init(struct record_cache *cache)
{
    list_init(&cache->slabs);
    for (enum record_size size = 0; size < RECORD_SIZES; size++)
        list_init(&cache->loose[size]);
}

static void push(struct magazine **stack, struct magazine *magazine)
{
    magazine->next = *stack;
    *stack = magazine;
}

static struct magazine *pop(struct magazine **stack)
{
    struct magazine *magazine = *stack;
    if (magazine)
        *stack = magazine->next;
    return magazine;
}

/* Another core had it last, and asking for all of it at once overlaps the misses. */
static void prefetch_magazine(const struct magazine *magazine)
{
    for (size_t offset = 0; magazine && offset < sizeof *magazine; offset += CACHE_LINE)
        prefetch_for_write((uintptr_t)magazine + offset);
}

static void free_all(struct magazine *stack)
{
    while (stack)
        free(pop(&stack));
}

static void free_slabs(struct link *slabs)
{
    LIST_EACH (link, slabs)
        free(container_of(link, struct slab, link));
}

void rp_cache_destroy(struct record_cache *cache)
{
    for (enum record_size size = 0; size < RECORD_SIZES; size++)
        free_all(cache->full[size]);
    free_all(cache->empty);
    free_slabs(&cache->slabs);
}

static void fill_from_new_slab(struct record_cache *cache, struct magazine *magazine, enum record_size size)
{
    struct slab *slab = rp_sys_alloc_aligned(sizeof *slab + SLAB_RECORDS * bytes_of(size));
    if (!slab)
        return;
    for (unsigned seat = SLAB_RECORDS; seat-- > 0;) {
        struct record *record = (void *)((char *)slab->records + seat * bytes_of(size));
        record->size = size & 3U;
        record->seat = seat & 63U;
        magazine->records[magazine->count++] = record;
    }
    lock_acquire(&cache->lock);
    list_append(&cache->slabs, &slab->link);
    lock_release(&cache->lock);
}

struct record *rp_cache_refill(struct record_cache *cache, struct magazine **magazine, enum record_size size,
                               unsigned lines)
{
    lock_acquire(&cache->lock);
    prefetch_magazine(cache->full[size]);
    struct magazine *full = pop(&cache->full[size]);
    struct record *loose = full ? NULL : record_linked_by(list_pop(&cache->loose[size]));
    if (full) {
        if (*magazine)
            push(&cache->empty, *magazine);
        *magazine = full;
        cache->spare -= full->count;
        cache->least_spare = MIN(cache->least_spare, cache->spare);
    }
    lock_release(&cache->lock);
    if (loose || (!*magazine && !(*magazine = calloc(1, sizeof **magazine))))
        return loose;
    if (!full)
        fill_from_new_slab(cache, *magazine, size);
    for (size_t i = (*magazine)->count; i > 0 && i + MAGAZINE_PREFETCH >= (*magazine)->count; i--)
        record_prefetch((uintptr_t)(*magazine)->records[i - 1], lines);
    return (*magazine)->count ? (*magazine)->records[--(*magazine)->count] : NULL;
}

bool rp_cache_overflow(struct record_cache *cache, struct magazine **magazine, struct record *record)
{
    lock_acquire(&cache->lock);
    if (*magazine) {
        push(&cache->full[record->size], *magazine);
        cache->spare += (*magazine)->count;
    }
    prefetch_magazine(cache->empty);
    *magazine = pop(&cache->empty);
    bool asks = !cache->awaits_trim && cache->spare >= cache->fragmented + WORTH_TRIMMING;
    cache->awaits_trim |= asks;
    lock_release(&cache->lock);

    if (*magazine || (*magazine = malloc(sizeof **magazine))) {
        (*magazine)->count = 1;
        (*magazine)->records[0] = record;
        return asks;
    }
    lock_acquire(&cache->lock);
    list_append(&cache->loose[record->size], &record->link);
    lock_release(&cache->lock);
    return asks;
}

/* Removes from a magazine the records whose whole slab is spare, and moves such slabs to `unused`. */
static void sift(struct record_cache *cache, struct magazine *magazine, struct link *unused)
{
    size_t kept = 0;
    for (size_t i = 0; i < magazine->count; i++) {
        struct slab *slab = slab_of(magazine->records[i]);
        if (slab->spare == SLAB_RECORDS) {
            slab->spare = BEING_FREED;
            lock_acquire(&cache->lock);
            list_remove(&slab->link);
            lock_release(&cache->lock);
            list_append(unused, &slab->link);
        } else if (slab->spare != BEING_FREED) {
            slab->spare = 0;
            magazine->records[kept++] = magazine->records[i];
        }
    }
    magazine->count = kept;
}

/* Returns how many spare records remain. */
static size_t free_unused(struct record_cache *cache, enum record_size size)
{
    lock_acquire(&cache->lock);
    struct magazine *taken = cache->full[size], *sifted = NULL;
    cache->full[size] = NULL;
    lock_release(&cache->lock);

    size_t before = 0, after = 0;
    for (const struct magazine *magazine = taken; magazine; magazine = magazine->next)
        for (size_t i = 0; i < magazine->count; i++, before++)
            slab_of(magazine->records[i])->spare++;
    struct link unused;
    list_init(&unused);
    for (struct magazine *magazine; (magazine = pop(&taken));) {
        sift(cache, magazine, &unused);
        after += magazine->count;
        if (magazine->count)
            push(&sifted, magazine);
        else
            free(magazine);
    }
    free_slabs(&unused);

    lock_acquire(&cache->lock);
    while (sifted)
        push(&cache->full[size], pop(&sifted));
    cache->spare -= before - after;
    lock_release(&cache->lock);
    return after;
}

unsigned rp_cache_trim(struct record_cache *cache)
{
    lock_acquire(&cache->lock);
    bool frees = cache->least_spare >= WORTH_TRIMMING && cache->least_spare >= cache->spare / 4 * 3;
    struct magazine *empty = frees ? cache->empty : NULL;
    if (frees)
        cache->empty = NULL;
    lock_release(&cache->lock);

    size_t fragmented = 0;
    free_all(empty);
    for (enum record_size size = 0; frees && size < RECORD_SIZES; size++)
        fragmented += free_unused(cache, size);

    lock_acquire(&cache->lock);
    cache->fragmented = frees ? fragmented : MIN(cache->fragmented, cache->least_spare);
    cache->least_spare = cache->spare;
    bool again = cache->awaits_trim = cache->spare >= cache->fragmented + WORTH_TRIMMING;
    lock_release(&cache->lock);
    return (again ? TRIM_AGAIN : 0U) | (frees ? TRIM_FREED : 0U);
}

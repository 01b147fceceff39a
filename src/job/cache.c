#include "job/cache.h"

#include <stdlib.h>

enum {
    WORTH_TRIMMING =
        4096, /* records in a family; fewer are about a megabyte at most, and not worth a thread */
    /* These make a step of a trim take about a millisecond, for which it holds up the timers. */
    MAGAZINES_PER_STEP = 128,
    REGIONS_PER_STEP = 8
};

void rp_cache_init(struct record_cache *cache, word *family_records)
{
    rp_slabs_init(&cache->slabs, family_records);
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

void rp_cache_destroy(struct record_cache *cache)
{
    for (enum record_size size = 0; size < RECORD_SIZES; size++)
        free_all(cache->full[size]);
    free_all(cache->empty);
    rp_slabs_destroy(&cache->slabs);
}

struct record *rp_cache_refill(struct record_cache *cache, struct magazine **magazine, enum record_size size,
                               unsigned lines)
{
    lock_acquire(&cache->lock);
    prefetch_magazine(cache->full[size]);
    struct magazine *full = pop(&cache->full[size]);
    if (full) {
        if (*magazine)
            push(&cache->empty, *magazine);
        *magazine = full;
        cache->spare -= full->count;
        cache->least_spare = MIN(cache->least_spare, cache->spare);
    }
    lock_release(&cache->lock);
    if (!*magazine && !(*magazine = malloc(sizeof **magazine)))
        return NULL;
    if (!full)
        (*magazine)->count = rp_slabs_take(&cache->slabs, size, (*magazine)->records);
    for (size_t i = (*magazine)->count; i > 0 && i + MAGAZINE_PREFETCH >= (*magazine)->count; i--)
        record_prefetch((uintptr_t)(*magazine)->records[i - 1], lines);
    return (*magazine)->count ? (*magazine)->records[--(*magazine)->count] : NULL;
}

/* A burst may be spread over many children, each with little to spare. So once the family has much, a
 * quarter of a pool's own records is enough. */
static bool is_worth_trimming(const struct record_cache *cache, size_t spare)
{
    return spare >= WORTH_TRIMMING || (spare > 0 && spare >= load_relaxed(&cache->slabs.records) / 4 &&
                                       load_relaxed(cache->slabs.family_records) >= WORTH_TRIMMING);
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
    bool asks = !cache->awaits_trim && is_worth_trimming(cache, cache->spare);
    cache->awaits_trim |= asks;
    lock_release(&cache->lock);

    if (*magazine || (*magazine = malloc(sizeof **magazine))) {
        (*magazine)->count = 1;
        (*magazine)->records[0] = record;
    } else {
        rp_slabs_give(&cache->slabs, &record, 1);
    }
    return asks;
}

/* Returns the next magazine for the trim to free, or NULL. */
static struct magazine *take_for_trim(struct record_cache *cache)
{
    struct magazine *magazine = NULL;
    lock_acquire(&cache->lock);
    for (enum record_size size = 0; !magazine && cache->to_trim > 0 && size < RECORD_SIZES; size++)
        magazine = pop(&cache->full[size]);
    if (magazine) {
        cache->spare -= magazine->count;
        cache->to_trim -= MIN(cache->to_trim, magazine->count);
    } else {
        cache->to_trim = 0;
        magazine = pop(&cache->empty);
    }
    lock_release(&cache->lock);
    return magazine;
}

/* Returns whether more steps are needed. Pages go only after all the records, so that each goes once. */
static bool trim_step(struct record_cache *cache)
{
    unsigned magazines = 0, regions = 0;
    for (struct magazine *magazine; (magazine = take_for_trim(cache));) {
        rp_slabs_give(&cache->slabs, magazine->records, magazine->count);
        free(magazine);
        if (++magazines == MAGAZINES_PER_STEP)
            return true;
    }
    while (rp_slabs_purge(&cache->slabs))
        if (++regions == REGIONS_PER_STEP)
            return true;
    return false;
}

unsigned rp_cache_trim(struct record_cache *cache)
{
    lock_acquire(&cache->lock);
    if (!cache->is_trimming) {
        cache->is_trimming =
            is_worth_trimming(cache, cache->least_spare) && cache->least_spare >= cache->spare / 4 * 3;
        cache->to_trim = cache->spare;
    }
    bool frees = cache->is_trimming;
    lock_release(&cache->lock);
    if (frees && trim_step(cache))
        return TRIM_GOES_ON;

    lock_acquire(&cache->lock);
    cache->is_trimming = false;
    cache->least_spare = cache->spare;
    bool again = cache->awaits_trim = is_worth_trimming(cache, cache->spare);
    lock_release(&cache->lock);
    return (again ? TRIM_AGAIN : 0U) | (frees ? TRIM_FREED : 0U);
}

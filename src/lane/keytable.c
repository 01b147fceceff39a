#include "lane/keytable.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEWEST_STRIPES = 16,
    STRIPES_PER_THREAD = 8,
    MOST_ROOMY_STRIPES = 2048, /* up to here there is a stripe for every two jobs, at 32 bytes a job */
    KEYS_PER_STRIPE = 2048,    /* at most, in a full pool; rehashing takes a cache miss for each */
    FEWEST_BUCKETS = 8
};

struct keytable *rp_keytable_create(size_t capacity, unsigned threads)
{
    size_t roomy = MIN(MAX(capacity / 2, (size_t)threads * STRIPES_PER_THREAD), MOST_ROOMY_STRIPES);
    uint32_t stripes = FEWEST_STRIPES;
    while (stripes < MAX(roomy, capacity / KEYS_PER_STRIPE))
        stripes *= 2;
    struct keytable *table = rp_sys_alloc_aligned(sizeof *table + stripes * sizeof(struct stripe));
    if (table)
        table->mask = stripes - 1;
    return table;
}

void rp_keytable_destroy(struct keytable *table)
{
    for (uint32_t i = 0; table && i <= table->mask; i++)
        free(table->stripes[i].overflow);
    free(table);
}

static uint8_t tag_of(uint64_t hash)
{
    return (uint8_t)(hash >> 56);
}

static struct key **bucket_of(struct overflow *overflow, uint64_t hash)
{
    return &overflow->buckets[hash & overflow->mask];
}

static bool is_same(const struct key *key, uint64_t hash, const void *bytes, size_t length)
{
    return key->hash == hash && key->length == length &&
           memcmp(length <= KEY_INLINE_BYTES ? key->bytes : key->long_bytes, bytes, length) == 0;
}

struct key *rp_stripe_find(const struct stripe *stripe, uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < STRIPE_PLACES; i++)
        if (stripe->tags[i] == tag_of(hash) && stripe->places[i] &&
            is_same(stripe->places[i], hash, bytes, length))
            return stripe->places[i];
    struct key *key = stripe->overflowed ? *bucket_of(stripe->overflow, hash) : NULL;
    while (key && !is_same(key, hash, bytes, length))
        key = key->next;
    return key;
}

static void chain(struct overflow *overflow, struct key *key)
{
    key->next = *bucket_of(overflow, key->hash);
    *bucket_of(overflow, key->hash) = key;
}

/* Without memory the buckets stay as they are, and the chains merely get longer. */
static void rehash(struct stripe *stripe, uint32_t count)
{
    struct overflow *old = stripe->overflow, *made = calloc(1, sizeof *made + count * sizeof(struct key *));
    if (!made)
        return;
    made->mask = count - 1;
    for (uint32_t i = 0; old && i <= old->mask; i++) {
        for (struct key *key = old->buckets[i], *next; key; key = next) {
            next = key->next;
            chain(made, key);
        }
    }
    free(old);
    stripe->overflow = made;
}

/* Returns false if memory ran out. */
static bool insert(struct stripe *stripe, struct key *key)
{
    for (size_t i = 0; i < STRIPE_PLACES; i++) {
        if (!stripe->places[i]) {
            stripe->places[i] = key;
            stripe->tags[i] = tag_of(key->hash);
            return true;
        }
    }
    if (!stripe->overflow || stripe->overflowed > stripe->overflow->mask)
        rehash(stripe, stripe->overflow ? (stripe->overflow->mask + 1) * 2 : FEWEST_BUCKETS);
    if (!stripe->overflow)
        return false;
    chain(stripe->overflow, key);
    stripe->overflowed++;
    return true;
}

struct key *rp_stripe_add(struct stripe *stripe, struct record *memory, uint64_t hash, const void *bytes,
                          size_t length)
{
    struct key *key = (void *)memory;
    char *copy = length <= KEY_INLINE_BYTES ? NULL : malloc(length);
    key->hash = hash;
    if ((length > KEY_INLINE_BYTES && !copy) || !insert(stripe, key)) {
        free(copy);
        return NULL;
    }
    key->long_bytes = copy;
    memcpy(copy ? copy : key->bytes, bytes, length);
    key->length = (uint16_t)length;
    key->offered = NULL;
    key->discarded = key->blocked = NULL;
    key->holders = key->line_length = key->waiting = key->expected = 0;
    key->is_ending = key->has_mergers = false;
    list_init(&key->line);
    return key;
}

struct record *rp_stripe_remove(struct stripe *stripe, struct key *key)
{
    size_t i = 0;
    while (i < STRIPE_PLACES && stripe->places[i] != key)
        i++;
    if (i < STRIPE_PLACES) {
        stripe->places[i] = NULL;
    } else {
        struct key **place = bucket_of(stripe->overflow, key->hash);
        while (*place != key)
            place = &(*place)->next;
        *place = key->next;
        if (--stripe->overflowed < stripe->overflow->mask / FEWEST_BUCKETS)
            rehash(stripe, (stripe->overflow->mask + 1) / 2);
    }
    if (key->length > KEY_INLINE_BYTES)
        free(key->long_bytes);
    return (void *)key;
}

void *rp_stripe_visit(struct stripe *stripe, void *(*visit)(struct key *key, void *arg), void *arg)
{
    void *found;
    for (size_t i = 0; i < STRIPE_PLACES; i++)
        if (stripe->places[i] && (found = visit(stripe->places[i], arg)))
            return found;
    struct overflow *overflow = stripe->overflow;
    for (uint32_t i = 0; stripe->overflowed && i <= overflow->mask; i++, overflow->cursor++)
        for (struct key *key = *bucket_of(overflow, overflow->cursor); key; key = key->next)
            if ((found = visit(key, arg)))
                return found;
    return NULL;
}

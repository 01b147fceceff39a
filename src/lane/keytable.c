#include "lane/keytable.h"

#include "sys/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEWEST_STRIPES = 16,
    STRIPES_PER_THREAD = 8,
    KEYS_PER_STRIPE = 2048, /* in a full pool; rehashing one takes a cache miss for each */
    FEWEST_BUCKETS = 8,
    ALWAYS_KEPT_BUCKETS = 256, /* so that a pool of the default capacity never shrinks and regrows */
    SPARE_BYTES = 40,          /* keys up to this long, such as a UUID's text, are reused and not freed */
    FEWEST_SPARES = 16,        /* for each stripe */
    SPARES = 2048              /* for the whole table, if that is more */
};

struct keytable *rp_keytable_create(size_t capacity, unsigned threads)
{
    uint32_t stripes = FEWEST_STRIPES;
    while (stripes < MAX((size_t)threads * STRIPES_PER_THREAD, capacity / KEYS_PER_STRIPE))
        stripes *= 2;
    struct keytable *table = rp_sys_alloc_aligned(sizeof *table + stripes * sizeof(struct stripe));
    if (table) {
        table->mask = stripes - 1;
        table->most_spares = MAX(SPARES / stripes, FEWEST_SPARES);
    }
    return table;
}

void rp_keytable_destroy(struct keytable *table)
{
    for (uint32_t i = 0; table && i <= table->mask; i++) {
        for (struct key *key = table->stripes[i].spares, *next; key; key = next) {
            next = key->next;
            free(key);
        }
        free(table->stripes[i].buckets);
    }
    free(table);
}

struct key *rp_stripe_find(const struct stripe *stripe, uint64_t hash, const void *bytes, size_t length)
{
    struct key *key = stripe->count ? stripe->buckets[hash & stripe->mask] : NULL;
    while (key && !(key->hash == hash && key->length == length && memcmp(key->bytes, bytes, length) == 0))
        key = key->next;
    return key;
}

static void push(struct key **list, struct key *key)
{
    key->next = *list;
    *list = key;
}

/* Without memory the buckets stay as they are, and the chains merely get longer. */
static void rehash(struct stripe *stripe, uint32_t count)
{
    struct key **buckets = calloc(count, sizeof(struct key *));
    if (!buckets)
        return;
    for (uint32_t i = 0; stripe->buckets && i <= stripe->mask; i++) {
        for (struct key *key = stripe->buckets[i], *next; key; key = next) {
            next = key->next;
            push(&buckets[key->hash & (count - 1)], key);
        }
    }
    free(stripe->buckets);
    stripe->buckets = buckets;
    stripe->mask = count - 1;
}

struct key *rp_stripe_add(struct stripe *stripe, uint64_t hash, const void *bytes, size_t length)
{
    if (stripe->count >= stripe->mask / 2)
        rehash(stripe, MAX((stripe->mask + 1) * 2, FEWEST_BUCKETS));
    if (!stripe->buckets)
        return NULL;
    struct key *key = length <= SPARE_BYTES ? stripe->spares : NULL;
    if (key) {
        stripe->spares = key->next;
        stripe->spare_count--;
    } else if ((key = calloc(1, sizeof *key + MAX(length, SPARE_BYTES)))) {
        list_init(&key->blocked);
        list_init(&key->line);
    } else {
        return NULL;
    }
    key->hash = hash;
    key->length = length;
    memcpy(key->bytes, bytes, length);
    push(&stripe->buckets[hash & stripe->mask], key);
    stripe->count++;
    return key;
}

void rp_keytable_remove(struct keytable *table, struct key *key)
{
    struct stripe *stripe = keytable_stripe(table, key->hash);
    struct key **place = &stripe->buckets[key->hash & stripe->mask];
    while (*place != key)
        place = &(*place)->next;
    *place = key->next;
    if (key->length <= SPARE_BYTES && stripe->spare_count < table->most_spares) {
        push(&stripe->spares, key);
        stripe->spare_count++;
    } else {
        free(key);
    }
    if (--stripe->count < stripe->mask / 16 && stripe->mask >= ALWAYS_KEPT_BUCKETS)
        rehash(stripe, (stripe->mask + 1) / 2);
}

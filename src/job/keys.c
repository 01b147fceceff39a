#include "job/keys.h"

#include "job/hash.h"
#include "sys/compiler.h"

#include <stdlib.h>
#include <string.h>

static const char *bytes_of(const struct key *key)
{
    return key->length <= KEY_INLINE_BYTES ? key->bytes : key->buffer;
}

bool rp_key_set(struct key *key, const struct seed *seed, const void *bytes, size_t length)
{
    if (length > KEY_INLINE_BYTES && length > key->buffer_bytes) {
        size_t size = CACHE_LINE;
        while (size < length)
            size *= 2;
        char *buffer = malloc(size);
        if (!buffer)
            return false;
        free(key->buffer);
        key->buffer = buffer;
        key->buffer_bytes = (uint16_t)size;
    }
    memcpy(length <= KEY_INLINE_BYTES ? key->bytes : key->buffer, bytes, length);
    key->length = (uint16_t)length;
    key->hash = rp_hash(seed, bytes, length);
    return true;
}

void rp_keys_init(struct keys *keys)
{
    keys->buckets = keys->first_buckets;
    keys->mask = KEYS_FIRST_BUCKETS - 1;
}

void rp_keys_destroy(struct keys *keys)
{
    if (keys->buckets != keys->first_buckets)
        free(keys->buckets);
}

static void chain(struct key **bucket, struct key *key)
{
    key->chain = *bucket;
    *bucket = key;
}

/* Without memory the chains merely get longer. */
static void grow(struct keys *keys)
{
    size_t mask = keys->mask * 2 + 1;
    struct key **buckets = calloc(mask + 1, sizeof(struct key *));
    if (!buckets)
        return;
    for (size_t i = 0; i <= keys->mask; i++) {
        for (struct key *key = keys->buckets[i], *next; key; key = next) {
            next = key->chain;
            chain(&buckets[key->hash & mask], key);
        }
    }
    rp_keys_destroy(keys);
    keys->buckets = buckets;
    keys->mask = mask;
}

struct key *rp_keys_find(struct keys *keys, const struct key *key)
{
    struct key *first = keys->buckets[key->hash & keys->mask];
    while (first && !(first->hash == key->hash && first->length == key->length &&
                      memcmp(bytes_of(first), bytes_of(key), key->length) == 0))
        first = first->chain;
    return first;
}

void rp_keys_join(struct keys *keys, struct key *key, struct key *first)
{
    key->is_first = !first;
    if (first) {
        list_insert_before(&first->line, &key->line);
        return;
    }
    if (++keys->lines > keys->mask / 2)
        grow(keys);
    list_init(&key->line);
    chain(&keys->buckets[key->hash & keys->mask], key);
}

struct key *rp_keys_leave(struct keys *keys, struct key *key)
{
    struct key *next = container_of(key->line.next, struct key, line);
    list_remove(&key->line);
    if (!key->is_first)
        return NULL;
    struct key **place = &keys->buckets[key->hash & keys->mask];
    while (*place != key)
        place = &(*place)->chain;
    *place = key->chain;
    if (next == key) {
        keys->lines--;
        return NULL;
    }
    next->is_first = true;
    chain(place, next);
    return next;
}

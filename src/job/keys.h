/*
 * The lines of jobs that share a key. Each job carries its own copy of the key, and the table chains the
 * first job of each line, so a key has no memory of its own. Not locked.
 */
#ifndef RP_JOB_KEYS_H
#define RP_JOB_KEYS_H

#include "core/list.h"
#include "sys/seed.h"

#include <stddef.h>

enum {
    KEY_INLINE_BYTES = 16,
    KEYS_FIRST_BUCKETS = 8
};

struct key {
    char bytes[KEY_INLINE_BYTES]; /* first, as memcmp's wide loads would reach the next cache line */
    uint64_t hash;
    struct key *chain; /* the next line in the bucket; only for the first of a line */
    struct link line;  /* a circle, with no head of its own */
    uint16_t length;
    uint16_t buffer_bytes;
    bool is_first;
    char *buffer; /* for longer keys; it stays with the record, so that a steady load does not allocate */
};

struct keys {
    struct key **buckets;
    size_t mask, lines;
    struct key *first_buckets[KEYS_FIRST_BUCKETS];
};

/* Copies and hashes. Returns false if memory ran out. */
bool rp_key_set(struct key *key, const struct seed *seed, const void *bytes, size_t length);

/* The table must be zeroed. */
void rp_keys_init(struct keys *keys);
void rp_keys_destroy(struct keys *keys);

/* The first of the line with this key, or NULL. */
struct key *rp_keys_find(struct keys *keys, const struct key *key);

/* Joins the end of the line that rp_keys_find() has just returned, or starts one. Cannot fail. */
void rp_keys_join(struct keys *keys, struct key *key, struct key *first);

/* Leaves from any place in the line. Returns the key that has become first, or NULL. */
struct key *rp_keys_leave(struct keys *keys, struct key *key);

#endif

/*
 * The table of keys. It has many stripes, each one cache line with its own lock and room for a few keys. So
 * finding that a key is free usually takes one miss. Any more keys go in a chained hash table of the stripe's
 * own.
 */
#ifndef RP_LANE_KEYTABLE_H
#define RP_LANE_KEYTABLE_H

#include "lane/lane.h"

enum {
    KEY_INLINE_BYTES = 48, /* enough for a UUID's text */
    STRIPE_PLACES = 4
};

/* It lives in the memory of a short record, which the submitter has had prefetched. Workers need only its
 * first line. */
struct key {
    struct link line;       /* jobs that do not hold it yet, oldest first */
    struct record *offered; /* the holder that has yet to be taken; with a limit of 1, simply the holder */
    struct link *discarded; /* the first of a circle of jobs that wait to end under the key, or NULL */
    struct link *blocked;   /* the same, of submitters that wait for it to have room or a job to merge into */
    uint32_t holders, line_length;
    uint32_t waiting;  /* with a key_capacity: its jobs that are accepted and not running */
    uint32_t expected; /* jobs that will join the line once the groups in their `after` have finished */
    uint16_t length;
    bool is_ending;   /* a discarded job's callbacks have the key to themselves */
    bool has_mergers; /* some blocked submitter has wanted to merge */
    char unused;
    char for_the_cache[3]; /* the record's own bytes, which must be left alone */

    struct key *next; /* in its bucket */
    uint64_t hash;
    union {
        char bytes[KEY_INLINE_BYTES];
        char *long_bytes;
    };
};

_Static_assert(sizeof(struct key) == sizeof(struct record) &&
                   offsetof(struct key, for_the_cache) == offsetof(struct record, shard) + 1,
               "a key fits around a record's size");

struct overflow {
    uint32_t mask;
    uint32_t cursor; /* the bucket in which a visit last stopped */
    struct key *buckets[];
};

struct stripe {
    alignas(CACHE_LINE) struct lock lock;
    word behind; /* jobs in its keys' lines, and keys that are ending; it may be read without the lock */
    struct key *places[STRIPE_PLACES];
    uint8_t tags[STRIPE_PLACES]; /* some of each one's hash, so that a search seldom touches another key */
    uint32_t overflowed;
    struct overflow *overflow;
};

struct keytable {
    uint32_t mask;
    word cursor; /* the stripe in which a search for a job behind its key last found one */
    struct stripe stripes[];
};

/* Has enough stripes that `threads` seldom meet, and that growing one takes well under a millisecond. */
struct keytable *rp_keytable_create(size_t capacity, unsigned threads);
void rp_keytable_destroy(struct keytable *table);

/* NULL until the lane's first key. The acquire pairs with the swap in rp_keys_prepare(). */
static inline struct keytable *lane_keytable(const struct lane *lane)
{
    return load_pointer_acquire(&lane->keys);
}

static inline uint16_t keytable_index(const struct keytable *table, uint64_t hash)
{
    return (uint16_t)(hash >> 32 & table->mask);
}

/* The rest need the stripe's lock. */

struct key *rp_stripe_find(const struct stripe *stripe, uint64_t hash, const void *bytes, size_t length);

/* Makes an unused key in `memory`. Returns NULL if other memory ran out. */
struct key *rp_stripe_add(struct stripe *stripe, struct record *memory, uint64_t hash, const void *bytes,
                          size_t length);

/* Returns the key's memory. */
struct record *rp_stripe_remove(struct stripe *stripe, struct key *key);

/* Calls `visit` for each key, until that returns something. It starts about where it last stopped. */
void *rp_stripe_visit(struct stripe *stripe, void *(*visit)(struct key *key, void *arg), void *arg);

#endif

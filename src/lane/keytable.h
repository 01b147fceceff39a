/* The table of keys: stripes, each a chained hash table under its own lock. Only lane/keys.c uses it. */
#ifndef RP_LANE_KEYTABLE_H
#define RP_LANE_KEYTABLE_H

#include "sync/list.h"
#include "sync/lock.h"

struct key {
    size_t waiting;      /* with a key_capacity: its jobs that are accepted and not running */
    struct link blocked; /* submitters that wait for that to fall */
    struct key *next;    /* in its bucket, or among the spares */
    uint64_t hash;
    struct link line;       /* jobs that do not hold it yet, oldest first */
    struct record *offered; /* the holder that has yet to be taken; with a limit of 1, simply the holder */
    uint32_t holders, line_length;
    size_t length;
    char bytes[];
};

struct stripe {
    alignas(CACHE_LINE) struct lock lock;
    word behind; /* jobs in its keys' lines that are on no timer; it may be read without the lock */
    struct key **buckets;
    struct key *spares;
    uint32_t mask, count, spare_count;
    uint32_t cursor; /* the bucket in which a search for such a job last found one */
};

struct keytable {
    uint32_t mask, most_spares;
    word cursor; /* the stripe in which a search for a job behind its key last found one */
    struct stripe stripes[];
};

/* Has enough stripes that `threads` seldom meet, and that growing one takes well under a millisecond. */
struct keytable *rp_keytable_create(size_t capacity, unsigned threads);
void rp_keytable_destroy(struct keytable *table);

static inline struct stripe *keytable_stripe(struct keytable *table, uint64_t hash)
{
    return &table->stripes[hash >> 32 & table->mask];
}

/* The rest need the stripe's lock. */

struct key *rp_stripe_find(const struct stripe *stripe, uint64_t hash, const void *bytes, size_t length);

/* Returns NULL if memory ran out. */
struct key *rp_stripe_add(struct stripe *stripe, uint64_t hash, const void *bytes, size_t length);

void rp_keytable_remove(struct keytable *table, struct key *key);

#endif

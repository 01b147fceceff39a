/*
 * A pool's named jobs. Lookups walk an open-addressed table inside an RCU read section. Writers take a lock,
 * and never wait for readers: what they unlink is freed in batches, by the first writer to find that a grace
 * period has passed. In a forked child, which must keep clear of liburcu, lookups take the lock instead.
 *
 * liburcu's own hash table is not used: it aborts when memory runs out and leaves a thread behind.
 */
#ifndef RP_JOB_REGISTRY_H
#define RP_JOB_REGISTRY_H

#include "sync/count.h"
#include "sync/eventcount.h"
#include "sync/list.h"
#include "sync/lock.h"
#include "sys/rcu.h"
#include "sys/seed.h"

#include <ringpool/submit.h>

enum {
    DEFAULT_MAX_BATCH = 64
};

/* The first member of whatever waits for a grace period. */
struct grave {
    struct grave *next;
    bool is_entry;
};

struct entry {
    struct grave grave;
    unsigned unregistering; /* calls that wait on it; guarded by the registry's lock */
    struct job_count jobs;
    word retired;
    word blocked; /* submits of it that sleep for room, which its retiring must wake */
    uint64_t hash;
    rp_definition definition; /* `fn` is never NULL, as it also stands for a batch function in rp_running */
    struct link lingering;    /* these three are lane/linger.c's: its jobs, */
    size_t lingerers;
    struct link in_lane; /* and its place among the names that have any */
    char name[];
};

struct registry {
    word table;    /* NULL until the first name; published with a release, as are its slots */
    bool uses_rcu; /* set before the first table is published */
    struct seed seed;
    struct eventcount unregisterers;
    struct lock lock; /* guards the rest */
    size_t names;
    size_t slots_used;    /* by names and by tombstones */
    struct grave *graves; /* for which no grace period has begun */
    size_t grave_count;
    struct grave *in_grace; /* those that wait for `grace` */
    struct grace_period grace;
};

/* No call may be in progress. */
void rp_registry_destroy(struct registry *registry);

/* RP_OK, RP_EEXIST or RP_ENOMEM. */
int rp_registry_add(struct registry *registry, const char *name, const rp_definition *definition);

/* Counts one job into the name's entry, which then stays valid; or returns NULL. */
struct entry *rp_registry_enter(struct registry *registry, const char *name, unsigned thread);

ALWAYS_INLINE void registry_leave(struct registry *registry, struct entry *entry, unsigned thread,
                                  uint64_t jobs)
{
    if (count_leave(&entry->jobs, thread, jobs) == COUNT_IS_ZERO_AND_WATCHED) /* The entry may be gone now. */
        rp_eventcount_notify(&registry->unregisterers);
}

/* Between these, an entry that has a job at any moment in between is not freed. Peeking returns false, and
 * needs no end, if no name was ever registered. */
bool rp_registry_begin_peek(struct registry *registry);
void rp_registry_end_peek(struct registry *registry);

/* Refuses the name from now on, or returns NULL for an unknown one. rp_registry_remove() must follow. */
struct entry *rp_registry_retire(struct registry *registry, const char *name);

/* Waits for the entry's jobs and frees its name. After RP_ETIMEDOUT it stays retired. */
int rp_registry_remove(struct registry *registry, struct entry *entry, int64_t deadline);

static inline bool entry_is_retired(const struct entry *entry)
{
    return load_acquire(&entry->retired) != 0; /* Handshake P, with rp_registry_retire() */
}

#endif

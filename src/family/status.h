/*
 * What each thread of a scheduler is doing, for others to see without stopping it. An attempt is published
 * under a sequence lock, so it costs its thread a few plain stores to its own line.
 */
#ifndef RP_FAMILY_STATUS_H
#define RP_FAMILY_STATUS_H

#include "job/record.h"
#include "sync/table.h"

enum {
    NOTE_WORDS = sizeof(((rp_running *)0)->note) / sizeof(uint64_t)
};

struct status {
    alignas(CACHE_PAIR) word claimed;
    word sequence; /* odd from the start of an attempt until its job's counters move */
    word fn, arg;
    word detailed; /* the sequence of the attempt that the next five describe; plain jobs skip them */
    word entry, attempt, started_at, tag;
    word others;  /* how many more jobs its batch has */
    word engaged; /* the member whose jobs or parts it may be taking or running, or NULL */
    word excused; /* calls of rp_pool_pause that it is inside */
    word worker, thread_id;

    /* Those who look keep the first two, under the table's lock. */
    word seen; /* a sequence */
    int64_t seen_at;
    word reported; /* the sequence of the last attempt that was claimed for a report; see
                      status_claim_report() */

    word note_version; /* odd while the note is being written */
    word noted;        /* the sequence of the attempt whose note this is */
    word note[NOTE_WORDS];
};

struct statuses {
    struct table table;
    struct lock looking;
};

/* Claims a free entry, from index `from` on. It waits only while memory has run out. */
struct status *rp_status_claim(struct statuses *statuses, size_t from, int worker);
void rp_status_release(struct status *status);

/* Each release pairs with an acquire in rp_status_read(). Those of the fields keep them after the end of the
 * last attempt. */
ALWAYS_INLINE void status_begin(struct status *status, rp_job_fn fn, void *arg)
{
    store_release(&status->fn, (uintptr_t)fn);
    store_release(&status->arg, (uintptr_t)arg);
    own_add_release(&status->sequence, 1);
}

ALWAYS_INLINE void status_detail(struct status *status, const struct record *record, int64_t started_at,
                                 size_t others)
{
    store_release(&status->tag, record_tag(record));
    store_relaxed(&status->others, others); /* Its one reader takes no second look at the sequence. */
    store_release(&status->entry, (uintptr_t)record_entry(record));
    store_release(&status->attempt, record->attempts);
    store_release(&status->started_at, (uint64_t)started_at);
    store_release(&status->detailed, load_relaxed(&status->sequence) + 1);
}

/* For the status's own thread. */
ALWAYS_INLINE bool status_has_begun(const struct status *status)
{
    return load_relaxed(&status->sequence) % 2;
}

static inline bool status_is_detailed(const struct status *status)
{
    return load_relaxed(&status->detailed) == load_relaxed(&status->sequence);
}

/* The release pairs with rp_statuses_count(): an attempt that it leaves out is seen to be over. */
ALWAYS_INLINE void status_end(struct status *status)
{
    own_add_release(&status->sequence, 1);
}

/* Returns true, once for each attempt, to the thread that is to report it as stuck or to pass that duty on.
 */
static inline bool status_claim_report(struct status *status, uint64_t sequence)
{
    for (uint64_t seen; (seen = load_relaxed(&status->reported)) < sequence;)
        if (compare_swap(&status->reported, seen, sequence))
            return true;
    return false;
}

/* For the status's own thread. These give when somebody first looked at its attempt, or 0; and a copy of that
 * one's note from malloc, or NULL. */
int64_t rp_status_first_seen(struct statuses *statuses, const struct status *status);
char *rp_status_copy_note(const struct status *status);

/* Any thread that runs the attempt, or a part of it, may call this. */
void rp_status_note(struct status *status, const char *text);

#define EACH_STATUS(status_, statuses) \
    for (struct status * (status_) = NULL; ((status_) = status_after(statuses, status_));)

/* Reading how many are used is handshake P, with a claim. */
static inline struct status *status_after(const struct statuses *statuses, const struct status *status)
{
    size_t index = status ? rp_table_index_of(&statuses->table, status) + 1 : 0;
    return index < table_used(&statuses->table) ? table_at(&statuses->table, index) : NULL;
}

static inline void *status_engaged(const struct status *status)
{
    return load_pointer_acquire(&status->engaged); /* Handshake P, with sched/slice.c. */
}

/* Describes, as of `now`, the attempt in progress if it is one of `member`'s, whose names are in `registry`.
 * Returns its sequence, or 0. */
uint64_t rp_status_read(struct statuses *statuses, struct status *status, const void *member,
                        struct registry *registry, int64_t now, rp_running *job);

/* How many attempts of `member`, or of any for NULL, are in progress. A batch is one, and adds the rest of
 * its jobs to `*others` if that is given. */
size_t rp_statuses_count(const struct statuses *statuses, const void *member, uint64_t *others);

#endif

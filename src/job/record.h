/* A job with options. Whoever took it last owns it, except that its lane owns it while it waits there. */
#ifndef RP_JOB_RECORD_H
#define RP_JOB_RECORD_H

#include "job/group.h"
#include "job/registry.h"
#include "sys/clock.h"
#include "sys/memory.h"

/* Watches on the two tokens that can cancel a job: its own and its group's. */
struct record_watch {
    struct watch token, group;
};

/* Each size begins with the one before. Most jobs need only the shortest. */
enum record_size {
    RECORD_SHORT,
    RECORD_WITH_ARG,
    RECORD_LONG,
    RECORD_SIZES,
    RECORD_STAND_IN = RECORD_SIZES /* not from the cache: it describes a job that has no record of its own */
};

/* What was asked for a job. These do not change after its submit. */
enum {
    JOB_MORTAL = 1, /* it has a token, a group, an expiry or a period, so it can die while it waits */
    JOB_KEYED = 2,
    JOB_HAS_TIMEOUT = 4,
    JOB_RETRIES = 8,
    JOB_PERIODIC = 16,
    JOB_ORDERED = 32,
    JOB_OWNS_ARG = 64, /* `arg` is a copy from malloc */
    JOB_WATCHED = 128  /* it is mortal and may wait on a timer, where a watch finds it */
};

struct record {
    /* The first line is all that most jobs touch. */
    alignas(CACHE_LINE) rp_job_fn fn;
    void *arg;
    rp_done_fn done;
    rp_token *token;
    rp_group *group;
    struct entry *entry;
    word expires; /* see record_expiry() */
    unsigned attempts;
    uint8_t options;
    uint8_t shard;     /* whose bound it counts against */
    uint8_t size;      /* its record_size, which never changes */
    bool roomless : 1; /* it is dead, and its room is already free */
    bool is_deferred : 1;

    /* While it waits outside the ring; each is guarded by the lock of the place where it waits. */
    struct link link;
    struct key *key; /* if keyed; NULL once it has left the key's line without a turn */
    union {
        word key_state; /* if keyed; see lane/keys.c */
        word users;     /* if it is a template; see lane/template.h */
    };
    union {
        uint32_t timer_run; /* on a timer */
        uint32_t ticket;    /* in a ready queue: the low bits of the ring's tail when it became runnable */
    };
    bool on_timer;    /* if keyed, changed under the key's lock too */
    uint8_t key_role; /* see lane/keys.c */
    uint16_t stripe;  /* of its key, to prefetch beside the key itself */

    int64_t timeout_ns;         /* with JOB_HAS_TIMEOUT */
    int64_t waiting_since, due; /* if the pool keeps time; `due` also while on a timer */
};

_Static_assert(sizeof(struct record) == CACHE_PAIR, "a short record is two lines");

enum {
    RECORD_ARG_BYTES = CACHE_LINE
};

struct record_with_arg {
    struct record record;
    char arg[RECORD_ARG_BYTES];
};

/* For a job that retries, is periodic or ordered, or is watched. */
struct long_record {
    struct record_with_arg base;
    struct record_watch watch; /* if `watching` */
    struct lane *lane;         /* likewise */
    struct link turn;          /* if ordered: in its group's list */
    bool watching;
    bool parked;        /* if ordered: it has its outcome, and waits for its turn to end */
    bool between_beats; /* if periodic: its next attempt begins a beat */
    int last_result;
    char *last_message;
    int64_t last_start; /* no retry begins after this */
    union {
        struct {
            int64_t every_ns, beat; /* if periodic */
        };
        struct {
            int64_t waited_ns, ran_ns; /* if parked: of its last attempt */
        };
    };
    rp_retry retry;
};

static inline struct long_record *long_of(const struct record *record)
{
    return (struct long_record *)(uintptr_t)record;
}

static inline struct record *record_linked_by(struct link *link)
{
    return link ? container_of(link, struct record, link) : NULL;
}

/* A merge may put a waiting job's expiry off, while another thread finds that it has passed. So both swap
 * the word: whoever finds it passed negates it, and it then never changes. */
static inline int64_t record_expiry(const struct record *record)
{
    int64_t expires = (int64_t)load_relaxed(&record->expires);
    return expires < 0 ? -expires : expires;
}

static inline bool record_has_expired(const struct record *record)
{
    word *expires = (word *)(uintptr_t)&record->expires;
    /* A swap fails only because another thread's went in. */
    for (uint64_t seen; has_passed((int64_t)(seen = load_relaxed(expires)));)
        if ((int64_t)seen < 0 || compare_swap(expires, seen, 0 - seen))
            return true;
    return false;
}

/* Returns false if the job has been found expired already. */
static inline bool record_put_off_expiry(struct record *record, int64_t until)
{
    uint64_t seen = load_relaxed(&record->expires);
    return (int64_t)seen >= until ||
           ((int64_t)seen > 0 && compare_swap(&record->expires, seen, (uint64_t)until));
}

/* When it stops being wanted, if nobody cancels it. */
static inline int64_t record_deadline(const struct record *record)
{
    int64_t tokens = MIN(token_deadline(record->token), token_deadline(group_token(record->group)));
    int64_t expires = record_expiry(record);
    return MIN(expires, tokens);
}

/* RP_OK while it is still wanted. */
static inline int record_status(const struct record *record)
{
    if (!(record->options & JOB_MORTAL))
        return RP_OK;
    int status = token_status(record->token);
    if (status == RP_OK)
        status = token_status(group_token(record->group));
    return status == RP_OK && record_has_expired(record) ? RP_ETIMEDOUT : status;
}

static inline void record_watch(const struct record *record, struct record_watch *watch,
                                void (*fire)(void *arg), void *arg)
{
    rp_token_watch(record->token, &watch->token, fire, arg);
    rp_token_watch(group_token(record->group), &watch->group, fire, arg);
}

static inline void record_unwatch(const struct record *record, struct record_watch *watch)
{
    rp_token_unwatch(record->token, &watch->token);
    rp_token_unwatch(group_token(record->group), &watch->group);
}

#endif

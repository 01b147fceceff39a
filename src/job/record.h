/* A job with options. Whoever took it last owns it, except that pool/held.c owns it while it waits there. */
#ifndef RP_JOB_RECORD_H
#define RP_JOB_RECORD_H

#include "job/group.h"
#include "job/keys.h"
#include "job/registry.h"

#include "sys/clock.h"
#include "sys/memory.h"

enum place {
    PLACE_ELSEWHERE, /* being submitted, in the ring, ready, running or ending */
    PLACE_TIMER,     /* put on a timer; only the timers know whether it is still there */
    PLACE_KEY
};

/* Watches on the two tokens that can cancel a job: its own and its group's. */
struct record_watch {
    struct watch token, group;
};

/* Most jobs need only a short record. A backlog of those takes a third of the memory, and of the TLB. */
enum record_size {
    RECORD_SHORT,
    RECORD_LONG,
    RECORD_SIZES
};

struct record {
    /* The first line is all that most jobs touch. */
    alignas(CACHE_PAIR) union {
        rp_job_fn fn;
        struct record *next_free;
    };
    void *arg;
    rp_done_fn done;
    rp_token *token;
    rp_group *group;
    struct entry *entry;
    int64_t expires;
    unsigned attempts;
    bool has_timeout : 1, keyed : 1, merges : 1, retries : 1;
    bool timed : 1; /* it is delayed, or retries */
    bool is_long : 1;
    bool watching;

    /* If keyed or timed, and guarded by `lock` in pool/held.h: */
    struct link link; /* at PLACE_KEY */
    enum place place;
    uint32_t timer_run; /* at PLACE_TIMER */
    bool taken;         /* if keyed: by a worker, at least once */
    bool doomed;        /* cancelled or expired on its timer; its room is already free */

    int64_t timeout_ns;        /* if has_timeout */
    int64_t waiting_since;     /* if the pool keeps time */
    struct record *next_chain; /* in the depot */
    rp_pool *pool;             /* if timed */
};

_Static_assert(sizeof(struct record) == CACHE_PAIR, "a short record is two lines");

/* For a job that has a key, retries, or is delayed and has a token or a group. */
struct long_record {
    struct record record;
    struct key key;            /* if keyed */
    struct record_watch watch; /* if watching */

    /* If it retries: */
    int last_result;
    char *last_message;
    int64_t last_start; /* no attempt begins after this */
    rp_retry retry;
};

/* Only if `is_long`. */
static inline struct long_record *long_of(const struct record *record)
{
    return (struct long_record *)(uintptr_t)record;
}

static inline struct key *key_of(const struct record *record)
{
    return &long_of(record)->key;
}

static inline struct record *record_with(struct key *key)
{
    return &container_of(key, struct long_record, key)->record;
}

/* Asks for the lines that running a job touches. They were last written by another thread, or long ago. */
static inline void record_prefetch(const struct record *record, bool keyed)
{
    size_t end = keyed ? offsetof(struct long_record, key) + sizeof(struct key) : CACHE_LINE;
    for (size_t offset = 0; offset < end; offset += CACHE_LINE)
        prefetch_for_write((uintptr_t)record + offset);
}

/* For any record: `doomed` is stale in one that is neither keyed nor timed. */
static inline bool record_is_doomed(const struct record *record)
{
    return record->timed && record->doomed;
}

/* When it stops being wanted, if nobody cancels it. */
static inline int64_t record_deadline(const struct record *record)
{
    int64_t tokens = MIN(token_deadline(record->token), token_deadline(group_token(record->group)));
    return MIN(record->expires, tokens);
}

/* RP_OK while it is still wanted. */
static inline int record_status(const struct record *record)
{
    int status = record->token ? rp_token_status(record->token) : RP_OK;
    if (status == RP_OK && record->group)
        status = rp_token_status(record->group->token);
    return status == RP_OK && has_passed(record->expires) ? RP_ETIMEDOUT : status;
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

/* A job with options. Whoever took it last owns it, except that pool/held.c owns it while it waits there. */
#ifndef RP_JOB_RECORD_H
#define RP_JOB_RECORD_H

#include "job/group.h"
#include "job/keys.h"
#include "job/registry.h"

#include "sys/clock.h"
#include "sys/memory.h"

enum place {
    PLACE_ELSEWHERE, /* being submitted, in the ring, running or ending */
    PLACE_TIMER,     /* waiting for its time, and perhaps then for its key */
    PLACE_KEY,
    PLACE_READY
};

/* Watches on the two tokens that can cancel a job: its own and its group's. */
struct record_watch {
    struct watch token, group;
};

struct record {
    /* The first line is all that most jobs touch. */
    alignas(CACHE_LINE) union {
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
    bool has_timeout;
    bool keyed, merges;
    bool timed; /* delayed, or may be retried */

    struct key key; /* if keyed */

    /* If keyed or timed, and guarded by the lock of pool/held.h: */
    struct link link;
    uint64_t turn; /* the ring's tail when it became ready */
    enum place place;
    uint32_t timer; /* its handle, at PLACE_TIMER */
    bool taken;     /* by a worker, at least once */
    bool doomed;    /* cancelled or expired on its timer; its room is already free */

    int64_t timeout_ns;        /* if has_timeout */
    int64_t waiting_since;     /* if the pool keeps time */
    struct record *next_chain; /* in the depot */

    /* If timed: */
    rp_pool *pool;

    struct record_watch watch;
    bool watching;
    int last_result;
    char *last_message;
    int64_t last_start; /* no attempt begins after this */
    rp_retry retry;
};

/* Asks for the lines that holding a job touches. They were last written by another thread, or long ago. */
static inline void record_prefetch(const struct record *record)
{
    for (size_t offset = 0; offset <= offsetof(struct record, doomed); offset += CACHE_LINE)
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

/*
 * A job. It travels through the ring as a value: a function, an argument, and only those rows of options that
 * it has. It lives in a record from the cache if it has to wait anywhere else. Whoever took that last owns
 * it, except that its lane owns it while it waits there.
 */
#ifndef RP_JOB_RECORD_H
#define RP_JOB_RECORD_H

#include "job/group.h"
#include "job/registry.h"
#include "sys/clock.h"
#include "sys/memory.h"

/* What was asked for a job. These do not change while another thread can see the job. */
enum {
    /* Which rows it has. The fields of any other row are not valid. */
    JOB_HAS_LINKS = 1 << 0,
    JOB_HAS_TIMES = 1 << 1,
    JOB_HAS_ARG = 1 << 2,
    JOB_HAS_MORE_ARG = 1 << 3,
    JOB_HAS_LIMITS = 1 << 4,

    JOB_CANCELLABLE = 1 << 5, /* it can die while it waits: it has a token, a group, an expiry or a period */
    JOB_OWNS_ARG = 1 << 6,    /* `arg` is a copy from malloc */
    JOB_BATCHED = 1 << 7,     /* its name has a batch function */
    JOB_NEEDS_RECORD = 1 << 15, /* it has one, and only its address goes in the ring */

    /* Each of these implies that. */
    JOB_KEYED = 1 << 16,
    JOB_RETRIES = 1 << 17,
    JOB_PERIODIC = 1 << 18,
    JOB_ORDERED = 1 << 19,
    JOB_AFTER = 1 << 20,
    JOB_LINGERS = 1 << 21, /* its name has linger_ns */
    JOB_WATCHED = 1 << 22  /* it may wait on a timer, where a watch on its tokens finds it */
};

/*
 * A record's state. A hold is a reason why the job cannot be taken, and each is in the care of one file of
 * lane/. When the last is released, the job is queued. A waiting keyed job's state changes under its key's
 * lock, apart from the swap that starts it. Any other's changes under the lock of its hold.
 */
enum {
    HOLD_TIMER = 1 << 0, /* a delay, a backoff or the next beat */
    HOLD_KEY = 1 << 1,   /* it is in its key's line, or was discarded there */
    HOLD_BAR = 1 << 2,   /* it holds its key, but a discarded job's callbacks or a merge have that for now */
    HOLD_TURN = 1 << 3,  /* it has its outcome, and waits for its turn in an ordered group */
    HOLD_AFTER = 1 << 4, /* it waits for other groups */

    /* These are for a suspended job. */
    HOLD_FUNCTION = 1 << 5, /* its function has not returned */
    HOLD_HANDLE = 1 << 6,   /* its handle has not been spent */
    HOLD_SLEEP = 1 << 7,    /* it resumes at a time */
    HOLD_NOTICE = 1 << 8,   /* its on_cancel is due, or is running */
    HOLDS = (1 << 9) - 1,

    STATE_QUEUED = 1 << 9,     /* in a ring or a queue, or on its way there */
    STATE_RUNNING = 1 << 10,   /* if keyed; a suspended job is too */
    STATE_STARTED = 1 << 11,   /* if keyed: at least once, so a merge must not count on it */
    STATE_HURRIES = 1 << 12,   /* if keyed: it could not merge, and hurried the jobs ahead of it */
    STATE_RESUMES = 1 << 13,   /* it is being taken to go on from where it was, and not for a new attempt */
    STATE_SUSPENDED = 1 << 14, /* until it has been taken to go on */
    STATE_STRIPE_SHIFT = 32    /* above this is the number of its key's stripe */
};

/* Each size begins with the one before. */
enum record_size {
    RECORD_SHORT,
    RECORD_WITH_ARG,
    RECORD_LONG,
    RECORD_SIZES,
    RECORD_UNCACHED = RECORD_SIZES /* on some thread's stack */
};

struct record {
    rp_job_fn fn;
    void *arg;
    uint32_t options;
    unsigned attempts;

    /* While it waits outside the ring; each is guarded by the lock of the place where it waits. */
    word state;
    struct link link;
    struct key *key; /* if keyed; NULL once it has left a key with several places */
    union {
        uint32_t timer_run; /* on a timer */
        uint32_t order;     /* in a ready queue; see lane/ready.h */
    };
    uint8_t shard;    /* whose bound it counts against */
    uint8_t size;     /* its record_size, which never changes */
    bool roomless;    /* it is dead, and its room is already free */
    bool is_deferred; /* it is dead, and waits for its key */

    /* JOB_HAS_LINKS */
    rp_done_fn done;
    rp_token *token;
    rp_group *group;
    struct entry *entry;

    /* JOB_HAS_TIMES, which every job has if its pool keeps time. `due` is also valid on a timer, and while it
     * lingers. */
    word expires; /* see record_expiry() */
    uint64_t tag;
    int64_t due;
    union {
        int64_t waiting_since;
        struct rp_pending *pending; /* with STATE_SUSPENDED */
    };
};

enum {
    RECORD_ARG_BYTES = CACHE_LINE
};

struct record_with_arg {
    struct record record;
    alignas(max_align_t) char arg[RECORD_ARG_BYTES]; /* JOB_HAS_ARG and JOB_HAS_MORE_ARG */

    /* JOB_HAS_LIMITS */
    int64_t timeout_ns;        /* or 0 */
    int64_t start_by, stop_by; /* its `start_by` and `expires`, or NEVER; see record_note_start() */
    int64_t unused[1];
};

_Static_assert(sizeof(struct record) == CACHE_PAIR && offsetof(struct record, done) == CACHE_LINE,
               "a job's rows lie side by side, and a job with none touches one line");

/* Watches on the two tokens that can cancel a job: its own and its group's. */
struct record_watch {
    struct watch token, group;
};

/* For a job that retries, is periodic or ordered, or is watched. */
struct long_record {
    alignas(CACHE_LINE) struct record_with_arg base;
    struct record_watch watch; /* if `watching` */
    struct lane *lane;         /* likewise */
    struct link turn;          /* if ordered: in its group's list */
    bool watching;
    bool between_beats; /* if periodic: its next attempt begins a beat */
    bool was_dropped;   /* with HOLD_TURN: it was waiting for an attempt, and not just back from one */
    int last_result;
    char *last_message;
    int64_t last_start; /* no retry begins after this */
    union {
        struct {
            int64_t every_ns, beat; /* if periodic */
        };
        struct {
            int64_t waited_ns, ran_ns; /* with HOLD_TURN: of its last attempt */
        };
    };
    rp_retry retry;
};

static inline struct record_with_arg *with_arg_of(const struct record *record)
{
    return (struct record_with_arg *)(uintptr_t)record;
}

static inline struct long_record *long_of(const struct record *record)
{
    return (struct long_record *)(uintptr_t)record;
}

static inline struct record *record_linked_by(struct link *link)
{
    return link ? container_of(link, struct record, link) : NULL;
}

static inline void *record_rows(const struct record *record)
{
    return (char *)(uintptr_t)record + offsetof(struct record, done);
}

static inline enum record_size record_size_for(uint32_t options)
{
    if (options & (JOB_RETRIES | JOB_PERIODIC | JOB_ORDERED | JOB_WATCHED))
        return RECORD_LONG;
    return options & (JOB_HAS_ARG | JOB_HAS_LIMITS) ? RECORD_WITH_ARG : RECORD_SHORT;
}

/* Completes a job whose rows have been copied into the record. */
ALWAYS_INLINE void record_fill(struct record *record, rp_job_fn fn, void *arg, uint32_t options)
{
    record->fn = fn;
    record->arg = options & JOB_HAS_ARG ? with_arg_of(record)->arg : arg;
    record->options = options;
    record->attempts = 0;
}

/* Options. Each of these gives what it means to have none, if the job lacks that row. */

static inline rp_done_fn record_done(const struct record *record)
{
    return record->options & JOB_HAS_LINKS ? record->done : NULL;
}

static inline rp_token *record_token(const struct record *record)
{
    return record->options & JOB_HAS_LINKS ? record->token : NULL;
}

static inline rp_group *record_group(const struct record *record)
{
    return record->options & JOB_HAS_LINKS ? record->group : NULL;
}

static inline struct entry *record_entry(const struct record *record)
{
    return record->options & JOB_HAS_LINKS ? record->entry : NULL;
}

static inline uint64_t record_tag(const struct record *record)
{
    return record->options & JOB_HAS_TIMES ? record->tag : 0;
}

static inline const char *record_name(const struct record *record)
{
    return record_entry(record) ? record->entry->name : NULL;
}

/* A merge may put a waiting job's expiry off, while another thread finds that it has passed. So both swap
 * the word: whoever finds it passed negates it, and it then never changes. */
static inline int64_t record_expiry(const struct record *record)
{
    int64_t expires = record->options & JOB_HAS_TIMES ? (int64_t)load_relaxed(&record->expires) : NEVER;
    return expires < 0 ? -expires : expires;
}

static inline bool record_has_expired(const struct record *record, int64_t now)
{
    word *expires = (word *)(uintptr_t)&record->expires;
    if (!(record->options & JOB_HAS_TIMES) || !(record->options & JOB_KEYED))
        return has_passed_at(record_expiry(record), now);
    /* A swap fails only because another thread's went in. */
    for (uint64_t seen; has_passed_at((int64_t)(seen = load_relaxed(expires)), now);)
        if ((int64_t)seen < 0 || compare_swap(expires, seen, 0 - seen))
            return true;
    return false;
}

/* Returns false if the job has been found expired already. */
static inline bool record_put_off_expiry(struct record *record, int64_t until)
{
    uint64_t seen = record->options & JOB_HAS_TIMES ? load_relaxed(&record->expires) : NEVER;
    return (int64_t)seen >= until ||
           ((int64_t)seen > 0 && compare_swap(&record->expires, seen, (uint64_t)until));
}

static inline int64_t record_start_by(const struct record *record)
{
    return record->options & JOB_HAS_LIMITS ? with_arg_of(record)->start_by : NEVER;
}

static inline int64_t record_stop_by(const struct record *record)
{
    return record->options & JOB_HAS_LIMITS ? with_arg_of(record)->stop_by : record_expiry(record);
}

/* Until a job starts, its expiry is the earlier of those two, so nothing that finds dead jobs need know of
 * `start_by`. Returns false if it has been found expired already. */
static inline bool record_note_start(struct record *record)
{
    return record_put_off_expiry(record, record_stop_by(record));
}

/* A job is cancelled by its own token, or by its group's. Either may be NULL. */

ALWAYS_INLINE int64_t tokens_deadline(const rp_token *token, rp_group *group)
{
    return MIN(token_deadline(token), token_deadline(group_token(group)));
}

ALWAYS_INLINE int tokens_status(const rp_token *token, rp_group *group)
{
    int status = token_status(token);
    return status == RP_OK ? token_status(group_token(group)) : status;
}

/* When it stops being wanted, if nobody cancels it. */
ALWAYS_INLINE int64_t record_deadline(const struct record *record)
{
    int64_t tokens = tokens_deadline(record_token(record), record_group(record));
    int64_t expires = record_expiry(record);
    return MIN(expires, tokens);
}

/* RP_OK while it is still wanted. Its own expiry goes by `now`, as in has_passed_at(). */
ALWAYS_INLINE int record_status_at(const struct record *record, int64_t now)
{
    if (!(record->options & JOB_CANCELLABLE))
        return RP_OK;
    int status = tokens_status(record_token(record), record_group(record));
    return status == RP_OK && record_has_expired(record, now) ? RP_ETIMEDOUT : status;
}

ALWAYS_INLINE int record_status(const struct record *record)
{
    return record_status_at(record, 0);
}

/* A watch keeps both tokens alive. */
static inline void record_watch(const struct record *record, struct record_watch *watch,
                                void (*fire)(void *arg), void *arg)
{
    rp_token_watch(token_retain(record_token(record)), &watch->token, fire, arg);
    rp_token_watch(token_retain(group_token(record_group(record))), &watch->group, fire, arg);
}

static inline void record_unwatch(const struct record *record, struct record_watch *watch)
{
    rp_token_unwatch(record_token(record), &watch->token);
    rp_token_unwatch(group_token(record_group(record)), &watch->group);
    rp_token_drop(record_token(record));
    rp_token_drop(group_token(record_group(record)));
}

/* State. The lock that guards it orders these. */

static inline bool record_is(const struct record *record, uint64_t bits)
{
    return load_relaxed(&record->state) & bits;
}

static inline bool record_is_suspended(const struct record *record)
{
    return (record->options & JOB_NEEDS_RECORD) && record_is(record, STATE_SUSPENDED);
}

/* Whether it is suspended, and has been queued or taken for its on_cancel. It keeps its room and its place.
 */
static inline bool record_has_notice(const struct record *record)
{
    return (record->options & JOB_NEEDS_RECORD) && record_is(record, HOLD_NOTICE);
}

static inline void record_change(struct record *record, uint64_t cleared, uint64_t set)
{
    store_relaxed(&record->state, (load_relaxed(&record->state) & ~cleared) | set);
}

/* Returns true if that was its last hold and it is in no queue. The caller must then queue it. */
static inline bool record_release(struct record *record, uint64_t hold)
{
    bool is_free = !record_is(record, (HOLDS | STATE_QUEUED) & ~hold);
    record_change(record, hold, is_free ? STATE_QUEUED : 0);
    return is_free;
}

#endif

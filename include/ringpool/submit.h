/*
 * Submitting jobs: plain, with options, and by name.
 *
 * A job is accepted only while the pool's bound has room, and then always, however many threads race. Plain
 * jobs from one thread are taken in the order submitted.
 *
 * Refusals, in order of precedence: RP_EINVAL, RP_ECLOSED, RP_ENOENT, cancellation (RP_ECANCELED or
 * RP_ETIMEDOUT), RP_EALREADY, and no room (RP_EFULL for RP_NO_WAIT, else RP_ETIMEDOUT). From a job, a part or
 * a callback, a submit with no deadline gives RP_EDEADLK if no room could come until it returned: every
 * worker, key, child's place or ordered turn that could free some is held by such submits, or by group waits
 * that need them to return.
 *
 * Blocked submitters sleep, and get in roughly in order of arrival. Once one has waited about 10 ms, a freed
 * slot is kept for it, for about 10 ms at most. It counts as taken, beside the job, until the call returns.
 *
 *     rp_job job = {.fn = charge, .arg = order, .done = release_order, .key = order->account};
 *     if (rp_submit_job(pool, &job, rp_in_ms(50)) != RP_OK)
 *         refuse(order); // still ours
 */
#ifndef RINGPOOL_SUBMIT_H
#define RINGPOOL_SUBMIT_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>
#include <ringpool/result.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The plain path. It uses no lock and no allocation, and no system call while workers are busy and there is
 * room. In a buffered pool, a submitter frozen at any instruction of it stalls no other submitter's jobs.
 */

/* Waits for room. */
int rp_submit(rp_pool *pool, rp_job_fn fn, void *arg);

/* Never waits: RP_EFULL if there is no room. */
int rp_try_submit(rp_pool *pool, rp_job_fn fn, void *arg);

/* Submits fn(args[i]) for a prefix of `args`, in order. RP_OK means all of them. `accepted`, unless NULL,
 * gets the length of the prefix whatever the result. */
int rp_submit_batch(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, rp_deadline deadline,
                    size_t *accepted);

/* One job per key (or the pool's key_limit) runs at a time, in submission order, and the key stays held
 * across retries and `done`. A job that waits for its key occupies no worker and delays no other key. If it
 * is discarded there, it frees its room. With a key_limit of 1 its callbacks wait for the key's running job,
 * and go before the next starts. */
typedef enum {
    RP_KEY_SERIAL,
    /* Gives RP_EALREADY, even on a full pool, if the key's newest live job has not started. That job takes
     * the later `expires` and `start_by` of the two, where having none is latest, and keeps its own arg and
     * other options. The request is instead a job of its own, which runs later, if that job is running or has
     * a token or a group that the request lacks, or if either has `after`. Needs a key. */
    RP_KEY_MERGE,
    /* As RP_KEY_MERGE, and the waiting job takes the earlier of the two start times. It keeps its place. A
     * request that is a job of its own brings the waiting jobs ahead of it forward to its start. */
    RP_KEY_MERGE_SOONEST
} rp_key_mode;

/*
 * A job with options. Its token, group, expiry or start_by ends its wait for admission. One that is cancelled
 * or expires while it waits never starts. It ends, and frees its room, within about 50 ms even if every
 * worker is stuck; on a caller-driven pool, in the next rp_pool_run. While over 65,536 jobs wait, a
 * run that follows another within milliseconds may leave it to a later one.
 */
typedef struct rp_job {
    rp_job_fn fn;     /* exactly one of a function */
    const char *name; /* and a registered name */
    void *arg;
    rp_done_fn done; /* replaces the definition's */
    rp_token *token;
    rp_group *group;
    const char *key;       /* a string key, or */
    const void *key_bytes; /* a binary one; the two share one namespace */
    size_t key_len;        /* of key_bytes; 0 is then RP_EINVAL */
    rp_key_mode key_mode;
    /* A delayed start. Timers that fall close together share a wake, so one may be late by 1% of its delay or
     * period, and by 1 ms at most, beside the kernel's own lateness. None is early. */
    rp_deadline not_before;
    rp_deadline expires;   /* never starts after this; a running attempt is cancelled */
    int64_t timeout_ns;    /* cancels each attempt this long after it starts */
    bool idempotent;       /* may be retried; the definition may say so too */
    const rp_retry *retry; /* replaces the pool's policy */

    /* Copies this many bytes from `arg`, at most RP_MAX_ARG_BYTES. The function, callbacks, outcomes and
     * events get the copy, which is aligned like malloc's, may be written, and lives until the last callback
     * returns. Up to 64 bytes, a steady load does not allocate. */
    size_t arg_size;

    /* Repeats the job at this fixed rate, starting at not_before or else now. Each repetition is a beat.
     * Beats never overlap, and missed ones are skipped. Attempt numbers, timeout_ns and the retry policy
     * start again with each beat. It is one job, which ends when a beat fails and is not retried, when it is
     * cancelled or expires, when its name is unregistered, or when the pool closes. A wait for its pool or
     * group lasts until then, so cancel it first. Not with a key. */
    int64_t every_ns;

    /* Waits, on no worker, until each of these groups has had no unfinished job at some moment since the
     * submit. If a group's result at that moment is not 0, the job is discarded with RP_ECANCELED. Meanwhile
     * it counts against the bound and its key's, and can be cancelled, but it joins its key's line only
     * afterwards. The array is copied. At most RP_MAX_AFTER; not its own group or NULL, and not with a period
     * or an ordered group. Jobs that wait for each other in a longer cycle wait until they are cancelled. */
    rp_group *const *after;
    size_t after_count;

    /* The rest of work that was already accepted. It is never refused for lack of room and never waits for
     * any, but counts against the bound. A closed or draining pool accepts it from any thread while some job
     * is unfinished, so a submitter that keeps one unfinished may race with rp_pool_destroy. A stop, a cancel
     * or a drain's deadline refuses it. Past twice RP_MAX_CAPACITY it gets RP_ENOMEM. */
    bool continuation;

    /* The caller's own number, such as a trace id. With 0, and for a plain job, it is the tag of the job,
     * part or callback that makes the submit, whatever the pool. */
    uint64_t tag;

    /* It is discarded with RP_ETIMEDOUT unless its first attempt has started by then. Unlike `expires`, it
     * cancels nothing that runs, and no retry or later beat. */
    rp_deadline start_by;
} rp_job;

/* The deadline bounds admission only. Records are recycled, so a steady load does not allocate. */
int rp_submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline) RP_RELEASE_SYMBOL(rp_submit_job);

/*
 * A batch function gets many jobs of its name at once, for one fsync or one round trip. They are the runnable
 * ones that wait when a worker comes to the first, in the order in which they became runnable.
 *
 * `results` starts as zeros. A job's result is its entry or, where that is 0, the return value. A panic is
 * every job's, and an rp_ctx_fail message goes to each job that fails. Each job keeps its own ending,
 * callbacks, group, token, key, retries, events and counters, and uses one of a rate. One that is cancelled
 * or expires before the call is left out. A batch takes one place under a child's limit.
 *
 * The context has the pool's status and the definition's data, no group or token, and tag 0. It may split.
 * Submitting a job of that name with timeout_ns or a period is RP_EINVAL.
 */
typedef int (*rp_batch_fn)(rp_ctx *ctx, void *const *args, int *results, size_t count);

typedef struct rp_definition {
    rp_job_fn fn; /* exactly one of this and `batch` */
    void *data;   /* for rp_ctx_data */
    rp_done_fn done;
    bool idempotent;
    rp_batch_fn batch;
    size_t max_batch; /* needs `batch`; 0 = 64; at most RP_MAX_BATCH */
    /* Needs `batch`. A batch that is not full waits, on no worker, until its oldest job has been runnable
     * this long; 0 = not at all. A drain, rp_unregister and a full pool end the wait. */
    int64_t linger_ns;
} rp_definition;

/* Gives a definition a name, of 1 to 255 bytes, in this pool. Never waits for room. RP_EEXIST if the name is
 * registered, or if its rp_unregister has not yet returned RP_OK. */
int rp_register(rp_pool *pool, const char *name, const rp_definition *definition)
    RP_RELEASE_SYMBOL(rp_register);

/* Refuses the name at once and waits for its accepted jobs. After RP_ETIMEDOUT it can be repeated. RP_OK
 * means that their callbacks have returned: the code can be unloaded and the name reused. RP_ENOENT for an
 * unknown name; RP_EDEADLK, with nothing changed, from a job of that name or its callbacks. With no deadline,
 * RP_EDEADLK also if one of them is behind the caller's key: the name then stays refused. */
int rp_unregister(rp_pool *pool, const char *name, rp_deadline deadline);

/* Submits a registered job and waits for room. The lookup takes no lock, except in a forked child. */
int rp_submit_named(rp_pool *pool, const char *name, void *arg);

#ifdef __cplusplus
}
#endif

#endif

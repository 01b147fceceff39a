/*
 * What a job is, how it ends and when it is retried.
 *
 * A job whose submit returned RP_OK runs or is discarded, once. Then, in order: its slot is free, the pool's
 * `report` is called (unless it succeeded), its `done` is called, its key is released, the counters move, and
 * group and pool waits see it. After any other result nothing is called and `arg` is still the caller's.
 *
 * With no `report`, a job that fails or panics and has neither `done` nor a group gets one line on stderr.
 * Apart from the lines for a stuck job and an endless destroy, the library prints nothing else. Once stderr
 * has taken nothing for about 100 ms, lines are left out until it does, and then one line says how many.
 *
 *     static int save(rp_ctx *ctx, void *path)
 *     {
 *         return write_file(path) == 0 ? 0 : rp_ctx_fail(ctx, -errno, "cannot write");
 *     }
 */
#ifndef RINGPOOL_JOB_H
#define RINGPOOL_JOB_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_pool rp_pool;
typedef struct rp_ctx rp_ctx;
typedef struct rp_token rp_token;
typedef struct rp_group rp_group;

/* Returns 0 for success; anything else is the job's own error, and RP_EPANIC counts as a panic. A job must
 * not let an exception escape or call pthread_exit. Hardware faults are not caught. */
typedef int (*rp_job_fn)(rp_ctx *ctx, void *arg);

typedef enum {
    RP_END_SUCCEEDED,
    RP_END_FAILED,
    RP_END_PANICKED,
    RP_END_DISCARDED /* never ran */
} rp_end;

/* How a job, or one attempt, ended. It and its strings live until the callback returns. */
typedef struct rp_outcome {
    rp_end end;
    int result;        /* its return value, but see RP_ORDERED; if discarded, RP_ECANCELED or RP_ETIMEDOUT */
    unsigned attempts; /* 0 if discarded */
    void *arg;
    const char *name;    /* the registered name, or NULL */
    const char *message; /* from rp_ctx_fail or rp_ctx_panic, or NULL */
    uint64_t tag;
} rp_outcome;

typedef void (*rp_done_fn)(void *arg, const rp_outcome *outcome);

/*
 * A failed attempt is retried only if the job is idempotent and should_retry says yes. Backoff occupies no
 * worker. A job that is cancelled or stopped in backoff ends with its last attempt's outcome. So does one
 * that the pool has no memory to hold until its next attempt. No duration may be negative.
 */
typedef struct rp_retry {
    unsigned max_attempts;  /* counts the first; 0 or 1 = no retry */
    int64_t delay_ns;       /* before the second attempt; doubles each time */
    int64_t max_delay_ns;   /* 0 = no cap; equal to delay_ns = a fixed delay */
    int64_t max_elapsed_ns; /* no attempt begins later than this after the first; 0 = no limit */
    bool jitter;            /* sleep a uniform time in [0, delay] */
    /* Required if max_attempts > 1. Gets the pool's `user`, and sees panics too. */
    bool (*should_retry)(void *user, const rp_outcome *attempt);
} rp_retry;

typedef enum {
    RP_EVENT_START, /* before each attempt */
    RP_EVENT_RETRY, /* after an attempt that will be repeated */
    RP_EVENT_END    /* once per job, discarded ones too, before `report` and `done` */
} rp_event_kind;

/* What the pool's observer sees. */
typedef struct rp_event {
    rp_event_kind kind;
    const char *name; /* the registered name, or NULL */
    void *arg;
    unsigned attempt;  /* from 1; 0 for a job that never ran */
    int result;        /* 0 at START */
    int64_t waited_ns; /* from the submit, or the end of the previous attempt, to this attempt's start */
    int64_t ran_ns;    /* this attempt; 0 at START */
    uint64_t tag;
} rp_event;

/* An attempt in progress. */
typedef struct rp_running {
    int worker;    /* the index, or -1 on a caller's thread */
    int thread_id; /* the kernel's, for a debugger */
    rp_job_fn fn;  /* with `arg`, only to identify the job: it may have ended by now */
    void *arg;
    unsigned attempt;
    /* Exact with `timing` or an observer, and within a quarter of stuck_ns if that is set. Otherwise it
     * counts from the first look that saw this attempt. */
    int64_t ran_ns;
    char name[256]; /* the registered name, or empty */
    char note[64];  /* the last rp_ctx_note, or empty */
    uint64_t tag;
    bool suspended; /* then `worker` is -1 and `thread_id` 0 */
} rp_running;

#ifdef __cplusplus
}
#endif

#endif

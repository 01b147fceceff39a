/*
 * The model of a caller-driven pool: a list of jobs, searched from the start for every question. Where the
 * contract leaves the library a choice, the model accepts each. Time moves in whole hours, and only when
 * told.
 */
#ifndef TESTS_STRESS_SEQUENCES_MODEL_H
#define TESTS_STRESS_SEQUENCES_MODEL_H

#include "sequences.h"

#include <limits.h>

#define NS_PER_HOUR (3600 * NS_PER_S)

enum {
    MOST_JOBS = 1024,
    MOST_SCOPES = 64,
    NAMES = 3,
    NO_HOUR = INT_MAX,
    JOB_ERROR = 7
};

/* A token or a group. The model keeps it after the handle has been released. */
struct scope {
    rp_token *token;
    rp_group *group;
    const struct scope *parent;
    int expires, status;
    int result; /* of a group, as is the next */
    bool cancel_on_failure;
};

struct name {
    char text[2];
    enum {
        ABSENT,
        REGISTERED,
        RETIRING
    } state;
};

struct job {
    enum {
        WAITING,
        RUNNING,
        ENDED
    } state;
    bool plain, merges, panics, reported;
    char key; /* or 0 */
    struct scope *token, *group;
    struct name *name;
    int due, expires, timeout, backoff;   /* hours */
    unsigned failures, attempts, allowed; /* it fails its first `failures` attempts */
    int result;                           /* of the last attempt */
};

extern struct model {
    rp_pool *pool;
    rp_config config;
    struct scope *pool_token;
    struct job jobs[MOST_JOBS]; /* totals.submitted of them */
    struct scope scopes[MOST_SCOPES];
    unsigned scope_count;
    struct name names[NAMES];
    int hour;
    int64_t dawn_ns;
    bool closed, stopped;
    bool discarding;  /* rp_pool_discard is running */
    bool used_timers; /* so the service thread exists */
    rp_stats totals;
    uint64_t live_discards; /* of jobs that had not been cancelled */
    uint64_t events[RP_EVENT_END + 1];
} model;

/* One past the last accepted job. */
static inline const struct job *jobs_end(void)
{
    return model.jobs + model.totals.submitted;
}

/* A deadline that has passed from this hour on. */
rp_deadline at_hour(int hour);

void cancel_scope(struct scope *scope);
void pass_an_hour(void);

bool is_closed(void);
bool is_stopped(void);
int status_of(const struct job *job);

/* Whether rp_pool_run must run or discard it before giving up. */
bool is_at_the_front(const struct job *job);

/* Unfinished jobs of this group and name; NULL is any. */
unsigned unfinished(const struct scope *group, const struct name *name);

/* Dies unless `result` is a right answer to a submit of the job after the last; if RP_OK, adds that job. */
void note_submit(int result, int when_full);

/* What the library calls. Each dies if it should not have been. */
void note_start(rp_ctx *ctx, struct job *job);
int note_return(rp_ctx *ctx, struct job *job);
void note_report(void *user, const rp_outcome *outcome);
void note_done(void *arg, const rp_outcome *outcome);
void note_event(void *user, const rp_event *event);

#endif

/*
 * The model of a caller-driven pool: a list of jobs, searched from the start for every question. Where the
 * contract leaves the library a choice, the model accepts each. Time moves in whole hours, and only when
 * told.
 *
 * jobs.c and drafts.c choose the operations, model.c says what the contract allows in a state, and calls.c
 * checks each call that the library makes and moves the state on.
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
    NO_HOUR = INT_MAX
};

/* A token or a group. The model keeps it after the handle has been released. */
struct scope {
    rp_token *token;
    rp_group *group;
    const struct scope *parent;
    int expires, status;
    int result; /* of a group, as are the next */
    bool cancel_on_failure, ordered;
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
        AWAITING_TURN, /* to end, in an ordered group */
        ENDED
    } state;
    bool plain, panics, reported;
    bool doubtful; /* rp_pool_discard may have dropped it, which only its turn to end will show */
    char key;      /* or 0 */
    rp_key_mode key_mode;
    bool hurries; /* it is an RP_KEY_MERGE_SOONEST that could not merge, so the jobs ahead are due no later */
    struct scope *token, *group;
    struct name *name;
    int due, expires, start_by, timeout, backoff; /* hours */
    int every, grid;                              /* hours: the period, and the first beat */
    bool between_beats;
    unsigned good_beats;                  /* it fails only after this many */
    unsigned failures, attempts, allowed; /* in a beat, it fails its first `failures` attempts */
    unsigned runs;                        /* attempts of all beats */
    int result;                           /* of the last attempt */
    size_t arg_size;
    const void *copy; /* of its argument, once the library has shown it */
    /* Why it could not run when it was accepted, or when its last attempt ended. */
    bool waited_for_time, waited_for_key;
    unsigned runnable_since; /* the step at which its key came free; 0 before */
};

/* A token bucket, of which the contract fixes only bounds once the rate has been changed. */
struct bucket {
    unsigned per_hour; /* 0 = no limit */
    unsigned burst, least, most;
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
    bool closed, stopped, paused, shut_down;
    bool draining;    /* it is closed only by the destroy that is running, so follow-ups are accepted */
    bool discarding;  /* rp_pool_discard is running */
    bool may_call;    /* a call that may run jobs and callbacks is running */
    bool used_timers; /* a delay, a period, a backoff or a rate */
    struct bucket bucket;
    unsigned step;
    int in_a_row; /* turns in a row while both sides waited: positive for late jobs, negative for new ones */
    const struct job *youngest_passed; /* the newest job that waited for the last of those turns */
    rp_stats totals;
    uint64_t attempts;
    uint64_t live_discards; /* of jobs that had not been cancelled */
    uint64_t events[RP_EVENT_END + 1];
} model;

#define EACH_JOB(name) for (struct job * (name) = model.jobs; (name) < jobs_end(); (name)++)

/* One past the last accepted job. */
static inline struct job *jobs_end(void)
{
    return model.jobs + model.totals.submitted;
}

/* model.c */

/* A deadline that has passed from this hour on. */
rp_deadline at_hour(int hour);

void cancel_scope(struct scope *scope);
void pass_an_hour(void);

bool is_closed(void);
bool is_stopped(void);
bool has_cause(const struct job *job, int status);
int status_of(const struct job *job);
bool is_ordered(const struct job *job);

/* Whether no earlier job of its ordered group is unfinished. */
bool has_turn_to_end(const struct job *job);

/* Whether it is a periodic job that must not begin another beat. */
bool is_retired(const struct job *job);

/* Whether it waits, and will never start again. */
bool is_dead(const struct job *job);

/* Whether its key lets it start. A dead job ahead of it may have left the key, or may still be in the way. */
bool has_key(const struct job *job, bool dead_have_left);

/* Whether rp_pool_run must run it before giving up, and whether it is allowed to. */
bool must_run(const struct job *job);
bool may_run(const struct job *job);

/* Unfinished jobs of this group and name; NULL is any. */
unsigned unfinished(const struct scope *group, const struct name *name);

/* Whether it is a live job with this key that has never started. */
bool awaits_first_start(const struct job *job, char key);

/* The last such job, which is the only one that a merge can join; or NULL. */
struct job *merge_target(char key);

/* Whether there is room under the bound, or for one key. Dead jobs may or may not have given theirs back. */
enum room {
    NO_ROOM,
    PERHAPS_ROOM,
    SURELY_ROOM
};
enum room room_in_pool(void);
enum room room_for_key(char key);

/* Prints the state, after a failure. */
void describe_model(void);

/* calls.c. Each of these dies if the library should not have answered or called as it did. */

/* Judges the answer to a submit of the job after the last; if RP_OK, adds that job. */
void note_submit(int result, int when_full);

/* Writes what a job's copied argument holds at this moment. */
void fill_argument(const struct job *job, unsigned char *bytes);

/* The job that an argument stands for, be it the job's address or the pool's copy of its bytes. */
struct job *job_of(void *arg);

void note_start(rp_ctx *ctx, void *arg);
int note_return(rp_ctx *ctx, struct job *job);
void note_report(void *user, const rp_outcome *outcome);
void note_done(void *arg, const rp_outcome *outcome);
void note_event(void *user, const rp_event *event);

/* drafts.c */

/* Now, or up to three hours on. */
int some_hour(void);

/* A recent token or group that has not been released, or NULL. */
struct scope *some_scope(bool group);

void submit_plain(void);
void submit_batch(void);
void submit_with_options(void);
void submit_unhurriedly(void);

/* jobs.c */

int run_job(rp_ctx *ctx, void *arg);

#endif

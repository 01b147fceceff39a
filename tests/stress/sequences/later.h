/*
 * The model of a caller-driven pool whose jobs suspend, wait for groups, continue each other and run in
 * batches. As in model.h, it is a list of jobs, and time moves in whole hours.
 *
 * later_calls.c checks each call that the library makes, and later.c chooses the operations and checks what
 * each has left undone.
 */
#ifndef TESTS_STRESS_SEQUENCES_LATER_H
#define TESTS_STRESS_SEQUENCES_LATER_H

#include "sequences.h"

#include <limits.h>

#define NS_PER_HOUR (3600 * NS_PER_S)

enum {
    MOST_REQUESTS = 1024,
    GROUPS = 4, /* in use at a time */
    NO_HOUR = INT_MAX
};

enum form {
    SINGLE,
    BATCHED,
    LINGERING, /* for half an hour; such a job has no key and no retry */
    FORMS
};

struct team {
    rp_group *group;
    int result;
};

struct request {
    enum {
        DEPENDENT,
        WAITING,
        RUNNING,
        SUSPENDED,
        SPENT,
        ENDED
    } state;
    enum form form;
    char key;
    uint64_t tag;
    rp_token *token;
    struct team *team, *needs[GROUPS]; /* the latter are those that have yet to finish */
    bool retries, has_timeout, is_cancelled, has_lost_a_group, may_be_ripe;
    unsigned attempts;
    unsigned runnable_at; /* the step at which it had its groups */
    int runnable_hour, started_hour;

    /* Of its attempt. */
    int result;
    bool has_failed; /* its function, after suspending */
    rp_pending *handle;
    bool has_next, is_in_function, is_owed_notice, has_had_notice;
    int wakes_at;
};

extern struct later {
    rp_pool *pool;
    rp_config config;
    size_t max_batch;
    struct request requests[MOST_REQUESTS]; /* totals.submitted of them */
    struct team teams[MOST_REQUESTS];
    unsigned team_count, step, outstanding;
    int hour;
    int64_t dawn_ns;
    bool closed, stopped, cancelled, paused, may_call;
    uint64_t tag;               /* of the function that is running, or 0 */
    uint64_t turns, most_turns; /* functions and completions that have run, and where the present run ends */
    rp_stats totals;
} later;

#define EACH_REQUEST(name) \
    for (struct request * (name) = later.requests; (name) < later.requests + later.totals.submitted; (name)++)

/* later_calls.c */

/* The status of its attempt, and whether it waits and will never start again. */
bool is_wanted(const struct request *request);
bool must_not_start(const struct request *request);

/* Whether another job with its key has started and not ended. */
bool is_key_taken(const struct request *request);

/* Whether it has been spent and may now go on. */
bool may_go_on(const struct request *request);

/* Unfinished jobs of the group, or of the pool for NULL. */
unsigned count_unfinished(const struct team *team);

/* Moves a job on once it needs no more groups. */
void note_runnable(struct request *request);

/* Notes which jobs may have ceased to linger, and which are owed their on_cancel. Call it after any change.
 */
void take_stock(void);

int run_request(rp_ctx *ctx, void *arg);
int run_requests(rp_ctx *ctx, void *const *args, int *results, size_t count);
int go_on(rp_ctx *ctx, void *arg);
bool retry_request(void *user, const rp_outcome *attempt);
void end_request(void *arg, const rp_outcome *outcome);

/* later.c. Functions and callbacks do these too. */

void submit_request(void);
void spend_handle(struct request *request);

#endif

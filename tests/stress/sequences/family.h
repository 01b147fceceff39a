/*
 * The model of a pool with workers, and of its children. Each job waits at a gate of its own, so after every
 * operation the family comes to rest. The model says whether another job must start before it does, and which
 * may. It leaves weights and the pace of a rate to the benchmarks, as only time shows them.
 *
 * workers.c chooses the operations, and family.c judges what follows.
 */
#ifndef TESTS_STRESS_SEQUENCES_FAMILY_H
#define TESTS_STRESS_SEQUENCES_FAMILY_H

#include "sequences.h"

#include "support/gate.h"

enum {
    MOST_WORKERS = 5,
    MOST_POOLS = 4,
    MOST_TASKS = 256,
    KEYS = 2
};

struct member {
    rp_pool *pool;
    rp_config
        config; /* `workers` follows resizes, and `burst` counts the attempts that a rate still allows */
    rp_group *ordered;
    rp_stats totals;
    bool closed, cancelled, paused, discarding, shut_down;
    unsigned ordered_ends; /* guarded by nothing but the group's order */
    unsigned ordered_count;
    bool is_held[KEYS]; /* by a job that has started; guarded by nothing but the key, if its limit is 1 */
};

struct task {
    struct member *member;
    enum {
        QUEUED,
        AT_GATE,
        FINISHED,   /* or discarded, and waits for its turn to end */
        BEHIND_KEY, /* discarded, and waits for its key's running job to end */
        OVER
    } state;
    bool plain, ordered;
    unsigned place; /* in its ordered group */
    char key;       /* or 0 */
    rp_token *token;
    uint64_t split_seed; /* 0 if it does not split */
    bool ran, cancelled; /* as the model has it */
    bool is_held_up;     /* in this operation, by the callbacks of jobs that were discarded behind its key */
    bool is_withheld;    /* its turn came during a pause */
    int result;

    /* The library's threads write these. */
    struct gate started, released, returned;
    struct tally reports, endings;
    int worker, seen_result;
};

extern struct family {
    struct member members[MOST_POOLS]; /* the first is the parent */
    unsigned member_count;
    struct task tasks[MOST_TASKS];
    unsigned task_count;
    struct task *at_gate[MOST_WORKERS];
    atomic_int present[MOST_WORKERS];
    struct tally starts;
    unsigned starts_seen;
} family;

#define PARENT (&family.members[0])
#define EACH_TASK(name) \
    for (struct task * (name) = family.tasks; (name) < family.tasks + family.task_count; (name)++)
#define EACH_MEMBER(name) \
    for (struct member * (name) = family.members; (name) < family.members + family.member_count; (name)++)

/* Whether a call on `target` concerns `member` too. */
bool covers(const struct member *target, const struct member *member);

/* How many of the pool's own jobs are in this state. */
unsigned count_tasks(const struct member *member, unsigned state);

/* Whether the bound, and then the key's, has room. */
bool has_room(const struct member *member);
bool key_has_room(const struct member *member, char key);

/* A job that was taken is counted again when it begins to wait for its turn, and nothing shows that moment.
 * One that is never counted again is caught all the same: above the capacity, `queued` shows only counted
 * jobs. */
bool may_have_room(const struct member *member);

/* Whether the job's callbacks would have to wait for its key's running job. */
bool is_behind_running_job(const struct task *task);

/* Notes that the job has returned or was discarded, and waits for the endings that this allows. */
void finish_task(struct task *task, int result);

/* Waits for every start that is due, and then checks all that can be seen from outside. */
void come_to_rest(void);

/* What the library calls. */
int enter_worker(void *user, unsigned index, void **local);
void leave_worker(void *user, unsigned index, void *local);
int run_task(rp_ctx *ctx, void *arg);
void report_task(void *user, const rp_outcome *outcome);
void end_task(void *arg, const rp_outcome *outcome);

#endif

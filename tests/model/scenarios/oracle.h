/*
 * The pools under test, and a record of every job offered to them. On every schedule, the oracle checks that
 * an accepted job ends once and a refused one never, that order and keys are respected, that the bound, a
 * child's limit and a pause hold, that "full" is true, and that each function of a job sees what came before.
 */
#ifndef MODEL_ORACLE_H
#define MODEL_ORACLE_H

#include "explorer/model.h"

#include <ringpool/ringpool.h>

enum {
    JOB_ERROR = 7,
    SUBMITS_TO_A_RUN = 4, /* by so many in a row, a thread has begun a long run of claims */
    MOST_CHILDREN = 2
};

extern struct oracle {
    rp_pool *pool;
    rp_config config;
    /* For the bound. A scenario raises them before it resizes, or takes jobs itself. */
    unsigned capacity;
    unsigned takers; /* how many jobs may have given up their room without having begun to run or end */

    unsigned limit; /* of jobs that run at once, or 0 */
    bool paused;    /* a scenario sets it while no job may start */
    rp_group *ordered_group;

    unsigned accepted, discarded;
    unsigned discarders;  /* calls of discard_from() under way */
    unsigned most_excess; /* of waiting and running jobs over the capacity */
    struct tally
        started;        /* attempts of jobs that have a body or options; a parent counts its children's too */
    struct tally ended; /* likewise */
    struct tally gate;  /* see wait_at_gate() */
} oracle, children[MOST_CHILDREN];

/* Creates oracle.pool, and starts the race. The capacity must be given, except for a hand-off pool. Some
 * random schedules give it another idle mode than the default. */
void open_pool(rp_config config);

/* Makes it seem that jobs have been coming close together until now, which the idle modes go by. */
void feign_a_stream(void);

/* Gives oracle.pool a child, and returns what the library did. */
int open_child(struct oracle *child, rp_config config);

/* These return what the library did. `body` and `job.fn` are NULL, or what the job does. */
int submit(rp_job_fn body);
int try_submit(rp_job_fn body);
int submit_batch(unsigned count, rp_deadline deadline);
int submit_job(rp_job job, rp_deadline deadline);
int submit_to(struct oracle *to, rp_job_fn body);
int submit_job_to(struct oracle *to, rp_job job, rp_deadline deadline);
int submit_batch_of(rp_job_fn body, unsigned count, rp_deadline deadline);

/* rp_pool_discard(). Meanwhile a key may pass over a job in its line that has not ended. */
size_t discard_from(struct oracle *from, size_t max);

/* Registers a name whose jobs do nothing. */
void register_name(const char *name);

/* Threads' bodies */
void submit_one(void);
void submit_two(void);
void submit_unless_closed(void);
void try_one(void);

/* Jobs' bodies */
int take_a_step(rp_ctx *ctx, void *arg);
int fail_once(rp_ctx *ctx, void *arg);
int sleep_until_cancelled(rp_ctx *ctx, void *arg);

/* Returns once oracle.takers jobs have started, in oracle.pool and its children together. */
int wait_for_the_other_takers(rp_ctx *ctx, void *arg);

/* Retry policies that allow one more attempt. */
extern const rp_retry at_once, after_a_while;

/* A job that holds its worker until open_gate(). */
int wait_at_gate(rp_ctx *ctx, void *arg);
void open_gate(void);

/* Returns once this many more jobs wait at the gate. */
void occupy_workers(unsigned count);

/* Checks that every job accepted so far has ended. */
void check_all_ended(void);

/* The same for the jobs that this thread submitted. */
void check_own_ended(void);

/* Destroys the pool now, whatever is under way. */
void destroy_pool(void);
void destroy_child(struct oracle *child);

/* Checks the books, once the pool is gone and the submitters have been joined. */
void audit(void);

/* Lets things come to rest with no further call that could wake a worker, checks that no job is stranded and
 * that the counters are right, and then destroys every pool and audits. */
void finish(void);

#endif

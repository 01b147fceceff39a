/* The soak's jobs, the threads that submit them, and the books that show each to have ended once. */
#ifndef TESTS_STRESS_SOAK_TRAFFIC_H
#define TESTS_STRESS_SOAK_TRAFFIC_H

#include "harness.h"

#include <signal.h>
#include <stdatomic.h>

enum {
    SUBMITTERS = 32,
    MOST_WORKERS = 32,
    STALL_SIGNAL = SIGUSR1, /* its handler sleeps */
    CLOSE_SIGNAL = SIGUSR2  /* its handler closes the pool */
};

/* Those before WITH_CALLBACK take the plain path. */
enum kind {
    PLAIN,
    TRIED,
    BATCHED,
    WITH_CALLBACK,
    FAILING,
    PANICKING,
    RETRIED,
    DELAYED,
    EXPIRING,
    TIMING_OUT,
    CANCELLED,
    GROUPED,
    KEYED,
    MERGING,
    NAMED,
    PARENT,
    CHILD,
    KINDS
};

extern const char *const kind_names[KINDS];

/* The name that NAMED jobs ask for. Its data is an int that is 1 for as long as the name is registered. */
#define JOB_NAME "soak"
int register_job_name(rp_pool *pool, int *alive);

/* What the submitters do in this round. Only `over` changes while they run. */
extern struct traffic {
    rp_pool *pool;
    rp_queue *queue;
    uint64_t seed;
    unsigned plain_run; /* the most plain jobs between two of another kind */
    bool calm;          /* no signals or other disturbances, which could make up for a lost wake-up */
    atomic_bool over;
} traffic;

/* Submits until the round is over or the pool is closed. The argument is an index below SUBMITTERS. */
int submit_traffic(void *index);

/* The pool's `report`. */
void report_ending(void *user, const rp_outcome *outcome);

/* Totals since the program began. */
struct books {
    uint64_t kinds[KINDS];
    uint64_t accepted, accepted_sum;
    uint64_t ended, ended_sum;
    uint64_t failed, discarded;
    uint64_t values, values_balance; /* through the queue; the checksums in, less those out */
};

/* Exact when nothing runs. */
struct books read_books(void);

#endif

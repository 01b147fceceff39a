/* What the parts of the load program share. */
#ifndef CORESIM_LOAD_H
#define CORESIM_LOAD_H

#include "harness.h"
#include "sim.h"

#include <ringpool/ringpool.h>

#include <stdalign.h>

enum kind {
    PLAIN,
    CHAIN,
    /* The kinds from here on are ringpool's alone. */
    BATCH,
    DONE,
    GROUP,
    TOKEN,
    NAMED,
    ARG,
    KEYED,
    BUSY_KEYS,
    MIXED,
    /* The kinds from here on split one job. */
    FIB,
    LOOP,
    LONG_LOOP,
    UNEVEN_LOOP,
    GRAIN_LOOP,
    KINDS
};

enum {
    MOST_THREADS = 125, /* the model's cores, less the main thread, the service thread and start_chains() */
    BATCH_JOBS = 32,
};

struct contender {
    const char *name;
    void (*start)(unsigned workers, size_t capacity, const char *variant);
    void (*submit)(void *arg); /* `arg` is a random number */
};

/* The command line. It has cache lines to itself, so that reading it costs the cores nothing. */
extern struct load {
    alignas(CACHE_PAIR) const struct contender *contender;
    enum kind kind;
    int submitters, workers;
    int64_t job_ns, gap_ns, capacity;
} load;

/* The contenders. The build gives the benchmark peers' contender_start and contender_submit these names. */
void ringpool_start(unsigned workers, size_t capacity, const char *variant);
void ringpool_submit(void *arg);
void mutex_start(unsigned workers, size_t capacity, const char *variant);
void mutex_submit(void *arg);
void ck_ring_start(unsigned workers, size_t capacity, const char *variant);
void ck_ring_submit(void *arg);

/* The pool that ringpool_start() made. */
rp_pool *ringpool_pool(void);

/* Each measures a contender that has been started, and prints one line. */
void measure_jobs(void);
void measure_splits(void);

/* Ends that line with the model's counts, divided among `total` of `each`. */
void print_counts(double total, const char *each);

#endif

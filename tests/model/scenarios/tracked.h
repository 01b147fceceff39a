/*
 * A lighter record than the oracle, for jobs that do not end when their function returns, or that share a
 * call. On every schedule it checks that an accepted job ends once and a refused one never, and that the
 * functions and callbacks of one job neither overlap nor miss what the last one wrote.
 */
#ifndef MODEL_TRACKED_H
#define MODEL_TRACKED_H

#include "explorer/model.h"

#include <ringpool/ringpool.h>

enum {
    FAILURE = 7,
    MOST_TRACKED = 5
};

extern rp_pool *pool;

extern struct tracked {
    bool is_accepted, is_in_use;
    unsigned runs;
    struct tally ended;
    rp_end end;
    int result;
    struct moment last_active;
} tracked[MOST_TRACKED];

/* Creates `pool`, and starts the race. */
void open_tracked(rp_config config);

/* The same with `pool` as the child of a new pool with this many workers. */
void open_tracked_child(unsigned workers, rp_config config);

/* Submits the job with tracked[index] as its argument, and returns what the library did. With neither a
 * function nor a name, it runs run_tracked(). */
int track(unsigned index, rp_job job);
int track_in(rp_pool *target, unsigned index, rp_job job);

/* Each function or callback of a job calls this. It takes a step. */
void visit(struct tracked *job);

/* Jobs' functions, which count a run. The last holds its worker until release_tracked(). */
int run_tracked(rp_ctx *ctx, void *job);
int fail_tracked(rp_ctx *ctx, void *job);
int hold_tracked(rp_ctx *ctx, void *job);
void release_tracked(void);

/* Submits hold_tracked() as the last tracked job, and returns once it runs. */
void hold_a_worker(rp_job job);

/* Whether the job has ended, and this thread may read what it wrote. */
bool has_ended(const struct tracked *job);
void check_tracked_ended(void);

/* Calls rp_pool_run until that gives RP_ECLOSED. */
void run_to_the_close(void);

/* Destroys `pool` and its parent, whatever is under way. */
void destroy_tracked(void);

/* Lets things come to rest, checks that no job is stranded and that the counters agree, and destroys the
 * pools. */
void finish_tracked(void);

#endif

/* The worker threads: starting, resizing and joining them. An index never has two threads. */
#ifndef RP_POOL_CREW_H
#define RP_POOL_CREW_H

#include "pool/state.h"

enum stage {
    STAGE_NONE,    /* no thread */
    STAGE_SERVING, /* from its start; a resize can still keep it */
    STAGE_LEAVING,
    STAGE_GONE /* only needs joining */
};

/* It outlives its threads, to keep their counts. */
struct worker {
    struct counters counters;
    rp_pool *pool;
    unsigned index;
    enum stage stage;
    int init_result;
    pthread_t thread;
};

/* Returns once every new worker's worker_init has. On failure the count is as it was. */
int rp_crew_resize(rp_pool *pool, unsigned workers);

/* Call once no worker is alive. */
void rp_crew_destroy(struct crew *crew);

/* Counts a worker, or a thread in rp_pool_run, out of rp_pool.takers. */
void rp_crew_lose_taker(rp_pool *pool);

#endif

/* Random trees of joins and parallel loops, each checked against what a serial run would give. */
#ifndef TESTS_STRESS_SPLITS_H
#define TESTS_STRESS_SPLITS_H

#include "harness.h"

/* The note and the message that parts leave. */
#define PART_TEXT "message"

enum split_end {
    SPLIT_SUCCEEDS,
    SPLIT_MAY_FAIL, /* some parts fail, with results of their own */
    SPLIT_PANICS    /* with PART_TEXT; the call does not return */
};

/* Splits the job or call that `ctx` belongs to, and returns how many parts ran on other threads. Dies if a
 * part runs twice or never, has the wrong context or result, or runs under a wait that is not its ancestor's.
 */
unsigned check_split(rp_ctx *ctx, uint64_t seed, enum split_end end);

/* Dies if this thread waits in a split. Jobs call it as they start. */
void require_no_split_below(void);

/* Runs a parallel loop from a thread that is outside the pool. Returns its result. */
int check_loop(rp_pool *pool, uint64_t seed);

#endif

/* What a contender gives coroutines.c. */
#ifndef STUDY_HOPS_H
#define STUDY_HOPS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    HOP_THREADS = 2
};

/* Starts a pool, runs `count` coroutines that each post themselves `hops` times, and ends the pool. Each
 * coroutine writes to its own entry of `made` how many hops it made. A pool with no bound ignores `capacity`.
 */
void run_coroutines(size_t count, size_t hops, size_t capacity, size_t *made);

#ifdef __cplusplus
}
#endif

#endif

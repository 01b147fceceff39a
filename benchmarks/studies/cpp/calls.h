/* What a C++ contender gives cases.c. Each call has a worker run bench_job() on `first` and the arguments
 * that follow it, CALL_JOBS in all. calls.hpp writes them once for every contender. */
#ifndef STUDY_CALLS_H
#define STUDY_CALLS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WORKERS = 2,
    CALL_JOBS = 256
};

void post_small(uintptr_t first);     /* a lambda that captures one pointer */
void post_large(uintptr_t first);     /* one that captures 48 bytes */
void submit_and_get(uintptr_t first); /* each job gives a future, and the call waits for them all */

#ifdef __cplusplus
}
#endif

#endif

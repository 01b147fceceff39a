/* The line on stderr for a posted C++ callable that fails. Nothing here is for programs to use. */
#ifndef RINGPOOL_LOG_H
#define RINGPOOL_LOG_H

#include <ringpool/job.h>
#include <ringpool/result.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Prints the line that the job would have got with neither a `done` nor a group, unless the pool has a
 * `report`. Only the job's own `done` may call it, since that keeps the pool alive. */
void rp_log_failure(rp_pool *pool, const rp_outcome *outcome) RP_RELEASE_SYMBOL(rp_log_failure);

#ifdef __cplusplus
}
#endif

#endif

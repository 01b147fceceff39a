/* Running many jobs of one name in one call of its batch function. */
#ifndef RP_SCHED_BATCH_H
#define RP_SCHED_BATCH_H

#include "lane/take.h"
#include "sched/runner.h"

/* Runs the runner's current job, which may start and was taken as `job`, and the others of its name that are
 * runnable. */
void rp_batch_run(struct runner *runner, taken_job job, struct record *first);

#endif

/* Running many jobs of one name in one call of its batch function. */
#ifndef RP_SCHED_BATCH_H
#define RP_SCHED_BATCH_H

#include "sched/runner.h"

/* Runs the runner's current job, and the others of its name that are runnable. Returns false, with nothing
 * done, if that job is not to have an attempt. */
bool rp_batch_run(struct runner *runner, struct record *first);

#endif

/* The loop in which every thread of a scheduler chooses its work and does it. */
#ifndef RP_SCHED_RUN_H
#define RP_SCHED_RUN_H

#include "sched/runner.h"

void rp_runner_open(struct runner *runner, struct sched *sched, struct member *scope, unsigned duties);
void rp_runner_close(struct runner *runner);

/* Does the runner's duties until `until` holds. Afterwards nobody waits for anything that the runner has. */
void rp_run_until(struct runner *runner, until_fn until);

#endif

/* One attempt at a job that has been taken, and whether the job then goes back to wait or ends. */
#ifndef RP_SCHED_ATTEMPT_H
#define RP_SCHED_ATTEMPT_H

#include "lane/take.h"
#include "sched/runner.h"

/* Runs one attempt, or ends the job if it is no longer wanted. */
void rp_attempt_run(struct runner *runner, taken_job job);

/* Ends the job without another attempt. */
void rp_attempt_drop(struct runner *runner, taken_job job);

/* Call when the function has returned or panicked. */
void rp_attempt_returned(struct runner *runner, int result);

/* The one take loop: it runs up to `most` jobs within the runner's slice, and returns how many it took. */
unsigned rp_attempt_take_and_run(struct runner *runner, unsigned most);

#endif

/* Moving an attempt from a thread to its job and back, for a job that is suspended; see lane/suspended.h. */
#ifndef RP_SCHED_SUSPEND_H
#define RP_SCHED_SUSPEND_H

#include "sched/runner.h"

/* Call when a function that has suspended its job has returned or panicked. */
void rp_suspend_leave(struct runner *runner, int result);

/* These two are for the runner's current job, which was suspended when it was taken. */

/* Calls its on_cancel. */
void rp_suspend_notify(struct runner *runner, struct record *record);

/* Makes its attempt the runner's. Returns the function to go on with; or NULL, and the attempt's result. */
rp_job_fn rp_suspend_return(struct runner *runner, struct record *record, int *result);

#endif

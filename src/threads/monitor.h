/* The service thread's polls, which add workers, report stuck jobs and keep waits near their targets.
 * family/polls.h says when. */
#ifndef RP_THREADS_MONITOR_H
#define RP_THREADS_MONITOR_H

#include "sched/runner.h"

/* Does those that are due. */
void rp_monitor_poll(struct runner *runner);

#endif

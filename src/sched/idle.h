/* What a runner does when it has found nothing: it searches, and then sleeps. */
#ifndef RP_SCHED_IDLE_H
#define RP_SCHED_IDLE_H

#include "sched/runner.h"

/* Returns when there may be work, when the runner's `until` may hold, or at its deadline. */
void rp_idle_await_work(struct runner *runner);

#endif

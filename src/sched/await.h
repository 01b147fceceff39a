/* What a runner does when it has found nothing: it searches, and then sleeps. */
#ifndef RP_SCHED_AWAIT_H
#define RP_SCHED_AWAIT_H

#include "sched/run.h"

/* Returns when there may be work, when the runner's `until` may hold, or at its deadline. True means that
 * its search saw something. */
bool rp_await_work(struct runner *runner);

#endif

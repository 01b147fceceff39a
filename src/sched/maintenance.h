/* Doing the maintenance that family/timetable.h says is due. */
#ifndef RP_SCHED_MAINTENANCE_H
#define RP_SCHED_MAINTENANCE_H

#include "lane/take.h"
#include "sched/runner.h"

/* Does what is due in the runner's scope, until it has taken a job that must end without running. */
bool rp_maintenance_find_dead(struct runner *runner, taken_job *job);

#endif

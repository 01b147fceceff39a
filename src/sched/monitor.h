/*
 * What the service thread polls while jobs run: whether the pool should grow, and whether a job is stuck. The
 * start of a stint arms a poll, and a poll that finds nobody busy disarms itself, so an idle pool wakes
 * nobody.
 */
#ifndef RP_SCHED_MONITOR_H
#define RP_SCHED_MONITOR_H

#include "sched/run.h"

/* Call once for a member that has stuck_ns. */
void rp_monitor_watch(struct member *member);

void rp_monitor_arm_growth(struct sched *sched);
void rp_monitor_arm_looks(struct sched *sched);

/* Call after the read-modify-write that began a stint. */
static inline void monitor_note_stint(struct sched *sched, const struct member *member)
{
    if (unlikely(sched->max_workers))
        rp_monitor_arm_growth(sched);
    if (unlikely(member->config.stuck_ns))
        rp_monitor_arm_looks(sched);
}

/* Asks for a poll, to join the threads of workers that have left. */
void rp_monitor_note_leaver(struct sched *sched);

static inline int64_t monitor_next_poll(const struct sched *sched)
{
    int64_t grow_at = load_time(&sched->monitor.grow_at), look_at = load_time(&sched->monitor.look_at);
    return MIN(grow_at, look_at);
}

/* On the service thread: does the polls that are due. */
void rp_monitor_poll(struct runner *runner);

#endif

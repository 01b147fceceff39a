/*
 * When the service thread polls, while jobs run, for whether the pool should grow, whether a job is stuck,
 * and whether jobs wait longer than their target. The start of a slice arms a poll, and a poll that finds
 * nobody busy disarms itself, so an idle pool wakes nobody.
 */
#ifndef RP_FAMILY_POLLS_H
#define RP_FAMILY_POLLS_H

#include "family/family.h"

/* Call once for each member. */
void rp_monitor_watch(struct member *member);

bool rp_monitor_may_need_to_grow(const struct sched *sched);
void rp_monitor_arm_growth(struct sched *sched);
void rp_monitor_arm_looks(struct sched *sched);
void rp_monitor_arm_targets(struct sched *sched);

static inline bool monitor_has_targets(const struct sched *sched)
{
    return load_time(&sched->monitor.adjust_every) != NEVER;
}

/* Call after a read-modify-write that left fewer workers free. */
static inline void monitor_note_busier(struct sched *sched)
{
    if (unlikely(sched->max_workers))
        rp_monitor_arm_growth(sched);
    if (unlikely(monitor_has_targets(sched)) && idle_sleepers(&sched->idle) == 0)
        rp_monitor_arm_targets(sched);
}

/* Call after the read-modify-write that began a slice. */
static inline void monitor_note_slice(struct sched *sched, const struct member *member)
{
    monitor_note_busier(sched);
    if (unlikely(member->config.target_wait_ns) && member_is_at_limit(member))
        rp_monitor_arm_targets(sched);
    if (unlikely(member->config.stuck_ns))
        rp_monitor_arm_looks(sched);
}

/* Call after the read-modify-write that suspended a job of a member with stuck_ns. */
void rp_monitor_note_suspended(struct sched *sched);

/* Asks for a poll, to join the threads of workers that have left. */
void rp_monitor_note_leaver(struct sched *sched);

static inline int64_t monitor_next_poll(const struct sched *sched)
{
    int64_t grow_at = load_time(&sched->monitor.grow_at), look_at = load_time(&sched->monitor.look_at);
    int64_t adjust_at = load_time(&sched->monitor.adjust_at);
    return MIN(MIN(grow_at, look_at), adjust_at);
}

#endif

#include "family/polls.h"

#include "family/wake.h"

enum {
    GROW_POLL_NS = 1000000, /* a job that is seen by two polls has waited "a millisecond or two" */
    LOOKS_PER_STUCK = 5,    /* so ran_ns is within a quarter of stuck_ns, with some slack for a late poll */
    POLLS_PER_TARGET = 4,   /* so a wait is seen to be too long when it is at most half as long again */
    BRIEFEST_POLL_NS = 100000
};

static void arm(struct sched *sched, word *poll_at, int64_t after)
{
    if (load_time(poll_at) == NEVER && lower_time(poll_at, MIN(time_after(rp_sys_now(), after), NEVER - 1)))
        wake_service(sched);
}

bool rp_monitor_may_need_to_grow(const struct sched *sched)
{
    return idle_sleepers(&sched->idle) == 0 && workers_serving(sched) < sched->max_workers &&
           !(sched_state(sched) & STATE_DRAINED);
}

void rp_monitor_arm_growth(struct sched *sched)
{
    if (rp_monitor_may_need_to_grow(sched))
        arm(sched, &sched->monitor.grow_at, GROW_POLL_NS);
}

void rp_monitor_note_leaver(struct sched *sched)
{
    arm(sched, &sched->monitor.grow_at, GROW_POLL_NS);
}

void rp_monitor_arm_looks(struct sched *sched)
{
    arm(sched, &sched->monitor.look_at, load_time(&sched->monitor.look_every));
}

void rp_monitor_note_suspended(struct sched *sched)
{
    if (!load_relaxed(&sched->monitor.has_suspended)) /* Handshake P, with the poll's clearing. */
        exchange(&sched->monitor.has_suspended, 1);
    rp_monitor_arm_looks(sched);
}

void rp_monitor_arm_targets(struct sched *sched)
{
    arm(sched, &sched->monitor.adjust_at, load_time(&sched->monitor.adjust_every));
}

static void poll_at_least(struct sched *sched, word *poll_at, word *period, int64_t ns)
{
    if (lower_time(period, MAX(ns, BRIEFEST_POLL_NS))) {
        lower_time(poll_at, 1); /* A poll that is armed already may be too far off. */
        wake_service(sched);
    }
}

void rp_monitor_watch(struct member *member)
{
    struct monitor *monitor = &member->sched->monitor;
    const rp_config *config = &member->config;
    if (config->stuck_ns)
        poll_at_least(member->sched, &monitor->look_at, &monitor->look_every,
                      config->stuck_ns / LOOKS_PER_STUCK);
    if (config->target_wait_ns)
        poll_at_least(member->sched, &monitor->adjust_at, &monitor->adjust_every,
                      config->target_wait_ns / POLLS_PER_TARGET);
}

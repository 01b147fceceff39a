#include "sched/monitor.h"

#include "sched/report.h"
#include "sched/service.h"
#include "sched/share.h"
#include "sched/stint.h"

#include "sched/workers.h"

enum {
    GROW_POLL_NS = 1000000, /* a job that is seen by two polls has waited "a millisecond or two" */
    LOOKS_PER_STUCK = 5,    /* so ran_ns is within a quarter of stuck_ns, with some slack for a late poll */
    BRIEFEST_LOOK_NS = 100000
};

static void arm(struct sched *sched, word *poll_at, int64_t after)
{
    if (load_time(poll_at) == NEVER && lower_time(poll_at, MIN(time_after(rp_sys_now(), after), NEVER - 1)))
        rp_service_wake(sched);
}

static bool may_need_to_grow(const struct sched *sched)
{
    return idle_sleepers(&sched->idle) == 0 && workers_serving(sched) < sched->max_workers &&
           !(sched_state(sched) & STATE_DRAINED);
}

void rp_monitor_arm_growth(struct sched *sched)
{
    if (may_need_to_grow(sched))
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

void rp_monitor_watch(struct member *member)
{
    struct monitor *monitor = &member->sched->monitor;
    if (lower_time(&monitor->look_every, MAX(member->config.stuck_ns / LOOKS_PER_STUCK, BRIEFEST_LOOK_NS))) {
        lower_time(&monitor->look_at, 1); /* A poll that is armed already may be too far off. */
        rp_service_wake(member->sched);
    }
}

/* Adds a worker for each job that was runnable at the last poll and has not started since, less those that
 * are on their way. A frozen submitter's ticket counts as a job, since only a worker can clear it away. */
static void poll_growth(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct monitor *monitor = &sched->monitor;
    exchange(&monitor->grow_at, NEVER);
    rp_stint_end(runner); /* Joining waits for users' destructors, so it must hide no job meanwhile. */
    if (!rp_workers_join(sched, false))
        rp_monitor_note_leaver(sched);
    uint64_t seeking = workers_seeking(sched);
    uint64_t backlog = may_need_to_grow(sched) ? rp_share_backlog(sched) : 0;
    uint64_t progress = rp_statuses_progress(&sched->statuses);
    uint64_t overdue = MIN(backlog, monitor->backlog - MIN(progress - monitor->progress, monitor->backlog));
    overdue -= MIN(seeking, overdue);
    if (overdue > 0)
        rp_workers_grow(sched, overdue);
    monitor->backlog = overdue > 0 ? 0 : backlog;
    monitor->progress = progress;
    rp_monitor_arm_growth(sched);
}

/* Visits the member that a thread is engaged in, if that has stuck_ns. */
static bool visit_watched(struct runner *runner, const struct status *status)
{
    lock_acquire(&runner->sched->lock); /* A stint in a child ends only under the lock. */
    struct member *member = status_engaged(status);
    bool is_watched = member && member->config.stuck_ns && !member->has_left;
    if (is_watched)
        rp_runner_visit(runner, member);
    lock_release(&runner->sched->lock);
    return is_watched;
}

static void poll_stuck(struct runner *runner)
{
    struct sched *sched = runner->sched;
    exchange(&sched->monitor.look_at, NEVER);
    rp_stint_end(runner);
    EACH_STATUS (status, &sched->statuses) {
        if (!status_engaged(status) || !visit_watched(runner, status))
            continue;
        struct member *member = runner->ctx.member;
        rp_running job;
        rp_monitor_arm_looks(sched);
        uint64_t sequence =
            rp_status_read(&sched->statuses, status, member, &member->lane.registry, rp_sys_now(), &job);
        if (sequence <= status->reported || job.ran_ns < member->config.stuck_ns)
            continue;
        status->reported = sequence;
        rp_service_go_away(sched);
        runner->ctx.in_callback = true;
        rp_report_stuck(member, &job);
        runner->ctx.in_callback = false;
    }
}

void rp_monitor_poll(struct runner *runner)
{
    if (has_passed(load_time(&runner->sched->monitor.grow_at)))
        poll_growth(runner);
    if (has_passed(load_time(&runner->sched->monitor.look_at)))
        poll_stuck(runner);
}

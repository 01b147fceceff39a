#include "threads/monitor.h"

#include "family/members.h"
#include "family/polls.h"
#include "family/report.h"
#include "family/target.h"
#include "family/timetable.h"
#include "family/wake.h"
#include "lane/suspended.h"
#include "sched/share.h"
#include "sched/slice.h"
#include "threads/workers.h"

/* Adds a worker for each job that was runnable at the last poll and has not started since, less those that
 * are on their way. A frozen submitter's ticket counts as a job, since only a worker can clear it away. */
static void poll_growth(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct monitor *monitor = &sched->monitor;
    exchange(&monitor->grow_at, NEVER);
    rp_slice_end(runner); /* Joining waits for users' destructors, so it must hide no job meanwhile. */
    if (!rp_workers_join(sched, false))
        rp_monitor_note_leaver(sched);
    uint64_t seeking = workers_seeking(sched);
    uint64_t overdue = rp_monitor_may_need_to_grow(sched) ? rp_share_backlog(sched, true) : 0;
    if (overdue > seeking)
        rp_workers_grow(sched, overdue - seeking);
    rp_monitor_arm_growth(sched);
}

/* Visits the member that a thread is engaged in, if that has stuck_ns. */
static bool visit_watched(struct runner *runner, const struct status *status)
{
    lock_acquire(&runner->sched->lock); /* A slice in a child ends only under the lock. */
    struct member *member = status_engaged(status);
    bool is_watched = member && member->config.stuck_ns && !member->has_left;
    if (is_watched)
        rp_runner_visit(runner, member);
    lock_release(&runner->sched->lock);
    return is_watched;
}

static void report(struct runner *runner, const rp_running *job)
{
    rp_timetable_hand_to_workers(runner->sched);
    runner->ctx.in_callback = true;
    runner->ctx.tag = job->tag;
    rp_report_stuck(runner->ctx.member, job);
    runner->ctx.tag = 0;
    runner->ctx.in_callback = false;
}

static void poll_suspended(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct lane_thread *thread;
    struct member *member;
    for (unsigned from = 0; (member = rp_family_enter_next(sched->root, from, &thread)); lane_leave(thread)) {
        uint64_t left = member->config.stuck_ns ? lane_suspended(&member->lane) : 0;
        from = member->number + 1;
        if (left > 0)
            rp_monitor_note_suspended(sched);
        for (rp_running job;
             left > 0 && rp_suspended_find_stuck(&member->lane, member->config.stuck_ns, &left, &job);) {
            rp_runner_visit(runner, member);
            report(runner, &job);
        }
    }
}

static void poll_stuck(struct runner *runner)
{
    struct sched *sched = runner->sched;
    exchange(&sched->monitor.look_at, NEVER);
    rp_slice_end(runner);
    EACH_STATUS (status, &sched->statuses) {
        if (!status_engaged(status) || !visit_watched(runner, status))
            continue;
        struct member *member = runner->ctx.member;
        rp_running job;
        rp_monitor_arm_looks(sched);
        uint64_t sequence = rp_status_read(&sched->statuses, status, member, lane_registry(&member->lane),
                                           rp_sys_now(), &job);
        if (sequence && job.ran_ns >= member->config.stuck_ns && status_claim_report(status, sequence))
            report(runner, &job);
    }
    if (exchange(&sched->monitor.has_suspended, 0))
        poll_suspended(runner);
}

static void poll_targets(struct sched *sched)
{
    exchange(&sched->monitor.adjust_at, NEVER);
    lock_acquire(&sched->lock);
    uint64_t state = sched_state(sched);
    bool harvests = rp_share_harvest(sched) != state;
    bool goes_on = rp_targets_adjust(sched);
    lock_release(&sched->lock);
    if (harvests)
        rp_wake_after_review(sched);
    if (goes_on || (idle_sleepers(&sched->idle) == 0 && workers_serving(sched) > 0))
        rp_monitor_arm_targets(sched);
}

void rp_monitor_poll(struct runner *runner)
{
    if (has_passed(load_time(&runner->sched->monitor.grow_at)))
        poll_growth(runner);
    if (has_passed(load_time(&runner->sched->monitor.look_at)))
        poll_stuck(runner);
    if (has_passed(load_time(&runner->sched->monitor.adjust_at)))
        poll_targets(runner->sched);
}

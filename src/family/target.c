#include "family/target.h"

#include "lane/bound.h"

enum {
    /* Starts are averaged over about this many targets. One would let a few slow jobs halve the limit, and
     * more would be slow to follow a change of load. */
    TARGETS_REMEMBERED = 2
};

void rp_target_unwatch(struct member *member)
{
    if (member->target.link.next)
        list_remove(&member->target.link);
    member->target = (struct target){0};
}

static void lift(struct member *member)
{
    member->target.marked_at = 0;
    if (lane_is_limited(&member->lane))
        rp_lane_set_limit(&member->lane, lane_capacity(&member->lane));
}

/* The jobs that were accepted before the limit fell may all expire at once. Workers then find nothing to do
 * for a moment, though the overload goes on, and lifting the limit would let the next such backlog in. */
static bool has_just_lost_backlog(struct member *member, int64_t now)
{
    struct target *target = &member->target;
    uint64_t lapsed = lane_lapsed(&member->lane);
    if (target->had_backlog && lapsed != target->lapsed)
        target->kept_until = time_after(now, member->config.target_wait_ns);
    target->lapsed = lapsed;
    target->had_backlog = rp_lane_backlog(&member->lane) > lane_limit(&member->lane);
    return now < target->kept_until;
}

void rp_target_relax(struct member *member)
{
    lock_acquire(&member->sched->lock);
    if (!member_is_paused(member) && !has_just_lost_backlog(member, rp_sys_now()))
        lift(member);
    lock_release(&member->sched->lock);
}

/* Jobs that are not runnable need no worker yet, so they have room beside those that do. Otherwise timers or
 * one key's line could fill the limit, and leave the workers idle. */
static uint64_t fitting_limit(const struct member *member, struct lane_flow flow)
{
    const struct target *target = &member->target;
    uint64_t capacity = lane_capacity(&member->lane), counted = rp_lane_counted_at_least(&member->lane);
    uint64_t workers = member_limit(member) ? member_limit(member) : workers_serving(member->sched);
    double starts = target->starts * (double)member->config.target_wait_ns / MAX(target->span_ns, 1);
    uint64_t runnable = (uint64_t)(MIN(starts, (double)capacity) + 0.5);
    return MIN(counted - MIN(flow.arrived - flow.departed, counted) + MAX(runnable, workers), capacity);
}

static void count_starts(struct member *member, struct lane_flow flow, int64_t now)
{
    struct target *target = &member->target;
    double memory_ns = TARGETS_REMEMBERED * (double)member->config.target_wait_ns;
    double ns = (double)(now - target->polled_at), kept = memory_ns / (memory_ns + ns);
    target->starts = MAX(target->starts * kept + (double)(int64_t)(flow.started - target->started), 0);
    target->span_ns = target->span_ns * kept + ns;
}

/* The jobs that wait at one poll are marked. If one is still there a target later, it has waited too long,
 * and the workers have had something to start all that time. */
static void adjust(struct member *member, struct lane_flow flow, int64_t now)
{
    struct target *target = &member->target;
    struct lane *lane = &member->lane;
    bool was_limited = lane_is_limited(lane);
    if (!target->marked_at || (!was_limited && flow.departed >= target->mark)) {
        target->mark = flow.arrived;
        target->marked_at = now;
        target->starts = target->span_ns = 0;
    } else {
        count_starts(member, flow, now);
    }
    target->started = flow.started;
    target->polled_at = now;
    if (now - target->marked_at < member->config.target_wait_ns)
        return;
    rp_lane_set_limit(lane, fitting_limit(member, flow));
    target->had_backlog = flow.arrived - flow.departed > lane_limit(lane);
    /* This is handshake P, with a worker that has just run out of jobs. */
    if (!lane_is_limited(lane) || (!was_limited && !lane_has_work(lane)))
        lift(member);
}

/* Returns whether its jobs may wait, or its limit need lifting, while a worker is idle. */
static bool poll_member(struct member *member, int64_t now)
{
    struct lane *lane = &member->lane;
    struct lane_flow flow = rp_lane_flow(lane);
    bool is_empty = flow.arrived == flow.departed, is_paused = member_is_paused(member);
    bool is_at_limit = member_is_at_limit(member);
    bool is_kept = has_just_lost_backlog(member, now) && lane_is_limited(lane);
    if (is_paused)
        member->target.marked_at = 0;
    else if (is_at_limit || idle_sleepers(&member->sched->idle) == 0)
        adjust(member, flow, now);
    else if (!is_kept && (is_empty || load_time(&member->resume_at) != NEVER || !lane_is_limited(lane)))
        lift(member);
    bool goes_on = !is_paused && (is_at_limit || lane_is_limited(lane));
    /* A child is watched again when it is resumed or announced. The root's submitters may announce nothing.
     */
    if (!goes_on && !member_is_root(member) && (is_paused || !member_is_queued(member)))
        rp_target_unwatch(member);
    return goes_on;
}

bool rp_targets_adjust(struct sched *sched)
{
    bool goes_on = false;
    int64_t now = rp_sys_now();
    LIST_EACH (link, &sched->targets)
        goes_on |= poll_member(container_of(link, struct member, target.link), now);
    return goes_on;
}

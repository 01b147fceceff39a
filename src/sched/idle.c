#include "sched/idle.h"

#include "family/timetable.h"
#include "family/wake.h"
#include "lane/reaper.h"
#include "lane/take.h"
#include "sched/slice.h"

struct wait {
    struct runner *runner;
    int64_t maintains_at; /* when it means to wake for the maintenance */
};

/* When a worker must next look at the timetable, because the service thread cannot. */
static int64_t maintenance_duty(const struct runner *runner)
{
    const struct sched *sched = runner->sched;
    if (sched->caller_driven && !service_has_started(sched))
        return lane_next_timer(&sched->root->lane);
    if (runner->scope || !(sched_state(sched) & STATE_AWAY))
        return NEVER;
    return timetable_must_rescan(sched) ? 1 : load_time(&sched->next_due);
}

static bool helps(const struct runner *runner)
{
    return (runner->duties & DUTY_PARTS) && parts_are_used(runner->sched);
}

static bool peek(void *arg)
{
    const struct runner *runner = ((const struct wait *)arg)->runner;
    struct sched *sched = runner->sched;
    uint64_t state = sched_state(sched);
    if (state & STATE_SHARED ? rp_sched_may_have_job(runner->sched, runner->scope)
                             : lane_peek(&sched->root->lane)) {
        /* Passing the wake on will need the tail. Asking now overlaps that miss with ending the search. */
        if (idle_state(&sched->idle))
            lane_prefetch_tail(&sched->root->lane);
        return true;
    }
    return (state & STATE_DRAINED) || (helps(runner) && rp_parts_peek(sched));
}

static bool should_wake(void *arg)
{
    const struct wait *wait = arg;
    struct runner *runner = wait->runner;
    if (rp_sched_may_have_job(runner->sched, runner->scope) || runner->until(runner, true) ||
        maintenance_duty(runner) < wait->maintains_at)
        return true;
    if (runner->scope && rp_timetable_is_due_for_caller(runner->scope))
        return true;
    return helps(runner) && rp_parts_are_surely_offered(runner->sched);
}

/* Gets past a frozen submitter, for a worker that has one lane to watch. Returns
 * false if the lane's rings are empty. */
static bool unblock(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    if (!member || (sched_state(runner->sched) & STATE_SHARED) || !rp_lane_unblock(&runner->taker))
        return false;
    runner_deliver(runner);
    return true;
}

void rp_idle_await_work(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct idling *own = &runner->idle;
    runner_note_seeking(runner, true);
    rp_slice_end(runner);
    const struct lane *lane = &sched->root->lane;
    unsigned shards = lane_shape(lane)->shards;
    uint64_t attempts = runner_attempts(runner);
    struct idle_set *idle = runner->scope && !sched->caller_driven ? &sched->helpers : &sched->idle;
    struct wait wait = {runner, maintenance_duty(runner)};
    struct wait_condition condition = {
        .peek = peek,
        .ready = should_wake,
        .arg = &wait,
        .capacity = lane_capacity(lane) / shards,
        .burst = attempts - own->attempts_at_wait,
        /* Where work comes in many places at once, one searcher would be too slow to notice it all. */
        .most_searchers =
            own->has_helped && workers_serving(sched) <= sched->spin_rate.cpus ? 0 : MAX(shards / 2, 1),
        .rank = own->rank,
    };
    if (idle == &sched->helpers) /* It may have harvested jobs that are not for it. */
        rp_runner_pay(runner);
    own->attempts_at_wait = attempts;
    runner_owe_wake(runner);

    struct backoff *backoff = runner->scope && runner->ctx.member
                                  ? thread_backoff(taker_thread(&runner->taker), false)
                                  : &own->backoff;
    if (rp_idle_search(idle, backoff, &condition) || unblock(runner))
        return;
    int64_t deadline = MIN(runner->deadline, wait.maintains_at);
    if (runner->ctx.member && rp_lane_wake_submitter(&runner->ctx.member->lane))
        deadline = MIN(deadline, rp_sys_now() + ROOM_RECHECK_NS);
    else if (!runner->scope)
        rp_runner_visit(runner, NULL);
    own->has_helped = false;
    rp_wake_note_sleeping(sched, attempts - own->attempts_at_wake, own->woke_at);
    rp_wake_note_slept(sched, rp_idle_sleep(idle, backoff, &condition, deadline));
    own->attempts_at_wake = attempts;
    own->woke_at = rp_sys_now();
}

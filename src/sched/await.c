#include "sched/await.h"

#include "sched/chores.h"
#include "sched/parts.h"
#include "sched/service.h"
#include "sched/stint.h"
#include "sched/wake.h"
#include "sched/workers.h"

struct wait {
    struct runner *runner;
    int64_t chores_at; /* when it means to wake for the chores */
};

/* When a worker must next look at the chores, because the service thread cannot. */
static int64_t chore_duty(const struct runner *runner)
{
    const struct sched *sched = runner->sched;
    if (runner->scope || !(sched_state(sched) & STATE_AWAY))
        return NEVER;
    return service_must_rescan(sched) ? 1 : load_time(&sched->next_chore);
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
    if (state & STATE_GOVERNED ? rp_sched_may_have_job(runner) : lane_peek(&sched->root->lane)) {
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
    if (rp_sched_may_have_job(runner) || runner->until(runner, true) || chore_duty(runner) < wait->chores_at)
        return true;
    if (runner->scope ? rp_chores_are_due(runner->scope) : sched_state(runner->sched) & STATE_SPAWN)
        return true;
    return helps(runner) && rp_parts_are_surely_offered(runner->sched);
}

/* Gets past a frozen submitter, for a worker that has taken from its lane without being thorough. Returns
 * false if the lane's rings are empty. */
static bool unblock(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    if (!member || (sched_state(runner->sched) & STATE_GOVERNED) || !rp_lane_unblock(&runner->taker))
        return false;
    runner_deliver(runner);
    return true;
}

bool rp_await_work(struct runner *runner)
{
    struct sched *sched = runner->sched;
    rp_stint_end(runner);
    if (runner->duties & DUTY_SERVICE) {
        rp_runner_visit(runner, NULL);
        rp_service_wait(runner);
        return false;
    }
    const struct lane *lane = &sched->root->lane;
    struct idle_set *idle = runner->scope && !sched->caller_driven ? &sched->helpers : &sched->idle;
    struct wait wait = {runner, chore_duty(runner)};
    struct wait_condition condition = {
        .peek = peek,
        .ready = should_wake,
        .arg = &wait,
        .capacity = ring_capacity(&lane->shards[0].ring),
        .burst = runner->attempts - runner->attempts_at_wait,
        /* Where work comes in many places at once, one searcher would be too slow to notice it all. */
        .most_searchers = runner->has_helped && workers_serving(sched) <= sched->spin_rate.cpus
                              ? 0
                              : MAX(lane->shape.shards / 2, 1),
        .rank = runner->first_entry,
    };
    if (runner->owes_wake && idle == &sched->helpers) /* It may have harvested jobs that are not for it. */
        wake_pass_on(runner);
    runner->attempts_at_wait = runner->attempts;

    runner->owes_wake = true;
    /* A job that it sees and has failed to take is behind a void ticket. */
    if (!runner->has_caught_up && !(sched_state(sched) & STATE_GOVERNED) && lane_peek(lane)) {
        unblock(runner);
        return false;
    }
    struct backoff *backoff =
        runner->scope && runner->ctx.member ? &runner->taker.slot->idle_backoff : &runner->backoff;
    if (rp_idle_search(idle, backoff, &condition))
        return true;
    if (unblock(runner))
        return false;

    int64_t deadline = MIN(runner->deadline, wait.chores_at);
    if (runner->ctx.member && rp_lane_wake_submitter(runner->taker.lane))
        deadline = MIN(deadline, rp_sys_now() + ROOM_RECHECK_NS);
    else if (!runner->scope)
        rp_runner_visit(runner, NULL);
    runner->has_helped = false;
    rp_wake_note_sleeping(runner);
    rp_wake_note_slept(runner, rp_idle_sleep(idle, backoff, &condition, deadline));
    return false;
}

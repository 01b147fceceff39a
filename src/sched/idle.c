#include "sched/idle.h"

#include "family/timetable.h"
#include "family/wake.h"
#include "lane/reaper.h"
#include "lane/take.h"
#include "sched/slice.h"

enum {
    NAP_BELOW_NS = 80000, /* between runs of jobs; with longer gaps, fruitless naps cost more than wakes */
    MOST_NAPPERS = 2      /* so that one still naps while the other runs jobs, and nobody need be woken */
};

struct wait {
    struct runner *runner;
    int64_t maintains_at; /* when it means to wake for the maintenance */
    int64_t spins_until;  /* with RP_IDLE_LOW_LATENCY */
    bool is_spinner;      /* it is the one worker that may spin until then */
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

static int64_t deadline_of(const struct wait *wait)
{
    return MIN(wait->runner->deadline, wait->maintains_at);
}

static bool spins_on(void *arg)
{
    struct wait *wait = arg;
    struct runner *runner = wait->runner;
    if (has_passed(MIN(wait->spins_until, deadline_of(wait))) || runner->until(runner, true) ||
        maintenance_duty(runner) < wait->maintains_at)
        return false;
    return wait->is_spinner = wait->is_spinner || compare_swap(&runner->sched->arrivals.has_spinner, 0, 1);
}

/* RP_IDLE_LOW_LATENCY. Returns whether it saw something. */
static bool search_for_long(struct wait *wait, struct wait_condition *condition)
{
    struct sched *sched = wait->runner->sched;
    struct idling *own = &wait->runner->idle;
    /* A short loop counts as work, although it was over before the worker that it woke had come. */
    bool woke_for_parts = load_relaxed(&sched->arrivals.woke_for_parts);
    if (woke_for_parts)
        store_relaxed(&sched->arrivals.woke_for_parts, 0);
    if (condition->burst > 0 || own->has_new_help || woke_for_parts)
        rp_arrivals_note_work(&sched->arrivals, MAX(condition->burst, 1));
    wait->spins_until = rp_arrivals_expects_until(&sched->arrivals, SPIN_BELOW_NS);
    if (wait->spins_until) {
        condition->goes_on = spins_on;
        backoff_expect_work(&own->backoff);
    }
    bool found = rp_idle_search(&sched->idle, &own->backoff, condition);
    if (wait->is_spinner)
        store_relaxed(&sched->arrivals.has_spinner, 0);
    return found;
}

/* RP_IDLE_LOW_CPU. A napper counts as a searcher, which holds back the wakes. Returns whether it napped. */
static bool nap(const struct wait *wait, const struct wait_condition *condition)
{
    struct sched *sched = wait->runner->sched;
    if (condition->burst > 0)
        rp_arrivals_note_work(&sched->arrivals, 1);
    if (has_passed(rp_arrivals_expects_until(&sched->arrivals, NAP_BELOW_NS)) ||
        !idle_begin_search(&sched->idle, MOST_NAPPERS))
        return false;
    rp_arrivals_nap(&sched->arrivals, deadline_of(wait));
    idle_end_search(&sched->idle);
    return true;
}

/* What comes before sleeping. Returns whether the runner should look for work again instead. */
static bool wait_briefly(struct wait *wait, struct idle_set *idle, struct backoff *backoff,
                         struct wait_condition *condition)
{
    struct sched *sched = wait->runner->sched;
    rp_idle mode = wait->runner->scope ? RP_IDLE_BALANCED : sched->idle_mode;
    if (mode == RP_IDLE_LOW_LATENCY)
        return search_for_long(wait, condition);
    /* Under a backlog, the pool would fill and the submitters stand still during every nap. */
    if (mode == RP_IDLE_LOW_CPU && !rp_arrivals_is_flooded(&sched->arrivals))
        return nap(wait, condition);
    return rp_idle_search(idle, backoff, condition);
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
    struct wait wait = {.runner = runner, .maintains_at = maintenance_duty(runner)};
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
    bool looks_again = wait_briefly(&wait, idle, backoff, &condition);
    own->has_new_help = false;
    if (looks_again || unblock(runner))
        return;
    int64_t deadline = deadline_of(&wait);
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

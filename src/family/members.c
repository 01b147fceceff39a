#include "family/members.h"

#include "family/timetable.h"
#include "family/wake.h"
#include "lane/bound.h"
#include "lane/life.h"

static size_t members_used(const struct sched *sched)
{
    return load_acquire(&sched->members_used); /* Handshake P, with enrol(). */
}

/* A member is not freed while there is a visitor, who counts itself before it reads the table. */
static void end_visit(struct sched *sched)
{
    tsan_release(&sched->visitors);
    fetch_sub(&sched->visitors, 1);
}

void rp_family_visit_all(struct sched *sched, void (*visit)(struct member *member, void *arg), void *arg)
{
    fetch_add(&sched->visitors, 1);
    for (size_t i = 0; i < members_used(sched); i++) {
        struct member *member = member_numbered(sched, i);
        if (member) {
            tsan_acquire(member);
            visit(member, arg);
        }
    }
    end_visit(sched);
}

void rp_family_visit(struct member *member, void (*visit)(struct member *member, void *arg), void *arg)
{
    struct sched *sched = member->sched;
    if (member_is_root(member)) {
        rp_family_visit_all(sched, visit, arg);
        return;
    }
    fetch_add(&sched->visitors, 1);
    visit(member, arg);
    end_visit(sched);
}

struct member *rp_family_enter_next(struct member *member, unsigned from, struct lane_thread **thread)
{
    struct sched *sched = member->sched;
    struct member *next = from <= member->number ? member : NULL;
    fetch_add(&sched->visitors, 1);
    for (size_t i = from; !next && member_is_root(member) && i < members_used(sched); i++)
        next = member_numbered(sched, i);
    if (next) {
        tsan_acquire(next);
        *thread = lane_enter(&next->lane);
    }
    end_visit(sched);
    return next;
}

static void note_finished(struct member *member)
{
    struct sched *sched = member->sched;
    bool is_draining = lane_is_sealed(&member->lane) && !load_relaxed(&member->drained);
    if ((lane_flags(&member->lane) & LANE_CLOSED) && !load_relaxed(&member->drained) &&
        member_is_root(member))
        rp_wake_for_closing(sched, member);
    if (!(is_draining || eventcount_has_waiters(&member->watchers) || (sched_state(sched) & STATE_DRAINED)) ||
        !rp_lane_is_idle_at(&member->lane, lane_finished(&member->lane)))
        return;
    if (is_draining && rp_lane_end(&member->lane) && set_bit_first(&member->drained, 1) &&
        fetch_sub(&sched->undrained, 1) == 1) {
        set_bits(&sched->state, STATE_DRAINED);
        rp_wake_everyone(sched);
    }
    rp_eventcount_notify(&member->watchers);
    if (sched_state(sched) & STATE_DRAINED)
        rp_eventcount_notify(&sched->watchers);
}

void rp_family_notify(struct member *member, unsigned events)
{
    if (events & EVENT_RUNNABLE)
        rp_wake_for_job(member);
    if (events & EVENT_RESUMED)
        rp_wake_for_resumed(member);
    if (events & EVENT_CANCELLED)
        rp_timetable_note_cancel(member);
    if (events & EVENT_MAINTENANCE)
        rp_timetable_add(member);
    if (events & EVENT_FINISHED)
        note_finished(member);
}

static void close_one(struct member *member, void *follow_ups)
{
    if (rp_lane_close(&member->lane, *(const uint64_t *)follow_ups) &
        EVENT_MAINTENANCE) /* Scheduling it would take a lock. */
        rp_timetable_ask_rescan(member->sched);
    note_finished(member);
}

void rp_family_drain(struct member *member)
{
    rp_family_visit(member, close_one,
                    &(uint64_t){member_is_root(member) ? LANE_DRAINS_FAMILY : LANE_DRAINS_ITSELF});
}

void rp_family_close(struct member *member)
{
    rp_family_visit(member, close_one, &(uint64_t){LANE_SEALED});
}

static void abandon_one(struct member *member, void *arg)
{
    (void)arg;
    rp_family_notify(member, rp_lane_abandon(&member->lane));
}

void rp_family_abandon(struct member *member, bool cancels)
{
    /* In this order, a worker whose job gives up does not go on to start the next. */
    rp_family_visit(member, abandon_one, NULL);
    if (!cancels)
        return;
    rp_token_cancel(member->token);
    exchange(&member->halted, 1);
}

static void hand_over_one(struct member *member, void *arg)
{
    (void)arg;
    if (rp_lane_waiting(&member->lane) > 0 || lane_has_cancelled(&member->lane))
        rp_timetable_add(member);
}

void rp_family_hand_over(struct member *member)
{
    rp_family_visit(member, hand_over_one, NULL);
}

void rp_family_halt(void *member)
{
    rp_family_abandon(member, true);
    rp_family_hand_over(member);
}

void rp_family_heed_token(struct member *member)
{
    if ((token_status(member->config.token) != RP_OK || token_status(member->token) != RP_OK) &&
        !member_has_halted(member))
        rp_family_halt(member);
}

struct census {
    bool is_idle, counts_outstanding;
    uint64_t finished;
};

static void count_one(struct member *member, void *arg)
{
    struct census *census = arg;
    if (!census->is_idle)
        return;
    uint64_t finished = lane_finished(&member->lane); /* A later reading could be lowered by a pin. */
    census->is_idle = !(census->counts_outstanding && lane_has_outstanding(&member->lane)) &&
                      rp_lane_is_idle_at(&member->lane, finished);
    census->finished += finished;
    /* A frozen submitter's ticket counts until a worker abandons it, and that submitter has woken nobody. */
    if (!census->is_idle && lane_has_work(&member->lane))
        rp_wake_for_job(member);
    /* Cancelled jobs may have been left to gather. */
    if (!census->is_idle && lane_has_cancelled(&member->lane))
        rp_timetable_add(member);
}

static bool is_idle(struct member *member, bool counts_outstanding)
{
    /* Jobs may pass from one member to another during a count, but not during two that agree. If they do not,
     * a job has ended since the caller registered, or a member has left. */
    for (;;) {
        struct census first = {true, counts_outstanding, 0}, second = first;
        rp_family_visit(member, count_one, &first);
        if (!first.is_idle || members_used(member->sched) == 1 || !member_is_root(member))
            return first.is_idle;
        rp_family_visit(member, count_one, &second);
        if (!second.is_idle || second.finished == first.finished)
            return second.is_idle;
    }
}

bool rp_family_may_be_sealed(struct member *member)
{
    return is_idle(member, true);
}

/* A wait for one member's own jobs. */
struct idle_wait {
    struct member *member;
    bool counts_outstanding;
    struct lane_thread *thread; /* a call in flight there, which keeps it alive */
};

static bool member_is_idle(void *arg)
{
    const struct idle_wait *wait = arg;
    struct census census = {true, wait->counts_outstanding, 0};
    count_one(wait->member, &census);
    return census.is_idle;
}

/* Enters the first busy member whose number is at least `from`, if there is one. */
static bool enter_busy(struct sched *sched, size_t from, struct idle_wait *wait)
{
    wait->thread = NULL;
    fetch_add(&sched->visitors, 1);
    for (size_t i = from; !wait->thread && i < members_used(sched); i++) {
        if (!(wait->member = member_numbered(sched, i)))
            continue;
        tsan_acquire(wait->member);
        if (!member_is_idle(wait))
            wait->thread = lane_enter(&wait->member->lane);
    }
    end_visit(sched);
    return wait->thread != NULL;
}

/* It sleeps on one busy member at a time, so no other's jobs wake it. */
static bool await_idle(struct member *member, bool counts_outstanding, int64_t deadline)
{
    struct idle_wait wait = {member, counts_outstanding, NULL};
    if (!member_is_root(member))
        return rp_eventcount_await(&member->watchers, member_is_idle, &wait, deadline);
    while (!is_idle(member, counts_outstanding)) {
        if (has_passed(deadline))
            return false;
        for (size_t from = 0; enter_busy(member->sched, from, &wait);) {
            bool is_over = rp_eventcount_await(&wait.member->watchers, member_is_idle, &wait, deadline);
            from = wait.member->number + 1;
            lane_leave(wait.thread);
            if (!is_over)
                return false;
        }
    }
    return true;
}

bool rp_family_await_idle(struct member *member, int64_t deadline)
{
    return await_idle(member, false, deadline);
}

bool rp_family_await_sealable(struct member *member, int64_t deadline)
{
    return await_idle(member, true, deadline);
}

/* Whether every worker_exit has returned. */
static bool workers_have_gone(struct sched *sched)
{
    if (load_acquire(&sched->workers.alive) != 0) /* Handshake P, with a worker that leaves. */
        return false;
    tsan_acquire(&sched->workers.alive);
    return true;
}

bool rp_family_has_ended(void *arg)
{
    struct member *member = arg;
    struct sched *sched = member->sched;
    if (!is_idle(member, false))
        return false;
    if (!member_is_root(member))
        return load_acquire(&member->drained); /* Handshake P, with note_finished(). */
    return (sched_state(sched) & STATE_DRAINED) && workers_have_gone(sched);
}

bool rp_family_await_end(struct member *member, int64_t deadline)
{
    struct eventcount *watchers = member_is_root(member) ? &member->sched->watchers : &member->watchers;
    return rp_family_await_idle(member, deadline) &&
           rp_eventcount_await(watchers, rp_family_has_ended, member, deadline);
}

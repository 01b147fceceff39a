#include "sched/slice.h"

#include "family/polls.h"
#include "family/wake.h"
#include "sched/share.h"

enum {
    SLICE_NS = 50000,  /* among rivals; a hundred times what it costs to choose again */
    CALLERS_APART = 16 /* statuses from which callers begin their search, so that few try the same one */
};

static void claim_status(struct runner *runner)
{
    struct sched *sched = runner->sched;
    if (runner->status)
        return;
    size_t from = runner->scope ? load_relaxed(&sched->workers.alive) + thread_index_peek() % CALLERS_APART
                                : (size_t)runner->ctx.worker;
    runner->ctx.published = runner->status = rp_status_claim(&sched->statuses, from, runner->ctx.worker);
    runner->first_sequence = load_relaxed(&runner->status->sequence);
    runner->helper.deque_hint = runner->ctx.deque_hint =
        (unsigned)rp_table_index_of(&sched->statuses.table, runner->status);
}

/* Opens a slice in the member, or closes it for NULL. The exchange is handshake P twice over: a pause sees
 * the slice or the slice sees the pause, and a waiting pause is seen when the slice ends. */
static void engage(struct runner *runner, struct member *member)
{
    struct slice *slice = &runner->slice;
    if (member)
        rp_runner_visit(runner, member);
    if (slice->is_open)
        tsan_release(&runner->sched->pausers);
    if (slice->is_open || member)
        exchange(&runner->status->engaged, (uintptr_t)member);
    *slice = (struct slice){.is_open = member != NULL, .ends_at = NEVER};
}

/* Whether a pause may be waiting for the runner's slice, or for the one that it has just closed. */
static bool is_awaited_by_pause(const struct runner *runner)
{
    /* The acquire is handshake P, with rp_pause(), which has set the member's flag by then. */
    return unlikely(load_acquire(&runner->sched->pausers)) && runner->ctx.member &&
           member_is_under_pause(runner->ctx.member);
}

/* Releases the lock, under which the runner has ended a slice that `was_awaited` or not. */
static void unlock_and_notify(struct sched *sched, bool was_awaited)
{
    lock_release(&sched->lock);
    if (was_awaited)
        rp_eventcount_notify(&sched->watchers);
}

/* Needs the lock. Returns the member if that has let it back into the run queue. */
static struct member *uncount(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    struct slice *slice = &runner->slice;
    /* No job has used the token unless an attempt has begun since. */
    bool refunds = slice->has_token && runner_attempts(runner) == slice->attempts_before;
    if (!slice->is_counted)
        return NULL;
    slice->is_counted = false;
    runner_owe_wake(runner);
    return rp_share_leave(member, refunds) ? member : NULL;
}

/* Needs the lock. */
static void count(struct runner *runner, struct member *member)
{
    engage(runner, member);
    runner->slice.is_counted = true;
    runner->slice.ends_at = time_after(rp_share_enter(member), SLICE_NS);
}

/* Needs the lock. Returns when the slice's job may start, which is very soon. */
static int64_t take_token(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    if (!rate_is_set(&member->rate))
        return 0;
    runner->slice.has_token = runner->slice.is_over = true;
    runner->slice.attempts_before = runner_attempts(runner);
    return rp_share_take_token(member);
}

static void start_at(struct runner *runner, int64_t time)
{
    while (!has_passed(time))
        cpu_pause();
    monitor_note_slice(runner->sched, runner->ctx.member);
}

/* Begins a slice in the root without the lock, unless its workers are shared. */
static bool begin_unshared(struct runner *runner)
{
    struct sched *sched = runner->sched;
    if (runner->slice.is_counted || (sched_state(sched) & STATE_SHARED))
        return false;
    if (runner->ctx.member != sched->root)
        rp_runner_flush(runner); /* It may have been doing the maintenance of a child that has left. */
    if (!runner->slice.is_open)
        engage(runner, sched->root);
    uint64_t state = sched_state(sched);
    taker_set_version(&runner->taker, state);
    return !(state & STATE_SHARED);
}

/* Returns when the slice's job may start, or NEVER if there is no member to serve. */
static int64_t begin_shared(struct runner *runner)
{
    struct sched *sched = runner->sched;
    int64_t start = NEVER;
    lock_acquire(&sched->lock);
    bool was_awaited = runner->slice.is_open && is_awaited_by_pause(runner);
    struct member *requeued = uncount(runner);
    uint64_t state = rp_share_harvest(sched);
    runner_owe_wake(runner); /* Another worker may have gone to sleep in the middle of the harvest. */
    if (runner->scope && !member_is_queued(runner->scope)) /* A caller, too, may find a job unannounced. */
        requeued = runner->scope;
    struct member *member = rp_share_next(sched, runner->scope);
    if (member) {
        bool only_resumed = load_relaxed(&member->queue_state) == MEMBER_BLOCKED;
        count(runner, member);
        runner->slice.only_resumed = runner->slice.is_over = only_resumed;
        start = only_resumed ? 0 : take_token(runner);
    }
    /* Workers in lower lanes must choose again for a member that this one has let in and not filled up. */
    if (requeued && member_is_queued(requeued) && fetch_add(&sched->state, STATE_VERSION) == state)
        state += STATE_VERSION;
    taker_set_version(&runner->taker, state);
    if (!member)
        engage(runner, NULL);
    unlock_and_notify(sched, was_awaited);
    return start;
}

bool rp_slice_begin(struct runner *runner)
{
    struct sched *sched = runner->sched;
    uint64_t state = sched_state(sched);
    if (runner->slice.is_open && !runner->slice.is_over && taker_version(&runner->taker) == state)
        return true;
    /* Trying to take would pull the head's line from every worker that is searching. */
    if (!runner->slice.is_open && !runner->scope && !(state & STATE_SHARED) &&
        !lane_peek(&sched->root->lane)) {
        if (runner->ctx.member != sched->root) {
            rp_runner_flush(runner);
            rp_runner_visit(runner, sched->root);
        }
        return false;
    }
    claim_status(runner);
    int64_t start = 0;
    /* Each repeat follows a change of the scheduler's state. */
    while (!begin_unshared(runner)) {
        rp_runner_flush(runner);
        if (!runner->slice.is_open && (sched_state(sched) & STATE_SHARED) &&
            !rp_sched_may_have_job(sched, runner->scope))
            return false;
        if ((start = begin_shared(runner)) != NEVER)
            break;
        if (taker_version(&runner->taker) & STATE_SHARED)
            return false;
        start = 0;
    }
    start_at(runner, start);
    return true;
}

bool rp_slice_begin_helping(struct runner *runner, struct member *member)
{
    struct sched *sched = runner->sched;
    rp_slice_end(runner);
    claim_status(runner);
    if (!member_is_root(member) || !begin_unshared(runner)) {
        lock_acquire(&sched->lock);
        bool was_awaited = runner->slice.is_open && is_awaited_by_pause(runner);
        if (rp_share_is_held_back(member))
            engage(runner, NULL);
        else
            count(runner, member);
        taker_set_version(&runner->taker, sched_state(sched));
        unlock_and_notify(sched, was_awaited);
    }
    runner->slice.is_over = true; /* It has not been chosen for jobs. */
    if (runner->slice.is_open)
        start_at(runner, 0);
    return runner->slice.is_open;
}

bool rp_slice_begin_own(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct member *member = runner->scope;
    bool has_place = ctx_has_place(runner->ctx.outer, member);
    rp_slice_end(runner);
    claim_status(runner);
    lock_acquire(&sched->lock);
    uint64_t limit = member_limit(member);
    /* A job that it lent its place to may have it still, suspended or on another thread. Places beyond the
     * limit are harmless only if waiters have them all, as after the limit has been lowered. */
    bool may_lend = !limit || member_places(member) <= MAX(limit, runner->lenders);
    bool may_start = has_place ? may_lend && !member_is_paused(member) : !rp_share_is_held_back(member);
    int64_t start = NEVER, now = rp_sys_now(),
            resume_at = rate_is_set(&member->rate) ? rp_rate_ask(&member->rate, now) : 0;
    if (resume_at || !may_start)
        runner->deadline = resume_at ? resume_at : NO_PLACE;
    if (runner->deadline == NEVER || member_may_resume(member)) {
        if (has_place || !(sched_state(sched) & STATE_SHARED))
            engage(runner, member);
        else
            count(runner, member);
        runner->slice.only_resumed = runner->deadline != NEVER;
        start = runner->slice.only_resumed ? 0 : take_token(runner);
    }
    lock_release(&sched->lock);
    if (start != NEVER)
        start_at(runner, start);
    return start != NEVER;
}

void rp_slice_refund(struct runner *runner, uint64_t more)
{
    struct sched *sched = runner->sched;
    lock_acquire(&sched->lock);
    rp_rate_refund(&runner->ctx.member->rate, runner->slice.has_token + more);
    rp_share_review(runner->ctx.member);
    lock_release(&sched->lock);
    runner->slice.has_token = false;
    rp_wake_after_review(sched);
}

uint64_t rp_slice_take_more(struct runner *runner, uint64_t most)
{
    struct member *member = runner->ctx.member;
    lock_acquire(&runner->sched->lock);
    uint64_t taken = rate_is_set(&member->rate) ? rp_rate_take_more(&member->rate, most, rp_sys_now()) : most;
    lock_release(&runner->sched->lock);
    return taken;
}

void rp_slice_end(struct runner *runner)
{
    struct sched *sched = runner->sched;
    rp_runner_flush(runner);
    if (!runner->slice.is_open)
        return;
    /* A slice in a child changes only under the lock, or inside another slice there. So under the lock, any
     * child that a status shows is alive. */
    bool locks = runner->slice.is_counted;
    if (locks)
        lock_acquire(&sched->lock);
    if (uncount(runner))
        sched_interrupt(sched);
    engage(runner, NULL);
    if (locks)
        lock_release(&sched->lock);
    if (is_awaited_by_pause(runner))
        rp_eventcount_notify(&sched->watchers);
}

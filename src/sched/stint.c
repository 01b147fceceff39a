#include "sched/stint.h"

#include "sched/deadlock.h"
#include "sched/monitor.h"
#include "sched/share.h"
#include "sched/wake.h"
#include "sys/invariant.h"

enum {
    CALLERS_APART = 16 /* statuses from which callers begin their search, so that few try the same one */
};

void rp_runner_visit(struct runner *runner, struct member *member)
{
    if (runner->ctx.member == member)
        return;
    if (runner->ctx.member)
        rp_taker_close(&runner->taker);
    runner->ctx.member = member;
    if (member)
        rp_taker_open(&runner->taker, &member->lane, (unsigned)MAX(runner->ctx.worker, 0));
}

void rp_runner_deliver_news(struct runner *runner)
{
    unsigned news = runner->taker.news;
    runner->taker.news = 0;
    if ((news & NEWS_RUNNABLE) && !rp_lane_has_work(runner->taker.lane)) /* It has taken that job itself. */
        news &= ~(unsigned)NEWS_RUNNABLE;
    rp_sched_tell(runner->ctx.member, news);
}

static void flush(struct runner *runner)
{
    if (!runner->ctx.member)
        return;
    rp_taker_flush(&runner->taker);
    runner_deliver(runner);
    rp_lane_note_leaving(runner->taker.lane, runner->is_counted);
}

static void claim_status(struct runner *runner)
{
    struct sched *sched = runner->sched;
    size_t from = runner->scope ? load_relaxed(&sched->workers.alive) + thread_index_peek() % CALLERS_APART
                                : (size_t)runner->ctx.worker;
    runner->ctx.published = runner->status = rp_status_claim(&sched->statuses, from, runner->ctx.worker);
    runner->ctx.deque_hint = (unsigned)rp_table_index_of(&sched->statuses.table, runner->status);
}

/* The exchange is handshake P twice over: a pause sees the stint or the stint sees the pause, and a waiting
 * pause is seen when the stint ends. */
static void engage(struct runner *runner, struct member *member)
{
    if (member)
        rp_runner_visit(runner, member);
    if (runner->in_stint)
        tsan_release(&runner->sched->pausers);
    if (runner->in_stint || member)
        exchange(&runner->status->engaged, (uintptr_t)member);
    runner->in_stint = member != NULL;
}

static void tell_pausers(struct sched *sched)
{
    if (unlikely(load_relaxed(&sched->pausers))) /* Handshake P, with rp_pause(); only a wake follows. */
        rp_eventcount_notify(&sched->watchers);
}

/* Needs the lock. Returns the member if that has let it back into the run queue. */
static struct member *uncount(struct runner *runner)
{
    struct member *member = runner->ctx.member;
    if (!runner->is_counted)
        return NULL;
    runner->is_counted = runner->one_job = false;
    runner->owes_wake = true;
    return rp_share_leave(member, runner->stint_start, runner->has_token) ? member : NULL;
}

/* Needs the lock. */
static void count(struct runner *runner, struct member *member)
{
    engage(runner, member);
    runner->is_counted = true;
    runner->has_token = false;
    runner->stint_start = rp_share_enter(member);
    runner->one_job = runner->stint_start != 0;
}

/* Begins a stint in the root without the lock, unless the scheduler is governed. */
static bool begin_ungoverned(struct runner *runner)
{
    struct sched *sched = runner->sched;
    if (runner->is_counted || (sched_state(sched) & STATE_GOVERNED))
        return false;
    if (runner->ctx.member != sched->root)
        flush(runner); /* It may have been doing the chores of a child that has left. */
    if (!runner->in_stint)
        engage(runner, sched->root);
    runner->taker.seen = sched_state(sched);
    return !(runner->taker.seen & STATE_GOVERNED);
}

/* Returns when the stint's job may start, or NEVER if there is no member to serve. */
static int64_t choose_governed(struct runner *runner)
{
    struct sched *sched = runner->sched;
    int64_t start = NEVER;
    lock_acquire(&sched->lock);
    struct member *requeued = uncount(runner);
    uint64_t state = rp_share_harvest(sched);
    runner->owes_wake = true; /* Another worker may have gone to sleep in the middle of the harvest. */
    struct member *member = rp_share_next(sched, runner->scope);
    if (member) {
        count(runner, member);
        runner->has_token = rate_is_set(&member->rate);
        runner->one_job |= runner->has_token;
        start = rp_share_ration(member);
    }
    /* Workers in lower lanes must choose again for a member that this one has let in and not filled up. */
    if (requeued && member_is_queued(requeued) && fetch_add(&sched->state, STATE_VERSION) == state)
        state += STATE_VERSION;
    runner->taker.seen = state;
    if (!member)
        engage(runner, NULL);
    lock_release(&sched->lock);
    tell_pausers(sched);
    return start;
}

bool rp_stint_choose(struct runner *runner)
{
    struct sched *sched = runner->sched;
    if (!runner->status)
        claim_status(runner);
    /* Each repeat follows a change of the scheduler's state. */
    while (!begin_ungoverned(runner)) {
        flush(runner);
        if (!runner->in_stint && (sched_state(sched) & STATE_GOVERNED) && !rp_sched_may_have_job(runner))
            return false;
        int64_t start = choose_governed(runner);
        if (start == NEVER && (runner->taker.seen & STATE_GOVERNED))
            return false;
        if (start == NEVER)
            continue;
        while (!has_passed(start))
            cpu_pause();
        break;
    }
    monitor_note_stint(sched, runner->ctx.member);
    return true;
}

void rp_stint_refund(struct runner *runner)
{
    struct sched *sched = runner->sched;
    runner->has_token = false;
    lock_acquire(&sched->lock);
    rp_rate_refund(&runner->ctx.member->rate);
    rp_share_review(runner->ctx.member);
    lock_release(&sched->lock);
    rp_wake_after_review(sched);
}

bool rp_stint_help(struct runner *runner, struct member *member)
{
    struct sched *sched = runner->sched;
    INVARIANT(!runner->in_stint);
    if (!runner->status)
        claim_status(runner);
    if (!member_is_root(member) || !begin_ungoverned(runner)) {
        lock_acquire(&sched->lock);
        if (rp_share_is_held_back(member))
            engage(runner, NULL);
        else
            count(runner, member);
        runner->taker.seen = sched_state(sched);
        lock_release(&sched->lock);
        tell_pausers(sched);
    }
    if (runner->in_stint)
        monitor_note_stint(sched, member);
    return runner->in_stint;
}

bool rp_stint_begin_own(struct runner *runner)
{
    struct sched *sched = runner->sched;
    struct member *member = runner->scope;
    bool has_place = rp_ctx_has_place(runner->ctx.outer, member);
    rp_stint_end(runner);
    if (!runner->status)
        claim_status(runner);
    lock_acquire(&sched->lock);
    int64_t start = NEVER,
            resume_at = rate_is_set(&member->rate) ? rp_rate_ask(&member->rate, rp_sys_now()) : 0;
    if (resume_at) {
        runner->deadline = resume_at;
    } else if (has_place ? !member_is_paused(member) : !rp_share_is_held_back(member)) {
        if (has_place || !(sched_state(sched) & STATE_GOVERNED))
            engage(runner, member);
        else
            count(runner, member);
        runner->has_token = rate_is_set(&member->rate);
        start = rp_share_ration(member);
    }
    lock_release(&sched->lock);
    if (start == NEVER)
        return false;
    while (!has_passed(start))
        cpu_pause();
    monitor_note_stint(sched, member);
    return true;
}

void rp_stint_end(struct runner *runner)
{
    struct sched *sched = runner->sched;
    flush(runner);
    if (!runner->in_stint)
        return;
    /* Only a stint in the root changes without the lock, so under it any other member that is seen is alive.
     */
    bool locks = runner->is_counted;
    if (locks)
        lock_acquire(&sched->lock);
    if (uncount(runner))
        sched_interrupt(sched);
    engage(runner, NULL);
    if (locks)
        lock_release(&sched->lock);
    tell_pausers(sched);
}

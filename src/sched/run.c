#include "sched/run.h"

#include "sched/attempt.h"
#include "sched/await.h"
#include "sched/chores.h"
#include "sched/parts.h"
#include "sched/service.h"
#include "sched/stint.h"
#include "sched/wake.h"

#include <string.h>

enum {
    FILLS_IN_A_PAUSE = 64 /* jobs; a submitter adds this many in a microsecond */
};

enum work_kind {
    WORK_NONE,
    WORK_DEAD, /* a job to end without running it */
    WORK_JOB,
    WORK_PART
};

struct work {
    struct ring_item job;
    struct theft part;
};

void rp_runner_open(struct runner *runner, struct sched *sched, struct member *scope, unsigned duties)
{
    memset(runner, 0, offsetof(struct runner, ctx));
    runner->taker.version = &sched->state;
    runner->sched = sched;
    runner->scope = scope;
    runner->duties = duties;
    runner->deadline = NEVER;
    runner->stand_in.size = RECORD_STAND_IN;
    rp_ctx_open(&runner->ctx, sched, NULL);
    runner->ctx.runner = runner;
}

void rp_runner_close(struct runner *runner)
{
    if (runner->status)
        rp_status_release(runner->status);
    ctx_close(&runner->ctx);
}

static bool find_job(struct runner *runner, uint64_t state, struct ring_item *job)
{
    /* Only a worker with one lane to watch will wait, and so get past a frozen submitter later. */
    bool thorough = runner->scope || (state & STATE_GOVERNED);
    bool goes_on = runner->in_stint && !runner->one_job && runner->taker.seen == state;
    runner->has_caught_up &= goes_on && !thorough;
    if (runner->has_caught_up || (!runner->in_stint && !thorough && !lane_peek(&runner->sched->root->lane))) {
        /* Trying would take the head's line from every worker that is searching. */
        if (runner->ctx.member != runner->sched->root) {
            rp_stint_end(runner);
            rp_runner_visit(runner, runner->sched->root);
        }
        return false;
    }
    /* Each repeat follows a change of state, another thread's take, or a lane's being found empty. */
    for (; goes_on || rp_stint_choose(runner); goes_on = false) {
        thorough |= runner->is_counted; /* The scheduler may have become governed since `state` was read. */
        if (rp_lane_take(&runner->taker, thorough, job))
            return true;
        if (!runner->is_counted && runner->taker.seen == sched_state(runner->sched) &&
            !(thorough && rp_lane_has_work(runner->taker.lane)))
            break;
    }
    return false;
}

/* The order in which every thread looks for something to do. */
static enum work_kind find_work(struct runner *runner, struct work *work)
{
    uint64_t state = sched_state(runner->sched);
    unsigned duties = runner->duties;
    if (!runner->scope && unlikely(state & STATE_SPAWN))
        rp_service_answer_spawn(runner->sched);
    if (!runner->scope && unlikely(state & STATE_AWAY))
        duties |= DUTY_DEAD;

    if ((duties & DUTY_DEAD) && rp_chores_find_dead(runner, &work->job))
        return WORK_DEAD;
    if (duties & DUTY_DISCARD) {
        rp_runner_visit(runner, runner->scope);
        return rp_lane_take_any(&runner->taker, &work->job) ? WORK_DEAD : WORK_NONE;
    }
    if ((duties & DUTY_OWN) && (state & STATE_AWAY)) {
        rp_runner_visit(runner, runner->scope);
        if (rp_lane_take_dead_of_set(&runner->taker, runner->own, &work->job))
            return WORK_DEAD;
    }
    if (duties & DUTY_OWN)
        return rp_stint_begin_own(runner) && rp_lane_take_from_set(&runner->taker, runner->own, &work->job)
                   ? WORK_JOB
                   : WORK_NONE;
    if ((duties & DUTY_JOBS) && find_job(runner, state, &work->job))
        return WORK_JOB;
    /* Helping is how a caller waits, so it helps no longer than it would wait. */
    if ((duties & DUTY_PARTS) && parts_are_used(runner->sched) &&
        !(runner->scope && runner->until(runner, true)) && rp_parts_steal(runner, &work->part))
        return WORK_PART;
    return WORK_NONE;
}

/* Whether no feature of the lane concerns a plain job. */
static bool is_bare(const struct lane *lane)
{
    return !lane->shape.counts_running && !lane->shape.keeps_time && !tsan_needs_hints();
}

static bool may_run_ring(const struct runner *runner)
{
    return !runner->scope && !runner->one_job && !(runner->taker.seen & STATE_AWAY);
}

static bool has_loose_ends(const struct taker *taker)
{
    return taker->successor || taker->news;
}

/* Returns whether it was a plain job that needed nothing more. */
ALWAYS_INLINE bool run_job(struct runner *runner, bool bare, const struct ring_item *job)
{
    if (!bare || unlikely(!item_is_plain(job) || runner->taker.ledger.jobs)) {
        /* The copy lets `job` stay in registers. */
        rp_attempt_run(runner, &(struct ring_item){.fn = job->fn, .arg = job->arg, .stamp = job->stamp});
        return false;
    }
    streak_begin(runner);
    if (unlikely(!attempt_run_plain(runner, runner->status, &runner->taker.slot->counters, job)))
        return false;
    streak_end(runner);
    return true;
}

/* What run_ring() comes to after a plain job, while more follow and no other thread takes any. It is apart so
 * that what it needs stays in registers. Returns how many it took. */
static NEVER_INLINE unsigned run_streak(struct runner *runner, unsigned budget)
{
    struct taker *taker = &runner->taker;
    struct shard *shard = taker->shard;
    struct status *status = runner->status;
    struct counters *counters = &taker->slot->counters;
    struct head_place place = {taker->head.cursor, ring_ticket(&shard->ring, taker->head.cursor)};
    uint64_t end = place.ticket + budget;
    streak_begin(runner);
    for (struct ring_item job;;) {
        if (unlikely(place.ticket == end) || unlikely(!lane_take_plain(taker, shard, &place, &job))) {
            streak_end(runner);
            break;
        }
        if (unlikely(!attempt_run_plain(runner, status, counters, &job)))
            break;
    }
    taker->head.cursor = place.cursor;
    return budget - (unsigned)(end - place.ticket);
}

/* Whether a worker that has emptied this ring should go straight to its search. Other shards may have jobs,
 * and a small ring would be filled by another CPU during the pause that begins a search. */
static bool may_pause_after(const struct lane *lane, const struct shard *shard)
{
    return lane->shape.shards == 1 && !load_relaxed(&shard->attention) &&
           (ring_capacity(&shard->ring) > FILLS_IN_A_PAUSE || !spinning_helps(shard->ring.spin_rate));
}

/* What find_work() and rp_attempt_run() come to for a worker whose stint goes on, while its ring has jobs and
 * nothing else needs attention. Promise 12 is about this loop: it has no lock and no system call. */
ALWAYS_INLINE void run_ring(struct runner *runner, bool bare)
{
    struct taker *taker = &runner->taker;
    struct shard *shard = taker->shard;
    struct ring_item job;
    unsigned takes = 0, budget = taker_begin_run(taker);
    while (takes < budget) {
        if (unlikely(!lane_take_quickly(taker, shard, &taker->head, bare, UINT64_MAX, &job))) {
            runner->has_caught_up = may_pause_after(taker->lane, shard);
            break;
        }
        takes++;
        if (run_job(runner, bare, &job) && taker->head.trusted)
            takes += run_streak(runner, budget - takes);
        if (unlikely(has_loose_ends(taker)))
            break;
    }
    taker_end_run(taker, takes);
}

static NEVER_INLINE void run_bare_ring(struct runner *runner)
{
    run_ring(runner, true);
}

static void run_jobs(struct runner *runner, const struct ring_item *first)
{
    bool goes_on = may_run_ring(runner), bare = goes_on && is_bare(runner->taker.lane);
    runner->dead_streak = 0;
    /* Unlike the ring loop, find_work() also takes jobs that are to be discarded. */
    run_job(runner, bare && !(lane_flags(runner->taker.lane) & LANE_DISCARDING), first);
    runner_deliver(runner);
    /* The stint may have begun after the change of state that should have stopped this runner. */
    if (!goes_on || runner->taker.successor || runner->until(runner, false))
        return;
    if (bare)
        run_bare_ring(runner);
    else
        run_ring(runner, false);
}

/* What the next turn of run_loop() comes to when a worker's search has seen a job, and that is a plain one in
 * the ring that it last took from. The general way would make a lone job's wait a third longer. `until` was
 * false just before the search, and only a change of state makes a worker's true. */
static void resume_ring(struct runner *runner)
{
    struct taker *taker = &runner->taker;
    struct ring_item job;
    if (!is_bare(&runner->sched->root->lane) || !stint_resume(runner) ||
        !lane_take_quickly(taker, taker->shard, &taker->head, true, UINT64_MAX, &job))
        return;
    runner_prepare_to_work(runner);
    if (run_job(runner, true, &job) || !has_loose_ends(taker))
        run_bare_ring(runner);
}

/* Apart from the setjmp, which would keep its variables out of registers. */
static NEVER_INLINE void run_loop(struct runner *runner)
{
    while (!runner->until(runner, false)) {
        struct work work;
        enum work_kind kind = find_work(runner, &work);
        if (kind == WORK_NONE) {
            if (runner->until(runner, true))
                return;
            runner_note_seeking(runner, true);
            bool has_seen_work = rp_await_work(runner);
            runner->has_caught_up = false;
            if (has_seen_work)
                resume_ring(runner);
        } else {
            runner->has_caught_up = false;
            runner_prepare_to_work(runner);
            if (kind == WORK_PART)
                rp_parts_help(runner, &work.part);
            else if (kind == WORK_DEAD)
                rp_attempt_drop(runner, &work.job);
            else
                run_jobs(runner, &work.job);
        }
        if (runner->taker.unflushed >= MOST_UNFLUSHED)
            rp_taker_flush(&runner->taker);
        runner_deliver(runner);
    }
}

void rp_run_until(struct runner *runner, until_fn until)
{
    runner->until = until;
    if (setjmp(runner->ctx.on_panic))
        rp_attempt_returned(runner, RP_EPANIC);
    run_loop(runner);
    rp_stint_end(runner);
    wake_pass_on(runner);
    rp_runner_visit(runner, NULL);
}

bool rp_runner_is_needed(struct runner *runner)
{
    const struct member *member = runner->ctx.member;
    if (!parts_may_be_helped(runner->sched, member->number) && rp_lane_has_work(&member->lane))
        return true; /* It has a place, within a child's limit, that a job is waiting for. */
    return runner->taker.seen != sched_state(runner->sched) || runner->until(runner, false) ||
           has_passed(runner->deadline) || rp_sched_may_have_job(runner);
}

#include "blocking/deadlock.h"

#include "blocking/judge.h"
#include "lane/bound.h"
#include "lane/joining.h"
#include "sched/runner.h"
#include "sched/share.h"

enum {
    FIRST_POLL_NS = 1000000, /* polls grow rarer, by doubling, while they find nothing */
    MOST_POLL_DOUBLINGS = 5,
    REST_PER_REVIEW = 20, /* so polling takes at most a twentieth of a CPU */
    CROWD = 16 /* sleepers; beyond this a review takes long enough to leave to the poller where it can wait */
};

static bool is_in_family(rp_ctx *ctx, void *sched)
{
    return ctx->sched == sched && (ctx->runner || ctx->origin);
}

static bool note_family(rp_ctx *ctx, void *found)
{
    return (*(struct sched **)found = ctx->runner || ctx->origin ? ctx->sched : NULL) != NULL;
}

struct sched *rp_deadlock_family(struct sched *preferred)
{
    rp_ctx *ctx = ctx_innermost();
    if (!preferred || !rp_ctx_any(ctx, is_in_family, preferred)) {
        preferred = NULL;
        rp_ctx_any(ctx, note_family, &preferred);
    }
    return preferred;
}

/* Reviews. These need the lock. */

static void assume_all_stuck(struct review *review)
{
    EACH_SLEEPER (blocked, review->sched)
        blocked->is_stuck = load_relaxed(&blocked->verdict) <= VERDICT_POLL;
    rp_held_gather(review);
}

/* Leaves `is_stuck` set for the sleepers that are deadlocked. */
static void find_stuck(struct review *review)
{
    assume_all_stuck(review);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        EACH_SLEEPER (blocked, review->sched) {
            if (!blocked->is_stuck || !rp_judge_could_return(review, blocked))
                continue;
            blocked->is_stuck = false;
            has_changed = true;
            if (!has_free_worker(review)) /* That may have freed one, which spares the others their survey. */
                rp_held_gather(review);
        }
        if (has_changed)
            rp_held_gather(review);
    }
}

static bool is_stuck(struct blocked *blocked, bool if_it_lets_go)
{
    find_stuck(&(struct review){blocked->sched, .holds_nothing = if_it_lets_go ? blocked : NULL});
    return blocked->is_stuck;
}

/* Failing one call frees the others. It is the newest that is stuck by its own doing, and if possible not a
 * wait for a cancelled group, which has nothing left to try. */
static struct blocked *choose_victim(struct sched *sched)
{
    struct blocked *victim = NULL;
    int best = -1;
    for (struct link *link = sched->blocked.previous; link != &sched->blocked && best < 3;
         link = link->previous) {
        struct blocked *blocked = container_of(link, struct blocked, link);
        if (!blocked->is_asleep || !is_stuck(blocked, false))
            continue;
        int rank = 2 * !is_stuck(blocked, true) + !waits_for_cancelled(blocked);
        victim = rank > best ? blocked : victim;
        best = MAX(best, rank);
    }
    return victim;
}

/* Returns whether it told the waiter to run its own jobs. */
static bool offer_own_jobs(const struct review *review, struct blocked *blocked,
                           const struct blocked *reviewer)
{
    if (!blocked->set || !blocked->is_stuck)
        return false;
    enum verdict offer = rp_judge_own_jobs(review, blocked);
    if (offer)
        rp_sleepers_give_verdict(blocked, offer, reviewer);
    return offer != VERDICT_NONE;
}

/* A lowered limit must not be why a submit or a pause fails. Nor can it be lifted while the service thread
 * sleeps here. */
static void offer_withheld_room(const struct review *review, struct blocked *blocked,
                                const struct blocked *reviewer)
{
    struct member *target = blocked->target;
    if (!blocked->is_stuck || blocked->set || blocked->key || target->sched != review->sched ||
        !lane_withholds_room(&target->lane))
        return;
    if (!has_free_taker(review, target) || review->holds_service ||
        (member_is_paused(target) && load_relaxed(&review->sched->pausers)))
        rp_sleepers_give_verdict(blocked, VERDICT_PASS_LIMIT, reviewer);
}

/* A key gets room in silence when its holder is cancelled, and no thread may be left to end that job. */
static void offer_key_room(struct blocked *blocked, const struct blocked *reviewer)
{
    if (blocked->key && !blocked_has_verdict(blocked) &&
        rp_keys_ask(&blocked->target->lane, blocked->key) != KEY_IS_FULL)
        rp_sleepers_give_verdict(blocked, VERDICT_RETRY, reviewer);
}

/* Returns whether a verdict could come with no further event. `reviewer` is the calling thread, or NULL. */
static bool review_all(struct sched *sched, struct blocked *reviewer)
{
    struct review review = {.sched = sched};
    assume_all_stuck(&review);
    EACH_SLEEPER (blocked, sched) {
        offer_withheld_room(&review, blocked, reviewer);
        offer_key_room(blocked, reviewer);
    }
    /* Whoever runs its own jobs reviews again after each, so one that is awake already will do. */
    bool has_stuck = false, has_offered = reviewer && offer_own_jobs(&review, reviewer, reviewer);
    EACH_SLEEPER (blocked, sched)
        has_offered = has_offered || (blocked != reviewer && offer_own_jobs(&review, blocked, reviewer));
    if (has_offered)
        return review.must_poll;
    review.must_poll |= !has_free_worker(&review);
    find_stuck(&review);
    EACH_SLEEPER (blocked, sched)
        has_stuck |= blocked->is_stuck;
    struct blocked *victim = has_stuck ? choose_victim(sched) : NULL;
    if (victim)
        rp_sleepers_give_verdict(victim, VERDICT_DEADLOCKED, reviewer);
    return review.must_poll || has_stuck;
}

static bool is_service_of(rp_ctx *ctx, void *sched)
{
    return ctx->sched == sched && ctx->runner && (ctx->runner->duties & DUTY_SERVICE);
}

/* A worker that blocks in worker_init is no longer on its way to a job. */
static bool stop_seeking(rp_ctx *ctx, void *sched)
{
    if (ctx->runner && ctx->sched == sched)
        runner_note_seeking(ctx->runner, false);
    return false;
}

/* Reviews count on growth, which is the service thread's to do. So are the timers, which may hold the room; a
 * new worker takes them over. Returns whether the calling thread is that one. */
static bool grow_if_service(struct blocked *blocked)
{
    struct sched *sched = blocked->sched;
    if (!sched->max_workers || !rp_ctx_any(blocked->ctx, is_service_of, sched))
        return false;
    if (blocked->sleeps > 0 && workers_seeking(sched) == 0 &&
        (rp_share_backlog(sched, false) > 0 || has_passed(load_time(&sched->next_due))))
        rp_workers_grow(sched, 1);
    return true;
}

static bool is_worth_a_review(const struct blocked *blocked)
{
    const struct sched *sched = blocked->sched;
    uint64_t count = load_relaxed(&sched->blocked_count);
    const struct member *member = blocked->ctx->member;
    return count <= CROWD || sched->poller == blocked ||
           (blocked->set && (count >= workers_allowed(sched) || (member && member_limit(member))));
}

/* Whether the context's slice is one that a pause of this member, or of any for NULL, waits for. */
static bool is_awaited_by_pause(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    const struct runner *runner = ctx->runner;
    if (!runner || !runner->slice.is_open || load_relaxed(&runner->status->excused))
        return false;
    return member ? runner->sched == member->sched && (member_is_root(member) || ctx->member == member)
                  : member_is_under_pause(ctx->member);
}

/* The last sleeper that is in such a slice, or NULL. */
static struct blocked *find_awaited(struct sched *sched, struct member *member, bool only_stuck)
{
    struct blocked *found = NULL;
    EACH_SLEEPER (blocked, sched)
        if ((blocked->is_stuck || !only_stuck) && rp_ctx_any(blocked->ctx, is_awaited_by_pause, member))
            found = blocked;
    return found;
}

int64_t rp_deadlock_begin_sleep(struct blocked *blocked)
{
    struct sched *sched = blocked->sched;
    rp_ctx_any(blocked->ctx, stop_seeking, sched);
    bool polls = grow_if_service(blocked);
    /* If the service thread could not be started, no other thread may be left to try again. */
    if (sched_state(sched) & STATE_AWAY)
        sched->service.start(sched);
    int64_t start = rp_sys_now();
    lock_acquire(&sched->blocked_lock);
    if (!blocked->is_listed) {
        list_append(&sched->blocked, &blocked->link);
        fetch_add(&sched->blocked_count, 1);
    }
    blocked->is_listed = blocked->is_asleep = true;
    bool must_poll = !is_worth_a_review(blocked) || review_all(sched, blocked);
    /* Handshake P, with rp_pause(). Room that a pause sees may go to another submitter, who tells nobody. */
    bool has_pausers = load_acquire(&sched->pausers) && find_awaited(sched, NULL, false);
    if (!sched->poller || sched->poller == blocked)
        sched->poller = must_poll || has_pausers ? blocked : NULL;
    polls |= sched->poller == blocked;
    lock_release(&sched->blocked_lock);
    if (has_pausers)
        rp_eventcount_notify(&sched->watchers);

    int64_t now = rp_sys_now(), rest = (int64_t)FIRST_POLL_NS << MIN(blocked->sleeps, MOST_POLL_DOUBLINGS);
    blocked->sleeps++;
    int64_t until = polls ? now + MAX(rest, MIN((now - start) * REST_PER_REVIEW, NS_PER_S)) : NEVER;
    return blocked->rests_until > start ? MIN(until, blocked->rests_until) : until;
}

enum verdict rp_deadlock_end_sleep(struct blocked *blocked)
{
    lock_acquire(&blocked->sched->blocked_lock);
    blocked->is_asleep = false;
    enum verdict verdict = (enum verdict)exchange(&blocked->verdict, VERDICT_NONE);
    lock_release(&blocked->sched->blocked_lock);
    return verdict;
}

bool rp_deadlock_blocks_pause(struct member *member)
{
    struct sched *sched = member->sched;
    lock_acquire(&sched->blocked_lock);
    find_stuck(&(struct review){sched, .pauses_last = true});
    struct blocked *suspect = find_awaited(sched, member, true);
    /* One that is stuck with no pause is about to fail by itself. */
    bool blocks = suspect && !is_stuck(suspect, false);
    lock_release(&sched->blocked_lock);
    return blocks;
}

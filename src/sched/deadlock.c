#include "sched/deadlock.h"

#include "lane/ready.h"
#include "sched/family.h"
#include "sched/run.h"
#include "sched/service.h"
#include "sched/share.h"
#include "sched/workers.h"

enum {
    FIRST_POLL_NS = 1000000, /* polls grow rarer, by doubling, while they find nothing */
    MOST_POLL_DOUBLINGS = 5,
    REST_PER_REVIEW = 20, /* so polling takes at most a twentieth of a CPU */
    CROWD = 16 /* sleepers; beyond this a review takes long enough to leave to the poller where it can wait */
};

#define EACH_SLEEPER(blocked_, sched)                                                 \
    LIST_EACH (link_, &(sched)->blocked)                                              \
        for (struct blocked * (blocked_) = container_of(link_, struct blocked, link); \
             (blocked_) && (blocked_)->is_asleep; (blocked_) = NULL)

/* One pass over the sleepers, and what those that are assumed stuck hold between them. */
struct review {
    struct sched *sched;
    bool pauses_last;                    /* it assumes that no paused pool takes another job */
    const struct blocked *holds_nothing; /* it assumes that this one has let go of all it holds */
    bool must_poll;
    struct runner *runners;
    uint64_t workers, callers;
    bool holds_places;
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

/* What is held */

static struct key *key_held_by(const struct runner *runner)
{
    return runner->ctx.record->options & JOB_KEYED ? runner->ctx.record->key : NULL;
}

static bool hold(rp_ctx *ctx, void *arg)
{
    struct review *review = arg;
    struct sched *sched = review->sched;
    struct runner *runner = ctx->runner;
    if (!runner || runner->sched != sched || runner->blocked_mark == sched->blocked_mark)
        return false;
    runner->blocked_mark = sched->blocked_mark;
    runner->next_held = review->runners;
    review->runners = runner;
    review->workers += runner->counted_in == &sched->workers.serving;
    review->callers += runner->counted_in == &sched->callers;
    if (runner->is_counted && member_limit(ctx->member)) {
        struct member *member = ctx->member;
        member->places_held = member->blocked_mark == sched->blocked_mark ? member->places_held + 1 : 1;
        member->blocked_mark = sched->blocked_mark;
        review->holds_places = review->must_poll = true;
    }
    review->must_poll |= (ctx->record->options & (JOB_KEYED | JOB_ORDERED)) || runner->taker.holds_room;
    return false;
}

static bool has_free_worker(const struct review *review)
{
    return workers_allowed(review->sched) > review->workers;
}

static void gather(struct review *review)
{
    review->sched->blocked_mark++;
    review->runners = NULL;
    review->workers = review->callers = 0;
    review->holds_places = false;
    EACH_SLEEPER (blocked, review->sched)
        if (blocked->is_stuck && blocked != review->holds_nothing)
            rp_ctx_any(blocked->ctx, hold, review);
}

static bool has_free_place(const struct review *review, const struct member *member)
{
    return member->blocked_mark != review->sched->blocked_mark ||
           member->places_held < member_limit(member) || !member_limit(member);
}

static bool is_paused_for_good(const struct review *review, const struct member *member)
{
    return review->pauses_last && member_is_paused(member);
}

/* Whether a thread that is not held could start one of the member's jobs. */
static bool has_free_taker(const struct review *review, const struct member *member)
{
    /* The acquire is handshake P, with a caller that leaves. */
    bool has_caller = member_is_root(member) && load_acquire(&review->sched->callers) > review->callers;
    return (has_free_worker(review) || has_caller) && has_free_place(review, member) &&
           !is_paused_for_good(review, member);
}

/* Whether the runners from `first` on hold every place of the key. For one key, that is true of one runner.
 */
static bool completes_key(const struct runner *first, const struct key *key, unsigned limit)
{
    unsigned holders = 0;
    for (const struct runner *runner = first; runner && holders < limit; runner = runner->next_held)
        holders += key_held_by(runner) == key;
    return holders == limit;
}

/* How many jobs cannot end while this runner is held: of the set, or else of those that have room. */
static uint64_t jobs_tied_up(const struct runner *runner, const struct job_set *set)
{
    struct lane *lane = runner->taker.lane;
    const struct record *record = runner->ctx.record;
    struct key *key = key_held_by(runner);
    bool is_wanted = !set || job_set_has(set, record);
    uint64_t count = !set ? runner->taker.holds_room : is_wanted ? 1 + runner->taker.ledger.jobs : 0;
    if (key && completes_key(runner, key, lane->shape.key_limit))
        count += rp_keys_count_behind(lane, key, set);
    if (is_wanted && (record->options & JOB_ORDERED) && rp_lane_has_turn(record))
        count += load_relaxed(&record->group->parked);
    return count;
}

/* Submits */

static bool could_get_room(const struct review *review, const struct blocked *blocked)
{
    struct member *target = blocked->target;
    struct lane *lane = &target->lane;
    if (target->sched != review->sched ||
        (blocked->key ? rp_keys_ask(lane, blocked->key, NULL) != KEY_IS_FULL : rp_lane_level(lane).free > 0))
        return true;
    if (!has_free_taker(review, target))
        return false;
    if (blocked->key)
        return !completes_key(review->runners, blocked->key->awaited, lane->shape.key_limit);
    uint64_t room = 0;
    for (const struct runner *runner = review->runners; runner; runner = runner->next_held)
        room += runner->ctx.member == target ? jobs_tied_up(runner, NULL) : 0;
    return room < lane_capacity(lane);
}

/* Waits */

bool rp_ctx_has_place(const rp_ctx *ctx, const struct member *member)
{
    while (ctx && !(ctx->member == member && ctx->runner && ctx->runner->is_counted))
        ctx = ctx->outer;
    return ctx != NULL;
}

/* Whether the waiter is a worker, outside any split. A bare rp_pool_call makes no difference. */
static bool is_whole_worker(const struct blocked *blocked)
{
    const rp_ctx *ctx = blocked->ctx;
    while (!ctx_ties_pool(ctx))
        ctx = ctx->outer;
    return ctx->worker != NO_WORKER && ctx->runner && ctx->member && !ctx->deque;
}

/* Whether it is, and could start one of the member's jobs. */
static bool may_run_own(const struct review *review, const struct blocked *blocked,
                        const struct member *member)
{
    return is_whole_worker(blocked) &&
           (has_free_place(review, member) || rp_ctx_has_place(blocked->ctx, member)) &&
           !is_paused_for_good(review, member);
}

/* A look through the members that no free thread could serve, for one waiter's jobs. */
struct search {
    const struct review *review;
    const struct blocked *blocked;
    uint64_t stuck;   /* jobs that need a thread which they will not get */
    bool can_run_own; /* now, or after a pause */
    bool can_run_now;
    unsigned run_in;
};

/* While the service thread is away and no worker is free, nobody else fires timers or ends dead jobs. The
 * member's chore stays due, so the news of it can be dropped. Returns whether the waiter must end a job. */
static bool stand_in_for_service(const struct search *search, struct member *member)
{
    struct lane *lane = &member->lane;
    if (!(sched_state(member->sched) & STATE_AWAY) || has_free_worker(search->review))
        return false;
    struct lane_slot *slot = lane_enter(lane);
    rp_sched_tell(member, rp_lane_tend(lane, slot, true) & ~(unsigned)NEWS_CHORE);
    lane_leave(slot);
    return is_whole_worker(search->blocked) && rp_dead_has(lane, search->blocked->set);
}

static void search_member(struct member *member, void *arg)
{
    struct search *search = arg;
    struct lane *lane = &member->lane;
    if (!search->can_run_now && stand_in_for_service(search, member)) {
        search->can_run_own = search->can_run_now = true;
        search->run_in = member->number;
    }
    if (search->can_run_now || has_free_taker(search->review, member) || !rp_lane_has_work(lane))
        return;
    bool may_run = may_run_own(search->review, search->blocked, member);
    size_t runnable, most = may_run ? 1 : SIZE_MAX;
    struct lane_slot *slot = lane_enter(lane);
    rp_sched_tell(member, rp_reaper_find(lane, slot, search->blocked->set, most, NULL, &runnable) &
                              ~(unsigned)NEWS_CHORE);
    lane_leave(slot);
    if (runnable > 0 && may_run) {
        search->can_run_own = true;
        search->can_run_now = !member_is_paused(member);
        search->run_in = member->number;
    } else {
        search->stuck += runnable + rp_keys_count_stalled(lane, search->blocked->set);
    }
}

static struct search search_family(const struct review *review, const struct blocked *blocked)
{
    struct search search = {.review = review, .blocked = blocked};
    if (!has_free_worker(review) || review->holds_places || review->pauses_last)
        rp_family_visit_all(review->sched, search_member, &search);
    return search;
}

static bool is_cancelled(const struct blocked *blocked)
{
    return blocked->set && rp_token_status(group_token(blocked->set->group)) != RP_OK;
}

/* The jobs of a cancelled group are about to end if they can, and its owner may need to outlast those. */
static bool could_finish(struct review *review, const struct blocked *blocked)
{
    struct search search = search_family(review, blocked);
    for (const struct runner *runner = review->runners; runner; runner = runner->next_held)
        search.stuck += runner->ctx.member ? jobs_tied_up(runner, blocked->set) : 0;
    review->must_poll |= search.stuck > 0;
    return search.can_run_own || search.stuck == 0 ||
           (is_cancelled(blocked) && search.stuck < rp_inflight_count(&blocked->set->group->unfinished));
}

/* Reviews. These need the lock. */

static void assume_all_stuck(struct review *review)
{
    EACH_SLEEPER (blocked, review->sched)
        blocked->is_stuck = load_relaxed(&blocked->verdict) <= VERDICT_POLL;
    gather(review);
}

/* Leaves `is_stuck` set for the sleepers that are deadlocked. */
static void find_stuck(struct review *review)
{
    assume_all_stuck(review);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        EACH_SLEEPER (blocked, review->sched) {
            if (!blocked->is_stuck ||
                !(blocked->set ? could_finish(review, blocked) : could_get_room(review, blocked)))
                continue;
            blocked->is_stuck = false;
            has_changed = true;
            if (!has_free_worker(review)) /* That may have freed one, which spares the others their search. */
                gather(review);
        }
        if (has_changed)
            gather(review);
    }
}

static bool is_stuck(struct blocked *blocked, bool pauses_last, bool if_it_lets_go)
{
    find_stuck(
        &(struct review){blocked->sched, pauses_last, .holds_nothing = if_it_lets_go ? blocked : NULL});
    return blocked->is_stuck;
}

static void give_verdict(struct blocked *blocked, enum verdict verdict, const struct blocked *reviewer)
{
    exchange(&blocked->verdict, verdict);
    if (blocked != reviewer)
        blocked->wake(blocked->wake_arg);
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
        if (!blocked->is_asleep || !is_stuck(blocked, false, false))
            continue;
        int rank = 2 * !is_stuck(blocked, false, true) + !is_cancelled(blocked);
        victim = rank > best ? blocked : victim;
        best = MAX(best, rank);
    }
    return victim;
}

/* Returns whether it told the waiter to run its own jobs. */
static bool offer_own_jobs(const struct review *review, struct blocked *blocked,
                           const struct blocked *reviewer)
{
    if (!blocked->set || !blocked->is_stuck || !has_passed(blocked->rests_until))
        return false;
    struct search search = search_family(review, blocked);
    blocked->run_in = search.run_in;
    if (search.can_run_now)
        give_verdict(blocked, VERDICT_RUN_OWN, reviewer);
    return search.can_run_now;
}

/* Returns whether a verdict could come with no further news. `reviewer` is the calling thread, or NULL. */
static bool review_all(struct sched *sched, struct blocked *reviewer)
{
    struct review review = {.sched = sched};
    assume_all_stuck(&review);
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
        give_verdict(victim, VERDICT_DEADLOCKED, reviewer);
    return review.must_poll || has_stuck;
}

static void appoint_poller(struct sched *sched)
{
    /* The newest will probably stay longest. */
    for (struct link *link = sched->blocked.previous; !sched->poller && link != &sched->blocked;
         link = link->previous) {
        struct blocked *blocked = container_of(link, struct blocked, link);
        sched->poller = blocked;
        if (blocked->is_asleep && !load_relaxed(&blocked->verdict))
            give_verdict(blocked, VERDICT_POLL, NULL);
    }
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
        (rp_share_backlog(sched) > 0 || has_passed(load_time(&sched->next_chore))))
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

int64_t rp_deadlock_begin_sleep(struct blocked *blocked)
{
    struct sched *sched = blocked->sched;
    rp_ctx_any(blocked->ctx, stop_seeking, sched);
    bool polls = grow_if_service(blocked);
    if (sched_state(sched) &
        STATE_AWAY) /* If it could not be started, no other thread may be left to retry. */
        rp_service_need(sched);
    int64_t start = rp_sys_now();
    lock_acquire(&sched->blocked_lock);
    if (!blocked->is_listed) {
        list_append(&sched->blocked, &blocked->link);
        fetch_add(&sched->blocked_count, 1);
    }
    blocked->is_listed = blocked->is_asleep = true;
    /* A key gets room in silence when its holder is cancelled, so a submit that waits for that looks itself.
     */
    polls |= blocked->key != NULL;
    bool must_poll = !is_worth_a_review(blocked) || review_all(sched, blocked);
    /* Handshake P, with rp_pause(). Room that a pause sees may go to another submitter, who tells nobody. */
    bool has_pausers = load_relaxed(&sched->pausers);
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

void rp_deadlock_leave(struct blocked *blocked)
{
    struct sched *sched = blocked->sched;
    if (!blocked->is_listed)
        return;
    lock_acquire(&sched->blocked_lock);
    list_remove(&blocked->link);
    fetch_sub(&sched->blocked_count, 1);
    if (sched->poller == blocked) {
        sched->poller = NULL;
        appoint_poller(sched);
    }
    lock_release(&sched->blocked_lock);
    blocked->is_listed = false;
    blocked->sleeps = 0;
}

void rp_deadlock_recheck(struct sched *sched)
{
    if (!load_relaxed(&sched->blocked_count)) /* Handshake P, with a registration; the lock acquires. */
        return;
    lock_acquire(&sched->blocked_lock);
    sched->poller = NULL; /* The present one may sleep for long. */
    appoint_poller(sched);
    lock_release(&sched->blocked_lock);
}

static bool is_awaited_by_pause(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    const struct runner *runner = ctx->runner;
    return runner && runner->sched == member->sched && runner->in_stint &&
           (member_is_root(member) || ctx->member == member) && !load_relaxed(&runner->status->excused);
}

bool rp_deadlock_blocks_pause(struct member *member)
{
    struct sched *sched = member->sched;
    bool blocks = false;
    lock_acquire(&sched->blocked_lock);
    find_stuck(&(struct review){sched, .pauses_last = true});
    struct blocked *suspect = NULL;
    EACH_SLEEPER (blocked, sched)
        if (blocked->is_stuck && rp_ctx_any(blocked->ctx, is_awaited_by_pause, member))
            suspect = blocked;
    /* One that is stuck with no pause is about to fail by itself. */
    blocks = suspect && !is_stuck(suspect, false, false);
    lock_release(&sched->blocked_lock);
    return blocks;
}

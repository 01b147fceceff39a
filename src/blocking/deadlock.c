#include "blocking/deadlock.h"

#include "family/members.h"
#include "lane/finish.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "lane/search.h"
#include "sched/runner.h"
#include "sched/share.h"
#include "threads/workers.h"

enum {
    FIRST_POLL_NS = 1000000, /* polls grow rarer, by doubling, while they find nothing */
    MOST_POLL_DOUBLINGS = 5,
    REST_PER_REVIEW = 20,     /* so polling takes at most a twentieth of a CPU */
    MOST_MARKING_PASSES = 64, /* each follows a graph from one pool of the family into another */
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
    const struct key *last_key; /* that was asked about, or NULL; a crowd mostly waits for the same one */
    bool holds_last_key;
    uint64_t workers, callers;
    bool holds_places, holds_service;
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

static struct key *key_of(const struct record *record)
{
    return record->options & JOB_KEYED ? record->key : NULL;
}

/* Whether its current job counts against the bound. */
static bool holds_room(const struct runner *runner)
{
    return taker_holds_room(&runner->taker) || record_has_notice(runner->ctx.record);
}

static bool hold(rp_ctx *ctx, void *arg)
{
    struct review *review = arg;
    struct sched *sched = review->sched;
    struct runner *runner = ctx->runner;
    if (!runner || runner->sched != sched || runner->held.mark == sched->blocked_mark)
        return false;
    runner->held.mark = sched->blocked_mark;
    runner->held.next = review->runners;
    review->runners = runner;
    review->workers += runner->counted_in == &sched->workers.serving;
    review->holds_service |= (runner->duties & DUTY_SERVICE) != 0;
    review->callers += runner->counted_in == &sched->callers;
    unsigned places = (unsigned)runner->slice.is_counted + record_has_notice(ctx->record);
    if (places > 0 && member_limit(ctx->member)) {
        struct member *member = ctx->member;
        member->places_held =
            (member->blocked_mark == sched->blocked_mark ? member->places_held : 0) + places;
        member->blocked_mark = sched->blocked_mark;
        review->holds_places = review->must_poll = true;
    }
    EACH_JOB_OF (record, ctx)
        review->must_poll |= (record->options & (JOB_KEYED | JOB_ORDERED)) ||
                             (record_group(record) && load_relaxed(&sched->has_dependents));
    review->must_poll |= holds_room(runner);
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
    review->last_key = NULL;
    review->workers = review->callers = 0;
    review->holds_places = review->holds_service = false;
    EACH_SLEEPER (blocked, review->sched)
        if (blocked->is_stuck && blocked != review->holds_nothing)
            rp_ctx_any(blocked->ctx, hold, review);
}

static uint64_t places_held(const struct review *review, const struct member *member)
{
    return member->blocked_mark == review->sched->blocked_mark ? member->places_held : 0;
}

static bool has_free_place(const struct review *review, const struct member *member)
{
    return !member_limit(member) || places_held(review, member) < member_limit(member);
}

static bool is_paused_for_good(const struct review *review, const struct member *member)
{
    return review->pauses_last && member_is_paused(member);
}

static bool has_free_caller(const struct review *review, const struct member *member)
{
    /* The acquire is handshake P, with a caller that leaves. */
    return member_is_root(member) && load_acquire(&review->sched->callers) > review->callers;
}

/* Whether a thread that is not held could go on with one of the member's jobs, which needs no place. */
static bool has_free_thread(const struct review *review, const struct member *member)
{
    return (has_free_worker(review) || has_free_caller(review, member)) &&
           !is_paused_for_good(review, member);
}

/* Whether one could start a job. */
static bool has_free_taker(const struct review *review, const struct member *member)
{
    return has_free_thread(review, member) && has_free_place(review, member);
}

/* Whether the jobs of the runners from `runner` on hold every place of the key, counting from the job `first`
 * unless that is NULL. For one key, that is true of one job. */
static bool completes_key(const struct runner *runner, const struct record *first, const struct key *key,
                          unsigned limit)
{
    unsigned holders = 0;
    if (first && limit == 1)
        return true;
    for (; runner && holders < limit; runner = runner->held.next) {
        EACH_JOB_OF (record, &runner->ctx) {
            first = record == first ? NULL : first;
            holders += !first && key_of(record) == key;
        }
    }
    return holders == limit;
}

/* How many jobs cannot end while this runner is held: of the set, or else of those that have room. */
static uint64_t jobs_tied_up(const struct runner *runner, const struct job_set *set)
{
    struct lane *lane = &runner->ctx.member->lane;
    uint64_t count = set && job_set_has(set, runner->ctx.record) ? taker_unsettled(&runner->taker) : 0;
    EACH_JOB_OF (record, &runner->ctx) {
        bool is_wanted = !set || job_set_has(set, record);
        if (set)
            count += is_wanted;
        else
            count += record == runner->ctx.record ? holds_room(runner) : lane_shape(lane)->counts_running;
        if (key_of(record) && completes_key(runner, record, record->key, lane_shape(lane)->key_limit))
            count += rp_keys_count_behind(lane, record->key, set);
        if (is_wanted && (record->options & JOB_ORDERED) && rp_lane_has_turn(record))
            count += load_relaxed(&record->group->parked);
    }
    return count;
}

static size_t count_runnable(struct member *member, const struct job_set *set, unsigned sees, size_t most)
{
    unsigned events = 0;
    struct lane_thread *thread = lane_enter(&member->lane);
    size_t count =
        rp_search_for(&member->lane, thread, &(struct wanted){set, NULL, sees, most}, NULL, &events);
    rp_family_notify(member, events);
    lane_leave(thread);
    return count;
}

/* Which runnable jobs stay so, in a member that has no free taker. */
static unsigned stalled_in(const struct review *review, const struct member *member)
{
    return has_free_thread(review, member) ? SEES_STARTING : SEES_STARTING | SEES_RESUMED;
}

static size_t count_stuck_holders(const void *review, const struct key *key)
{
    size_t count = 0;
    for (const struct runner *runner = ((const struct review *)review)->runners; runner;
         runner = runner->held.next)
        EACH_JOB_OF (record, &runner->ctx)
            count += key_of(record) == key;
    return count;
}

/* How many jobs of the set wait for a key that such jobs hold. */
static size_t count_behind_stalled(const struct review *review, struct member *member,
                                   const struct job_set *set, bool dead_stay)
{
    struct stall stall = {!has_free_thread(review, member), dead_stay, count_stuck_holders, review};
    return rp_keys_count_stalled(&member->lane, set, stall);
}

/* Following jobs' `after` through the family, by marking groups. */
struct marking {
    struct job_set set;
    const struct review *review;
    const struct member *target; /* with `marks_all`: whose dependents of marked groups it counts, */
    const struct key *key;       /* and only those with this key, unless it is NULL */
    uint64_t count;
    bool has_marked;
};

static uint64_t new_mark(struct sched *sched)
{
    return ((uintptr_t)sched << 16) + ++sched->group_marks;
}

static void mark_in_member(struct member *member, void *arg)
{
    struct marking *marking = arg;
    if (!lane_has_dependents(&member->lane))
        return;
    if (!marking->target) {
        rp_after_mark_prerequisites(&member->lane, &marking->set, &marking->has_marked);
        return;
    }
    size_t count =
        rp_after_mark_dependents(&member->lane, marking->set.mark, marking->key, &marking->has_marked);
    marking->count = member == marking->target ? count : marking->count;
}

/* Returns whether it marked any group. */
static bool spread_mark(struct sched *sched, struct marking *marking)
{
    unsigned passes = 0;
    do {
        marking->has_marked = false;
        rp_family_visit_all(sched, mark_in_member, marking);
    } while (marking->has_marked && ++passes < MOST_MARKING_PASSES);
    return passes > 0;
}

static void mark_stalled(struct member *member, void *arg)
{
    const struct marking *marking = arg;
    if (has_free_taker(marking->review, member) || !lane_has_work(&member->lane))
        return;
    count_runnable(member, &marking->set, stalled_in(marking->review, member), SIZE_MAX);
    count_behind_stalled(marking->review, member, &marking->set, false);
}

/* How many of the member's jobs, or of those with the key, wait directly or not for a job that cannot end. */
static uint64_t dependents_tied_up(const struct review *review, const struct member *member,
                                   const struct key *key)
{
    if (!lane_has_dependents(&member->lane))
        return 0;
    struct marking marking = {
        {.mark = new_mark(review->sched), .marks_all = true}, review, member, key, 0, false};
    for (const struct runner *runner = review->runners; runner; runner = runner->held.next)
        if (runner->ctx.member)
            jobs_tied_up(runner, &marking.set);
    rp_family_visit_all(review->sched, mark_stalled, &marking);
    spread_mark(review->sched, &marking);
    return marking.count;
}

/* Submits */

/* A suspended job can end with no place free, unless its own on_cancel is held. */
static bool could_end_suspended(const struct review *review, const struct member *member)
{
    uint64_t held = 0;
    for (const struct runner *runner = review->runners; runner; runner = runner->held.next)
        held += runner->ctx.member == member && record_has_notice(runner->ctx.record);
    return has_free_thread(review, member) && lane_suspended(&member->lane) > held;
}

static bool is_full_of_dependents(const struct review *review, const struct member *member,
                                  const struct key *key)
{
    return key && dependents_tied_up(review, member, key) >= lane_shape(&member->lane)->key_capacity;
}

static bool is_held(struct review *review, const struct key *key, unsigned limit)
{
    if (!key || key != review->last_key)
        review->holds_last_key = completes_key(review->runners, NULL, key, limit);
    review->last_key = key;
    return review->holds_last_key;
}

static bool could_get_room(struct review *review, const struct blocked *blocked)
{
    struct member *target = blocked->target;
    struct lane *lane = &target->lane;
    if (target->sched != review->sched ||
        (blocked->key ? rp_keys_ask(lane, blocked->key) != KEY_IS_FULL : rp_lane_level(lane).free > 0))
        return true;
    if (!blocked->key && lane_withholds_room(lane))
        return review->must_poll = true; /* It will get that, if nothing else. */
    if (lane_has_cancelled(lane) && !target->config.caller_driven && !review->holds_service)
        return review->must_poll = true; /* Ending those may free some. */
    if (!has_free_taker(review, target))
        return !blocked->key && could_end_suspended(review, target);
    if (blocked->key && is_full_of_dependents(review, target, blocked->key->awaited))
        return false;
    if (blocked->key)
        return !is_held(review, blocked->key->awaited, lane_shape(lane)->key_limit);
    if (target->room_mark != review->sched->blocked_mark) { /* A crowd shares one count. */
        target->room_mark = review->sched->blocked_mark;
        target->room_held = dependents_tied_up(review, target, NULL);
        for (const struct runner *runner = review->runners; runner; runner = runner->held.next)
            target->room_held += runner->ctx.member == target ? jobs_tied_up(runner, NULL) : 0;
    }
    return target->room_held < lane_capacity(lane);
}

/* Waits */

/* Whether the waiter is a worker, outside any split. It may be in an rp_pool_call that has not split. */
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
    bool has_place = ctx_has_place(blocked->ctx, member);
    /* Jobs that have resumed keep their places until a worker is free. */
    uint64_t resumed = has_free_worker(review) ? 0 : lane_suspended_resumed(&member->lane);
    return is_whole_worker(blocked) &&
           (!member_limit(member) || (has_place && !resumed) ||
            places_held(review, member) + resumed < member_limit(member) + has_place) &&
           !is_paused_for_good(review, member);
}

static bool is_cancelled(const struct blocked *blocked)
{
    return blocked->set && token_status(group_token(blocked->set->group)) != RP_OK;
}

/* A look through the members that no free thread could serve, for one waiter's jobs. */
struct survey {
    const struct review *review;
    const struct blocked *blocked;
    const struct job_set *needed; /* its jobs and those that they wait for; or NULL to count none */
    uint64_t stuck;               /* jobs that need a thread which they will not get */
    bool can_run_own;             /* now, or after a pause or some lingering */
    enum verdict offer;           /* what it can do now, in member `run_in` */
    unsigned run_in, lenders;
};

/* Whether no thread is left to end the member's dead jobs, or perhaps even to fire its timers. */
static bool is_unattended(const struct review *review, const struct member *member)
{
    if (member->config.caller_driven)
        return !has_free_caller(review, member);
    return (sched_state(member->sched) & STATE_AWAY) && !has_free_worker(review);
}

/* Does the member's maintenance, and returns whether the waiter must end a job. */
static bool stand_in(const struct survey *survey, struct member *member)
{
    struct lane *lane = &member->lane;
    struct lane_thread *thread = lane_enter(lane);
    rp_family_notify(member, rp_lane_maintain(lane, thread, true));
    lane_leave(thread);
    return rp_dead_has(lane, survey->blocked->set);
}

static void survey_member(struct member *member, void *arg)
{
    struct survey *survey = arg;
    struct lane *lane = &member->lane;
    if (!survey->offer && is_unattended(survey->review, member) && stand_in(survey, member)) {
        survey->can_run_own = true;
        survey->offer = VERDICT_END_OWN;
        survey->run_in = member->number;
    }
    /* Other dead jobs may have keys, and unlike a service thread no caller is sure to come back for them. */
    bool dead_stay =
        member->config.caller_driven && !has_free_caller(survey->review, member) && lane_has_cancelled(lane);
    if (survey->offer || has_free_taker(survey->review, member) || !(dead_stay || lane_has_work(lane)))
        return;
    /* A job that has resumed needs no place, and only a cancelled group's verdict needs more than to know of
     * one. */
    const struct blocked *blocked = survey->blocked;
    bool may_run =
        (survey->needed || has_passed(blocked->rests_until)) && may_run_own(survey->review, blocked, member);
    bool may_resume =
        is_whole_worker(blocked) && !is_paused_for_good(survey->review, member) && lane_has_resumed(lane);
    if ((may_run || may_resume) &&
        count_runnable(member, blocked->set, may_run ? SEES_RESUMED | SEES_STARTING : SEES_RESUMED, 1) > 0) {
        survey->can_run_own = true;
        survey->offer =
            !member_is_paused(member) || member_may_resume(member) ? VERDICT_RUN_OWN : VERDICT_NONE;
        survey->run_in = member->number;
        survey->lenders = (unsigned)places_held(survey->review, member);
    } else if (may_run && lane_has_lingering(lane) &&
               count_runnable(member, blocked->set, SEES_STARTING | SEES_LINGERING, 1) > 0) {
        survey->can_run_own = true;
    } else if (survey->needed) {
        size_t most = is_cancelled(blocked) ? SIZE_MAX : 1;
        bool has_looked = may_run && !survey->needed->mark;
        survey->stuck +=
            (has_looked ? 0
                        : count_runnable(member, survey->needed, stalled_in(survey->review, member), most)) +
            count_behind_stalled(survey->review, member, survey->needed, dead_stay);
    }
}

static struct survey survey_family(const struct review *review, const struct blocked *blocked,
                                   const struct job_set *needed)
{
    struct survey survey = {.review = review, .blocked = blocked, .needed = needed};
    if (!has_free_worker(review) || review->holds_places || review->pauses_last)
        rp_family_visit_all(review->sched, survey_member, &survey);
    return survey;
}

/* The jobs of a cancelled group are about to end if they can, and its owner may need to outlast those. */
static bool could_finish(struct review *review, const struct blocked *blocked)
{
    struct marking needed = {.set = *blocked->set};
    needed.set.mark = new_mark(review->sched);
    if (!load_relaxed(&review->sched->has_dependents) || !spread_mark(review->sched, &needed))
        needed.set.mark = 0;
    struct survey survey = survey_family(review, blocked, &needed.set);
    for (const struct runner *runner = review->runners; runner; runner = runner->held.next)
        survey.stuck += runner->ctx.member ? jobs_tied_up(runner, &needed.set) : 0;
    review->must_poll |= survey.stuck > 0;
    return survey.can_run_own || survey.stuck == 0 ||
           (is_cancelled(blocked) && survey.stuck < group_unfinished(blocked->set->group));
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
            if (!has_free_worker(review)) /* That may have freed one, which spares the others their survey. */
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
    if (!blocked->set || !blocked->is_stuck)
        return false;
    struct survey survey = survey_family(review, blocked, NULL);
    blocked->run_in = survey.run_in;
    blocked->lenders = survey.lenders;
    if (survey.offer)
        rp_sleepers_give_verdict(blocked, survey.offer, reviewer);
    return survey.offer != VERDICT_NONE;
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
    bool blocks = false;
    lock_acquire(&sched->blocked_lock);
    find_stuck(&(struct review){sched, .pauses_last = true});
    struct blocked *suspect = find_awaited(sched, member, true);
    /* One that is stuck with no pause is about to fail by itself. */
    blocks = suspect && !is_stuck(suspect, false, false);
    lock_release(&sched->blocked_lock);
    return blocks;
}

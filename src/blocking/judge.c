#include "blocking/judge.h"

#include "lane/bound.h"
#include "lane/joining.h"
#include "lane/ready.h"
#include "lane/reaper.h"
#include "sched/runner.h"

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
    return key && rp_held_count_dependents(review, member, key) >= lane_shape(&member->lane)->key_capacity;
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
        return !rp_held_has_key(review, blocked->key->awaited, lane_shape(lane)->key_limit);
    if (target->room_mark != review->sched->blocked_mark) { /* A crowd shares one count. */
        target->room_mark = review->sched->blocked_mark;
        target->room_held = rp_held_count_dependents(review, target, NULL);
        target->room_held += rp_held_count_jobs(review, target, NULL);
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
        rp_held_count_runnable(member, blocked->set, may_run ? SEES_RESUMED | SEES_STARTING : SEES_RESUMED,
                               1) > 0) {
        survey->can_run_own = true;
        survey->offer =
            !member_is_paused(member) || member_may_resume(member) ? VERDICT_RUN_OWN : VERDICT_NONE;
        survey->run_in = member->number;
        survey->lenders = (unsigned)places_held(survey->review, member);
    } else if (may_run && lane_has_lingering(lane) &&
               rp_held_count_runnable(member, blocked->set, SEES_STARTING | SEES_LINGERING, 1) > 0) {
        survey->can_run_own = true;
    } else if (survey->needed) {
        size_t most = waits_for_cancelled(blocked) ? SIZE_MAX : 1;
        bool has_looked = may_run && !survey->needed->mark;
        survey->stuck += (has_looked ? 0
                                     : rp_held_count_runnable(member, survey->needed,
                                                              stalled_in(survey->review, member), most)) +
                         rp_held_count_behind_stalled(survey->review, member, survey->needed, dead_stay);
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
    struct job_set needed = rp_held_add_prerequisites(review->sched, blocked->set);
    struct survey survey = survey_family(review, blocked, &needed);
    survey.stuck += rp_held_count_jobs(review, NULL, &needed);
    review->must_poll |= survey.stuck > 0;
    return survey.can_run_own || survey.stuck == 0 ||
           (waits_for_cancelled(blocked) && survey.stuck < group_unfinished(blocked->set->group));
}

bool rp_judge_could_return(struct review *review, const struct blocked *blocked)
{
    return blocked->set ? could_finish(review, blocked) : could_get_room(review, blocked);
}

enum verdict rp_judge_own_jobs(const struct review *review, struct blocked *blocked)
{
    struct survey survey = survey_family(review, blocked, NULL);
    blocked->run_in = survey.run_in;
    blocked->lenders = survey.lenders;
    return survey.offer;
}

#include "blocking/held.h"

#include "lane/finish.h"
#include "sched/runner.h"

enum {
    MOST_MARKING_PASSES = 64 /* each follows a graph from one pool of the family into another */
};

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

void rp_held_gather(struct review *review)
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

bool rp_held_has_key(struct review *review, const struct key *key, unsigned limit)
{
    if (!key || key != review->last_key)
        review->holds_last_key = completes_key(review->runners, NULL, key, limit);
    review->last_key = key;
    return review->holds_last_key;
}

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

uint64_t rp_held_count_jobs(const struct review *review, const struct member *member,
                            const struct job_set *set)
{
    uint64_t count = 0;
    for (const struct runner *runner = review->runners; runner; runner = runner->held.next)
        if (runner->ctx.member && (!member || runner->ctx.member == member))
            count += jobs_tied_up(runner, set);
    return count;
}

size_t rp_held_count_runnable(struct member *member, const struct job_set *set, unsigned sees, size_t most)
{
    unsigned events = 0;
    struct lane_thread *thread = lane_enter(&member->lane);
    size_t count =
        rp_search_for(&member->lane, thread, &(struct wanted){set, NULL, sees, most}, NULL, &events);
    rp_family_notify(member, events);
    lane_leave(thread);
    return count;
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

size_t rp_held_count_behind_stalled(const struct review *review, struct member *member,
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
    rp_held_count_runnable(member, &marking->set, stalled_in(marking->review, member), SIZE_MAX);
    rp_held_count_behind_stalled(marking->review, member, &marking->set, false);
}

uint64_t rp_held_count_dependents(const struct review *review, const struct member *member,
                                  const struct key *key)
{
    if (!lane_has_dependents(&member->lane))
        return 0;
    struct marking marking = {
        {.mark = new_mark(review->sched), .marks_all = true}, review, member, key, 0, false};
    rp_held_count_jobs(review, NULL, &marking.set); /* Counting them marks their groups. */
    rp_family_visit_all(review->sched, mark_stalled, &marking);
    spread_mark(review->sched, &marking);
    return marking.count;
}

struct job_set rp_held_add_prerequisites(struct sched *sched, const struct job_set *set)
{
    struct marking needed = {.set = *set};
    needed.set.mark = new_mark(sched);
    if (!load_relaxed(&sched->has_dependents) || !spread_mark(sched, &needed))
        needed.set.mark = 0;
    return needed.set;
}

#include "sched/share.h"

#include "family/target.h"
#include "family/timetable.h"
#include "family/wake.h"
#include "sys/invariant.h"

#include <limits.h>
#include <stdlib.h>

/* The members of one priority. */
struct level {
    struct link link;
    int priority;
    unsigned members, active, queued;
    uint64_t active_weight;
    struct member *loner; /* the last that ran with no rival, and so may be queued with no job; or NULL */
    double floor;         /* the virtual run time of the last one chosen; one that was idle starts from it */

    /* A member is charged only while a rival waits. So the level keeps two clocks, which run while at least
     * one of its members is queued and while at least two are. They stand still while it has no rivals. */
    int64_t waited_ns[2];
    int64_t now;
};

static struct member *member_of(struct heap_node *node)
{
    return node ? container_of(node, struct member, share) : NULL;
}

bool rp_share_add(struct member *member)
{
    const rp_config *config = &member->config;
    struct link *levels = &member->sched->levels;
    LIST_EACH (link, levels)
        if (container_of(link, struct level, link)->priority == config->priority)
            member->level = container_of(link, struct level, link);
    if (!member->level) {
        if (!(member->level = calloc(1, sizeof *member->level)))
            return false;
        member->level->priority = config->priority;
        list_append(levels, &member->level->link);
    }
    member->level->members++;
    member->share.major = -(int64_t)config->priority;
    store_relaxed(&member->limit, config->parent ? config->workers : 0);
    rp_rate_set(&member->rate, config->rate, config->burst, rp_sys_now());
    return true;
}

void rp_share_forget(struct member *member)
{
    INVARIANT(!member_is_queued(member) && member_running(member) == 0 && !member->is_active);
    if (member->level && member->level->loner == member)
        member->level->loner = NULL;
    if (!member->level || --member->level->members > 0)
        return;
    list_remove(&member->level->link);
    free(member->level);
}

bool rp_share_is_held_back(const struct member *member)
{
    return member_is_paused(member) || member_is_at_limit(member);
}

static unsigned weight_of(const struct member *member)
{
    return MAX(member->config.weight, 1);
}

static void advance_clocks(struct level *level)
{
    if (level->active < 2)
        return;
    int64_t now = rp_sys_now();
    for (unsigned i = 0; i < MIN(level->queued, 2); i++)
        level->waited_ns[i] += now - level->now;
    level->now = now;
}

static int64_t rivals_waited_ns(const struct member *member)
{
    return member->level->waited_ns[member_is_queued(member)];
}

/* Brings its virtual run time up to its level's clocks. Call it before it is queued, dequeued, entered or
 * left.
 */
static void charge(struct member *member)
{
    int64_t ns = (rivals_waited_ns(member) - member->charged_until) * member_running(member);
    member->charged_until = rivals_waited_ns(member);
    if (ns == 0)
        return;
    member->share.minor += (double)ns / weight_of(member);
    if (member_is_queued(member))
        rp_heap_update(&member->sched->run_queue, &member->share);
}

static void note_activity(struct member *member)
{
    struct level *level = member->level;
    bool is_active = member_is_queued(member) || member_running(member) > 0;
    if (is_active == member->is_active)
        return;
    member->is_active = is_active;
    level->active_weight += is_active ? weight_of(member) : 0 - (uint64_t)weight_of(member);
    if (!is_active)
        level->active--;
    else if (++level->active == 2)
        level->now = rp_sys_now();
}

static void set_queued(struct member *member, bool queued)
{
    struct sched *sched = member->sched;
    if (queued != member_is_queued(member)) {
        advance_clocks(member->level);
        charge(member);
        if (queued)
            member->share.minor = MAX(member->share.minor, member->level->floor);
        (queued ? rp_heap_update : rp_heap_remove)(&sched->run_queue, &member->share);
        member->level->queued += queued ? 1 : UINT_MAX;
        member->charged_until = rivals_waited_ns(member);
        member->growth_mark = 0;
        store_relaxed(&sched->queued, sched->run_queue.count); /* The unlocking is handshake P's fence. */
    }
    note_activity(member);
}

/* The exchange is handshake P: a submitter sees the new state, or the look that follows sees its job. */
static void set_queue_state(struct member *member, enum queue_state state)
{
    if (load_relaxed(&member->queue_state) != state)
        exchange(&member->queue_state, state);
}

/* Returns when its rate will let it start, if that is what blocks it; or NEVER. */
static int64_t requeue(struct member *member)
{
    struct sched *sched = member->sched;
    bool is_held_back = !member->has_left && rp_share_is_held_back(member);
    word *published = &sched->tables->held_back[member->number];
    if (!member->has_left && load_relaxed(published) != is_held_back)
        store_relaxed(published, is_held_back);
    if (member->has_left || !(load_relaxed(&sched->state) & STATE_SHARED)) {
        set_queue_state(member, MEMBER_QUEUED);
        set_queued(member, false);
        return NEVER;
    }
    int64_t resume_at =
        rate_is_set(&member->rate) && !is_held_back ? rp_rate_ask(&member->rate, rp_sys_now()) : 0;
    if (is_held_back || resume_at) {
        set_queue_state(member, MEMBER_BLOCKED);
        set_queued(member, member_may_resume(member));
        return resume_at ? resume_at : NEVER;
    }
    bool has_work = lane_peek(&member->lane);
    if (!has_work) {
        set_queue_state(member, MEMBER_DORMANT);
        has_work = lane_has_work(&member->lane);
    }
    if (has_work)
        set_queue_state(member, MEMBER_QUEUED);
    set_queued(member, has_work);
    return NEVER;
}

/* Puts a member where it belongs now. */
static void place(struct member *member)
{
    int64_t resume_at = requeue(member);
    target_watch(member);
    if (resume_at == load_time(&member->resume_at))
        return;
    exchange(&member->resume_at,
             (uint64_t)resume_at); /* Last, so that a caller sees that it is due or its effect. */
    rp_timetable_add_at(member, resume_at);
}

void rp_share_review(struct member *member)
{
    struct sched *sched = member->sched;
    struct member *root = member_numbered(sched, 0);
    bool is_shared =
        root && (load_relaxed(&sched->children) > 0 || rate_is_set(&root->rate) || member_is_paused(root));
    if (is_shared != (bool)(load_relaxed(&sched->state) & STATE_SHARED)) {
        if (is_shared)
            set_bits(&sched->state, STATE_SHARED);
        else
            clear_bits(&sched->state, STATE_SHARED);
        if (root)
            place(root);
    }
    place(member);
    sched_interrupt(sched);
}

static uint64_t take_bits(word *bits)
{
    return load_relaxed(bits) ? exchange(bits, 0) : 0;
}

uint64_t rp_share_harvest(struct sched *sched)
{
    uint64_t state = sched_state(sched);
    if (!(state & STATE_ANNOUNCED))
        return state;
    /* Only the lock's holder clears the bit. The new version keeps the word from ever looking unchanged. */
    state = fetch_add(&sched->state, STATE_VERSION - STATE_ANNOUNCED) + STATE_VERSION - STATE_ANNOUNCED;
    for (size_t top = 0; top < sizeof sched->announced_words / sizeof(word); top++) {
        for (uint64_t words = take_bits(&sched->announced_words[top]); words; words &= words - 1) {
            size_t index = top * 64 + (size_t)__builtin_ctzll(words);
            for (uint64_t bits = take_bits(&sched->announced[index]); bits; bits &= bits - 1) {
                struct member *member = member_numbered(sched, index * 64 + (size_t)__builtin_ctzll(bits));
                if (member)
                    place(member);
            }
        }
    }
    return state;
}

/* The first in the run queue that really has a job, with its running time counted up to now; or NULL. */
static struct member *first_in_queue(struct sched *sched)
{
    /* Each repeat has taken an empty member out of the queue, or charged one that is running. */
    for (struct member *member; (member = member_of(heap_first(&sched->run_queue)));) {
        place(member);
        charge(member);
        if (heap_first(&sched->run_queue) == &member->share)
            return member;
    }
    return NULL;
}

/* Whether it holds its share of the workers already, rounded up. */
static bool has_its_share(const struct member *member)
{
    uint64_t running = member_running(member);
    return running > 0 &&
           running * member->level->active_weight >= workers_serving(member->sched) * weight_of(member);
}

/* Passes over the members that have their share, unless all of that priority do. */
static struct member *choose(struct sched *sched)
{
    struct member *first = first_in_queue(sched), *chosen = first, *passed_over = NULL;
    while (chosen && chosen->level == first->level && first->level->queued > 1 && has_its_share(chosen)) {
        chosen->next_passed_over = passed_over;
        passed_over = chosen;
        rp_heap_remove(&sched->run_queue, &chosen->share);
        chosen = first_in_queue(sched);
    }
    for (; passed_over; passed_over = passed_over->next_passed_over)
        rp_heap_update(&sched->run_queue, &passed_over->share);
    store_relaxed(&sched->queued, sched->run_queue.count);
    return chosen && chosen->level == first->level ? chosen : first;
}

struct member *rp_share_next(struct sched *sched, struct member *only)
{
    if (only) {
        place(only); /* Its submitter may have frozen before announcing it. */
        return member_is_queued(only) ? only : NULL;
    }
    const struct member *first = member_of(heap_first(&sched->run_queue));
    if (first)
        advance_clocks(first->level);
    struct member *member = choose(sched);
    if (member)
        member->level->floor = MAX(member->level->floor, member->share.minor);
    return member;
}

int64_t rp_share_enter(struct member *member)
{
    struct level *level = member->level;
    charge(member);
    store_relaxed(&member->running, member_running(member) + 1);
    if (rp_share_is_held_back(member))
        place(member);
    note_activity(member);
    if (level->loner && level->loner != member)
        rp_share_note_empty(level->loner);
    level->loner = level->active > 1 ? NULL : member;
    return level->loner ? NEVER : level->now;
}

void rp_share_note_empty(struct member *member)
{
    if (member_is_queued(member)) /* Queueing a dormant one here would end no other worker's slice. */
        place(member);
}

int64_t rp_share_take_token(struct member *member)
{
    int64_t start = rp_rate_take(&member->rate, rp_sys_now());
    place(member);
    return start;
}

bool rp_share_leave(struct member *member, bool refunds)
{
    advance_clocks(member->level);
    charge(member);
    if (refunds)
        rp_rate_refund(&member->rate, 1);
    INVARIANT(member_running(member) > 0);
    store_relaxed(&member->running, member_running(member) - 1);
    /* A submitter announces a dormant member only if this has not found its job first. */
    bool was_out = load_relaxed(&member->queue_state) != MEMBER_QUEUED;
    place(member);
    return was_out && member_is_queued(member);
}

static uint64_t startable(struct member *member, bool only_overdue)
{
    struct lane_flow flow = rp_lane_flow(&member->lane);
    uint64_t last = only_overdue ? member->growth_mark : flow.arrived, limit = member_limit(member);
    uint64_t jobs = last - MIN(flow.departed, last);
    if (only_overdue)
        member->growth_mark = flow.arrived;
    if (load_relaxed(&member->queue_state) == MEMBER_BLOCKED)
        return MIN(jobs, MAX(lane_suspended_resumed(&member->lane), 1)); /* Only jobs that have resumed. */
    if (rate_is_set(&member->rate)) {
        rp_rate_ask(&member->rate, rp_sys_now());
        jobs = MIN(jobs, (uint64_t)MAX(member->rate.tokens, 1));
    }
    return limit ? MIN(jobs, limit - MIN(member_places(member), limit)) : jobs;
}

uint64_t rp_share_backlog(struct sched *sched, bool only_overdue)
{
    lock_acquire(&sched->lock);
    uint64_t backlog = rp_share_harvest(sched) & STATE_SHARED ? 0 : startable(sched->root, only_overdue);
    for (size_t i = 0; i < sched->run_queue.count; i++)
        backlog += startable(member_of(sched->run_queue.nodes[i]), only_overdue);
    lock_release(&sched->lock);
    rp_wake_after_review(sched); /* A worker may have gone to sleep in the middle of the harvest. */
    return backlog;
}

#include "lane/after.h"

#include "lane/delays.h"
#include "lane/due.h"
#include "lane/firing.h"
#include "lane/joining.h"
#include "lane/ready.h"

#include <stdlib.h>

enum {
    TIMER_AGAIN_NS = 1000000 /* a job for whose timer there was no memory is tried again after this */
};

/* The low bits of a state count the edges that wait. */
enum {
    AFTER_EDGES = (1 << 16) - 1,
    AFTER_BEGINS = 1 << 16, /* its submitter is still adding edges */
    AFTER_FAILED = 1 << 17, /* the job will be discarded */
    AFTER_CLAIMED = 1 << 18
};

struct edge {
    struct link link;
    word waits; /* it is in its group's list; changed under that lock */
    rp_group *group;
    struct dependencies *owner;
};

/* With up to three edges it lives in the memory of a record, since malloc is slow when another thread frees.
 */
struct dependencies {
    struct link in_lane;
    struct lane *lane;
    struct record *record;
    int64_t start;
    word state;
    size_t count;
    char unused[4];
    bool is_cached;
    char for_the_cache[3]; /* the record's own bytes, which must be left alone */
    struct link claimed;   /* in its claimer's list */
    struct edge edges[];
};

_Static_assert(offsetof(struct dependencies, for_the_cache) == offsetof(struct record, size),
               "it fits around a record's size");

/* A count that is not watched may be too high, but a zero is exact. A result never goes back to 0. */
bool rp_after_is_met(rp_group *const *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (group_unfinished(groups[i]) > 0 || load_relaxed(&groups[i]->result))
            return false;
    return true;
}

struct dependencies *rp_after_create(struct lane *lane, struct lane_thread *thread, rp_group *const *groups,
                                     size_t count, int64_t start)
{
    size_t size = sizeof(struct dependencies) + count * sizeof(struct edge);
    bool is_cached = size <= sizeof(struct record_with_arg);
    enum record_size fitting = size <= sizeof(struct record) ? RECORD_SHORT : RECORD_WITH_ARG;
    struct dependencies *made =
        is_cached ? (void *)cache_take(&lane->cache, thread->magazines, fitting, RECORD_SECOND_LINE)
                  : malloc(size);
    if (!made)
        return NULL;
    made->is_cached = is_cached;
    made->lane = lane;
    made->start = start;
    made->count = count;
    store_relaxed(&made->state, AFTER_BEGINS + count);
    for (size_t i = 0; i < count; i++) {
        made->edges[i] = (struct edge){.group = groups[i], .owner = made};
        token_retain(&groups[i]->token);
    }
    return made;
}

static void drop_groups(struct dependencies *dependencies)
{
    for (; dependencies->count > 0; dependencies->count--)
        rp_token_drop(&dependencies->edges[dependencies->count - 1].group->token);
}

unsigned rp_after_destroy(struct dependencies *dependencies)
{
    if (!dependencies)
        return 0;
    drop_groups(dependencies);
    if (!dependencies->is_cached) {
        free(dependencies);
        return 0;
    }
    struct lane *lane = dependencies->lane;
    struct lane_thread *thread = lane_enter(lane);
    unsigned events = lane_give_record(lane, thread, (void *)dependencies);
    lane_leave(thread);
    return events;
}

/* Returns whether the change has claimed the job. If not, it may be gone, unless the caller has the lock of
 * the lane's list or of a group that it has an edge to. */
static bool change(struct dependencies *dependencies, uint64_t less, bool fails)
{
    tsan_release(dependencies);
    uint64_t before, after;
    do { /* A swap fails only because another thread's went in. */
        before = load_relaxed(&dependencies->state);
        after = (before - less) | (fails ? AFTER_FAILED : 0U);
        if (!(after & AFTER_BEGINS) && (!(after & AFTER_EDGES) || (after & AFTER_FAILED)))
            after |= AFTER_CLAIMED;
    } while (!compare_swap(&dependencies->state, before, after));
    if (!((before ^ after) & AFTER_CLAIMED))
        return false;
    tsan_acquire(dependencies);
    return true;
}

/* Needs the group's lock. */
static void unlink_edge(struct edge *edge)
{
    if (load_relaxed(&edge->waits))
        circle_remove(&edge->group->dependents, &edge->link);
    store_relaxed(&edge->waits, 0);
}

static void set_listed(struct dependencies *dependencies, bool is_listed)
{
    struct lane *lane = dependencies->lane;
    lock_acquire(&lane->after.lock);
    if (is_listed)
        list_append(&lane->after.all, &dependencies->in_lane);
    else
        list_remove(&dependencies->in_lane);
    own_add_relaxed(&lane->after.count, is_listed ? 1 : UINT64_MAX);
    lock_release(&lane->after.lock);
}

/* After the claim */

static void leave_groups(struct dependencies *dependencies)
{
    set_listed(dependencies, false);
    /* The acquire pairs with the swap in change(), which is another thread's last touch. */
    for (size_t i = 0; i < dependencies->count && (load_acquire(&dependencies->state) & AFTER_EDGES); i++) {
        struct edge *edge = &dependencies->edges[i];
        lock_acquire(&edge->group->lock);
        unlink_edge(edge);
        lock_release(&edge->group->lock);
    }
    tsan_acquire(dependencies);
    drop_groups(dependencies);
}

/* Returns the job if it has no other hold, and then says whether it must end without running. Adds to
 * `events`. */
static struct record *release(struct dependencies *dependencies, bool *is_dead, unsigned *events)
{
    struct lane *lane = dependencies->lane;
    struct record *record = dependencies->record;
    leave_groups(dependencies);
    uint64_t cancels = due_cancels(lane);
    int64_t deadline = record_deadline(record);
    *is_dead = (load_relaxed(&dependencies->state) & AFTER_FAILED) || record_status(record) != RP_OK;
    int64_t start = *is_dead || has_passed(dependencies->start) ? 0 : dependencies->start;
    if (start)
        delays_lock(lane);
    if (start && !delays_reserve(lane)) {
        delays_unlock(lane);
        store_relaxed(&dependencies->state, 0);
        set_listed(dependencies, true);
        *events |= due_note_waiting(lane, rp_sys_now() + TIMER_AGAIN_NS);
        return NULL;
    }
    *events |= rp_after_destroy(dependencies);
    if (lane->shape.keeps_time)
        record->due = rp_sys_now();
    record_change(record, 0, start ? HOLD_TIMER : 0);
    bool moves_on = record->options & JOB_KEYED ? rp_keys_join_late(lane, record, *is_dead)
                                                : record_release(record, HOLD_AFTER);
    if (start) {
        delays_add(lane, record, start);
        *events |= rp_firing_check(lane, record);
        *events |= delays_unlock(lane);
    }
    if (!moves_on)
        *events |= due_note_waiting(lane, due_cancels(lane) == cancels ? deadline : 1);
    return moves_on ? record : NULL;
}

/* Returns events. If `kept` is given and NULL, it gets a runnable job in place of the queue. */
static unsigned pass_on(struct dependencies *dependencies, struct record **kept)
{
    struct lane *lane = dependencies->lane;
    unsigned events = 0;
    bool is_dead;
    struct record *record = release(dependencies, &is_dead, &events);
    if (record && is_dead)
        events |= rp_dead_push(lane, record);
    else if (record && kept && !*kept)
        *kept = record;
    else if (record)
        events |= rp_ready_push(lane, &lane->shards[record->shard], record);
    return events;
}

static struct dependencies *pop_claimed(struct link *claimed)
{
    struct link *link = list_pop(claimed);
    return link ? container_of(link, struct dependencies, claimed) : NULL;
}

/* Those that claim */

unsigned rp_after_begin(struct record *record, struct dependencies *dependencies)
{
    dependencies->record = record;
    set_listed(dependencies, true);
    uint64_t finished = 0;
    bool fails = false;
    for (size_t i = 0; i < dependencies->count; i++) {
        struct edge *edge = &dependencies->edges[i];
        rp_group *group = edge->group;
        group_expect_dependents(group);
        lock_acquire(&group->lock);
        if (group_unfinished(group) > 0) {
            circle_append(&group->dependents, &edge->link);
            store_relaxed(&edge->waits, 1);
        } else {
            finished++;
            fails |= rp_group_result(group) != 0;
        }
        lock_release(&group->lock);
    }
    return change(dependencies, AFTER_BEGINS + finished, fails) ? pass_on(dependencies, NULL) : 0;
}

struct record *rp_after_finish_group(rp_group *group, unsigned thread, uint64_t jobs,
                                     const struct lane *keeps_for)
{
    struct link claimed;
    list_init(&claimed);
    token_retain(&group->token); /* A job that comes meanwhile may turn out to be the last. */
    lock_acquire(&group->lock);
    bool has_finished = count_leave(&group->token.jobs, thread, jobs) != COUNT_HAS_JOBS;
    tsan_acquire(&group->token.jobs);
    int result = rp_group_result(group);
    while (has_finished && group->dependents) {
        struct edge *edge = container_of(group->dependents, struct edge, link);
        struct dependencies *owner = edge->owner;
        unlink_edge(edge);
        if (change(owner, 1, result != 0))
            list_append(&claimed, &owner->claimed);
    }
    rp_subscription *due = has_finished ? group->subscriptions : NULL;
    if (due)
        group->subscriptions = NULL;
    lock_release(&group->lock);
    for (rp_subscription *each; (each = due);) {
        due = each->next;
        each->on_idle(each);
    }
    struct record *kept = NULL;
    for (struct dependencies *next; (next = pop_claimed(&claimed));) {
        struct lane *lane = next->lane;
        struct lane_thread *entered =
            lane_enter(lane); /* Once the job is queued, only this keeps its pool. */
        lane->shape.notify(lane, pass_on(next, lane == keeps_for ? &kept : NULL));
        lane_leave(entered);
    }
    if (has_finished)
        rp_group_note_idle(group);
    rp_token_drop(&group->token);
    return kept;
}

static struct dependencies *listed_by(struct link *link)
{
    return container_of(link, struct dependencies, in_lane);
}

unsigned rp_after_reap(struct lane *lane, int64_t *deadline)
{
    struct link claimed;
    list_init(&claimed);
    lock_acquire(&lane->after.lock);
    LIST_EACH (link, &lane->after.all) {
        struct dependencies *each = listed_by(link);
        int64_t dies_at = record_deadline(each->record);
        bool is_dead = record_status(each->record) != RP_OK;
        if (!is_dead)
            *deadline = MIN(*deadline, dies_at);
        if ((is_dead || !load_relaxed(&each->state)) && change(each, 0, is_dead))
            list_append(&claimed, &each->claimed);
    }
    lock_release(&lane->after.lock);
    unsigned events = 0;
    for (struct dependencies *next; (next = pop_claimed(&claimed));)
        events |= pass_on(next, NULL);
    return events;
}

bool rp_after_pull(struct lane *lane, struct record **to_end, unsigned *events)
{
    struct dependencies *claimed = NULL;
    lock_acquire(&lane->after.lock);
    LIST_EACH (link, &lane->after.all) {
        word *state = &listed_by(link)->state;
        uint64_t seen = load_relaxed(state);
        while (!(seen & (AFTER_BEGINS | AFTER_CLAIMED)) &&
               !compare_swap(state, seen, seen | AFTER_FAILED | AFTER_CLAIMED))
            seen = load_relaxed(state);
        if (!(seen & (AFTER_BEGINS | AFTER_CLAIMED))) {
            claimed = listed_by(link);
            break;
        }
    }
    lock_release(&lane->after.lock);
    *to_end = claimed ? release(claimed, &(bool){false}, events) : NULL;
    return claimed != NULL;
}

/* Deadlocks */

static void mark_group(rp_group *group, uint64_t mark, bool *has_marked)
{
    if (group && load_relaxed(&group->mark) != mark) {
        store_relaxed(&group->mark, mark);
        *has_marked = true;
    }
}

static bool still_waits(const struct dependencies *dependencies)
{
    return !(load_relaxed(&dependencies->state) & AFTER_FAILED) &&
           record_status(dependencies->record) == RP_OK;
}

/* A job is mostly submitted after those that it waits for, so one pass in the right direction marks them all.
 */

void rp_after_mark_prerequisites(struct lane *lane, const struct job_set *set, bool *has_marked)
{
    lock_acquire(&lane->after.lock);
    for (struct link *link = lane->after.all.previous; link != &lane->after.all; link = link->previous) {
        struct dependencies *each = listed_by(link);
        bool is_wanted = job_set_has(set, each->record) && still_waits(each);
        for (size_t i = 0; is_wanted && i < each->count; i++)
            if (load_relaxed(&each->edges[i].waits))
                mark_group(each->edges[i].group, set->mark, has_marked);
    }
    lock_release(&lane->after.lock);
}

size_t rp_after_mark_dependents(struct lane *lane, uint64_t mark, const struct key *key, bool *has_marked)
{
    size_t count = 0;
    lock_acquire(&lane->after.lock);
    LIST_EACH (link, &lane->after.all) {
        struct dependencies *each = listed_by(link);
        bool waits = false;
        for (size_t i = 0; !waits && i < each->count; i++)
            waits = load_relaxed(&each->edges[i].waits) && load_relaxed(&each->edges[i].group->mark) == mark;
        if (waits && still_waits(each)) {
            count += !key || ((each->record->options & JOB_KEYED) && each->record->key == key);
            mark_group(record_group(each->record), mark, has_marked);
        }
    }
    lock_release(&lane->after.lock);
    return count;
}

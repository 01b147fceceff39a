#include "sched/share.h"

#include "sched/chores.h"
#include "sched/wake.h"
#include "sys/invariant.h"

#include <stdlib.h>

/* The members of one priority. */
struct level {
    struct link link;
    int priority;
    unsigned members, active;
    double clock; /* the virtual run time of the last one chosen; one that was idle starts from it */
    int64_t contested_from; /* when a second became active */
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
    if (!member->level || --member->level->members > 0)
        return;
    list_remove(&member->level->link);
    free(member->level);
}

bool rp_share_is_held_back(const struct member *member)
{
    uint64_t limit = load_relaxed(&member->limit);
    return member_is_paused(member) || (limit && member_running(member) >= limit);
}

static void note_activity(struct member *member)
{
    bool is_active = member_is_queued(member) || member_running(member) > 0;
    if (is_active == member->is_active)
        return;
    member->is_active = is_active;
    if (!is_active)
        member->level->active--;
    else if (++member->level->active == 2)
        member->level->contested_from = rp_sys_now();
}

static void set_queued(struct member *member, bool queued)
{
    struct sched *sched = member->sched;
    if (queued != member_is_queued(member)) {
        if (queued)
            member->share.minor = MAX(member->share.minor, member->level->clock);
        (queued ? rp_heap_update : rp_heap_remove)(&sched->run_queue, &member->share);
        store_relaxed(&sched->queued, sched->run_queue.count); /* The unlocking is handshake P's fence. */
    }
    note_activity(member);
}

/* The exchange is handshake P: a submitter sees the new standing, or the look that follows sees its job. */
static void set_standing(struct member *member, enum standing standing)
{
    if (load_relaxed(&member->standing) != standing)
        exchange(&member->standing, standing);
}

/* Returns when its rate will let it start, if that is what blocks it; or NEVER. */
static int64_t requeue(struct member *member)
{
    struct sched *sched = member->sched;
    bool is_held_back = !member->has_left && rp_share_is_held_back(member);
    word *published = &sched->tables->held_back[member->number];
    if (!member->has_left && load_relaxed(published) != is_held_back)
        store_relaxed(published, is_held_back);
    if (member->has_left || !(load_relaxed(&sched->state) & STATE_GOVERNED)) {
        set_standing(member, STANDING_QUEUED);
        set_queued(member, false);
        return NEVER;
    }
    int64_t resume_at =
        rate_is_set(&member->rate) && !is_held_back ? rp_rate_ask(&member->rate, rp_sys_now()) : 0;
    if (is_held_back || resume_at) {
        set_standing(member, STANDING_BLOCKED);
        set_queued(member, false);
        return resume_at ? resume_at : NEVER;
    }
    bool has_work = lane_peek(&member->lane);
    if (!has_work) {
        set_standing(member, STANDING_DORMANT);
        has_work = rp_lane_has_work(&member->lane);
    }
    if (has_work)
        set_standing(member, STANDING_QUEUED);
    set_queued(member, has_work);
    return NEVER;
}

/* Puts a member where it belongs now. */
static void place(struct member *member)
{
    int64_t resume_at = requeue(member);
    if (resume_at == load_time(&member->resume_at))
        return;
    exchange(&member->resume_at,
             (uint64_t)resume_at); /* Last, so that a caller sees the chore or its effect. */
    rp_chores_schedule_at(member, resume_at);
}

void rp_share_review(struct member *member)
{
    struct sched *sched = member->sched;
    struct member *root = member_numbered(sched, 0);
    bool governs =
        root && (load_relaxed(&sched->children) > 0 || rate_is_set(&root->rate) || member_is_paused(root));
    if (governs != (bool)(load_relaxed(&sched->state) & STATE_GOVERNED)) {
        if (governs)
            set_bits(&sched->state, STATE_GOVERNED);
        else
            clear_bits(&sched->state, STATE_GOVERNED);
        if (root)
            place(root);
    }
    place(member);
    sched_interrupt(sched);
}

/* The acquire is handshake P, with the harvest's clearing. */
static void set_if_clear(word *bits, uint64_t bit)
{
    if (!(load_acquire(bits) & bit))
        set_bits(bits, bit);
}

void rp_share_announce(const struct member *member)
{
    /* Each level is checked whatever the one below says, since whoever set that may have frozen. */
    struct sched *sched = member->sched;
    unsigned index = member->number / 64;
    set_if_clear(&sched->announced[index], UINT64_C(1) << member->number % 64);
    set_if_clear(&sched->announced_words[index / 64], UINT64_C(1) << index % 64);
    set_if_clear(&sched->state, STATE_ANNOUNCED);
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

struct member *rp_share_next(struct sched *sched, struct member *only)
{
    if (only && !member_is_queued(only)) /* Its submitter may have frozen before announcing it. */
        place(only);
    /* Each repeat has taken an empty member out of the queue. */
    for (;;) {
        struct member *member = only ? only : member_of(heap_first(&sched->run_queue));
        if (!member || !member_is_queued(member))
            return NULL;
        place(member);
        if (member_is_queued(member)) {
            member->level->clock =
                only ? member->level->clock : MAX(member->level->clock, member->share.minor);
            return member;
        }
    }
}

int64_t rp_share_enter(struct member *member)
{
    store_relaxed(&member->running, member_running(member) + 1);
    if (rp_share_is_held_back(member))
        place(member);
    note_activity(member);
    return member->level->active > 1 ? rp_sys_now() : 0;
}

int64_t rp_share_ration(struct member *member)
{
    if (!rate_is_set(&member->rate))
        return 0;
    int64_t start = rp_rate_take(&member->rate, rp_sys_now());
    place(member);
    return start;
}

bool rp_share_leave(struct member *member, int64_t entered_at, bool refunds)
{
    /* Time without a rival is free, or a member that came later would be owed all of it. */
    if (entered_at || member->level->active > 1) {
        int64_t ns = rp_sys_now() - (entered_at ? entered_at : member->level->contested_from);
        member->share.minor += (double)MAX(ns, 1) / MAX(member->config.weight, 1);
        if (member_is_queued(member))
            rp_heap_update(&member->sched->run_queue, &member->share);
    }
    if (refunds)
        rp_rate_refund(&member->rate);
    INVARIANT(member_running(member) > 0);
    store_relaxed(&member->running, member_running(member) - 1);
    bool was_queued = member_is_queued(member);
    if (load_relaxed(&member->standing) == STANDING_BLOCKED)
        place(member);
    note_activity(member);
    return !was_queued && member_is_queued(member);
}

static uint64_t startable(const struct member *member)
{
    uint64_t backlog = rp_lane_backlog(&member->lane), limit = load_relaxed(&member->limit);
    if (rate_is_set(&member->rate))
        backlog = MIN(backlog, (uint64_t)MAX(member->rate.tokens, 1));
    return limit ? MIN(backlog, limit - member_running(member)) : backlog;
}

uint64_t rp_share_backlog(struct sched *sched)
{
    lock_acquire(&sched->lock);
    uint64_t backlog = rp_share_harvest(sched) & STATE_GOVERNED ? 0 : rp_lane_backlog(&sched->root->lane);
    for (size_t i = 0; i < sched->run_queue.count; i++) {
        struct member *member = member_of(sched->run_queue.nodes[i]);
        if (rate_is_set(&member->rate))
            rp_rate_ask(&member->rate, rp_sys_now());
        backlog += startable(member);
    }
    lock_release(&sched->lock);
    if (backlog > 0) /* A worker may have gone to sleep in the middle of the harvest. */
        rp_wake_any(sched);
    return backlog;
}

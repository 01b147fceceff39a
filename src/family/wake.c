/*
 * Normally one wake is under way at a time, and the woken worker wakes the next. That is right for short
 * jobs, which one worker often finishes alone. But for a burst of long ones, each step of the chain may wait
 * for a CPU.
 *
 * So wakers also wake in proportion to the backlog, for as long as they have credit. A pool that has been
 * idle has credit for all its workers, and a wake that led to long jobs earns its credit back.
 */
#include "family/wake.h"

#include "lane/bound.h"

enum {
    RESTED_NS = 2000000, /* waking every worker this seldom costs little, even if it is for nothing */
    LONG_JOB_NS = 20000  /* several times what a wake costs */
};

static void wake_for_backlog(struct member *member)
{
    struct sched *sched = member->sched;
    uint64_t limit = load_relaxed(&member->limit);
    while ((int64_t)load_relaxed(&sched->wake_credit) > 0 && idle_needs_waking(&sched->idle) &&
           !idle_searchers(&sched->idle) && load_relaxed(&member->queue_state) != MEMBER_BLOCKED) {
        uint64_t backlog = rp_lane_backlog(&member->lane);
        if (!rp_idle_wake_sleeper(&sched->idle, limit ? MIN(backlog, limit) : backlog))
            return;
        fetch_sub(&sched->wake_credit, 1);
    }
}

static void wake(struct member *member)
{
    struct sched *sched = member->sched;
    if (member_is_root(member) && idle_state(&sched->helpers))
        rp_idle_wake(&sched->helpers, 1);
    if (!idle_needs_waking(&sched->idle))
        return;
    rp_idle_wake(&sched->idle, 1);
    wake_for_backlog(member);
}

/* The acquire is handshake P, with the harvest's clearing. */
static void set_if_clear(word *bits, uint64_t bit)
{
    if (!(load_acquire(bits) & bit))
        set_bits(bits, bit);
}

/* Says that a member which is not in the run queue has a job. */
static void announce(const struct member *member)
{
    /* Each level is checked whatever the one below says, since whoever set that may have frozen. */
    struct sched *sched = member->sched;
    unsigned index = member->number / 64;
    set_if_clear(&sched->announced[index], UINT64_C(1) << member->number % 64);
    set_if_clear(&sched->announced_words[index / 64], UINT64_C(1) << index % 64);
    set_if_clear(&sched->state, STATE_ANNOUNCED);
}

void rp_wake_for_job(struct member *member)
{
    uint64_t state = load_acquire(&member->queue_state); /* Handshake P, with sched/share.c. */
    if (state == MEMBER_DORMANT)
        announce(member);
    if (state != MEMBER_BLOCKED)
        wake(member);
}

void rp_wake_for_resumed(struct member *member)
{
    if (load_acquire(&member->queue_state) != MEMBER_QUEUED) /* As in rp_wake_for_job(). */
        announce(member);
    if (member_may_resume(member))
        wake(member);
}

void rp_wake_for_parts(struct sched *sched, uint64_t member_number, uint64_t parts)
{
    /* The two that it wakes will wake more. */
    for (int i = 0; i < 2 && member_may_be_helped(sched, member_number); i++) {
        if (!rp_idle_wake_sleeper(&sched->idle, parts))
            return;
        if (sched->idle_mode == RP_IDLE_LOW_LATENCY)
            store_relaxed(&sched->arrivals.woke_for_parts, 1);
    }
}

void rp_wake_any(struct sched *sched)
{
    rp_idle_wake(&sched->idle, 1);
}

/* Whether more than `beside` members may have a job. The acquire is handshake P, with sched/share.c. */
static bool has_queued_members(const struct sched *sched, uint64_t state, uint64_t beside)
{
    if (state & STATE_ANNOUNCED)
        return true;
    /* A harvest in progress has cleared the bit and not yet queued, but its thread owes a wake. */
    return load_acquire(&sched->queued) > beside;
}

void rp_wake_after_review(struct sched *sched)
{
    fetch_add(&sched->visitors, 1); /* This keeps the root alive, if it still is. */
    struct member *root = member_numbered(sched, 0);
    if (root && (has_queued_members(sched, sched_state(sched), 0) || rp_root_may_have_job(root)))
        wake(root);
    tsan_release(&sched->visitors);
    fetch_sub(&sched->visitors, 1);
}

void rp_wake_for_closing(struct sched *sched, const struct member *root)
{
    struct idle_set *callers = sched->caller_driven ? &sched->idle : &sched->helpers;
    if (idle_state(callers) && rp_lane_waiting(&root->lane) == 0)
        rp_idle_wake_all(callers);
}

void rp_wake_everyone(struct sched *sched)
{
    rp_idle_wake_all(&sched->idle);
    rp_idle_wake_all(&sched->helpers);
}

bool rp_root_may_have_job(const struct member *root)
{
    /* The acquire is handshake P, with sched/share.c. */
    return load_acquire(&root->queue_state) != MEMBER_BLOCKED ? lane_has_work(&root->lane)
                                                              : member_may_resume(root);
}

bool rp_sched_may_have_job(const struct sched *sched, bool only_in_root)
{
    uint64_t state = sched_state(sched);
    if (only_in_root || !(state & STATE_SHARED))
        return rp_root_may_have_job(sched->root);
    return has_queued_members(sched, state, 0);
}

bool rp_wake_for_the_rest(struct sched *sched, struct member *member)
{
    uint64_t state = sched_state(sched);
    bool is_queued = load_acquire(&member->queue_state) == MEMBER_QUEUED; /* As in rp_wake_for_job(). */
    if (load_relaxed(&member->queue_state) != MEMBER_BLOCKED && lane_has_work(&member->lane))
        rp_wake_for_job(member);
    else if (((state & STATE_SHARED) && has_queued_members(sched, state, is_queued)) ||
             (!(member_is_root(member) && is_queued) && rp_root_may_have_job(sched->root)))
        wake(sched->root);
    else if ((state & STATE_SPAWN) || ((state & STATE_AWAY) && load_time(&sched->next_due) != NEVER) ||
             (sched->caller_driven && lane_has_dead(&member->lane)))
        rp_wake_any(sched);
    else
        return false;
    return true;
}

static void add_credit(struct sched *sched, uint64_t amount)
{
    uint64_t credit = load_relaxed(&sched->wake_credit), most = load_relaxed(&sched->workers.serving);
    uint64_t wanted = MIN((uint64_t)MAX((int64_t)credit, 0) + amount, most);
    if (wanted != credit)
        compare_swap(&sched->wake_credit, credit, wanted);
}

void rp_wake_note_sleeping(struct sched *sched, uint64_t jobs, int64_t woke_at)
{
    if (jobs > 0 && (uint64_t)(rp_sys_now() - woke_at) / jobs >= LONG_JOB_NS)
        add_credit(sched, 1);
}

void rp_wake_note_slept(struct sched *sched, int64_t slept_ns)
{
    if (slept_ns >= RESTED_NS && idle_sleepers(&sched->idle) + 1 >= load_relaxed(&sched->workers.serving))
        add_credit(sched, RP_MAX_WORKERS);
}

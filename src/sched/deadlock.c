#include "sched/deadlock.h"

#include "sched/run.h"
#include "sched/share.h"
#include "sched/workers.h"

enum {
    /* The jobs that pile up behind a held key or turn tell nobody, so such a waiter polls, ever less often.
     */
    FIRST_POLL_NS = 2000000,
    MOST_POLL_DOUBLINGS = 4,
    /* A submit that is stuck only because of others waits for one of those to notice, for this many polls. */
    MOST_STRIKES = 6
};

enum premise {
    AS_IT_IS,
    IF_IT_LETS_GO, /* the submit in question holds nothing itself */
    IF_PAUSES_LAST /* no paused pool takes another job */
};

/* What the submits that are assumed stuck hold between them. */
struct holdings {
    struct sched *sched;
    struct runner *runners;
    uint64_t workers, callers;
    bool must_poll;
};

static bool is_in_family(rp_ctx *ctx, void *sched)
{
    return ctx->sched == sched && (ctx->runner || ctx->origin);
}

bool rp_deadlock_is_possible(struct sched *sched)
{
    return rp_ctx_any(ctx_innermost(), is_in_family, sched);
}

static const struct key *key_held_by(const struct runner *runner)
{
    return runner->ctx.record->options & JOB_KEYED ? runner->ctx.record->key : NULL;
}

static bool hold(rp_ctx *ctx, void *arg)
{
    struct holdings *held = arg;
    struct runner *runner = ctx->runner;
    if (!runner || runner->sched != held->sched || runner->blocked_mark == held->sched->blocked_mark)
        return false;
    runner->blocked_mark = held->sched->blocked_mark;
    runner->next_held = held->runners;
    held->runners = runner;
    held->workers += runner->counted_in == &held->sched->workers.serving;
    held->callers += runner->counted_in == &held->sched->callers;
    held->must_poll |= (ctx->record->options & (JOB_KEYED | JOB_ORDERED)) || runner->taker.holds_room ||
                       (ctx->member && !member_is_root(ctx->member));
    return false;
}

static struct holdings gather(struct sched *sched, const struct blocked *except)
{
    struct holdings held = {.sched = sched};
    sched->blocked_mark++;
    LIST_EACH (link, &sched->blocked) {
        const struct blocked *blocked = container_of(link, struct blocked, link);
        if (blocked->is_stuck && blocked != except)
            rp_ctx_any(blocked->ctx, hold, &held);
    }
    return held;
}

static bool has_free_taker(const struct holdings *held, const struct member *target)
{
    const struct sched *sched = held->sched;
    uint64_t workers = workers_serving(sched);
    /* The acquire is handshake P, with a caller that leaves. */
    return MAX(workers, sched->max_workers) > held->workers ||
           (member_is_root(target) && load_acquire(&sched->callers) > held->callers);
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

/* How much of its lane's bound cannot be freed while this runner is held. */
static uint64_t room_tied_up(const struct runner *runner)
{
    struct lane *lane = runner->taker.lane;
    const struct record *record = runner->ctx.record;
    const struct key *key = key_held_by(runner);
    uint64_t room = runner->taker.holds_room;
    if (key && completes_key(runner, key, lane->shape.key_limit))
        room += rp_keys_count_behind(lane, key);
    if ((record->options & JOB_ORDERED) && rp_lane_has_turn(record))
        room += load_relaxed(&record->group->parked);
    return room;
}

static bool has_room_now(const struct blocked *blocked)
{
    struct lane *lane = &blocked->target->lane;
    return blocked->key ? rp_keys_ask(lane, blocked->key, NULL) != KEY_IS_FULL : rp_lane_level(lane).free > 0;
}

static bool could_get_room(const struct holdings *held, const struct blocked *blocked, enum premise premise)
{
    struct member *target = blocked->target;
    uint64_t places = 0, room = 0, limit = load_relaxed(&target->limit);
    for (const struct runner *runner = held->runners; runner; runner = runner->next_held) {
        if (runner->ctx.member != target)
            continue;
        places += runner->is_counted;
        room += blocked->key ? 0 : room_tied_up(runner);
    }
    bool is_tied_up = blocked->key
                          ? completes_key(held->runners, blocked->key->awaited, target->lane.shape.key_limit)
                          : room >= lane_capacity(&target->lane);
    bool is_held_back = (limit && places >= limit) || (premise == IF_PAUSES_LAST && member_is_paused(target));
    return (has_free_taker(held, target) && !is_held_back && !is_tied_up) || has_room_now(blocked);
}

/* Whether `own` is stuck once all that could get room are left out. */
static bool is_stuck(struct blocked *own, enum premise premise, bool *must_poll)
{
    struct sched *sched = own->target->sched;
    LIST_EACH (link, &sched->blocked)
        container_of(link, struct blocked, link)->is_stuck = true;
    for (bool has_changed = true; has_changed;) {
        struct holdings held = gather(sched, premise == IF_IT_LETS_GO ? own : NULL);
        *must_poll |= held.must_poll || !has_free_taker(&held, own->target);
        if (could_get_room(&held, own, premise))
            return false;
        has_changed = false;
        LIST_EACH (link, &sched->blocked) {
            struct blocked *other = container_of(link, struct blocked, link);
            bool is_alike = other->target == own->target && !other->key && !own->key;
            if (other->is_stuck && other != own && !is_alike && could_get_room(&held, other, premise)) {
                other->is_stuck = false;
                has_changed = true;
            }
        }
    }
    return true;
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

static void remove_blocked(struct sched *sched, struct blocked *blocked)
{
    list_remove(&blocked->link);
    fetch_sub(&sched->blocked_count, 1);
}

int64_t rp_deadlock_register(struct blocked *blocked)
{
    struct sched *sched = blocked->target->sched;
    /* A key gets room in silence when its holder is cancelled, and others' verdicts then count on this one.
     */
    bool must_poll = blocked->key != NULL, is_deadlocked = false;
    rp_ctx_any(blocked->ctx, stop_seeking, sched);
    lock_acquire(&sched->blocked_lock);
    store_relaxed(&blocked->recheck, 0);
    list_append(&sched->blocked, &blocked->link);
    fetch_add(&sched->blocked_count, 1);
    if (is_stuck(blocked, AS_IT_IS, &must_poll)) {
        bool is_alone = sched->blocked.next == &blocked->link;
        must_poll = true;
        is_deadlocked =
            is_alone || !is_stuck(blocked, IF_IT_LETS_GO, &must_poll) || ++blocked->strikes > MOST_STRIKES;
    } else {
        blocked->strikes = 0;
    }
    if (is_deadlocked)
        remove_blocked(sched, blocked);
    lock_release(&sched->blocked_lock);
    if (is_deadlocked)
        return 0;
    if (sched->max_workers && rp_ctx_any(blocked->ctx, is_service_of, sched)) {
        /* The verdict counts on growth, which is this very thread's to do. So are the timers, which may hold
         * the room; a new worker takes them over. */
        must_poll = true;
        if (blocked->polls > 0 && workers_seeking(sched) == 0 &&
            (rp_share_backlog(sched) > 0 || has_passed(load_time(&sched->next_chore))))
            rp_workers_grow(sched, 1);
    }
    if (load_relaxed(&sched->pausers)) { /* Handshake P, with rp_pause(); only a wake follows. */
        must_poll = true; /* Room that the pause sees may go to another submitter, who tells nobody. */
        rp_eventcount_notify(&sched->watchers);
    }
    unsigned doublings = MIN(blocked->polls, MOST_POLL_DOUBLINGS);
    blocked->polls++;
    return must_poll ? rp_sys_now() + ((int64_t)FIRST_POLL_NS << doublings) : NEVER;
}

void rp_deadlock_unregister(struct blocked *blocked)
{
    struct sched *sched = blocked->target->sched;
    lock_acquire(&sched->blocked_lock);
    remove_blocked(sched, blocked);
    lock_release(&sched->blocked_lock);
}

void rp_deadlock_recheck(struct sched *sched)
{
    if (!load_relaxed(&sched->blocked_count)) /* Handshake P, with a registration; the lock acquires. */
        return;
    lock_acquire(&sched->blocked_lock);
    LIST_EACH (link, &sched->blocked) {
        struct blocked *blocked = container_of(link, struct blocked, link);
        exchange(&blocked->recheck, 1);
        rp_room_wake(blocked->waiter);
    }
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
    bool blocks = false, must_poll = false;
    lock_acquire(&sched->blocked_lock);
    LIST_EACH (link, &sched->blocked) {
        struct blocked *blocked = container_of(link, struct blocked, link);
        /* One that is stuck with no pause is about to fail by itself. */
        blocks = blocks ||
                 (rp_ctx_any(blocked->ctx, is_awaited_by_pause, member) &&
                  is_stuck(blocked, IF_PAUSES_LAST, &must_poll) && !is_stuck(blocked, AS_IT_IS, &must_poll));
    }
    lock_release(&sched->blocked_lock);
    return blocks;
}

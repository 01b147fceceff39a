#include "lane/take.h"

#include "lane/delays.h"
#include "lane/keys.h"
#include "lane/ready.h"
#include "sys/invariant.h"

#include <stdlib.h>

enum {
    /* How far late jobs may get ahead of the ring's in their turns. A little slack lets a worker go straight
     * on with a key's next job, without the ready queue's lock. */
    MOST_LATE_STREAK = 3
};

_Static_assert(2 * (MOST_SHARDS - 1) <= UINT8_MAX, "a rover can count two laps");

void rp_taker_open(struct taker *taker, struct lane *lane, unsigned number)
{
    struct lane_slot *slot = lane_enter(lane);
    unsigned home = lane->shape.shards == 1 ? 0 : number % lane->shape.shards;
    taker->lane = lane;
    taker->slot = slot;
    taker->shard = taker->home = &lane->shards[home];
    taker->head = (struct cursor_cache){0};
    taker->holds_room = false;
    taker->outer_home = slot->home;
    slot->home = (uint8_t)(home + 1);
}

void rp_taker_close(struct taker *taker)
{
    INVARIANT(!taker->successor && !taker->ledger.jobs && !taker->unflushed && !taker->news);
    taker->slot->home = taker->outer_home;
    taker->lane = NULL;
    lane_leave(taker->slot);
}

static void queue_successor(struct taker *taker)
{
    if (taker->successor)
        taker->news |= rp_ready_push(taker->lane, taker->home, taker->successor);
    taker->successor = NULL;
}

void rp_taker_flush(struct taker *taker)
{
    struct lane *lane = taker->lane;
    queue_successor(taker);
    taker->news |= ledger_pay(&taker->ledger, lane, taker->slot);
    if (taker->unflushed == 0)
        return;
    tsan_release(&lane->finished);
    fetch_add(&lane->finished, taker->unflushed);
    taker->unflushed = 0;
    taker->news |= NEWS_FINISHED;
}

/* Completes the taking of a record that waited outside the rings. NULL gives false. */
static bool hand_over(struct taker *taker, struct record *record, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    if (!record)
        return false;
    INVARIANT(!record->on_timer);
    taker->holds_room = lane->shape.counts_running && !record->roomless;
    if (taker->holds_room)
        fetch_add(&lane->holders, 1);
    else if (!record->roomless)
        lane_give_back(lane, record->shard);
    record->roomless = false;
    *item = (struct ring_item){.arg = !(record->options & JOB_KEYED) || rp_keys_start(taker, record) ? record
                                                                                                     : NULL};
    return true;
}

/* The same for a discard whose ending may have to wait. */
static bool hand_over_discarded(struct taker *taker, struct record *record, struct ring_item *item)
{
    *item = (struct ring_item){0};
    hand_over(taker, record, item);
    return true;
}

static bool pull_from_keys(struct taker *taker, struct ring_item *item)
{
    struct record *record;
    return rp_keys_pull(taker->lane, &record) && hand_over_discarded(taker, record, item);
}

static bool take_from_ring(struct taker *taker, struct shard *shard, struct ring_item *item)
{
    struct cursor_cache unknown = {0};
    return lane_take_quickly(taker, shard, shard == taker->shard ? &taker->head : &unknown, false,
                             SHARD_MOVED, item);
}

static bool take_queued(struct taker *taker, struct shard *shard, enum ready_choice choice,
                        struct ring_item *item)
{
    struct veto veto = {&shard->attention, 0, taker->version, taker->seen};
    return hand_over(taker, rp_ready_pop(shard, choice, &veto), item);
}

static bool unblock(struct taker *taker, struct shard *shard)
{
    if (ring_is_empty(&shard->ring))
        return false;
    uint64_t head = ring_head_ticket(&shard->ring);
    unsigned freed = rp_ring_clear_head(&shard->ring);
    if (freed > 0 || ring_head_ticket(&shard->ring) != head)
        taker->news |= rp_lane_note_voids(taker->lane, freed);
    return true;
}

bool rp_lane_unblock(struct taker *taker)
{
    bool found = false;
    EACH_SHARD (shard, taker->lane)
        found |= unblock(taker, shard);
    return found;
}

/* Late jobs and the ring's take turns, of which `streak` keeps count. */
static bool take_from(struct taker *taker, struct shard *shard, uint8_t *streak, bool thorough,
                      struct ring_item *item)
{
    uint64_t attention = load_acquire(&shard->attention); /* Handshake P, with rp_ready_publish(). */
    bool has_late = attention & SHARD_LATE;
    if (has_late && *streak < MOST_LATE_STREAK && take_queued(taker, shard, POP_LATE, item)) {
        ++*streak;
        return true;
    }
    /* While late jobs keep coming this thread never idles, so it must look past a frozen submitter now. */
    if (((attention & SHARD_MOVED) && take_queued(taker, shard, POP_MOVED, item)) ||
        take_from_ring(taker, shard, item) ||
        ((thorough || has_late) && unblock(taker, shard) && take_from_ring(taker, shard, item))) {
        *streak = (uint8_t)(*streak - (*streak > 0));
        return true;
    }
    return has_late && take_queued(taker, shard, POP_LATE, item);
}

/* The successor joins the late jobs. If it is their turn, this takes the oldest, which is often itself. */
static bool take_successor(struct taker *taker, struct ring_item *item)
{
    struct shard *home = taker->home;
    struct record *next = taker->successor;
    uint8_t *streak = &taker->slot->late_streak;
    uint64_t attention = load_relaxed(&home->attention);
    if (*streak == MOST_LATE_STREAK && ((attention & ~(uint64_t)SHARD_LATE) || !ring_is_empty(&home->ring))) {
        queue_successor(taker);
        return false;
    }
    taker->successor = NULL;
    if (attention & SHARD_LATE) {
        struct veto veto = {&home->attention, 0, taker->version, taker->seen};
        next = rp_ready_swap(taker->lane, home, next, &veto, &taker->news);
    }
    if (next)
        *streak = (uint8_t)MIN(*streak + 1, MOST_LATE_STREAK);
    return hand_over(taker, next, item);
}

static void turn_to(struct taker *taker, struct shard *shard)
{
    if (shard != taker->shard)
        taker->head = (struct cursor_cache){0};
    taker->shard = shard;
}

/* After each run, another shard gets a turn, so that none starves while its own worker is stuck. Late
 * jobs go first on every other lap: the taker's own streak could favour the same kind at every visit. */
static bool rove(struct taker *taker, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    struct lane_slot *slot = taker->slot;
    queue_successor(taker);
    turn_to(taker, taker->home);
    slot->run_left = SHARD_RUN;
    unsigned others = lane->shape.shards - 1;
    slot->rover = (uint8_t)((slot->rover + 1U) % (2 * others));
    unsigned number = (shard_number(lane, taker->home) + 1 + slot->rover % others) % lane->shape.shards;
    uint8_t streak = slot->rover < others ? 0 : MOST_LATE_STREAK;
    return take_from(taker, &lane->shards[number], &streak, true, item);
}

static bool steal(struct taker *taker, bool thorough, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    for (unsigned i = 0, first = slot_random(taker->slot); i < lane->shape.shards; i++) {
        struct shard *victim = &lane->shards[(first + i) % lane->shape.shards];
        /* Peeking takes a copy of the head's line, where trying would take the line itself. */
        bool is_worth_trying = thorough || ring_peek(&victim->ring) || load_relaxed(&victim->attention);
        if (is_worth_trying && take_from(taker, victim, &taker->slot->late_streak, thorough, item)) {
            turn_to(taker, victim);
            return true;
        }
    }
    return false;
}

bool rp_lane_take(struct taker *taker, bool thorough, struct ring_item *item)
{
    bool is_sharded = taker->lane->shape.shards > 1;
    if (is_sharded && taker->slot->run_left-- == 0 && rove(taker, item))
        return true;
    if ((taker->successor && take_successor(taker, item)) ||
        take_from(taker, taker->shard, &taker->slot->late_streak, thorough, item))
        return true;
    return is_sharded && steal(taker, thorough, item);
}

static bool take_oldest(struct taker *taker, struct shard *shard, struct ring_item *item)
{
    /* Each repeat follows another thread's progress, or the abandoning of a ticket. */
    for (;;) {
        taker->seen = load_relaxed(taker->version);
        bool has_queued =
            load_acquire(&shard->attention) & (SHARD_LATE | SHARD_MOVED); /* As in take_from(). */
        if ((has_queued && hand_over(taker, rp_ready_pop(shard, POP_OLDEST, NULL), item)) ||
            take_from_ring(taker, shard, item))
            return true;
        if (!unblock(taker, shard) && !(load_acquire(&shard->attention) & SHARD_MOVED))
            return has_queued && hand_over(taker, rp_ready_pop(shard, POP_LATE, NULL), item);
    }
}

static bool take_runnable(struct taker *taker, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    for (unsigned i = 0, first = shard_number(lane, taker->shard); i < lane->shape.shards; i++) {
        turn_to(taker, &lane->shards[(first + i) % lane->shape.shards]);
        if (take_oldest(taker, taker->shard, item))
            return true;
    }
    return false;
}

static bool take_any(struct taker *taker, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    queue_successor(taker);
    /* In a sweep timers go first, or each search behind the keys would pass the same delayed jobs. */
    bool sweeps = lane_flags(lane) & LANE_DISCARDING;
    if (take_runnable(taker, item) || (!sweeps && pull_from_keys(taker, item)))
        return true;
    /* This is the order in which a job moves, so one whose timer fires meanwhile is not missed. */
    struct record *record;
    return (rp_delays_pull(lane, &record, &taker->news) && hand_over_discarded(taker, record, item)) ||
           pull_from_keys(taker, item) || take_runnable(taker, item);
}

static bool take_dead(struct taker *taker, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    queue_successor(taker);
    if (hand_over(taker, rp_dead_pop(lane, NULL), item))
        return true;
    if (!(lane_flags(lane) & LANE_DISCARDING))
        return false;
    if (take_any(taker, item))
        return true;
    /* A job that comes after this sets the flag again, in rp_reaper_note_waiting(). */
    clear_bits(&lane->flags, LANE_UNSWEPT);
    if (!take_any(taker, item)) {
        /* Another thread may have moved a job from under that search to the dead queue. */
        rp_await_zero(&lane->reaper.busy);
        return hand_over(taker, rp_dead_pop(lane, NULL), item);
    }
    taker->news |= rp_reaper_note_waiting(lane, NEVER);
    return true;
}

static bool take_to_discard(struct taker *taker, bool (*take)(struct taker *taker, struct ring_item *item),
                            struct ring_item *item)
{
    taker->discards = true;
    bool found = take(taker, item);
    taker->discards = false;
    return found;
}

bool rp_lane_take_any(struct taker *taker, struct ring_item *item)
{
    return take_to_discard(taker, take_any, item);
}

bool rp_lane_take_dead(struct taker *taker, struct ring_item *item)
{
    return take_to_discard(taker, take_dead, item);
}

bool rp_lane_take_dead_of_set(struct taker *taker, const struct job_set *set, struct ring_item *item)
{
    taker->discards = true;
    bool found = hand_over(taker, rp_dead_pop(taker->lane, set), item);
    taker->discards = false;
    return found;
}

bool rp_lane_take_from_set(struct taker *taker, const struct job_set *set, struct ring_item *item)
{
    struct record *record = NULL;
    taker->news |= rp_reaper_find(taker->lane, taker->slot, set, 1, &record, &(size_t){0});
    return hand_over(taker, record, item);
}

void rp_lane_readmit(struct taker *taker, struct record *record)
{
    struct lane *lane = taker->lane;
    struct ring *ring = &taker->shard->ring;
    record->shard = shard_number(lane, taker->shard);
    if (taker->holds_room) {
        taker->holds_room = false;
        fetch_sub(&lane->holders, 1);
        return;
    }
    rp_ring_readmit(ring);
    if (lane->shape.shards > 1 && rp_ring_level(ring).counted > ring_capacity(ring))
        exchange(&lane->overdrawn, fetch_add(&lane->overdrafts, 1) + 1);
    taker->unflushed++; /* Only after the new admission, so that the lane never looks idle in between. */
}

bool rp_lane_reenter(struct taker *taker, struct record *record, int64_t start)
{
    struct lane *lane = taker->lane;
    if (start) {
        rp_delays_watch(lane, record);
        delays_lock(lane);
    }
    bool has_memory = !start || rp_timers_reserve(&lane->delays.timers);
    if (has_memory) {
        rp_lane_readmit(taker, record);
        if (record->options & JOB_KEYED)
            taker->news |= rp_keys_wait_again(lane, record);
    }
    if (!start) {
        /* It has just had a turn, so it must not be next. Late jobs ahead of it keep theirs. */
        if (!(load_relaxed(&taker->home->attention) & SHARD_LATE))
            taker->slot->late_streak = MOST_LATE_STREAK;
        taker->news |= rp_ready_push(lane, taker->home, record);
        return true;
    }
    if (has_memory) {
        record->on_timer = true;
        rp_delays_add(lane, record, start);
        taker->news |= rp_delays_check(lane, record);
    }
    taker->news |= rp_delays_unlock(lane);
    taker->news |= rp_reaper_note_waiting(lane, NEVER);
    return has_memory;
}

bool rp_lane_has_turn(const struct record *record)
{
    lock_acquire(&record->group->lock);
    bool has_turn = group_is_turn_of(record->group, &long_of(record)->turn);
    lock_release(&record->group->lock);
    return has_turn;
}

bool rp_lane_park(struct taker *taker, struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    bool parks = !group_is_turn_of(group, &long_of(record)->turn);
    if (parks) {
        rp_lane_readmit(taker, record);
        long_of(record)->parked = true;
        fetch_add(&group->parked, 1);
    }
    lock_release(&group->lock);
    return parks;
}

struct record *rp_lane_pass_turn(struct taker *taker, struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    struct link *turn = group_pass_turn(group);
    struct long_record *next = turn ? container_of(turn, struct long_record, turn) : NULL;
    bool is_parked = next && next->parked;
    if (is_parked)
        fetch_sub(&group->parked, 1);
    lock_release(&group->lock);
    return is_parked && hand_over(taker, &next->base.record, &(struct ring_item){0}) ? &next->base.record
                                                                                     : NULL;
}

void rp_lane_release_key(struct taker *taker, struct record *record)
{
    INVARIANT(!taker->successor);
    if (record->key)
        taker->successor = rp_keys_release(taker->lane, taker->slot, record, &taker->news);
}

void rp_lane_recycle_slowly(struct record *record)
{
    delays_unwatch(record);
    if (record->options & JOB_OWNS_ARG)
        free(record->arg);
}

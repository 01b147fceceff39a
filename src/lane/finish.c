#include "lane/finish.h"

#include "lane/delays.h"
#include "lane/firing.h"
#include "lane/ready.h"

static void wait_again(struct taker *taker, struct record *record, uint64_t state)
{
    rp_taker_readmit(taker, record);
    if (record->options & JOB_KEYED)
        taker->events |= rp_keys_wait_again(taker->lane, record, state);
    else
        store_relaxed(&record->state, state);
}

bool rp_lane_reenter(struct taker *taker, struct record *record, int64_t start)
{
    struct lane *lane = taker->lane;
    if (!start) {
        wait_again(taker, record, STATE_QUEUED);
        /* It has just had a turn, so it must not be next. Late jobs ahead of it keep theirs. */
        if (!(load_relaxed(&taker->home->attention) & SHARD_QUEUED))
            taker->thread->late_lead = MOST_LATE_LEAD;
        taker->events |= rp_ready_push(lane, taker->home, record);
        return true;
    }
    rp_firing_watch(lane, record);
    delays_lock(lane);
    bool has_memory = delays_reserve(lane);
    if (has_memory) {
        wait_again(taker, record, HOLD_TIMER);
        delays_add(lane, record, start);
        taker->events |= rp_firing_check(lane, record);
    }
    taker->events |= delays_unlock(lane);
    taker->events |= due_note_waiting(lane, NEVER);
    return has_memory;
}

void rp_lane_put_back_dead(struct taker *taker, struct record *record)
{
    wait_again(taker, record, STATE_QUEUED);
    taker->events |= rp_dead_push(taker->lane, record);
}

bool rp_lane_has_turn(const struct record *record)
{
    lock_acquire(&record->group->lock);
    bool has_turn = group_is_turn_of(record->group, &long_of(record)->turn);
    lock_release(&record->group->lock);
    return has_turn;
}

bool rp_lane_await_turn(struct taker *taker, struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    bool waits = !group_is_turn_of(group, &long_of(record)->turn);
    if (waits) {
        wait_again(taker, record, HOLD_TURN | STATE_RESUMES);
        fetch_add(&group->parked, 1);
    }
    lock_release(&group->lock);
    return waits;
}

struct record *rp_lane_pass_turn(struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    struct link *turn = group_pass_turn(group);
    struct record *next = turn ? &container_of(turn, struct long_record, turn)->base.record : NULL;
    bool was_waiting = next && record_is(next, HOLD_TURN) && record_release(next, HOLD_TURN);
    if (was_waiting)
        fetch_sub(&group->parked, 1);
    lock_release(&group->lock);
    return was_waiting ? next : NULL;
}

/* A pause holds back the ending of a job that ran, but not that of a dead one. */
void rp_lane_queue_turn(struct taker *taker, struct record *record)
{
    bool is_dead = long_of(record)->was_dropped || (lane_flags(taker->lane) & LANE_DISCARDING);
    taker->events |= is_dead ? rp_dead_push(taker->lane, record) : rp_ready_push_resumed(taker->home, record);
}

/* Taking jobs out of a lane, putting one back for later, and finishing with them. Nothing here waits. */
#ifndef RP_LANE_TAKE_H
#define RP_LANE_TAKE_H

#include "lane/keys.h"
#include "lane/ledger.h"
#include "lane/reaper.h"

enum {
    /* Admissions flushed at once at the latest. All threads' together must stay well under a count's wrap. */
    MOST_UNFLUSHED = 1024
};

/* One thread's visit to a lane. A job that it takes is a ring_item: plain, with a template, or with a record
 * as its `arg` and no `fn`. With neither, the job has gone back to wait for its key, if only to end.
 */
struct taker {
    struct lane *lane; /* NULL between visits */
    struct lane_slot *slot;
    struct shard *home, *shard; /* where it prefers to take, and where it last did */
    const word *version;        /* it takes no job from a ring or a queue once this differs from `seen` */
    uint64_t seen;
    struct cursor_cache head;
    struct record *successor; /* the next job of a key that it has released, which nobody else can see yet */
    struct ledger ledger;
    unsigned unflushed; /* admissions that are over but not yet in lane.finished */
    unsigned news;      /* the caller clears this as it delivers it, which must be before any user code */
    bool holds_room;    /* the job that it took last still counts against the bound */
    bool discards;      /* the take in progress is of a job that will not run */
    uint8_t outer_home; /* the slot's, before this visit */
    uint8_t lone_runs;  /* see ring_note_run() */
};

/* A visit is a call in flight. Takers with different numbers prefer different shards. */
void rp_taker_open(struct taker *taker, struct lane *lane, unsigned number);

/* Needs a flush first, and the news delivered. */
void rp_taker_close(struct taker *taker);

/* Hands on all that it holds, so that nobody waits for this thread. */
void rp_taker_flush(struct taker *taker);

/* Takes the next runnable job. Unless `thorough`, it may miss those behind a frozen submitter's ticket. */
bool rp_lane_take(struct taker *taker, bool thorough, struct ring_item *item);

/* Takes a job to discard: the oldest runnable one, or else any that waits and is not dead already. */
bool rp_lane_take_any(struct taker *taker, struct ring_item *item);

/* Takes a job that must end without running: a dead one, or any if the lane is discarding. */
bool rp_lane_take_dead(struct taker *taker, struct ring_item *item);

/* Gets past tickets that block the heads. Returns false if every ring is empty. */
bool rp_lane_unblock(struct taker *taker);

/* Takes a runnable job of the set, wherever it is among the others. */
bool rp_lane_take_from_set(struct taker *taker, const struct job_set *set, struct ring_item *item);

/* Takes a job of the set from the dead queue. */
bool rp_lane_take_dead_of_set(struct taker *taker, const struct job_set *set, struct ring_item *item);

/* Counts the record that was taken last as waiting again. */
void rp_lane_readmit(struct taker *taker, struct record *record);

/* What rp_lane_take() comes to while a job is plainly in the ring and nothing else needs attention. `bare` is
 * a constant, as in enum take_mode. */
ALWAYS_INLINE bool lane_take_quickly(struct taker *taker, struct shard *shard, struct cursor_cache *head,
                                     bool bare, uint64_t vetoes, struct ring_item *item)
{
    struct lane *lane = taker->lane;
    struct veto veto = {&shard->attention, vetoes, taker->version, taker->seen};
    if (!ring_take(&shard->ring, head, bare ? TAKE_BARE : TAKE_USUAL, &veto, item))
        return false;
    if (!bare && (taker->holds_room = lane->shape.counts_running))
        fetch_add(&lane->holders, 1);
    else if (unlikely(room_is_wanted(&lane->room)))
        rp_room_answer(&lane->room, shard_position(lane, shard, item->position));
    if (item->fn)
        return true;
    struct record *record = item->arg;
    uintptr_t soon = head->trusted ? ring_preview(&shard->ring, item->ticket) : 0;
    if (soon) /* A job is probably like the one before. */
        record_prefetch(soon, (record->options & JOB_KEYED ? RECORD_WAITING_LINE : 0U) |
                                  (record->size == RECORD_WITH_ARG ? RECORD_ARG_LINE : 0U));
    if ((record->options & JOB_KEYED) && !rp_keys_start(taker, record))
        item->arg = NULL;
    return true;
}

/* The same for a bare lane, a taker that has the head of its shard to itself, and a plain job. */
ALWAYS_INLINE bool lane_take_plain(struct taker *taker, struct shard *shard, struct head_place *place,
                                   struct ring_item *item)
{
    struct veto veto = {&shard->attention, UINT64_MAX, taker->version, taker->seen};
    if (!ring_take_plain(&shard->ring, &taker->head, place, &veto, item))
        return false;
    if (unlikely(room_is_wanted(&taker->lane->room)))
        rp_room_answer(&taker->lane->room, shard_position(taker->lane, shard, cursor_count(place->cursor)));
    return true;
}

/* Brackets a run of lane_take_quickly() that follows some other take, and returns how many takes it may have.
 */
static inline unsigned taker_begin_run(struct taker *taker)
{
    if (taker->successor || load_relaxed(&taker->shard->attention))
        return 0;
    taker->slot->late_streak = 0; /* No late job waits, so there are no turns to keep. */
    return taker->lane->shape.shards == 1 ? MOST_UNFLUSHED : taker->slot->run_left;
}

static inline void taker_end_run(struct taker *taker, unsigned takes)
{
    ring_note_run(&taker->shard->ring, &taker->lone_runs, takes == 0);
    taker->slot->run_left = (uint8_t)(taker->slot->run_left - MIN(takes, taker->slot->run_left));
}

/* Frees the room of the job that was taken last, if it still has any. */
static inline void taker_release_room(struct taker *taker)
{
    if (likely(!taker->holds_room))
        return;
    taker->holds_room = false;
    fetch_sub(&taker->lane->holders, 1);
    lane_give_back(taker->lane, 0);
}

/* Makes the record that was taken last wait again, regardless of the bound: until `start`, or as runnable if
 * that is 0. Returns false, with nothing done, if memory ran out. */
bool rp_lane_reenter(struct taker *taker, struct record *record, int64_t start);

/* Whether an ordered record is the next of its group to end. */
bool rp_lane_has_turn(const struct record *record);

/* Makes the ordered record that was taken last wait for its turn to end. Returns false if that has come. */
bool rp_lane_park(struct taker *taker, struct record *record);

/* Call when an ordered record's callbacks have returned. Takes the next in its group if that is parked. */
struct record *rp_lane_pass_turn(struct taker *taker, struct record *record);

/* Lets the next job with this record's key go. */
void rp_lane_release_key(struct taker *taker, struct record *record);

void rp_lane_recycle_slowly(struct record *record);

/* Lets go of a record that has ended. */
ALWAYS_INLINE void lane_recycle(struct taker *taker, struct record *record)
{
    if (unlikely(record->options & (JOB_WATCHED | JOB_OWNS_ARG)))
        rp_lane_recycle_slowly(record);
    ledger_add(&taker->ledger);
    if (record->size != RECORD_STAND_IN)
        taker->news |= lane_give_record(taker->lane, taker->slot, record);
}

#endif

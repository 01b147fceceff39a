/* Choosing a lane's next job, and taking it. Nothing here waits for one. */
#ifndef RP_LANE_TAKE_H
#define RP_LANE_TAKE_H

#include "lane/bound.h"
#include "lane/keys.h"
#include "lane/taker.h"

/* A job that has been taken. If it is not plain, lane_open_job() must follow. */
typedef struct ring_item taken_job;

/* Whether it is only a function and an argument, which need nothing from the lane but their counting. */
ALWAYS_INLINE bool job_is_plain(const struct taker *taker, taken_job job)
{
    return !(label_flags(job.label) | taker->detours);
}

ALWAYS_INLINE rp_job_fn plain_job_fn(taken_job job)
{
    return (rp_job_fn)(uintptr_t)job.label;
}

/* Takes are made in runs, between which the caller must flush now and then. This returns how many takes the
 * next may have. */
unsigned rp_lane_begin_run(struct taker *taker);
void rp_lane_end_run(struct taker *taker, unsigned takes);

/* For lane_take() and streaks. */

ALWAYS_INLINE void lane_note_taken(const struct taker *taker, const struct shard *shard, uint64_t head)
{
    struct lane *lane = taker->lane;
    if (room_may_need_answer(&lane->room, cursor_count(head)) && !lane->shape.counts_running)
        rp_room_answer(&lane->room, shard_position(lane, shard, cursor_count(head)));
}

ALWAYS_INLINE struct veto taker_veto(const struct taker *taker, const struct shard *shard, uint64_t attention)
{
    return (struct veto){&shard->attention, attention, taker->version, taker->seen};
}

/* A job with no label is none. */
taken_job rp_lane_take_in_turn(struct taker *taker);

/* Takes the next runnable job: the ring's, unless some other needs its turn. It may miss those behind a
 * frozen submitter's ticket. For a plain job it takes no lock and makes no system call. */
ALWAYS_INLINE bool lane_take(struct taker *taker, taken_job *job)
{
    struct shard *shard = taker->shard;
    struct veto veto = taker_veto(taker, shard, UINT64_MAX);
    if (likely(!taker->successor) &&
        likely(ring_take(&shard->ring, &taker->head, &veto, job, record_rows(taker->spare)))) {
        lane_note_taken(taker, shard, taker->head.head.cursor);
        return true;
    }
    *job = rp_lane_take_in_turn(taker);
    return job->label != 0;
}

/* A streak takes the plain jobs that follow a plain one in the ring. Running those moves the taker to no
 * other shard or ticket, so its place can stay in registers. After a panic, its own is merely stale. */
struct streak {
    struct shard *shard;
    struct head_cache head;
};

/* Whether no other taker seems to be moving the head. */
ALWAYS_INLINE bool lane_allows_streak(const struct taker *taker)
{
    return taker->head.head.trusted;
}

ALWAYS_INLINE struct streak lane_begin_streak(struct taker *taker, unsigned most)
{
    taker->streak_end = taker->head.ticket + most;
    return (struct streak){taker->shard, taker->head};
}

ALWAYS_INLINE bool lane_take_in_streak(const struct taker *taker, struct streak *streak, taken_job *job)
{
    struct shard *shard = streak->shard;
    struct head_cache *head = &streak->head;
    struct slot *slot = ring_slot(&shard->ring, head->head.cursor);
    struct veto veto = taker_veto(taker, shard, UINT64_MAX);
    if (unlikely(head->ticket == taker->streak_end) || !slot_has_job(slot, head->ticket) ||
        unlikely(is_vetoed(&veto)) || unlikely(!ring_take_cached(&shard->ring, head, slot, job, NULL)))
        return false;
    lane_note_taken(taker, shard, head->head.cursor);
    return true;
}

/* Returns how many it took. */
ALWAYS_INLINE unsigned lane_end_streak(struct taker *taker, const struct streak *streak)
{
    unsigned takes = (unsigned)(streak->head.ticket - taker->head.ticket);
    taker->head.head = streak->head.head;
    taker->head.ticket = streak->head.ticket;
    return takes;
}

/* Takes only a job that has resumed. */
bool rp_lane_take_resumed(struct taker *taker, taken_job *job);

/* These take a runnable or a dead job of the set, wherever it is among the others. */
bool rp_lane_take_from_set(struct taker *taker, const struct job_set *set, bool only_resumed, taken_job *job);
bool rp_lane_take_dead_of_set(struct taker *taker, const struct job_set *set, taken_job *job);

/* Takes out up to `most` jobs for a batch of this name, and of the set unless that is NULL. Returns a circle
 * of them, which have given back their room as if handed over. */
struct link *rp_lane_take_batch(struct taker *taker, const struct entry *entry, const struct job_set *set,
                                size_t most);

/* Call after taking a job of a batch, once the rest have been taken or it turns out not to start. */
static inline void lane_end_gathering(struct taker *taker)
{
    if (unlikely(taker->is_gathering))
        lock_release(&taker->lane->linger.gathering);
    taker->is_gathering = false;
}

/* How many of those, which come first, became runnable before the job that the taker took last. */
size_t rp_lane_count_older(const struct taker *taker, taken_job job, struct link *others);

/* Takes a job to discard: the oldest runnable one, or else any that waits and is not dead already. It has no
 * label if it has been discarded, and can end only after its key's running job. */
bool rp_lane_take_any(struct taker *taker, taken_job *job);

/* The same for a job that must end without running: a dead one, or any if the lane is discarding. */
bool rp_lane_take_dead(struct taker *taker, taken_job *job);

/* Gets past tickets that block the heads. Returns false if every ring is empty. */
bool rp_lane_unblock(struct taker *taker);

static inline taken_job job_in_record(struct record *record)
{
    return (taken_job){label_of(NULL, JOB_NEEDS_RECORD | TAKEN_FROM_QUEUE), record};
}

/* The job that a taker gets by being handed its record, which then gives back its room. */
taken_job rp_lane_hand_over(struct taker *taker, struct record *record);

/* For lane_open_job(). */
struct record *rp_lane_open_record(struct taker *taker, struct record *record, bool discards);
struct record *rp_lane_move_to_cache(struct taker *taker);

/* Describes a plain job that has turned out to need more. */
static inline struct record *lane_describe(struct taker *taker, rp_job_fn fn, void *arg)
{
    record_fill(taker->spare, fn, arg, 0);
    return taker->spare;
}

ALWAYS_INLINE void lane_settle_unless_like(struct taker *taker, const struct record *record)
{
    const struct deferred_counts *owed = &taker->deferred;
    if (owed->jobs && (owed->group != record_group(record) || owed->token != record_token(record) ||
                       owed->entry != record_entry(record)))
        rp_taker_settle(taker, false);
}

/* Turns back to a job of a batch, which was opened with the others. */
static inline void lane_reopen_job(struct taker *taker, const struct record *record)
{
    rp_taker_queue_successor(taker);
    lane_settle_unless_like(taker, record);
    taker->holds_room = taker->lane->shape.counts_running;
}

/* Returns the job's record, or NULL if it has had to go back and wait, if only to end. Call it before any
 * user code runs. */
ALWAYS_INLINE struct record *lane_open_job(struct taker *taker, taken_job job, bool discards)
{
    unsigned options = label_flags(job.label);
    struct record *record = options & JOB_NEEDS_RECORD ? job.arg : taker->spare;
    if (!(options & JOB_NEEDS_RECORD)) {
        /* A copied argument must stay where it is if the job comes to wait again. */
        if ((options & JOB_HAS_ARG) && unlikely(record->size == RECORD_UNCACHED))
            record = rp_lane_move_to_cache(taker);
        record_fill(record, label_fn(job.label), job.arg, options);
    }
    lane_settle_unless_like(taker, record);
    return (options & JOB_NEEDS_RECORD) || unlikely(taker->detours & DETOUR_FOR_LANE)
               ? rp_lane_open_record(taker, record, discards)
               : record;
}

#endif

#include "lane/taker.h"

#include "lane/after.h"
#include "lane/bound.h"
#include "lane/due.h"
#include "lane/ready.h"
#include "sys/invariant.h"

#include <string.h>

void rp_taker_init(struct taker *taker, const word *version)
{
    memset(taker, 0, offsetof(struct taker, own) + CACHE_LINE);
    taker->version = version;
    taker->spare = &taker->own.record;
    taker->spare->size = RECORD_UNCACHED;
}

void rp_taker_open(struct taker *taker, struct lane *lane, unsigned number)
{
    struct lane_thread *thread = lane_enter(lane);
    unsigned home = lane->shape.shards == 1 ? 0 : number % lane->shape.shards;
    taker->lane = lane;
    taker->thread = thread;
    taker->histograms = lane_histograms(lane, thread);
    taker->shard = taker->home = &lane->shards[home];
    taker->head = (struct head_cache){0};
    taker->detours =
        lane->shape.counts_running || lane->shape.keeps_time || tsan_needs_hints() ? DETOUR_FOR_LANE : 0;
    taker->outer_home = thread->home;
    thread->home = (uint8_t)(home + 1);
}

void rp_taker_close(struct taker *taker)
{
    INVARIANT(!taker->successor && !taker->deferred.jobs && !taker->holds_room &&
              taker->spare == &taker->own.record);
    taker->thread->home = taker->outer_home;
    taker->lane = NULL;
    lane_leave(taker->thread);
}

void rp_taker_queue_successor(struct taker *taker)
{
    if (taker->successor)
        taker->events |= rp_ready_push(taker->lane, taker->home, taker->successor);
    taker->successor = NULL;
}

void rp_taker_settle(struct taker *taker, bool will_take)
{
    const struct deferred_counts *owed = &taker->deferred;
    unsigned thread = thread_number(taker->thread);
    if (owed->entry)
        registry_leave(&taker->lane->registry, owed->entry, thread, owed->jobs);
    const struct lane *keeps_for = will_take && !taker->successor ? taker->lane : NULL;
    struct record *released = owed->group ? group_leave(owed->group, thread, owed->jobs, keeps_for) : NULL;
    if (released)
        taker->successor = released;
    if (owed->token)
        token_leave(owed->token, thread, owed->jobs);
    taker->deferred.jobs = 0;
    taker->detours &= ~(unsigned)DETOUR_TO_SETTLE;
}

void rp_taker_flush(struct taker *taker)
{
    struct lane *lane = taker->lane;
    struct lane_thread *thread = taker->thread;
    rp_taker_queue_successor(taker);
    if (taker->deferred.jobs)
        rp_taker_settle(taker, false);
    if (taker->spare != &taker->own.record)
        taker->events |= lane_give_record(lane, thread, taker->spare);
    taker->spare = &taker->own.record;
    uint64_t ended = thread_admissions_ended(thread);
    if (ended == thread->flushed)
        return;
    tsan_release(&lane->finished);
    fetch_add(&lane->finished, ended - thread->flushed);
    thread->flushed = ended;
    taker->events |= EVENT_FINISHED;
}

struct record *rp_taker_keep(struct taker *taker, struct record *job)
{
    if (job->options & JOB_NEEDS_RECORD)
        return job;
    struct record *record = job;
    if (job->size != RECORD_UNCACHED && (job->options & JOB_HAS_ARG)) {
        taker->spare = &taker->own.record;
    } else {
        enum record_size size = record_size_for(job->options);
        /* A copied argument is in the taker itself only if memory has run out, and it must not move. */
        if ((job->options & JOB_HAS_ARG) ||
            !(record = cache_take(&taker->lane->cache, taker->thread->magazines, size, 0)))
            return NULL;
        memcpy(record_rows(record), record_rows(job),
               (size == RECORD_SHORT ? 2 : SIDE_ARRAYS) * sizeof(struct row));
        record_fill(record, job->fn, job->arg, job->options);
        record->attempts = job->attempts;
    }
    record->options |= JOB_NEEDS_RECORD;
    store_relaxed(&record->state, 0);
    return record;
}

void rp_taker_readmit(struct taker *taker, struct record *record)
{
    record->shard = shard_number(taker->lane, taker->shard);
    if (taker->holds_room)
        lane_remove_holder(taker->lane);
    else
        rp_lane_readmit(taker->lane, taker->thread, taker->shard);
    taker->holds_room = false;
}

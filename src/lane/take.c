#include "lane/take.h"

#include "lane/after.h"
#include "lane/due.h"
#include "lane/firing.h"
#include "lane/ready.h"
#include "lane/search.h"

#include <string.h>

enum {
    SHARD_RUN_NS = 50000, /* a run in one of several shards is sized to take about this long */
    STALL_NS = 500000     /* a shard that nobody has served for one or two of these is rescued */
};

static const taken_job NO_JOB = {0};

/* Whether a job that is taken has room, and is to give that up. One that is taken for its on_cancel keeps it.
 */
static bool gives_up_room(const struct record *record)
{
    return !(record->options & JOB_NEEDS_RECORD) || (!record->roomless && !record_has_notice(record));
}

taken_job rp_lane_hand_over(struct taker *taker, struct record *record)
{
    if (!record)
        return NO_JOB;
    if (!taker->lane->shape.counts_running && gives_up_room(record))
        lane_give_back(taker->lane, record->shard);
    return job_in_record(record);
}

struct record *rp_lane_open_record(struct taker *taker, struct record *record, bool discards)
{
    struct lane *lane = taker->lane;
    if (taker->head.head.trusted) /* Jobs with records tend to come together. */
        prefetch_for_write(ring_preview(&taker->shard->ring, &taker->head));
    taker->holds_room = lane->shape.counts_running && gives_up_room(record);
    if (taker->holds_room)
        lane_add_holder(lane);
    if (record->roomless)
        record->roomless = false;
    if (!(record->options & JOB_KEYED) || likely(rp_keys_start(lane, taker->home, record, &taker->events)))
        return record;
    rp_taker_readmit(taker, record);
    taker->events |= rp_keys_turn_away(lane, record, discards);
    return NULL;
}

/* Without memory the job stays in the taker, and cannot wait again. */
struct record *rp_lane_move_to_cache(struct taker *taker)
{
    struct record *record = cache_take(&taker->lane->cache, taker->thread->magazines, RECORD_WITH_ARG, 0);
    if (record) {
        memcpy(record_rows(record), record_rows(taker->spare), SIDE_ARRAYS * sizeof(struct row));
        taker->spare = record;
    }
    return taker->spare;
}

/* One shard */

static taken_job take_from_ring(struct taker *taker, struct shard *shard)
{
    struct head_cache unknown = {0}, *cache = shard == taker->shard ? &taker->head : &unknown;
    struct veto veto = taker_veto(taker, shard, 0);
    taken_job job;
    if (!ring_take(&shard->ring, cache, &veto, &job, record_rows(taker->spare)))
        return NO_JOB;
    lane_note_taken(taker, shard, cache->head.cursor);
    if (lane_flags(taker->lane) & LANE_DISCARDING)
        job.label |= label_of(NULL, DETOUR_FOR_LANE);
    return job;
}

static taken_job take_queued(struct taker *taker, struct shard *shard, enum ready_choice choice)
{
    struct veto veto = taker_veto(taker, shard, 0);
    struct lane *lane = taker->lane;
    if (unlikely(load_relaxed(&lane->linger.is_used)) && choice == POP_FIRST && shard == lane->shards) {
        lock_acquire(&lane->linger.gathering);
        taker->is_gathering = true;
    }
    struct record *record = rp_ready_pop(shard, choice, &veto);
    if (!record || !(record->options & JOB_LINGERS))
        lane_end_gathering(taker);
    return rp_lane_hand_over(taker, record);
}

/* Gets past what keeps a job at the head from being taken. Returns false if the ring is empty. */
static bool unblock(struct taker *taker, struct shard *shard)
{
    struct ring *ring = &shard->ring;
    if (ring_is_empty(ring))
        return false;
    if (ring_head_is_locked(ring)) {
        lock_acquire(&shard->lock);
        lock_release(&shard->lock);
    }
    uint64_t head = ring_head_ticket(ring);
    unsigned freed = rp_ring_clear_head(ring);
    if (freed > 0 || ring_head_ticket(ring) != head)
        taker->events |= rp_lane_note_voids(taker->lane, freed);
    return true;
}

bool rp_lane_unblock(struct taker *taker)
{
    bool found = false;
    EACH_SHARD (shard, taker->lane)
        found |= unblock(taker, shard);
    return found;
}

/* Queued jobs and the ring's take turns. */
static taken_job take_from(struct taker *taker, struct shard *shard)
{
    uint8_t *lead = &taker->thread->late_lead;
    bool has_queued = shard_attention(shard) & SHARD_QUEUED;
    taken_job job = NO_JOB;
    if (has_queued && *lead < MOST_LATE_LEAD && (job = take_queued(taker, shard, POP_FIRST)).label) {
        ++*lead;
        return job;
    }
    /* Peeking takes a copy of the head's line, where trying would take the line itself. */
    bool has_ring = ring_peek(&shard->ring);
    if (has_ring)
        job = take_from_ring(taker, shard);
    /* While queued jobs keep coming this thread never idles, so it must look past a frozen submitter now. */
    if (!job.label && (has_queued || (has_ring && ring_peek(&shard->ring))) && unblock(taker, shard))
        job = take_from_ring(taker, shard);
    if (job.label)
        *lead = (uint8_t)(*lead - (*lead > 0));
    return job.label || !has_queued ? job : take_queued(taker, shard, POP_FIRST);
}

/* The successor joins the late jobs. If it is their turn, this takes the first, which is often itself. */
static taken_job take_successor(struct taker *taker)
{
    struct shard *home = taker->home;
    struct record *next = taker->successor;
    uint8_t *lead = &taker->thread->late_lead;
    bool has_queued = shard_attention(home) & SHARD_QUEUED;
    if (taker->shard != home || (next->options & JOB_BATCHED) ||
        (has_queued && load_relaxed(&taker->lane->linger.is_used)) ||
        (*lead == MOST_LATE_LEAD && !ring_is_empty(&home->ring))) {
        rp_taker_queue_successor(taker);
        return NO_JOB;
    }
    taker->successor = NULL;
    if (has_queued) {
        struct veto veto = taker_veto(taker, home, 0);
        next = rp_ready_swap(taker->lane, home, next, &veto, &taker->events);
    }
    if (next)
        *lead = (uint8_t)MIN(*lead + 1, MOST_LATE_LEAD);
    return rp_lane_hand_over(taker, next);
}

/* Several shards */

static void turn_to(struct taker *taker, struct shard *shard)
{
    if (shard != taker->shard)
        taker->head = (struct head_cache){0};
    taker->shard = shard;
}

static taken_job steal(struct taker *taker)
{
    struct lane *lane = taker->lane;
    taker->thread->rescue_left = 0;
    for (unsigned i = 0, first = thread_random(taker->thread); i < lane->shape.shards; i++) {
        struct shard *victim = &lane->shards[(first + i) % lane->shape.shards];
        taken_job job = take_from(taker, victim);
        if (job.label) {
            turn_to(taker, victim);
            return job;
        }
    }
    return NO_JOB;
}

/* Notes which shards have been served since the last check, and picks the one that has gone longest
 * without, for as many jobs as it has now. So a worker that is held up strands nothing. */
static void rescue_stalled(struct taker *taker, int64_t now)
{
    struct shard *stalled = NULL;
    int64_t earliest = now - STALL_NS;
    EACH_SHARD (shard, taker->lane) {
        uint64_t progress = ring_head_ticket(&shard->ring) + load_relaxed(&shard->dequeued);
        int64_t since = (int64_t)load_relaxed(&shard->progress_at);
        if (progress != load_relaxed(&shard->progress) ||
            (ring_is_empty(&shard->ring) && !load_relaxed(&shard->queued))) {
            store_relaxed(&shard->progress, progress);
            store_relaxed(&shard->progress_at, (uint64_t)now);
        } else if (since <= earliest) {
            earliest = since;
            stalled = shard;
        }
    }
    if (!stalled)
        return;
    store_relaxed(&stalled->progress_at, (uint64_t)now);
    store_relaxed(&taker->lane->check_shards_at, (uint64_t)now); /* Another may be stalled too. */
    unblock(taker, stalled);
    taker->thread->rescued = shard_number(taker->lane, stalled);
    taker->thread->rescue_left = (uint32_t)(ring_length(&stalled->ring) + load_relaxed(&stalled->queued));
}

unsigned rp_lane_begin_run(struct taker *taker)
{
    struct lane *lane = taker->lane;
    if (!taker->successor && !load_relaxed(&taker->shard->attention))
        taker->thread->late_lead = 0; /* No late job waits, so there are no turns to keep. */
    if (lane->shape.shards == 1)
        return LONGEST_RUN;
    int64_t now = rp_sys_now();
    uint64_t check_at = load_relaxed(&lane->check_shards_at);
    const struct lane_thread *thread = taker->thread;
    if (thread->rescue_left == 0 && (int64_t)check_at <= now &&
        compare_swap(&lane->check_shards_at, check_at, (uint64_t)(now + STALL_NS)))
        rescue_stalled(taker, now);
    turn_to(taker, thread->rescue_left ? &lane->shards[thread->rescued] : taker->home);
    bool was_short = now - taker->run_began < SHARD_RUN_NS;
    taker->run_began = now;
    return was_short ? (unsigned)MIN(MAX(2 * taker->run_length, 1), SHARD_RUN) : 1;
}

void rp_lane_end_run(struct taker *taker, unsigned takes)
{
    taker->run_length = (uint8_t)MIN(takes, SHARD_RUN);
    taker->thread->rescue_left -= MIN(takes, taker->thread->rescue_left);
}

taken_job rp_lane_take_in_turn(struct taker *taker)
{
    if (load_relaxed(taker->version) != taker->seen)
        return NO_JOB;
    taken_job job = taker->successor ? take_successor(taker) : NO_JOB;
    if (!job.label)
        job = take_from(taker, taker->shard);
    return job.label || taker->lane->shape.shards == 1 ? job : steal(taker);
}

/* Particular jobs */

bool rp_lane_take_resumed(struct taker *taker, taken_job *job)
{
    EACH_SHARD (shard, taker->lane)
        if ((shard_attention(shard) & SHARD_RESUMED) && (*job = take_queued(taker, shard, POP_RESUMED)).label)
            return true;
    return false;
}

bool rp_lane_take_from_set(struct taker *taker, const struct job_set *set, bool only_resumed, taken_job *job)
{
    struct link *taken;
    struct wanted wanted = {
        .set = set, .sees = only_resumed ? SEES_RESUMED : SEES_RESUMED | SEES_STARTING, .most = 1};
    rp_search_for(taker->lane, taker->thread, &wanted, &taken, &taker->events);
    return (*job = rp_lane_hand_over(taker, record_linked_by(taken))).label;
}

/* Live jobs all have room. A blocked submitter watches the head, so it is changed only once for each shard.
 */
static void give_back_all(struct lane *lane, struct link *taken)
{
    uint64_t jobs = 0;
    CIRCLE_EACH (link, taken) {
        unsigned shard = record_linked_by(link)->shard;
        jobs++;
        if (link->next == taken || record_linked_by(link->next)->shard != shard) {
            lane_give_back_many(lane, shard, jobs);
            jobs = 0;
        }
    }
}

struct link *rp_lane_take_batch(struct taker *taker, const struct entry *entry, const struct job_set *set,
                                size_t most)
{
    struct link *taken;
    struct wanted wanted = {set, entry, SEES_STARTING | SEES_LINGERING, most};
    rp_search_for(taker->lane, taker->thread, &wanted, &taken, &taker->events);
    if (!taker->lane->shape.counts_running)
        give_back_all(taker->lane, taken);
    return taken;
}

/* Late jobs and the ring's take turns, so either may have been taken ahead of older ones of the other kind.
 */
size_t rp_lane_count_older(const struct taker *taker, taken_job job, struct link *others)
{
    const struct record *queued = label_flags(job.label) & TAKEN_FROM_QUEUE ? job.arg : NULL;
    if (taker->lane->shape.shards > 1 || (queued && (queued->options & JOB_LINGERS)))
        return 0;
    uint32_t after_older = queued ? queued->order : (uint32_t)taker->head.ticket;
    size_t count = 0;
    CIRCLE_EACH (link, others) {
        if ((int32_t)(record_linked_by(link)->order - after_older) >= 0)
            break;
        count++;
    }
    return count;
}

bool rp_lane_take_dead_of_set(struct taker *taker, const struct job_set *set, taken_job *job)
{
    return (*job = rp_lane_hand_over(taker, rp_dead_pop(taker->lane, set))).label;
}

static taken_job take_oldest(struct taker *taker, struct shard *shard)
{
    /* Each repeat follows another thread's progress, or the abandoning of a ticket. */
    for (;;) {
        taker->seen = load_relaxed(taker->version);
        bool has_late = shard_attention(shard) & SHARD_LATE;
        taken_job job =
            has_late ? rp_lane_hand_over(taker, rp_ready_pop(shard, POP_BEFORE_RING, NULL)) : NO_JOB;
        if (job.label || (job = take_from_ring(taker, shard)).label)
            return job;
        if (!unblock(taker, shard))
            return has_late ? rp_lane_hand_over(taker, rp_ready_pop(shard, POP_LATE, NULL)) : NO_JOB;
    }
}

static bool take_runnable(struct taker *taker, taken_job *job)
{
    struct lane *lane = taker->lane;
    for (unsigned i = 0, first = shard_number(lane, taker->shard); i < lane->shape.shards; i++) {
        turn_to(taker, &lane->shards[(first + i) % lane->shape.shards]);
        if ((*job = take_oldest(taker, taker->shard)).label)
            return true;
    }
    return false;
}

bool rp_lane_take_any(struct taker *taker, taken_job *job)
{
    struct record *record;
    rp_taker_queue_successor(taker);
    if (take_runnable(taker, job))
        return true;
    /* A job whose hold is released meanwhile is runnable again. One that ceases to linger can be seen nowhere
     * for a moment, except under the lock. */
    struct lane *lane = taker->lane;
    if (!(record = rp_ready_pop_lingering(lane)) && !rp_firing_pull(lane, &record, &taker->events) &&
        !(lane_has_dependents(lane) && rp_after_pull(lane, &record, &taker->events)))
        return take_runnable(taker, job);
    *job = rp_lane_hand_over(taker, record);
    return true;
}

bool rp_lane_take_dead(struct taker *taker, taken_job *job)
{
    struct lane *lane = taker->lane;
    rp_taker_queue_successor(taker);
    if ((*job = rp_lane_hand_over(taker, rp_dead_pop(lane, NULL))).label)
        return true;
    if (!(lane_flags(lane) & LANE_DISCARDING))
        return false;
    EACH_SHARD (shard, lane)
        if ((shard_attention(shard) & SHARD_RESUMED) &&
            (*job = rp_lane_hand_over(taker, rp_ready_pop(shard, POP_ENDING, NULL))).label)
            return true;
    if (rp_lane_take_any(taker, job))
        return true;
    /* A job that comes after this sets the flag again, in due_note_waiting(). */
    clear_bits(&lane->flags, LANE_UNSWEPT);
    if (!rp_lane_take_any(taker, job)) {
        /* Another thread may have moved a job from under that search to the dead queue. */
        rp_await_zero(&lane->reaper.busy);
        return (*job = rp_lane_hand_over(taker, rp_dead_pop(lane, NULL))).label;
    }
    taker->events |= due_note_waiting(lane, NEVER);
    return true;
}

#include "lane/ready.h"

#include "lane/reaper.h"
#include "sys/invariant.h"

static void publish_bit(struct shard *shard, uint64_t bit, const struct link *queue)
{
    bool is_set = load_relaxed(&shard->attention) & bit;
    if (is_set && list_is_empty(queue))
        clear_bits(&shard->attention, bit);
    else if (!is_set && !list_is_empty(queue))
        set_bits(&shard->attention, bit);
}

void rp_ready_publish(struct shard *shard, int64_t change)
{
    store_relaxed(&shard->queued, load_relaxed(&shard->queued) + (uint64_t)change);
    publish_bit(shard, SHARD_LATE, &shard->late);
    publish_bit(shard, SHARD_MOVED, &shard->moved);
    INVARIANT(!load_relaxed(&shard->queued) == (list_is_empty(&shard->late) && list_is_empty(&shard->moved)));
}

/* Locks the shard, and appends the job to its late queue if it is live. That is decided under the lock, so
 * that the scan for any later cancel finds the job. */
ALWAYS_INLINE bool lock_and_append(struct lane *lane, struct shard *shard, struct record *record)
{
    record->ticket = lane->shape.shards == 1 ? (uint32_t)ring_tail_ticket(&shard->ring) : 0;
    lock_acquire(&shard->lock);
    bool is_live = lane_job_status(lane, record) == RP_OK;
    if (is_live)
        list_append(&shard->late, &record->link);
    return is_live;
}

/* Needs the lock, so that a veto raised before the job was queued is seen. */
ALWAYS_INLINE struct record *pop(struct link *queue, const struct veto *veto)
{
    struct record *record = is_vetoed(veto) ? NULL : record_linked_by(list_pop(queue));
    if (record) {
        /* Popping the next will write the one after it, which in a long queue has left the cache. */
        prefetch_for_write((uintptr_t)queue->next->next);
        prefetch_for_write((uintptr_t)queue->next - offsetof(struct record, link));
    }
    return record;
}

unsigned rp_ready_push(struct lane *lane, struct shard *shard, struct record *record)
{
    int64_t deadline = record_deadline(record);
    bool is_live = lock_and_append(lane, shard, record);
    if (is_live)
        rp_ready_publish(shard, 1);
    lock_release(&shard->lock);
    return is_live ? NEWS_RUNNABLE | rp_reaper_note_waiting(lane, deadline) : rp_dead_push(lane, record);
}

struct record *rp_ready_swap(struct lane *lane, struct shard *shard, struct record *record,
                             const struct veto *veto, unsigned *news)
{
    int64_t deadline = record_deadline(record);
    bool is_live = lock_and_append(lane, shard, record);
    struct record *oldest = is_live ? pop(&shard->late, veto) : NULL;
    if (is_live && !oldest)
        rp_ready_publish(shard, 1);
    lock_release(&shard->lock);
    /* A swap leaves the queue as long as it was: whoever would have come for the old job finds the new. */
    *news |= is_live ? (oldest ? 0 : NEWS_RUNNABLE) | rp_reaper_note_waiting(lane, deadline)
                     : rp_dead_push(lane, record);
    return oldest;
}

static struct link *oldest_queue(struct shard *shard)
{
    bool has_moved = !list_is_empty(&shard->moved);
    if (list_is_empty(&shard->late))
        return &shard->moved;
    uint32_t next =
        has_moved ? record_linked_by(shard->moved.next)->ticket : (uint32_t)ring_head_ticket(&shard->ring);
    return (int32_t)(next - record_linked_by(shard->late.next)->ticket) >= 0 ? &shard->late : &shard->moved;
}

struct record *rp_ready_pop(struct shard *shard, enum ready_choice choice, const struct veto *veto)
{
    lock_acquire(&shard->lock);
    struct link *queue = choice == POP_LATE    ? &shard->late
                         : choice == POP_MOVED ? &shard->moved
                                               : oldest_queue(shard);
    struct record *record = pop(queue, veto);
    if (record)
        rp_ready_publish(shard, -1);
    lock_release(&shard->lock);
    return record;
}

/* Needs the lock. An ordered job may have to wait for its turn, and keeps its room meanwhile. */
static void free_room(struct lane *lane, struct record *record)
{
    if (record->roomless || lane->dead.roomless >= lane_capacity(lane) || (record->options & JOB_ORDERED))
        return;
    record->roomless = true;
    lane->dead.roomless++;
    lane_give_back(lane, record->shard);
}

void rp_dead_free_room(struct lane *lane, struct record *record)
{
    lock_acquire(&lane->dead.lock);
    fetch_add(&lane->dead.deferred, 1);
    free_room(lane, record);
    record->is_deferred = true;
    lock_release(&lane->dead.lock);
}

unsigned rp_dead_push(struct lane *lane, struct record *record)
{
    lock_acquire(&lane->dead.lock);
    fetch_add(&lane->dead.count, 1); /* first, so that the job is always seen in the bound or here */
    if (record->is_deferred)
        fetch_sub(&lane->dead.deferred, 1);
    record->is_deferred = false;
    free_room(lane, record);
    list_append(&lane->dead.queue, &record->link);
    lock_release(&lane->dead.lock);
    return NEWS_CHORE;
}

/* Needs the lock. */
static struct record *first_dead(struct lane *lane, const struct job_set *set)
{
    LIST_EACH (link, &lane->dead.queue)
        if (!set || job_set_has(set, record_linked_by(link)))
            return record_linked_by(link);
    return NULL;
}

bool rp_dead_has(struct lane *lane, const struct job_set *set)
{
    lock_acquire(&lane->dead.lock);
    bool found = first_dead(lane, set) != NULL;
    lock_release(&lane->dead.lock);
    return found;
}

struct record *rp_dead_pop(struct lane *lane, const struct job_set *set)
{
    if (!load_relaxed(&lane->dead.count))
        return NULL;
    lock_acquire(&lane->dead.lock);
    struct record *record = first_dead(lane, set);
    if (record) {
        list_remove(&record->link);
        lane->dead.roomless -= record->roomless;
        fetch_sub(&lane->dead.count, 1);
    }
    lock_release(&lane->dead.lock);
    return record;
}

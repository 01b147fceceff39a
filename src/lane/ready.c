#include "lane/ready.h"

#include "lane/bound.h"
#include "lane/due.h"
#include "lane/linger.h"
#include "sys/invariant.h"

/* The ready queues. All of these need the shard's lock. */

/* Makes what can be read without the lock agree with the queues. */
static void publish(struct shard *shard, uint64_t change)
{
    own_add_relaxed(&shard->queued, change);
    uint64_t bits =
        (list_is_empty(&shard->late) ? 0 : SHARD_LATE) | (list_is_empty(&shard->resumed) ? 0 : SHARD_RESUMED);
    uint64_t published = load_relaxed(&shard->attention) & SHARD_QUEUED;
    if (bits != published)
        fetch_add(&shard->attention, bits - published);
    INVARIANT(!load_relaxed(&shard->queued) == !bits);
}

static void unlink_job(struct shard *shard, struct record *record)
{
    list_remove(&record->link);
    shard->late_out += !record_is(record, STATE_RESUMES);
    own_add_relaxed(&shard->dequeued, 1);
}

void rp_ready_remove(struct shard *shard, struct record *record)
{
    unlink_job(shard, record);
    publish(shard, UINT64_MAX);
}

static struct record *first_of(struct link *queue)
{
    return list_is_empty(queue) ? NULL : record_linked_by(queue->next);
}

/* Under the lock, a veto that was raised before the job was queued is seen. */
ALWAYS_INLINE struct record *choose(struct shard *shard, enum ready_choice choice, const struct veto *veto)
{
    struct record *late = first_of(&shard->late), *resumed = first_of(&shard->resumed);
    if (veto && is_vetoed(veto))
        return NULL;
    if (choice == POP_ENDING)
        return resumed && !record_is(resumed, STATE_SUSPENDED) ? resumed : NULL;
    if (choice == POP_RESUMED ||
        (choice == POP_FIRST && resumed && (!late || (int32_t)(shard->late_out - resumed->order) >= 0)))
        return resumed;
    if (!late ||
        (choice == POP_BEFORE_RING && (int32_t)((uint32_t)ring_head_ticket(&shard->ring) - late->order) < 0))
        return NULL;
    /* Popping the next will write the one after it, which in a long queue has left the cache. */
    prefetch_for_write((uintptr_t)late->link.next->next);
    if (unlikely(late->options & JOB_PERIODIC) && late->link.next != &shard->late) /* Beats come together. */
        record_prefetch((uintptr_t)record_linked_by(late->link.next), RECORD_SECOND_LINE | RECORD_LONG_LINES);
    return late;
}

/* While the ring seems empty the head will do for the tail, which is in the submitters' cache. */
static uint32_t order_in_ring(const struct ring *ring)
{
    return (uint32_t)(ring_peek(ring) ? ring_tail_ticket(ring) : ring_head_ticket(ring));
}

/* Takes the lock, and appends the job to the late queue if it is live. That is decided under the lock, so
 * that the scan for any later cancel finds the job. */
ALWAYS_INLINE bool lock_and_append(struct lane *lane, struct shard *shard, struct record *record)
{
    INVARIANT(record_is(record, STATE_QUEUED) && !record_is(record, STATE_RESUMES));
    record->order = order_in_ring(&shard->ring);
    lock_acquire(&shard->lock);
    if (lane_job_status(lane, record) != RP_OK)
        return false;
    list_append(&shard->late, &record->link);
    shard->late_in++;
    return true;
}

/* Needs the first shard's lock. */
static unsigned queue_ripe(struct lane *lane, struct link *ripe)
{
    struct shard *shard = lane->shards;
    uint32_t count = 0, order = list_is_empty(ripe) ? 0 : order_in_ring(&shard->ring);
    for (struct link *link; (link = list_pop(ripe)); count++) {
        record_linked_by(link)->order = order;
        list_append(&shard->late, link);
    }
    shard->late_in += count;
    publish(shard, count);
    return count ? EVENT_RUNNABLE : 0;
}

unsigned rp_ready_end_lingering(struct lane *lane, bool even_unripe)
{
    struct link ripe;
    list_init(&ripe);
    lock_acquire(&lane->shards->lock);
    int64_t next = rp_linger_collect(lane, even_unripe, &ripe);
    unsigned events = queue_ripe(lane, &ripe);
    compare_swap(&lane->linger.due, LINGER_COLLECTING, (uint64_t)next);
    lock_release(&lane->shards->lock);
    return events;
}

static unsigned push_lingering(struct lane *lane, struct record *record)
{
    int64_t deadline = record_deadline(record);
    struct link ripe;
    list_init(&ripe);
    lock_acquire(&lane->shards->lock);
    bool is_live = lane_job_status(lane, record) == RP_OK;
    unsigned events = is_live ? rp_linger_add(lane, record, &ripe) : 0;
    events |= queue_ripe(lane, &ripe);
    lock_release(&lane->shards->lock);
    return is_live ? events | due_note_waiting(lane, deadline) | ready_end_lingering_if_full(lane)
                   : rp_dead_push(lane, record);
}

struct record *rp_ready_pop_lingering(struct lane *lane)
{
    lock_acquire(&lane->shards->lock);
    struct link *names = &lane->linger.names;
    struct record *record = list_is_empty(names) ? NULL : first_of(&entry_linked_by(names->next)->lingering);
    if (record)
        rp_linger_remove(lane, record);
    lock_release(&lane->shards->lock);
    return record;
}

unsigned rp_ready_push(struct lane *lane, struct shard *shard, struct record *record)
{
    if (unlikely(record->options & JOB_LINGERS))
        return push_lingering(lane, record);
    int64_t deadline = record_deadline(record);
    bool is_live = lock_and_append(lane, shard, record);
    if (is_live)
        publish(shard, 1);
    lock_release(&shard->lock);
    return is_live ? EVENT_RUNNABLE | due_note_waiting(lane, deadline) : rp_dead_push(lane, record);
}

unsigned rp_ready_push_resumed(struct shard *shard, struct record *record)
{
    INVARIANT(record_is(record, STATE_RESUMES));
    rp_lock_acquire_eagerly(&shard->lock);
    /* One that has only its ending to come goes first, where a stop finds it without a search. */
    bool is_suspended = record_is(record, STATE_SUSPENDED);
    record->order = is_suspended ? shard->late_in : shard->late_out;
    list_append(is_suspended ? &shard->resumed : shard->resumed.next, &record->link);
    publish(shard, 1);
    lock_release(&shard->lock);
    return EVENT_RESUMED;
}

struct record *rp_ready_swap(struct lane *lane, struct shard *shard, struct record *record,
                             const struct veto *veto, unsigned *events)
{
    int64_t deadline = record_deadline(record);
    bool is_live = lock_and_append(lane, shard, record);
    struct record *first = is_live ? choose(shard, POP_FIRST, veto) : NULL;
    if (first)
        unlink_job(shard, first);
    if (is_live)
        publish(shard, !first);
    lock_release(&shard->lock);
    /* A swap leaves as many queued as before: whoever would have come for the old job finds the new. */
    *events |= is_live ? (first ? 0 : EVENT_RUNNABLE) | due_note_waiting(lane, deadline)
                       : rp_dead_push(lane, record);
    return first;
}

struct record *rp_ready_pop(struct shard *shard, enum ready_choice choice, const struct veto *veto)
{
    lock_acquire(&shard->lock);
    struct record *record = choose(shard, choice, veto);
    if (record)
        rp_ready_remove(shard, record);
    lock_release(&shard->lock);
    return record;
}

static size_t count_with_key(struct lock *lock, struct link *queue, const struct key *key, bool only_live)
{
    size_t count = 0;
    lock_acquire(lock);
    LIST_EACH (link, queue) {
        const struct record *record = record_linked_by(link);
        count += (record->options & JOB_KEYED) && record->key == key &&
                 (!only_live || record_status(record) == RP_OK);
    }
    lock_release(lock);
    return count;
}

size_t rp_ready_count_holders(struct lane *lane, const struct key *key, bool counts_resumed, bool counts_dead)
{
    size_t count = counts_dead ? count_with_key(&lane->dead.lock, &lane->dead.queue, key, false) : 0;
    EACH_SHARD (shard, lane) {
        count += count_with_key(&shard->lock, &shard->late, key, true);
        count += counts_resumed ? count_with_key(&shard->lock, &shard->resumed, key, false) : 0;
    }
    return count;
}

/* The dead queue */

/* Needs its lock. An ordered job may have to wait for its turn, and keeps its room meanwhile. So does a
 * suspended one. */
static void free_room(struct lane *lane, struct record *record)
{
    if (record->roomless || lane->dead.roomless >= lane_capacity(lane) || (record->options & JOB_ORDERED) ||
        record_is(record, HOLD_NOTICE))
        return;
    record->roomless = true;
    lane->dead.roomless++;
    lane_give_back(lane, record->shard);
}

void rp_dead_defer(struct lane *lane, struct record *record)
{
    lock_acquire(&lane->dead.lock);
    fetch_add(&lane->dead.deferred, 1);
    record->is_deferred = true;
    free_room(lane, record);
    lock_release(&lane->dead.lock);
}

static void push_dead(struct lane *lane, struct record *record, bool can_wait)
{
    lock_acquire(&lane->dead.lock);
    /* This comes first, so that the job is always seen in the bound or here. */
    uint64_t ahead = fetch_add(&lane->dead.count, 1);
    /* Only so many dead jobs give up their room before they end. */
    store_relaxed(&lane->dead.can_wait,
                  can_wait && ahead < lane_capacity(lane) / 2 && (ahead == 0 || lane_dead_can_wait(lane)));
    if (record->is_deferred)
        fetch_sub(&lane->dead.deferred, 1);
    record->is_deferred = false;
    free_room(lane, record);
    list_append(&lane->dead.queue, &record->link);
    lock_release(&lane->dead.lock);
}

unsigned rp_dead_push(struct lane *lane, struct record *record)
{
    push_dead(lane, record, false);
    return EVENT_MAINTENANCE;
}

unsigned rp_dead_push_from_timer(struct lane *lane, struct record *record)
{
    /* A key passes on only when its job has ended, and a group is usually cancelled in order to wait for it.
     */
    push_dead(lane, record, !(record->options & JOB_KEYED) && !record_group(record));
    return EVENT_CANCELLED | EVENT_MAINTENANCE;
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
        store_relaxed(&lane->dead.can_wait, 0);
        fetch_sub(&lane->dead.count, 1);
    }
    lock_release(&lane->dead.lock);
    return record;
}

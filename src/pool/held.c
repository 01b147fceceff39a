#include "pool/held.h"

enum {
    TIMERS_PER_LOCK = 256 /* so that a million due timers do not shut submitters out */
};

void rp_held_init(struct held *held)
{
    list_init(&held->ready);
    list_init(&held->parked);
    rp_keys_init(&held->keys);
    store_relaxed(&held->next_due, NEVER);
}

static struct record *first_of(struct link *list)
{
    return list_is_empty(list) ? NULL : container_of(list->next, struct record, link);
}

/* Publishes what changed under the lock, unlocks, and wakes those whose plans that upsets. */
static void unlock(rp_pool *pool)
{
    struct held *held = &pool->held;
    const struct record *front = first_of(&held->ready);
    if (front)
        store_relaxed(&held->front_turn, front->turn);
    if (front && !held->flagged)
        set_bits(&pool->flags, POOL_READY);
    else if (!front && held->flagged)
        clear_bits(&pool->flags, POOL_READY);
    held->flagged = front != NULL;

    int64_t due = held->timers.first ? held->timers.first->due : NEVER;
    bool sooner = due < held_next_due(held);
    if (due != held_next_due(held))
        store_relaxed(&held->next_due, (uint64_t)due);
    bool empty = !front && list_is_empty(&held->parked);
    lock_release(&held->lock); /* P, for all of the above */

    if (sooner)
        rp_wake_one(&pool->service.parking);
    uint64_t flags = pool_flags(pool);
    if ((sooner && (flags & POOL_SERVICE_AWAY)) ||
        (empty && (flags & POOL_CLOSED) && parking_is_occupied(&pool->idlers.parking)))
        rp_idlers_wake_all(&pool->idlers);
}

/* For changes that may have made a job ready or doomed. */
static void unlock_and_notify(rp_pool *pool)
{
    bool ready = !list_is_empty(&pool->held.ready);
    bool doomed = load_relaxed(&pool->held.doomed) != 0;
    unlock(pool);
    if (ready)
        idlers_notify(&pool->idlers);
    if (doomed) {
        room_wake_all(&pool->room);
        rp_wake_one(&pool->service.parking);
    }
}

static void make_ready(rp_pool *pool, struct record *record)
{
    record->place = PLACE_READY;
    record->turn = load_relaxed(&pool->ring.tail);
    list_insert_before(&pool->held.ready, &record->link);
}

static bool is_blocked(const struct record *record)
{
    return record->on_timer || (record->keyed && !record->key.is_first);
}

static void unpark_if_free(rp_pool *pool, struct record *record)
{
    if (record->place == PLACE_PARKED && !is_blocked(record)) {
        list_remove(&record->link);
        make_ready(pool, record);
    }
}

static void stop_timer(struct held *held, struct record *record)
{
    if (record->on_timer)
        rp_timers_remove(&held->timers, &record->timer);
    record->on_timer = false;
}

/* Frees a parked job's room at once. Its callbacks must wait for a thread that may run them. */
static void doom(rp_pool *pool, struct record *record)
{
    struct held *held = &pool->held;
    stop_timer(held, record);
    list_remove(&record->link);
    list_insert_before(held->ready.next, &record->link);
    record->place = PLACE_READY;
    record->turn = load_relaxed(&pool->ring.head);
    record->doomed = true;
    counter_add(&held->doomed, 1, false);
    ring_give_back(&pool->ring);
}

static void on_cancel(void *arg)
{
    struct record *record = arg;
    rp_pool *pool = record->pool;
    lock_acquire(&pool->held.lock);
    if (record->on_timer)
        doom(pool, record);
    unlock_and_notify(pool);
}

void rp_held_watch(struct record *record)
{
    if (!record->watching)
        record_watch(record, &record->watch, on_cancel, record);
    record->watching = true;
}

static void hold(rp_pool *pool, struct record *record, int64_t start)
{
    record->on_timer = start != 0;
    if (!is_blocked(record)) {
        make_ready(pool, record);
        return;
    }
    record->place = PLACE_PARKED;
    list_insert_before(&pool->held.parked, &record->link);
    if (!record->on_timer)
        return;
    rp_timers_add(&pool->held.timers, &record->timer, MIN(start, record_deadline(record)));
    if (record_status(record) != RP_OK) /* its watch may have fired already */
        doom(pool, record);
}

/* Whether the line holds a job that will still run from its start. Newest first: that one nearly always is.
 */
static bool has_live_waiter(struct key *first)
{
    struct key *key = first;
    do {
        key = container_of(key->line.previous, struct key, line);
        const struct record *record = container_of(key, struct record, key);
        if (!record->taken && record_status(record) == RP_OK)
            return true;
    } while (key != first);
    return false;
}

int rp_held_admit(rp_pool *pool, struct record *record, int64_t start, bool merge)
{
    struct held *held = &pool->held;
    lock_acquire(&held->lock);
    struct key *first = record->keyed ? rp_keys_find(&held->keys, &record->key) : NULL;
    int result;
    if (merge && first && has_live_waiter(first))
        result = ring_is_closed(&pool->ring) ? RP_ECLOSED : RP_EALREADY;
    else
        result = rp_ring_admit(&pool->ring); /* under the lock, so a sweep after a close finds the job */
    if (result != RP_OK) {
        lock_release(&held->lock);
        return result;
    }
    if (record->keyed)
        rp_keys_join(&held->keys, &record->key, first);
    hold(pool, record, start);
    unlock_and_notify(pool);
    return RP_OK;
}

void rp_held_back_off(rp_pool *pool, struct record *record, int64_t start)
{
    lock_acquire(&pool->held.lock);
    hold(pool, record, start);
    unlock_and_notify(pool);
}

struct record *rp_held_take(rp_pool *pool, enum held_choice choice)
{
    struct held *held = &pool->held;
    lock_acquire(&held->lock);
    struct record *record = first_of(&held->ready);
    if (!record && choice == TAKE_ANY)
        record = first_of(&held->parked);
    if (!record || (choice == TAKE_DOOMED && !record->doomed)) {
        lock_release(&held->lock);
        return NULL;
    }
    list_remove(&record->link);
    stop_timer(held, record);
    record->place = PLACE_ELSEWHERE;
    record->taken = true;
    if (record->doomed)
        counter_add(&held->doomed, (uint64_t)-1, false);
    unlock(pool);
    if (!record->doomed && !pool->counts_running)
        pool_give_back(pool);
    return record;
}

void rp_held_release_key(rp_pool *pool, struct record *record)
{
    lock_acquire(&pool->held.lock);
    struct key *next = rp_keys_leave(&pool->held.keys, &record->key);
    if (!next) {
        lock_release(&pool->held.lock);
        return;
    }
    unpark_if_free(pool, container_of(next, struct record, key));
    unlock(pool);
}

void rp_held_tick(rp_pool *pool)
{
    struct held *held = &pool->held;
    if (held_next_due(held) == NEVER)
        return;
    int64_t now = rp_sys_now();
    while (held_next_due(held) <= now) {
        lock_acquire(&held->lock);
        for (int i = 0; i < TIMERS_PER_LOCK && held->timers.first && held->timers.first->due <= now; i++) {
            struct record *record = container_of(held->timers.first, struct record, timer);
            if (record_deadline(record) <= now) {
                doom(pool, record);
            } else {
                stop_timer(held, record);
                unpark_if_free(pool, record);
            }
        }
        unlock_and_notify(pool);
    }
}

bool rp_held_is_empty(rp_pool *pool)
{
    lock_acquire(&pool->held.lock);
    bool empty = list_is_empty(&pool->held.ready) && list_is_empty(&pool->held.parked);
    lock_release(&pool->held.lock);
    return empty;
}

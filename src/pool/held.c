#include "pool/held.h"

enum {
    TIMERS_PER_LOCK = 64 /* so that a million due timers do not shut submitters out */
};

void rp_held_init(struct held *held)
{
    list_init(&held->ready);
    list_init(&held->behind_keys);
    rp_keys_init(&held->keys);
    store_relaxed(&held->next_due, NEVER);
}

void rp_held_destroy(struct held *held)
{
    rp_keys_destroy(&held->keys);
    rp_timers_destroy(&held->timers);
}

static bool is_empty(const struct held *held)
{
    return list_is_empty(&held->ready) && list_is_empty(&held->behind_keys) && held->timers.count == 0;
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

    int64_t due = timers_next_due(&held->timers);
    bool sooner = due < held_next_due(held);
    if (due != held_next_due(held))
        store_relaxed(&held->next_due, (uint64_t)due);
    bool empty = is_empty(held);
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

/* Places a job that has no time to wait for. */
static void line_up(rp_pool *pool, struct record *record)
{
    bool blocked = record->keyed && !record->key.is_first;
    record->place = blocked ? PLACE_KEY : PLACE_READY;
    record->turn = load_relaxed(&pool->ring.tail);
    list_insert_before(blocked ? &pool->held.behind_keys : &pool->held.ready, &record->link);
}

static void pull_out(struct held *held, struct record *record)
{
    if (record->place == PLACE_TIMER)
        rp_timers_remove(&held->timers, record->timer);
    else
        list_remove(&record->link);
    record->place = PLACE_ELSEWHERE;
}

/* Frees the room of a job that is no longer wanted, at once. Its callbacks must wait for a thread that may
 * run them. */
static void doom(rp_pool *pool, struct record *record)
{
    struct held *held = &pool->held;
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
    if (record->place == PLACE_TIMER) {
        pull_out(&pool->held, record);
        doom(pool, record);
    }
    unlock_and_notify(pool);
}

void rp_held_watch(struct record *record)
{
    if (!record->watching)
        record_watch(record, &record->watch, on_cancel, record);
    record->watching = true;
}

/* With a `start`, room for the timer must have been reserved. */
static void hold(rp_pool *pool, struct record *record, int64_t start)
{
    if (!start) {
        line_up(pool, record);
    } else if (record_status(record) != RP_OK) { /* its watch may have fired already */
        doom(pool, record);
    } else {
        record->place = PLACE_TIMER;
        record->timer = rp_timers_add(&pool->held.timers, record, MIN(start, record_deadline(record)));
    }
}

/* Whether the line holds a job that will still run from its start. The newest nearly always will. */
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

bool rp_held_would_merge(rp_pool *pool, const struct record *record)
{
    lock_acquire(&pool->held.lock);
    struct key *first = rp_keys_find(&pool->held.keys, &record->key);
    bool merges = first && has_live_waiter(first);
    lock_release(&pool->held.lock);
    return merges;
}

int rp_held_admit(rp_pool *pool, struct record *record, int64_t start)
{
    struct held *held = &pool->held;
    lock_acquire(&held->lock);
    struct key *first = record->keyed ? rp_keys_find(&held->keys, &record->key) : NULL;
    int result;
    if (record->merges && first && has_live_waiter(first))
        result = ring_is_closed(&pool->ring) ? RP_ECLOSED : RP_EALREADY;
    else if (start && !rp_timers_reserve(&held->timers))
        result = RP_ENOMEM;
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

bool rp_held_back_off(rp_pool *pool, struct record *record, int64_t start)
{
    lock_acquire(&pool->held.lock);
    bool has_timer = !start || rp_timers_reserve(&pool->held.timers);
    if (has_timer) {
        if (!pool->counts_running)
            rp_ring_readmit(&pool->ring);
        hold(pool, record, start);
    }
    unlock_and_notify(pool);
    return has_timer;
}

struct record *rp_held_take(rp_pool *pool, enum held_choice choice)
{
    struct held *held = &pool->held;
    lock_acquire(&held->lock);
    struct record *record = first_of(&held->ready);
    if (!record && choice == TAKE_ANY)
        record =
            list_is_empty(&held->behind_keys) ? timers_first(&held->timers) : first_of(&held->behind_keys);
    if (!record || (choice == TAKE_DOOMED && !record->doomed)) {
        lock_release(&held->lock);
        return NULL;
    }
    pull_out(held, record);
    record->taken = true;
    /* Two ahead: the link of the next one was asked for last time. */
    const struct record *next = first_of(&held->ready);
    struct link *later = next ? next->link.next : &held->ready;
    if (record->doomed)
        counter_add(&held->doomed, (uint64_t)-1, false);
    unlock(pool);
    if (later != &held->ready) /* it may be gone by now, which does a prefetch no harm */
        record_prefetch(container_of(later, struct record, link));
    if (!record->doomed && !pool->counts_running)
        pool_give_back(pool);
    return record;
}

void rp_held_release_key(rp_pool *pool, struct record *record)
{
    lock_acquire(&pool->held.lock);
    struct key *key = rp_keys_leave(&pool->held.keys, &record->key);
    struct record *next = key ? container_of(key, struct record, key) : NULL;
    if (!next || next->place != PLACE_KEY) {
        lock_release(&pool->held.lock);
        return;
    }
    pull_out(&pool->held, next);
    line_up(pool, next);
    unlock(pool);
}

/* Takes the timers off first and looks at their jobs afterwards, so that the cache misses overlap. */
static void fire_some(rp_pool *pool, int64_t now)
{
    struct timers *timers = &pool->held.timers;
    struct record *due[TIMERS_PER_LOCK];
    uint32_t handles[TIMERS_PER_LOCK];
    size_t count = 0;
    for (; count < TIMERS_PER_LOCK && timers_next_due(timers) <= now; count++)
        handles[count] = rp_timers_pop(timers);
    for (size_t i = 0; i < count; i++)
        due[i] = timers->owners[handles[i]];
    for (size_t i = 0; i < count; i++)
        record_prefetch(due[i]);
    for (size_t i = 0; i < count; i++)
        (record_deadline(due[i]) <= now ? doom : line_up)(pool, due[i]);
}

void rp_held_tick(rp_pool *pool)
{
    if (held_next_due(&pool->held) == NEVER)
        return;
    int64_t now = rp_sys_now();
    while (held_next_due(&pool->held) <= now) {
        lock_acquire(&pool->held.lock);
        fire_some(pool, now);
        unlock_and_notify(pool);
    }
}

bool rp_held_is_empty(rp_pool *pool)
{
    lock_acquire(&pool->held.lock);
    bool empty = is_empty(&pool->held);
    lock_release(&pool->held.lock);
    return empty;
}

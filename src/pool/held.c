#include "pool/held.h"

enum {
    /* Set in a timer's owner, which is a record's address, if the job has a key or a deadline. Any other
     * goes from its timer to the lineup untouched. */
    NEEDS_LOOK = 1
};

void rp_held_init(struct held *held)
{
    list_init(&held->behind_keys);
    rp_keys_init(&held->keys);
    store_relaxed(&held->next_due, NEVER);
}

void rp_held_destroy(struct held *held)
{
    rp_keys_destroy(&held->keys);
    rp_timers_destroy(&held->timers);
    rp_lineup_destroy(&held->ready);
}

static uintptr_t as_owner(const struct record *record)
{
    return (uintptr_t)record | (record->keyed || record_deadline(record) != NEVER ? NEEDS_LOOK : 0);
}

static struct record *as_record(uintptr_t owner)
{
    return (struct record *)(owner & ~(uintptr_t)NEEDS_LOOK);
}

static void lock(struct held *held, bool with_timers)
{
    if (with_timers)
        lock_acquire(&held->timers_lock);
    lock_acquire(&held->lock);
}

static void unlock_unchanged(struct held *held, bool with_timers)
{
    if (with_timers)
        lock_release(&held->timers_lock);
    lock_release(&held->lock);
}

/* Publishes what changed under the locks, unlocks, and wakes those whose plans that upsets. */
static void unlock(rp_pool *pool, bool with_timers)
{
    struct held *held = &pool->held;
    const struct ready_job *front = lineup_length(&held->ready) ? lineup_at(&held->ready, 0) : NULL;
    if (front)
        store_relaxed(&held->front_turn, front->turn);
    if (front && !held->flagged)
        set_bits(&pool->flags, POOL_READY);
    else if (!front && held->flagged)
        clear_bits(&pool->flags, POOL_READY);
    held->flagged = front != NULL;

    int64_t due = with_timers ? rp_timers_next_due(&held->timers) : held_next_due(held);
    bool sooner = due < held_next_due(held);
    if (due != held_next_due(held))
        store_relaxed(&held->next_due, (uint64_t)due);
    bool empty = held->count == 0;
    unlock_unchanged(held, with_timers); /* P, for all of the above */

    if (sooner)
        rp_wake_one(&pool->service.parking);
    uint64_t flags = pool_flags(pool);
    if ((sooner && (flags & POOL_SERVICE_AWAY)) ||
        (empty && (flags & POOL_CLOSED) && parking_is_occupied(&pool->idlers.parking)))
        rp_idlers_wake_all(&pool->idlers);
}

/* For changes that may have made a job ready or doomed. */
static void unlock_and_notify(rp_pool *pool, bool with_timers)
{
    bool ready = lineup_length(&pool->held.ready) > 0;
    bool doomed = load_relaxed(&pool->held.doomed) != 0;
    unlock(pool, with_timers);
    if (ready)
        idlers_notify(&pool->idlers);
    if (doomed) {
        room_wake_all(&pool->room);
        rp_wake_one(&pool->service.parking);
    }
}

static void make_ready(rp_pool *pool, struct record *record, bool keyed)
{
    lineup_append(&pool->held.ready, ready_job_of(record, load_relaxed(&pool->ring.tail), keyed));
}

/* Places a job that has no time to wait for. */
static void line_up(rp_pool *pool, struct record *record)
{
    bool blocked = record->keyed && !key_of(record)->is_first;
    record->place = blocked ? PLACE_KEY : PLACE_ELSEWHERE;
    if (blocked)
        list_insert_before(&pool->held.behind_keys, &record->link);
    else
        make_ready(pool, record, record->keyed);
}

/* Frees the room of a job that is no longer wanted, at once. Its callbacks must wait for a thread that may
 * run them. */
static void doom(rp_pool *pool, struct record *record)
{
    struct held *held = &pool->held;
    lineup_prepend(&held->ready, ready_job_of(record, load_relaxed(&pool->ring.head), record->keyed));
    record->place = PLACE_ELSEWHERE;
    record->doomed = true;
    counter_add(&held->doomed, 1, false);
    ring_give_back(&pool->ring);
}

static void on_cancel(void *arg)
{
    struct record *record = arg;
    rp_pool *pool = record->pool;
    lock(&pool->held, true);
    if (record->place == PLACE_TIMER &&
        rp_timers_remove(&pool->held.timers, record->timer_run, as_owner(record)))
        doom(pool, record);
    unlock_and_notify(pool, true);
}

void rp_held_watch(struct record *record)
{
    if (record->watching || (!record->token && !record->group))
        return;
    record_watch(record, &long_of(record)->watch, on_cancel, record);
    record->watching = true;
}

/* Gets the memory for one more job, so that moving it about cannot fail. */
static bool reserve(struct held *held, int64_t start)
{
    return lineup_reserve(&held->ready, held->count) && (!start || rp_timers_reserve(&held->timers));
}

/* Takes room under the bound, and memory. A pool that is full or closed does not grow its arrays. */
static int take_room(rp_pool *pool, int64_t start)
{
    struct held *held = &pool->held;
    if (!lineup_has_room(&held->ready, held->count) || (start && !timers_have_room(&held->timers))) {
        if (ring_is_closed(&pool->ring))
            return RP_ECLOSED;
        if (rp_ring_counted_at_least(&pool->ring) >= load_relaxed(&pool->ring.capacity))
            return RP_EFULL;
        if (!reserve(held, start))
            return RP_ENOMEM;
    }
    return rp_ring_admit(&pool->ring);
}

/* Needs the memory that reserve() gets. */
static void hold(rp_pool *pool, struct record *record, int64_t start)
{
    pool->held.count++;
    if (!start) {
        line_up(pool, record);
    } else if (record_status(record) != RP_OK) { /* its watch may have fired already */
        doom(pool, record);
    } else {
        record->place = PLACE_TIMER;
        record->timer_run =
            rp_timers_add(&pool->held.timers, as_owner(record), MIN(start, record_deadline(record)));
    }
}

/* Whether the line holds a job that will still run from its start. The newest nearly always will. */
static bool has_live_waiter(struct key *first)
{
    struct key *key = first;
    do {
        key = container_of(key->line.previous, struct key, line);
        const struct record *record = record_with(key);
        if (!record->taken && record_status(record) == RP_OK)
            return true;
    } while (key != first);
    return false;
}

bool rp_held_would_merge(rp_pool *pool, const struct record *record)
{
    lock_acquire(&pool->held.lock);
    struct key *first = rp_keys_find(&pool->held.keys, key_of(record));
    bool merges = first && has_live_waiter(first);
    lock_release(&pool->held.lock);
    return merges;
}

int rp_held_admit(rp_pool *pool, struct record *record, int64_t start)
{
    struct held *held = &pool->held;
    lock(held, start != 0);
    struct key *first = record->keyed ? rp_keys_find(&held->keys, key_of(record)) : NULL;
    int result;
    if (record->merges && first && has_live_waiter(first))
        result = ring_is_closed(&pool->ring) ? RP_ECLOSED : RP_EALREADY;
    else
        result = take_room(pool, start); /* under the lock, so a sweep after a close finds the job */
    if (result != RP_OK) {
        unlock_unchanged(held, start != 0);
        return result;
    }
    if (record->keyed)
        rp_keys_join(&held->keys, key_of(record), first);
    hold(pool, record, start);
    unlock_and_notify(pool, start != 0);
    return RP_OK;
}

bool rp_held_back_off(rp_pool *pool, struct record *record, int64_t start)
{
    lock(&pool->held, start != 0);
    bool has_memory = reserve(&pool->held, start);
    if (has_memory) {
        if (!pool->counts_running)
            rp_ring_readmit(&pool->ring);
        hold(pool, record, start);
    }
    unlock_and_notify(pool, start != 0);
    return has_memory;
}

/* Removes the first job that is not ready. There must be one. */
static struct ready_job pull_unready(struct held *held)
{
    struct record *record;
    if (list_is_empty(&held->behind_keys)) {
        uintptr_t owner = 0;
        rp_timers_pop(&held->timers, NEVER, &owner, 1);
        record = as_record(owner);
    } else {
        record = container_of(held->behind_keys.next, struct record, link);
        list_remove(&record->link);
    }
    record->place = PLACE_ELSEWHERE;
    return ready_job_of(record, 0, record->keyed);
}

struct record *rp_held_take(rp_pool *pool, enum held_choice choice)
{
    struct held *held = &pool->held;
    bool any = choice == TAKE_ANY;
    lock(held, any);
    bool doomed = load_relaxed(&held->doomed) > 0; /* and then so is the first */
    bool ready = lineup_length(&held->ready) > 0;
    if (any ? held->count == 0 : !ready || (choice == TAKE_DOOMED && !doomed)) {
        unlock_unchanged(held, any);
        return NULL;
    }
    struct ready_job job = ready ? lineup_pop(&held->ready) : pull_unready(held);
    held->count--;
    if (job.keyed)
        job.record->taken = true;
    if (doomed)
        counter_add(&held->doomed, (uint64_t)-1, false);
    struct ready_job soon[LINEUP_PREVIEW];
    /* Keyed jobs have three lines each, which other threads use too. In batches they run slower. */
    size_t previews = lineup_preview(&held->ready, soon, job.keyed ? 1 : LINEUP_PREVIEW);
    unlock(pool, any);
    for (size_t i = 0; i < previews; i++) /* they may be gone by now, which does a prefetch no harm */
        record_prefetch(soon[i].record, soon[i].keyed);
    if (!doomed && !pool->counts_running)
        pool_give_back(pool);
    return job.record;
}

void rp_held_release_key(rp_pool *pool, struct record *record)
{
    lock_acquire(&pool->held.lock);
    struct key *key = rp_keys_leave(&pool->held.keys, key_of(record));
    struct record *next = key ? record_with(key) : NULL;
    if (!next || next->place != PLACE_KEY) {
        lock_release(&pool->held.lock);
        return;
    }
    list_remove(&next->link);
    line_up(pool, next);
    unlock(pool, false);
}

/* Only one batch, so that a million due timers do not shut others out of the locks. */
static void fire_some(rp_pool *pool, int64_t now)
{
    uintptr_t owners[TIMERS_PER_POP];
    lock_acquire(&pool->held.timers_lock);
    size_t count = rp_timers_pop(&pool->held.timers, now, owners, TIMERS_PER_POP);
    for (size_t i = 0; i < count; i++)
        if (owners[i] & NEEDS_LOOK)
            record_prefetch(as_record(owners[i]), true);
    lock_acquire(&pool->held.lock); /* only now, so that workers take jobs meanwhile */
    for (size_t i = 0; i < count; i++) {
        struct record *record = as_record(owners[i]);
        if (!(owners[i] & NEEDS_LOOK))
            make_ready(pool, record, false);
        else if (record_deadline(record) <= now)
            doom(pool, record);
        else
            line_up(pool, record);
    }
    unlock_and_notify(pool, true);
}

void rp_held_tick(rp_pool *pool)
{
    if (held_next_due(&pool->held) == NEVER)
        return;
    int64_t now = rp_sys_now();
    while (held_next_due(&pool->held) <= now)
        fire_some(pool, now);
}

bool rp_held_is_empty(rp_pool *pool)
{
    lock_acquire(&pool->held.lock);
    bool empty = pool->held.count == 0;
    lock_release(&pool->held.lock);
    return empty;
}

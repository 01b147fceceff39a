#include "pool/admission.h"

#include "pool/ctx.h"
#include "pool/held.h"

enum {
    ALL_DEAD_NAP_NS = 1000000 /* a submitter that thaws and frees its slot wakes nobody */
};

/* Frees the room that abandoned tickets hold, such as the caller's own. Returns whether there was any. */
static bool reclaim_voids(rp_pool *pool)
{
    unsigned freed = rp_ring_pass_voids(&pool->ring);
    if (freed > 0)
        rp_pool_note_voids(pool, freed);
    return freed > 0;
}

int rp_push(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, size_t *pushed)
{
    struct ring *ring = &pool->ring;
    while (*pushed < count) {
        uint64_t ticket;
        int claimed = rp_ring_claim(ring, count - *pushed, &ticket);
        if (claimed < 0)
            return claimed;
        uint64_t end = ticket + (uint64_t)claimed;
        while (ticket < end && ring_publish(ring, ticket++, fn, args[*pushed]))
            ++*pushed;
        while (ticket < end)
            rp_ring_renounce(ring, ticket++);
        idlers_notify(&pool->idlers); /* the claim was the read-modify-write */
    }
    return RP_OK;
}

int rp_push_one(rp_pool *pool, struct guest *guest, rp_job_fn fn, void *arg)
{
    uint64_t ticket;
    if (!guest->shared && ring_claim_quickly(&pool->ring, &guest->tail, &ticket) &&
        ring_publish(&pool->ring, ticket, fn, arg)) {
        idlers_notify(&pool->idlers);
        return RP_OK;
    }
    size_t pushed = 0;
    return rp_push(pool, fn, &arg, 1, &pushed);
}

struct applicant {
    rp_pool *pool;
    const struct record *record;
    bool counted; /* in takers_blocked */
};

static bool has_other_answer(const struct applicant *applicant)
{
    rp_pool *pool = applicant->pool;
    const struct record *record = applicant->record;
    if (pool_flags(pool) & POOL_CLOSED)
        return true;
    if (applicant->counted && load_acquire(&pool->takers_blocked) >= load_acquire(&pool->takers)) /* P */
        return true;
    return record && (record_status(record) != RP_OK || (record->entry && entry_is_retired(record->entry)) ||
                      (record->merges && rp_held_would_merge(pool, record)));
}

static struct room_view look(void *arg)
{
    const struct applicant *applicant = arg;
    rp_pool *pool = applicant->pool;
    const struct ring *ring = &pool->ring;
    struct ring_level level = rp_ring_level(ring);
    /* The room may be held by a frozen submitter, who has woken nobody. */
    if (level.free == 0 && parking_is_occupied(&pool->idlers.parking) && !ring_is_empty(ring))
        rp_idlers_wake(&pool->idlers);
    uint64_t capacity = load_relaxed(&ring->capacity);
    return (struct room_view){has_other_answer(applicant) ? capacity : level.free, capacity, level.position};
}

static void wake_applicants(void *room)
{
    room_wake_all(room);
}

static void wait_once(struct applicant *applicant, struct guest *guest, int64_t deadline)
{
    rp_pool *pool = applicant->pool;
    const struct record *record = applicant->record;
    struct record_watch watch;
    if (record) {
        record_watch(record, &watch, wake_applicants, &pool->room);
        deadline = MIN(deadline, record_deadline(record));
    }
    struct habit fresh = {0};
    rp_room_wait(&pool->room, pool->ring.pace, guest->shared ? &fresh : &guest->room_habit, look, applicant,
                 deadline);
    if (record)
        record_unwatch(record, &watch);
}

/* Returns false, and counts nothing, if every thread that could make room would then be blocked. */
static bool count_as_blocked(rp_pool *pool, uint64_t self)
{
    for (;;) {
        uint64_t blocked = load_acquire(&pool->takers_blocked);
        if (blocked + self >= load_acquire(&pool->takers))
            return false;
        if (!compare_swap(&pool->takers_blocked, blocked, blocked + self))
            continue;
        if (blocked + self < load_acquire(&pool->takers)) /* P, with rp_crew_lose_taker() */
            return true;
        fetch_sub(&pool->takers_blocked, self);
    }
}

/* Waits from inside the pool with no deadline. Returns false at once if that could never end. */
static bool wait_from_within(struct applicant *applicant, struct guest *guest, const rp_ctx *within)
{
    rp_pool *pool = applicant->pool;
    uint64_t holder = within->holds_room, taker = within->is_taker;
    /* Idle workers are no help if blocked jobs hold all the room. */
    uint64_t holders = fetch_add(&pool->holders_blocked, holder) + holder;
    bool waits = (!holder || holders < load_relaxed(&pool->ring.capacity)) && count_as_blocked(pool, taker);
    if (waits) {
        applicant->counted = taker;
        wait_once(applicant, guest, NEVER);
        fetch_sub(&pool->takers_blocked, taker);
    }
    fetch_sub(&pool->holders_blocked, holder);
    return waits;
}

static int reject(struct guest *guest, int64_t deadline)
{
    counter_add(&guest->rejected, 1, guest->shared);
    return is_no_wait(deadline) ? RP_EFULL : RP_ETIMEDOUT;
}

int rp_await_room(rp_pool *pool, struct guest *guest, int64_t deadline, const struct record *record)
{
    if (reclaim_voids(pool))
        return RP_OK;
    struct applicant applicant = {.pool = pool, .record = record};
    bool late = has_passed(deadline);
    if (unlikely(rp_ring_is_all_dead(&pool->ring))) {
        if (late)
            return reject(guest, deadline);
        rp_sys_nap(ALL_DEAD_NAP_NS);
        return RP_OK;
    }
    const rp_ctx *within = deadline == NEVER ? rp_ctx_in(pool) : NULL;
    if (!late && !within) {
        wait_once(&applicant, guest, deadline);
        return RP_OK;
    }
    if (within && wait_from_within(&applicant, guest, within))
        return RP_OK;
    /* Someone else may have freed the abandoned tickets, or taken a job, since the caller tried. */
    if (look(&applicant).free > 0)
        return RP_OK;
    return within ? RP_EDEADLK : reject(guest, deadline);
}

#include "pool/state.h"

bool rp_pool_is_idle(void *arg)
{
    const rp_pool *pool = arg;
    /* Read first, `settled` can only be behind, and by less than a wrap of the count if it is found
     * unchanged. If it has changed, whoever changed it makes this test too. */
    uint64_t settled = load_acquire(&pool->settled); /* P; and the jobs' effects are visible */
    uint64_t admitted = cursor_count(load_acquire(&pool->ring.tail));
    return admitted == cursor_count(settled * CURSOR_COUNT_ONE) && load_acquire(&pool->settled) == settled;
}

void rp_pool_settle(rp_pool *pool, uint64_t admissions)
{
    if (admissions > 0) {
        tsan_release(&pool->settled);
        fetch_add(&pool->settled, admissions); /* P */
    }
    bool draining = (pool_flags(pool) & (POOL_CLOSED | POOL_DRAINED)) == POOL_CLOSED;
    if (!(draining || parking_is_occupied(&pool->watchers)) || !rp_pool_is_idle(pool))
        return;
    if (draining) {
        set_bits(&pool->flags, POOL_DRAINED);
        rp_idlers_wake_all(&pool->idlers);
    }
    rp_wake_all(&pool->watchers);
}

void rp_pool_note_voids(rp_pool *pool, unsigned freed)
{
    /* Skipped tickets free no count, but they do free slots. This leaves `wanted` alone, because a submitter
     * frozen between clearing it and waking would strand the others. */
    room_wake_all(&pool->room);
    if (freed > 0)
        rp_pool_settle(pool, freed);
}

void rp_pool_refuse(rp_pool *pool)
{
    ring_close(&pool->ring);
    set_bits(&pool->flags, POOL_CLOSED);
    rp_pool_settle(pool, 0);
    room_wake_all(&pool->room);
    rp_idlers_wake_all(&pool->idlers);
}

void rp_pool_abandon_waiting(rp_pool *pool)
{
    ring_close(&pool->ring);
    set_bits(&pool->flags, POOL_CLOSED | POOL_DISCARDING);
    rp_pool_refuse(pool);
}

void rp_pool_halt(void *arg)
{
    rp_pool *pool = arg;
    /* In this order, a worker whose job gives up does not go on to start the next. */
    rp_pool_abandon_waiting(pool);
    rp_token_cancel(pool->token);
    rp_wake_all(&pool->service.parking);
}

void rp_pool_heed_token(rp_pool *pool)
{
    if (rp_token_status(pool->config.token) != RP_OK)
        rp_pool_halt(pool);
}

/* The plain path. */
#include "pool/admission.h"

static int leave_accepted(struct guest *guest)
{
    counter_add(&guest->submitted, 1, guest->shared);
    guest_leave(guest);
    return RP_OK;
}

static NEVER_INLINE int submit_as_guest(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                        struct guest *guest)
{
    int result;
    do
        result = rp_push_one(pool, guest, fn, arg);
    while (result == RP_EFULL && (result = rp_await_room(pool, guest, deadline, NULL)) == RP_OK);
    if (result == RP_OK)
        return leave_accepted(guest);
    guest_leave(guest);
    return result;
}

static NEVER_INLINE int submit_in_full(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    int result = fn ? pool_check(pool) : RP_EINVAL;
    return result == RP_OK ? submit_as_guest(pool, fn, arg, deadline, guest_enter(&pool->guests)) : result;
}

static NEVER_INLINE int wake_and_leave(rp_pool *pool, struct guest *guest)
{
    idlers_notify(&pool->idlers);
    return leave_accepted(guest);
}

static NEVER_INLINE int settle_doubt(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                     struct guest *guest, uint64_t ticket)
{
    return rp_ring_settle_doubt(&pool->ring, ticket) ? wake_and_leave(pool, guest)
                                                     : submit_as_guest(pool, fn, arg, deadline, guest);
}

/* submit_in_full(), unrolled for the usual case. Every way out is a tail call, so it needs no stack frame. */
ALWAYS_INLINE int submit_one(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    struct guest *guest = likely(fn && pool_check(pool) == RP_OK && !pool->ring.unusual)
                              ? guest_usual_seat(&pool->guests)
                              : NULL;
    if (unlikely(!guest))
        return submit_in_full(pool, fn, arg, deadline);
    counter_add(&guest->inside, 1, false);
    uint64_t ticket;
    if (unlikely(!ring_claim_quickly(&pool->ring, &guest->tail, &ticket)))
        return submit_as_guest(pool, fn, arg, deadline, guest);
    if (unlikely(!ring_publish_quickly(&pool->ring, ticket, fn, arg)))
        return settle_doubt(pool, fn, arg, deadline, guest, ticket);
    if (unlikely(parking_is_occupied(&pool->idlers.parking))) /* the claim was the read-modify-write */
        return wake_and_leave(pool, guest);
    counter_add(&guest->submitted, 1, false);
    counter_add(&guest->inside, (uint64_t)-1, false);
    return RP_OK;
}

static int submit_all(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, int64_t deadline,
                      size_t *accepted)
{
    struct guest *guest = guest_enter(&pool->guests);
    int result;
    do {
        size_t before = *accepted;
        result = rp_push(pool, fn, args, count, accepted);
        counter_add(&guest->submitted, *accepted - before, guest->shared);
    } while (result == RP_EFULL && (result = rp_await_room(pool, guest, deadline, NULL)) == RP_OK);
    guest_leave(guest);
    return result;
}

int rp_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_one(pool, fn, arg, NEVER);
}

int rp_try_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_one(pool, fn, arg, RP_NO_WAIT.ns);
}

int rp_submit_batch(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, rp_deadline deadline,
                    size_t *accepted)
{
    size_t prefix = 0;
    int result = !fn || (!args && count > 0) ? RP_EINVAL : pool_check(pool);
    if (result == RP_OK && ring_is_closed(&pool->ring))
        result = RP_ECLOSED;
    if (result == RP_OK)
        result = submit_all(pool, fn, args, count, time_of(deadline), &prefix);
    if (accepted)
        *accepted = prefix;
    return result;
}

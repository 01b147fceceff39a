/* The plain path. */
#include "pool/admission.h"

static NEVER_INLINE int submit_all(rp_pool *pool, struct guest *guest, rp_job_fn fn, void *const *args,
                                   size_t count, int64_t deadline, size_t *accepted)
{
    int result;
    do {
        size_t before = *accepted;
        result = rp_push(pool, fn, args, count, accepted);
        counter_add(&guest->submitted, *accepted - before, guest->shared);
    } while (result == RP_EFULL && (result = rp_await_room(pool, guest, deadline, NULL)) == RP_OK);
    guest_leave(guest);
    return result;
}

static NEVER_INLINE int submit_slowly(rp_pool *pool, struct guest *guest, rp_job_fn fn, void *arg,
                                      int64_t deadline)
{
    size_t accepted = 0;
    return submit_all(pool, guest, fn, &arg, 1, deadline, &accepted);
}

ALWAYS_INLINE int submit_one(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    int result = unlikely(!fn) ? RP_EINVAL : pool_check(pool);
    if (unlikely(result != RP_OK))
        return result;
    struct guest *guest = guest_enter(&pool->guests);
    if (unlikely(!push_quickly(pool, fn, arg)))
        return submit_slowly(pool, guest, fn, arg, deadline);
    counter_add(&guest->submitted, 1, guest->shared);
    guest_leave(guest);
    return RP_OK;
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
        result = submit_all(pool, guest_enter(&pool->guests), fn, args, count, time_of(deadline), &prefix);
    if (accepted)
        *accepted = prefix;
    return result;
}

/* The plain path. */
#include "pool/pool.h"
#include "sched/blocking.h"
#include "sched/drain.h"
#include "sched/wake.h"
#include "sys/invariant.h"

/* Ends the call that `slot` began. */
static int submit_all(rp_pool *pool, struct lane_slot *slot, rp_job_fn fn, void *const *args, size_t count,
                      int64_t deadline, size_t *accepted)
{
    struct submission submission;
    submission_begin_plain(&submission, &pool->member, slot, fn, args, count);
    int result = rp_submit_until(&submission, deadline);
    lane_leave(slot);
    if (accepted)
        *accepted = submission.accepted;
    return result;
}

static NEVER_INLINE int submit_entered(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                       struct lane_slot *slot)
{
    unsigned news = 0;
    bool is_in = lane_push_unusually(&pool->member.lane, slot, fn, arg, &news);
    tell_of_submit(&pool->member, news);
    if (!is_in)
        return submit_all(pool, slot, fn, &arg, 1, deadline, NULL);
    counter_add(&slot->counters.submitted, 1);
    lane_leave(slot);
    return RP_OK;
}

static NEVER_INLINE int submit_in_full(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    int result = fn ? pool_check(pool) : RP_EINVAL;
    return result == RP_OK ? submit_entered(pool, fn, arg, deadline, pool_enter(pool)) : result;
}

static NEVER_INLINE int wake_and_leave(rp_pool *pool, struct lane_slot *slot)
{
    rp_wake_for_job(&pool->member);
    counter_add(&slot->counters.submitted, 1);
    lane_leave(slot);
    return RP_OK;
}

static NEVER_INLINE int resolve_doubt(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                      struct lane_slot *slot, uint64_t ticket)
{
    return rp_ring_resolve_doubt(&slot->shard->ring, ticket) ? wake_and_leave(pool, slot)
                                                             : submit_entered(pool, fn, arg, deadline, slot);
}

/* Only the first claim of a run can be the first of a stretch. */
ALWAYS_INLINE int submit_in_run(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                struct lane_slot *slot, bool is_first)
{
    struct ring *ring = &slot->shard->ring;
    INVARIANT(!ring->unusual); /* Such a ring's runs have one claim, and none begins here. */
    struct claim claim;
    if (unlikely(!ring_claim_in_run(ring, &slot->claims, &claim)))
        return submit_entered(pool, fn, arg, deadline, slot);
    if (unlikely(!ring_publish_quickly(ring, claim, fn, arg)))
        return resolve_doubt(pool, fn, arg, deadline, slot, claim.ticket);
    if (is_first)
        ring_look_ahead(ring, &slot->claims, claim.ticket);
    if (unlikely(wake_is_owed(&pool->member))) /* The claim was the read-modify-write. */
        return wake_and_leave(pool, slot);
    counter_add(&slot->counters.submitted, 1);
    slot_leave_unwatched(&slot->header);
    return RP_OK;
}

static NEVER_INLINE int submit_without_run(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                           struct lane_slot *slot)
{
    if (pool->member.lane.shape.shards == 1 && rp_ring_is_full(&slot->shard->ring))
        return rp_submit_when_full(&pool->member, fn, arg, deadline, slot);
    return submit_entered(pool, fn, arg, deadline, slot);
}

static NEVER_INLINE int submit_in_new_run(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                          struct lane_slot *slot)
{
    if (unlikely(!slot_is_quick(slot)))
        return submit_entered(pool, fn, arg, deadline, slot);
    if (unlikely(!ring_ready_run(&slot->shard->ring, &slot->claims)))
        return submit_without_run(pool, fn, arg, deadline, slot);
    return submit_in_run(pool, fn, arg, deadline, slot, true);
}

/* submit_in_full(), unrolled for the usual case. Every way out is a tail call. */
ALWAYS_INLINE int submit_one(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    if (unlikely(!fn || pool_check(pool) != RP_OK))
        return submit_in_full(pool, fn, arg, deadline);
    struct lane *lane = &pool->member.lane;
    unsigned index = thread_index_peek_in(lane->slots.threads.table);
    if (unlikely(index == THREAD_INDEXES))
        return submit_in_full(pool, fn, arg, deadline);
    struct lane_slot *slot = slot_numbered(&lane->slots, index);
    slot_enter(&slot->header);
    if (unlikely(!lane_room_is_open(lane)))
        return submit_entered(pool, fn, arg, deadline, slot);
    if (unlikely(!claim_run_is_ready(&slot->claims)))
        return submit_in_new_run(pool, fn, arg, deadline, slot);
    return submit_in_run(pool, fn, arg, deadline, slot, false);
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
    int result = !fn || (!args && count > 0) ? RP_EINVAL : pool_check(pool);
    if (result == RP_OK && count == 0 && lane_is_closing(&pool->member.lane) &&
        !rp_drain_accepts_caller(&pool->member))
        result = RP_ECLOSED;
    if (result == RP_OK)
        return submit_all(pool, pool_enter(pool), fn, args, count, time_of(deadline), accepted);
    if (accepted)
        *accepted = 0;
    return result;
}

/* Submitting a job with options: checking it, filling its record, and admitting that. */
#include "job/retry.h"
#include "pool/admission.h"
#include "pool/held.h"
#include "pool/lifecycle.h"
#include "pool/names.h"
#include "pool/service.h"

_Static_assert(sizeof(((struct guest *)0)->stash) == RECORD_SIZES * sizeof(void *), "a chain of each size");

static size_t key_length(const rp_job *job)
{
    return job->key ? strnlen(job->key, RP_MAX_KEY_BYTES + 1) : job->key_len;
}

static bool key_is_valid(const rp_job *job)
{
    if (!job->key && !job->key_bytes)
        return job->key_len == 0 && job->key_mode == RP_KEY_SERIAL;
    if (job->key && (job->key_bytes || job->key_len))
        return false;
    size_t length = key_length(job);
    return length > 0 && length <= RP_MAX_KEY_BYTES &&
           (job->key_mode == RP_KEY_SERIAL || job->key_mode == RP_KEY_MERGE);
}

static bool job_is_valid(const rp_job *job)
{
    return job && (job->fn ? !job->name : name_is_valid(job->name)) && key_is_valid(job) &&
           job->timeout_ns >= 0 && !(job->retry && rp_retry_check(job->retry));
}

/* NULL if the job gets only one attempt. */
static const rp_retry *retry_of(const rp_pool *pool, const rp_job *job, const struct entry *entry)
{
    const rp_retry *retry = job->retry ? job->retry : &pool->retry;
    bool idempotent = job->idempotent || (entry && entry->definition.idempotent);
    return idempotent && retry->max_attempts > 1 ? retry : NULL;
}

/* `start` is 0 unless the job is delayed. Whatever the result, rp_record_let_go() undoes it. */
static int fill(rp_pool *pool, struct record *record, const rp_job *job, struct entry *entry,
                const rp_retry *retry, int64_t start)
{
    record->fn = entry ? entry->definition.fn : job->fn;
    record->arg = job->arg;
    record->done = entry && !job->done ? entry->definition.done : job->done;
    record->token = token_retain(job->token);
    record->group = job->group;
    record->entry = entry;
    record->expires = time_of(job->expires);
    record->attempts = 0;
    record->has_timeout = job->timeout_ns != 0;
    record->keyed = job->key || job->key_bytes;
    record->merges = job->key_mode == RP_KEY_MERGE;
    record->retries = retry != NULL;
    record->timed = retry || start;
    if (record->has_timeout)
        record->timeout_ns = job->timeout_ns;
    if (record->keyed || record->timed) {
        record->place = PLACE_ELSEWHERE;
        record->taken = record->doomed = false;
    }
    if (record->timed)
        record->pool = pool;
    if (retry) {
        long_of(record)->last_start = NEVER;
        long_of(record)->retry = *retry;
    }
    if (record->keyed &&
        !rp_key_set(key_of(record), &pool->seed, job->key ? job->key : job->key_bytes, key_length(job)))
        return RP_ENOMEM;
    if (start)
        rp_held_watch(record);
    return start || (retry && retry->delay_ns > 0) ? rp_service_need(pool) : RP_OK;
}

/* After RP_OK the record belongs to the pool, and may already have ended. */
static int try_admit(rp_pool *pool, struct guest *guest, struct record *record, int64_t start)
{
    int result = record_status(record);
    if (record->entry && entry_is_retired(record->entry))
        result = RP_ENOENT;
    if (result != RP_OK)
        return ring_is_closed(&pool->ring) ? RP_ECLOSED : result;
    if (pool->keeps_time)
        record->waiting_since = rp_sys_now();
    /* For each try, so that a group's wait never includes a submitter that is still blocked. */
    rp_group *group = record->group;
    if (group)
        rp_group_join(group);
    if (record->keyed || start)
        result = rp_held_admit(pool, record, start);
    else
        result = rp_push_one(pool, guest, NULL, record);
    if (result != RP_OK && group)
        rp_group_leave(group);
    return result;
}

static int admit(rp_pool *pool, struct guest *guest, struct record *record, int64_t start, int64_t deadline)
{
    int result = try_admit(pool, guest, record, start);
    if (result != RP_EFULL)
        return result;
    /* The group's owner may cancel it, find it finished and release it while this call is blocked. */
    rp_group *group = group_retain(record->group);
    while (result == RP_EFULL && (result = rp_await_room(pool, guest, deadline, record)) == RP_OK)
        result = try_admit(pool, guest, record, start);
    if (result != RP_OK)
        held_unwatch(record);
    rp_group_release(group);
    return result;
}

static int submit_as_guest(rp_pool *pool, struct guest *guest, const rp_job *job, int64_t deadline)
{
    if (ring_is_closed(&pool->ring))
        return RP_ECLOSED;
    struct entry *entry = job->name ? rp_registry_enter(&pool->registry, job->name) : NULL;
    if (job->name && !entry)
        return RP_ENOENT;
    const rp_retry *retry = retry_of(pool, job, entry);
    int64_t start = job->not_before.ns && !has_passed(job->not_before.ns) ? job->not_before.ns : 0;
    bool keyed = job->key || job->key_bytes;
    enum record_size size =
        keyed || retry || (start && (job->token || job->group)) ? RECORD_LONG : RECORD_SHORT;
    struct record *chain = guest->shared ? NULL : guest->stash[size];
    struct record *record = chain_pop(&chain, &pool->depot, size);
    if (!record) {
        if (entry)
            rp_registry_leave(&pool->registry, entry);
        return RP_ENOMEM;
    }
    if (chain && keyed)
        record_prefetch(chain, true);
    int result = fill(pool, record, job, entry, retry, start);
    if (result == RP_OK)
        result = admit(pool, guest, record, start, deadline);
    if (result != RP_OK) {
        rp_record_let_go(pool, record);
        chain_push(&chain, record);
    }
    if (guest->shared)
        rp_depot_give(&pool->depot, size, chain);
    else
        guest->stash[size] = chain;
    return result;
}

int rp_submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline)
{
    int result = job_is_valid(job) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct guest *guest = guest_enter(&pool->guests);
    tsan_acquire(&guest->stash); /* the seat may have been a thread's that has since ended */
    result = submit_as_guest(pool, guest, job, time_of(deadline));
    tsan_release(&guest->stash);
    if (result == RP_OK || result == RP_EALREADY)
        counter_add(result == RP_OK ? &guest->submitted : &guest->merged, 1, guest->shared);
    guest_leave(guest);
    return result;
}

int rp_submit_named(rp_pool *pool, const char *name, void *arg)
{
    return rp_submit_job(pool, &(rp_job){.name = name, .arg = arg}, RP_FOREVER);
}

/* Submitting a job with options: checking it, filling its record, and admitting that. */
#include "job/retry.h"
#include "lane/delays.h"
#include "lane/take.h"
#include "pool/names.h"
#include "pool/pool.h"
#include "sched/blocking.h"
#include "sched/drain.h"
#include "sched/service.h"

#include <stdlib.h>

static bool is_keyed(const rp_job *job)
{
    return job->key || job->key_bytes;
}

static size_t key_length(const rp_job *job)
{
    return job->key ? strnlen(job->key, RP_MAX_KEY_BYTES + 1) : job->key_len;
}

ALWAYS_INLINE bool key_is_valid(const rp_job *job)
{
    if (!is_keyed(job))
        return job->key_len == 0 && job->key_mode == RP_KEY_SERIAL;
    if ((job->key && (job->key_bytes || job->key_len)) || job->every_ns ||
        (job->group && job->group->ordered))
        return false;
    size_t length = key_length(job);
    return length > 0 && length <= RP_MAX_KEY_BYTES && (unsigned)job->key_mode <= RP_KEY_MERGE_SOONEST;
}

ALWAYS_INLINE bool job_is_valid(const rp_job *job)
{
    return job && (job->fn ? !job->name : name_is_valid(job->name)) && key_is_valid(job) &&
           job->timeout_ns >= 0 && !(job->retry && rp_retry_check(job->retry)) &&
           (!job->arg_size || (job->arg && job->arg_size <= RP_MAX_ARG_BYTES)) &&
           (!job->every_ns || (job->every_ns > 0 && !(job->group && job->group->ordered)));
}

/* NULL if the job gets only one attempt. */
static const rp_retry *retry_of(const rp_pool *pool, const rp_job *job, const struct entry *entry)
{
    const rp_retry *retry = job->retry ? job->retry : &pool->retry;
    bool idempotent = job->idempotent || (entry && entry->definition.idempotent);
    return idempotent && retry->max_attempts > 1 ? retry : NULL;
}

static rp_job_fn fn_of(const rp_job *job, const struct entry *entry)
{
    return entry ? entry->definition.fn : job->fn;
}

static rp_done_fn done_of(const rp_job *job, const struct entry *entry)
{
    return entry && !job->done ? entry->definition.done : job->done;
}

static unsigned options_of(const rp_job *job, bool retries, bool is_delayed)
{
    unsigned options = 0;
    if (job->token || job->group)
        options |= JOB_MORTAL | (is_delayed || retries || job->every_ns ? JOB_WATCHED : 0U);
    if (job->group && job->group->ordered)
        options |= JOB_ORDERED;
    if (job->expires.ns)
        options |= JOB_MORTAL;
    if (job->every_ns)
        options |= JOB_MORTAL | JOB_PERIODIC;
    if (is_keyed(job))
        options |= JOB_KEYED;
    if (job->timeout_ns)
        options |= JOB_HAS_TIMEOUT;
    if (job->arg_size > RECORD_ARG_BYTES)
        options |= JOB_OWNS_ARG;
    return retries ? options | JOB_RETRIES : options;
}

static enum record_size size_for(const rp_job *job, unsigned options)
{
    if (options & (JOB_RETRIES | JOB_PERIODIC | JOB_ORDERED | JOB_WATCHED))
        return RECORD_LONG;
    return job->arg_size && !(options & JOB_OWNS_ARG) ? RECORD_WITH_ARG : RECORD_SHORT;
}

static void fill_long(struct long_record *more, const rp_job *job, const rp_retry *retry)
{
    more->parked = false;
    more->between_beats = job->every_ns != 0;
    if (retry)
        more->retry = *retry;
    if (job->every_ns) {
        more->every_ns = job->every_ns;
        more->beat = job->not_before.ns ? MAX(job->not_before.ns, 1) : rp_sys_now();
    }
}

/* Returns false if memory ran out. Either way, release() undoes it. */
ALWAYS_INLINE bool fill(struct lane *lane, struct lane_slot *slot, struct record *record, const rp_job *job,
                        struct entry *entry, unsigned options)
{
    record->fn = fn_of(job, entry);
    record->arg = job->arg;
    record->done = done_of(job, entry);
    bool has_token = !job->token || token_take(&slot->token_credit, job->token, lane->listener);
    bool has_group = !job->group || token_take(&slot->group_credit, &job->group->token, lane->listener);
    record->token = has_token ? job->token : NULL;
    record->group = has_group ? job->group : NULL;
    record->entry = entry;
    store_relaxed(&record->expires, (uint64_t)MAX(time_of(job->expires), 1));
    record->attempts = 0;
    record->options = (uint8_t)options;
    if (options & JOB_HAS_TIMEOUT)
        record->timeout_ns = job->timeout_ns;
    if (job->arg_size) {
        record->arg =
            options & JOB_OWNS_ARG ? malloc(job->arg_size) : ((struct record_with_arg *)record)->arg;
        if (!record->arg)
            return false;
        memcpy(record->arg, job->arg, job->arg_size);
    }
    return has_token && has_group;
}

/* Lets go of a record that was not admitted. */
static void release(rp_pool *pool, struct lane_slot *slot, struct record *record)
{
    rp_lane_recycle_slowly(record);
    rp_token_release(record->token);
    rp_token_release(group_token(record->group));
    rp_sched_tell(&pool->member, lane_give_record(&pool->member.lane, slot, record));
}

/* Whether nothing will be written in the job's record, so that it could share one. */
ALWAYS_INLINE bool could_share(const rp_pool *pool, const rp_job *job, const struct entry *entry)
{
    return !(job->arg_size | (uint64_t)(job->not_before.ns | job->timeout_ns | job->every_ns)) &&
           !is_keyed(job) && !(job->group && job->group->ordered) && !retry_of(pool, job, entry);
}

/* The template's entry may have been freed, but then one at the same address with the same functions is as
 * good. */
ALWAYS_INLINE bool matches(const struct record *template, const rp_job *job, const struct entry *entry)
{
    return template && template->fn == fn_of(job, entry) && template->done == done_of(job, entry) &&
           template->token == job->token && template->group == job->group && template->entry == entry &&
           record_expiry(template) == time_of(job->expires);
}

static NEVER_INLINE int submit_templated(rp_pool *pool, struct lane_slot *slot, void *arg, int64_t deadline)
{
    struct submission submission;
    submission_begin(&submission, &pool->member, slot);
    submission.record = slot->template;
    submission.admission.arg = arg;
    submission.admission.is_templated = true;
    int result = rp_submit_until(&submission, deadline);
    slot->template_uses += result == RP_OK;
    return result;
}

/* Submits a filled record by the general path. */
static int submit_filled(rp_pool *pool, struct lane_slot *slot, struct record *record,
                         struct key_request *key, int64_t start, int64_t deadline)
{
    const struct long_record *more = long_of(record);
    bool needs_timers = start || (record->options & JOB_PERIODIC) ||
                        ((record->options & JOB_RETRIES) && more->retry.delay_ns > 0);
    if (needs_timers && rp_service_need(pool->member.sched) != RP_OK)
        return RP_ENOMEM;
    if (start)
        rp_delays_watch(&pool->member.lane, record);
    struct submission submission;
    submission_begin(&submission, &pool->member, slot);
    submission.record = record;
    submission.admission.key = key;
    submission.admission.start = start;
    return rp_submit_until(&submission, deadline);
}

static NEVER_INLINE int submit_record(rp_pool *pool, struct lane_slot *slot, const rp_job *job,
                                      struct entry *entry, int64_t deadline)
{
    struct lane *lane = &pool->member.lane;
    struct key_request request, *key = is_keyed(job) ? &request : NULL;
    if (key) { /* First, so that the miss on its stripe overlaps the rest. */
        *key = (struct key_request){
            .bytes = job->key ? job->key : job->key_bytes, .length = key_length(job), .mode = job->key_mode};
        if (!rp_keys_prepare(lane, key))
            return RP_ENOMEM;
    }
    const rp_retry *retry = retry_of(pool, job, entry);
    int64_t start = job->not_before.ns && !has_passed(job->not_before.ns) ? job->not_before.ns : 0;
    unsigned options = options_of(job, retry != NULL, start != 0);
    enum record_size size = size_for(job, options);
    unsigned lines = (key ? RECORD_WAITING_LINE : 0U) | (size == RECORD_WITH_ARG ? RECORD_ARG_LINE : 0U);
    struct record *record = cache_take(&lane->cache, slot->magazines, size, lines);
    if (unlikely(!record))
        return RP_ENOMEM;
    if (key)
        key->record = record;
    bool is_filled = fill(lane, slot, record, job, entry, options);
    if (is_filled && could_share(pool, job, entry) && template_is_due(slot, record)) {
        rp_sched_tell(&pool->member, rp_template_install(lane, slot, record));
        return submit_templated(pool, slot, job->arg, deadline);
    }
    if (size == RECORD_LONG)
        fill_long(long_of(record), job, retry);
    else if (is_filled && !start && !key && submit_quickly(&pool->member, slot, record, NULL, record))
        return RP_OK;
    int result = likely(is_filled) ? submit_filled(pool, slot, record, key, start, deadline) : RP_ENOMEM;
    if (unlikely(result != RP_OK))
        release(pool, slot, record);
    return result;
}

ALWAYS_INLINE bool is_follow_up(const rp_pool *pool, const rp_job *job)
{
    return !job->every_ns && has_passed(job->not_before.ns) && rp_drain_accepts_caller(&pool->member);
}

/* With `is_only_named`, the job has only a name and an argument, and is put in memory only if it needs a
 * record: zeroing it there takes longer than the rest of the submit. */
ALWAYS_INLINE int submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline, bool is_only_named)
{
    int result = job_is_valid(job) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    if (token_is_inherited(job->token) || token_is_inherited(group_token(job->group)))
        return RP_EFORKED;
    struct lane *lane = &pool->member.lane;
    struct lane_slot *slot = pool_enter(pool);
    struct entry *entry =
        job->name ? rp_registry_enter(&lane->registry, job->name, slot_number(&lane->slots, slot)) : NULL;
    if (unlikely(lane_flags(lane) & LANE_CLOSED) && !is_follow_up(pool, job))
        result = RP_ECLOSED;
    else if (unlikely(job->name && !entry))
        result = RP_ENOENT;
    else if (!could_share(pool, job, entry) || !matches(slot->template, job, entry))
        result =
            submit_record(pool, slot, is_only_named ? &(rp_job){.name = job->name, .arg = job->arg} : job,
                          entry, time_of(deadline));
    else if (likely(submit_quickly(&pool->member, slot, slot->template, template_as_fn(slot->template),
                                   job->arg)))
        slot->template_uses++;
    else
        result = submit_templated(pool, slot, job->arg, time_of(deadline));
    if (unlikely(result != RP_OK) && entry)
        rp_registry_leave(&lane->registry, entry, 1);
    if (unlikely(result == RP_ENOENT || result == RP_ENOMEM) && lane_is_closing(lane) &&
        !is_follow_up(pool, job))
        result = RP_ECLOSED;
    lane_leave(slot);
    return result;
}

int rp_submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline)
{
    return submit_job(pool, job, deadline, false);
}

int rp_submit_named(rp_pool *pool, const char *name, void *arg)
{
    return submit_job(pool, &(rp_job){.name = name, .arg = arg}, RP_FOREVER, true);
}

/* Checking a job as its submitter gives it, and describing it in a record. */
#ifndef RP_POOL_DESCRIBE_H
#define RP_POOL_DESCRIBE_H

#include "family/ctx.h"
#include "job/retry.h"
#include "lane/admit.h"
#include "pool/names.h"
#include "pool/pool.h"

ALWAYS_INLINE bool is_keyed(const rp_job *job)
{
    return job->key || job->key_bytes;
}

ALWAYS_INLINE size_t key_length(const rp_job *job)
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

ALWAYS_INLINE bool after_is_valid(const rp_job *job)
{
    if (job->after_count > RP_MAX_AFTER || !job->after || job->every_ns ||
        (job->group && job->group->ordered))
        return false;
    for (size_t i = 0; i < job->after_count; i++)
        if (!job->after[i] || job->after[i] == job->group)
            return false;
    return true;
}

/* A name is checked only if it is not found. */
ALWAYS_INLINE bool job_is_valid(const rp_job *job)
{
    return job && !job->fn != !job->name && key_is_valid(job) && (!job->after_count || after_is_valid(job)) &&
           job->timeout_ns >= 0 && !(job->retry && rp_retry_check(job->retry)) &&
           (!job->arg_size || (job->arg && job->arg_size <= RP_MAX_ARG_BYTES)) &&
           (!job->every_ns || (job->every_ns > 0 && !(job->group && job->group->ordered)));
}

ALWAYS_INLINE bool has_inherited(const rp_job *job)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (token_is_inherited(&job->after[i]->token))
            return true;
    return token_is_inherited(job->token) || token_is_inherited(group_token(job->group));
}

ALWAYS_INLINE uint64_t tag_of(const rp_job *job)
{
    if (job->tag && unlikely(!load_relaxed(&rp_tags_are_used)))
        store_relaxed(&rp_tags_are_used, 1);
    return job->tag ? job->tag : ctx_current_tag();
}

/* NULL if the job gets only one attempt. */
ALWAYS_INLINE const rp_retry *retry_of(const rp_pool *pool, const rp_job *job, const struct entry *entry)
{
    const rp_retry *retry = job->retry ? job->retry : &pool->retry;
    bool idempotent = job->idempotent || (entry && entry->definition.idempotent);
    return idempotent && retry->max_attempts > 1 ? retry : NULL;
}

/* The options that can travel through the ring. */
ALWAYS_INLINE uint32_t options_of(const rp_job *job, const struct entry *entry, uint64_t tag, bool keeps_time)
{
    uint32_t options = entry && entry->definition.batch ? JOB_BATCHED : 0;
    if (job->done || job->name)
        options |= JOB_HAS_LINKS;
    if (job->token || job->group)
        options |= JOB_HAS_LINKS | JOB_CANCELLABLE;
    if (job->expires.ns || job->start_by.ns)
        options |= JOB_HAS_TIMES | JOB_CANCELLABLE;
    if (keeps_time || tag)
        options |= JOB_HAS_TIMES;
    if (job->timeout_ns || job->start_by.ns)
        options |= JOB_HAS_LIMITS;
    if (job->arg_size > RECORD_ARG_BYTES)
        options |= JOB_OWNS_ARG;
    else if (job->arg_size)
        options |= job->arg_size > RECORD_ARG_BYTES / 2 ? JOB_HAS_ARG | JOB_HAS_MORE_ARG : JOB_HAS_ARG;
    return options;
}

ALWAYS_INLINE void describe(struct record *record, const rp_job *job, struct entry *entry, uint64_t tag,
                            uint32_t options)
{
    record->fn = entry ? entry->definition.fn : job->fn;
    record->arg = job->arg;
    record->options = options;
    if (options & JOB_HAS_LINKS) {
        record->done = entry && !job->done ? entry->definition.done : job->done;
        record->token = job->token;
        record->group = job->group;
        record->entry = entry;
    }
    int64_t start_by = MAX(time_of(job->start_by), 1), stop_by = MAX(time_of(job->expires), 1);
    if (options & JOB_HAS_TIMES) {
        store_relaxed(&record->expires, (uint64_t)MIN(start_by, stop_by));
        record->tag = tag;
    }
    if (options & JOB_HAS_LIMITS) {
        with_arg_of(record)->timeout_ns = job->timeout_ns;
        with_arg_of(record)->start_by = start_by;
        with_arg_of(record)->stop_by = stop_by;
    }
}

/* The options for which it may have to wait somewhere other than the ring. `start` is 0 unless it is delayed.
 */
ALWAYS_INLINE uint32_t holds_of(const rp_job *job, const struct entry *entry, const rp_retry *retry,
                                int64_t start)
{
    uint32_t holds = (is_keyed(job) ? JOB_KEYED : 0U) | (retry ? JOB_RETRIES : 0U) |
                     (job->every_ns ? JOB_PERIODIC | JOB_CANCELLABLE : 0U) |
                     (job->group && job->group->ordered ? JOB_ORDERED : 0U) |
                     (job->after_count ? JOB_AFTER : 0U) |
                     (entry && entry->definition.linger_ns ? JOB_LINGERS : 0U) |
                     ((job->token || job->group) && (start || retry || job->every_ns) ? JOB_WATCHED : 0U);
    return holds || start || job->continuation ? holds | JOB_NEEDS_RECORD : 0;
}

ALWAYS_INLINE void describe_long(struct long_record *more, const rp_job *job, const rp_retry *retry)
{
    more->between_beats = job->every_ns != 0;
    if (retry)
        more->retry = *retry;
    if (job->every_ns) {
        more->every_ns = job->every_ns;
        more->beat = job->not_before.ns ? MAX(job->not_before.ns, 1) : rp_sys_now();
    }
}

#endif

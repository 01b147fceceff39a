/* Submitting a job: checking it, describing it, and admitting that. */
#include "blocking/submit.h"
#include "family/drain.h"
#include "job/retry.h"
#include "pool/names.h"
#include "pool/pool.h"
#include "threads/service.h"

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

/* The options that can travel through the ring. */
ALWAYS_INLINE uint32_t options_of(const rp_job *job, bool keeps_time)
{
    uint32_t options = 0;
    if (job->done || job->name)
        options |= JOB_HAS_LINKS;
    if (job->token || job->group)
        options |= JOB_HAS_LINKS | JOB_CANCELLABLE;
    if (job->expires.ns || job->start_by.ns)
        options |= JOB_HAS_TIMES | JOB_CANCELLABLE;
    if (keeps_time)
        options |= JOB_HAS_TIMES;
    if (job->timeout_ns || job->start_by.ns)
        options |= JOB_HAS_LIMITS;
    if (job->arg_size > RECORD_ARG_BYTES)
        options |= JOB_OWNS_ARG;
    else if (job->arg_size)
        options |= job->arg_size > RECORD_ARG_BYTES / 2 ? JOB_HAS_ARG | JOB_HAS_MORE_ARG : JOB_HAS_ARG;
    return options;
}

/* Returns false if memory ran out. */
ALWAYS_INLINE bool describe(struct lane *lane, struct record *record, const rp_job *job, struct entry *entry,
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
        record->tag = 0;
    }
    if (options & JOB_HAS_LIMITS) {
        with_arg_of(record)->timeout_ns = job->timeout_ns;
        with_arg_of(record)->start_by = start_by;
        with_arg_of(record)->stop_by = stop_by;
    }
    return lane_listen_to(lane, job->token) && lane_listen_to(lane, group_token(job->group));
}

static void describe_long(struct long_record *more, const rp_job *job, const rp_retry *retry)
{
    more->between_beats = job->every_ns != 0;
    if (retry)
        more->retry = *retry;
    if (job->every_ns) {
        more->every_ns = job->every_ns;
        more->beat = job->not_before.ns ? MAX(job->not_before.ns, 1) : rp_sys_now();
    }
}

/* A job that travels as a value has a small argument copied only when it goes into the ring. Returns false if
 * memory ran out. */
static bool copy_arg(struct record *record, const rp_job *job, struct admission *admission)
{
    if (!(record->options & (JOB_NEEDS_RECORD | JOB_OWNS_ARG))) {
        admission->arg_size = job->arg_size;
    } else if (job->arg_size) {
        record->arg = record->options & JOB_OWNS_ARG ? malloc(job->arg_size) : with_arg_of(record)->arg;
        return record->arg && memcpy(record->arg, job->arg, job->arg_size);
    }
    return true;
}

static int submit_entered(rp_pool *pool, struct lane_thread *thread, const rp_job *job, struct entry *entry,
                          int64_t deadline)
{
    struct lane *lane = &pool->member.lane;
    struct key_request request, *key = is_keyed(job) ? &request : NULL;
    if (key &&
        !rp_keys_prepare(lane, key, job->key ? job->key : job->key_bytes, key_length(job), job->key_mode))
        return RP_ENOMEM;
    const rp_retry *retry = retry_of(pool, job, entry);
    int64_t start = job->not_before.ns && !has_passed(job->not_before.ns) ? job->not_before.ns : 0;
    if ((start || job->every_ns || (retry && retry->delay_ns > 0)) &&
        rp_service_need(pool->member.sched) != RP_OK)
        return RP_ENOMEM;
    uint32_t holds = (key ? JOB_KEYED : 0U) | (retry ? JOB_RETRIES : 0U) |
                     (job->every_ns ? JOB_PERIODIC | JOB_CANCELLABLE : 0U) |
                     (job->group && job->group->ordered ? JOB_ORDERED : 0U) |
                     ((job->token || job->group) && (start || retry || job->every_ns) ? JOB_WATCHED : 0U);
    uint32_t options =
        options_of(job, lane_shape(lane)->keeps_time) | holds | (holds || start ? JOB_NEEDS_RECORD : 0U);
    struct record_with_arg value;
    struct record *record =
        options & JOB_NEEDS_RECORD ? lane_new_record(lane, thread, options) : &value.record;
    if (unlikely(!record))
        return RP_ENOMEM;
    struct submission submission;
    submission_begin(&submission, &pool->member, thread, record);
    bool has_memory = describe(lane, record, job, entry, options);
    int result = RP_ENOMEM;
    if (likely(copy_arg(record, job, &submission.admission) && has_memory)) {
        if (record_size_for(options) == RECORD_LONG)
            describe_long(long_of(record), job, retry);
        if (start)
            rp_lane_prepare_delay(lane, record);
        if (key)
            key->record = record;
        submission.admission.key = key;
        submission.admission.start = start;
        result = rp_submit_until(&submission, deadline);
    }
    if (unlikely(result != RP_OK))
        rp_family_notify(&pool->member, rp_lane_free_job(lane, thread, record));
    return result;
}

ALWAYS_INLINE bool has_inherited(const rp_job *job)
{
    return token_is_inherited(job->token) || token_is_inherited(group_token(job->group));
}

static NEVER_INLINE int submit_in_full(rp_pool *pool, const rp_job *job, int64_t deadline)
{
    int result = job_is_valid(job) ? pool_check(pool) : RP_EINVAL;
    if (result != RP_OK || has_inherited(job))
        return result == RP_OK ? RP_EFORKED : result;
    struct lane *lane = &pool->member.lane;
    struct lane_thread *thread = pool_enter(pool);
    struct entry *entry =
        job->name ? rp_registry_enter(lane_registry(lane), job->name, thread_number(thread)) : NULL;
    result = job->name && !entry ? RP_ENOENT : submit_entered(pool, thread, job, entry, deadline);
    if (unlikely(result != RP_OK) && entry)
        registry_leave(lane_registry(lane), entry, thread_number(thread), 1);
    if (unlikely(result == RP_ENOENT || result == RP_ENOMEM) && lane_is_closing(lane) &&
        (job->every_ns || !has_passed(job->not_before.ns) || !rp_drain_accepts_caller(&pool->member)))
        result = RP_ECLOSED;
    lane_leave(thread);
    return result;
}

/*
 * The same steps for a job that has only common options, if nothing is in its way. Otherwise it does nothing,
 * and returns false. As it never passes the job's address on, the compiler keeps that in registers, and drops
 * the steps for options that the caller does not give.
 */
ALWAYS_INLINE bool submit_hastily(rp_pool *pool, const rp_job *job)
{
    struct lane_thread *thread;
    if (unlikely(!job->fn == !job->name || pool_check(pool) != RP_OK || has_inherited(job) ||
                 lane_shape(&pool->member.lane)->keeps_time || (job->group && job->group->ordered) ||
                 (job->name && pool->retry.max_attempts > 1) || (job->arg_size && !job->arg) ||
                 !(thread = lane_try_enter(&pool->member.lane))))
        return false;
    struct lane *lane = &pool->member.lane;
    struct entry *entry =
        job->name ? rp_registry_enter(lane_registry(lane), job->name, thread_number(thread)) : NULL;
    struct record_with_arg value;
    struct admission admission = {lane, thread, .arg_size = job->arg_size};
    bool is_in = (!job->name || entry) && describe(lane, &value.record, job, entry, options_of(job, false)) &&
                 admission_try(&admission, &pool->member, &value.record, true) == RP_OK;
    if (unlikely(!is_in) && entry)
        registry_leave(lane_registry(lane), entry, thread_number(thread), 1);
    lane_leave(thread);
    return is_in;
}

ALWAYS_INLINE bool has_only_common_options(const rp_job *job)
{
    uint64_t others = (uintptr_t)job->key | (uintptr_t)job->key_bytes | job->key_len | job->key_mode |
                      (uint64_t)(job->not_before.ns | job->timeout_ns | job->every_ns) | job->idempotent |
                      (uintptr_t)job->retry | (uint64_t)job->start_by.ns;
    return others == 0 && job->arg_size <= RECORD_ARG_BYTES;
}

int rp_submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline)
{
    if (job && has_only_common_options(job) &&
        submit_hastily(pool, &(rp_job){job->fn, job->name, job->arg, job->done, job->token, job->group,
                                       .expires = job->expires, .arg_size = job->arg_size}))
        return RP_OK;
    return submit_in_full(pool, job, time_of(deadline));
}

/* The job is put in memory only here, since zeroing it there takes longer than a whole submit. */
static NEVER_INLINE int submit_bare_in_full(rp_pool *pool, rp_job_fn fn, const char *name, void *arg,
                                            int64_t deadline)
{
    return submit_in_full(pool, &(rp_job){.fn = fn, .name = name, .arg = arg}, deadline);
}

ALWAYS_INLINE int submit_bare(rp_pool *pool, rp_job_fn fn, const char *name, void *arg, int64_t deadline)
{
    return likely(submit_hastily(pool, &(rp_job){.fn = fn, .name = name, .arg = arg}))
               ? RP_OK
               : submit_bare_in_full(pool, fn, name, arg, deadline);
}

int rp_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_bare(pool, fn, NULL, arg, NEVER);
}

int rp_try_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_bare(pool, fn, NULL, arg, RP_NO_WAIT.ns);
}

int rp_submit_named(rp_pool *pool, const char *name, void *arg)
{
    return submit_bare(pool, NULL, name, arg, NEVER);
}

int rp_submit_batch(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, rp_deadline deadline,
                    size_t *accepted)
{
    struct record_with_arg job;
    const rp_job like = {.fn = fn};
    struct submission submission;
    submission.accepted = 0;
    int result = !fn || (!args && count > 0) ? RP_EINVAL : pool_check(pool);
    if (result == RP_OK && count == 0) {
        result = lane_is_closing(&pool->member.lane) && !rp_drain_accepts_caller(&pool->member) ? RP_ECLOSED
                                                                                                : RP_OK;
    } else if (result == RP_OK) {
        struct lane_thread *thread = pool_enter(pool);
        describe(&pool->member.lane, &job.record, &like, NULL,
                 options_of(&like, lane_shape(&pool->member.lane)->keeps_time));
        submission_begin(&submission, &pool->member, thread, &job.record);
        submission.args = args;
        submission.count = count;
        result = rp_submit_until(&submission, time_of(deadline));
        lane_leave(thread);
    }
    if (accepted)
        *accepted = submission.accepted;
    return result;
}

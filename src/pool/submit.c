/* Submitting a job: describing it, and admitting that. */
#include "blocking/submit.h"
#include "family/drain.h"
#include "family/sleepers.h"
#include "lane/firing.h"
#include "pool/describe.h"
#include "threads/service.h"

#include <stdlib.h>

/*
 * A submit is first tried in haste: inlined for a job that has no hold and only some of the options, and
 * giving up, with nothing done, if anything is in its way. The compiler then keeps the job in registers, and
 * drops the steps that cannot apply, which makes the submit about twice as quick.
 */
enum pace {
    IN_FULL,
    HASTY,
    HASTY_UNTIMED /* for a pool that keeps no time */
};

/* A job that travels as a value has a small argument copied only when it goes into the ring. Returns false if
 * memory ran out. */
ALWAYS_INLINE bool copy_arg(struct record *record, uint32_t options, const rp_job *job,
                            struct admission *admission)
{
    if (!(options & (JOB_NEEDS_RECORD | JOB_OWNS_ARG))) {
        admission->arg_size = job->arg_size;
    } else if (job->arg_size) {
        record->arg = options & JOB_OWNS_ARG ? malloc(job->arg_size) : with_arg_of(record)->arg;
        return record->arg && memcpy(record->arg, job->arg, job->arg_size);
    }
    return true;
}

ALWAYS_INLINE int submit_entered(rp_pool *pool, struct lane_thread *thread, const rp_job *job,
                                 struct entry *entry, int64_t deadline, enum pace pace, bool found_full)
{
    struct lane *lane = &pool->member.lane;
    bool is_hasty = pace != IN_FULL, keeps_time = pace != HASTY_UNTIMED && lane_shape(lane)->keeps_time;
    struct key_request request, *key = is_keyed(job) ? &request : NULL;
    if (key &&
        !rp_keys_prepare(lane, key, job->key ? job->key : job->key_bytes, key_length(job), job->key_mode))
        return RP_ENOMEM;
    const rp_retry *retry = retry_of(pool, job, entry);
    int64_t start = job->not_before.ns && !has_passed(job->not_before.ns) ? job->not_before.ns : 0;
    if (entry && entry->definition.batch && (job->timeout_ns || job->every_ns))
        return RP_EINVAL;
    uint32_t holds = holds_of(job, entry, retry, start);
    if (is_hasty && unlikely(holds))
        return NOT_TRIED;
    uint64_t tag = is_hasty ? job->tag : tag_of(job);
    uint32_t options = options_of(job, entry, tag, keeps_time) | holds;
    if (is_hasty)
        options &= ~(uint32_t)JOB_OWNS_ARG;
    else if ((start || (options & (JOB_PERIODIC | JOB_LINGERS)) || (retry && retry->delay_ns > 0)) &&
             rp_service_need(pool->member.sched) != RP_OK)
        return RP_ENOMEM;
    struct record_with_arg value;
    struct record *record =
        options & JOB_NEEDS_RECORD ? lane_new_record(lane, thread, options) : &value.record;
    if (unlikely(!record))
        return RP_ENOMEM;
    struct submission submission;
    submission_begin(&submission, &pool->member, thread);
    struct admission *admission = &submission.admission;
    bool has_memory = lane_listen_to(lane, job->token) && lane_listen_to(lane, group_token(job->group)) &&
                      (!job->after_count || (admission->after = rp_after_create(lane, thread, job->after,
                                                                                job->after_count, start)));
    describe(record, job, entry, tag, options);
    int result = RP_ENOMEM;
    if (likely(copy_arg(record, options, job, admission) && has_memory)) {
        if (record_size_for(options) == RECORD_LONG)
            describe_long(long_of(record), job, retry);
        if (start)
            rp_firing_watch(lane, record);
        if (key)
            key->record = record;
        if (job->after_count)
            sleepers_note_dependent(pool->member.sched);
        admission->key = key;
        admission->start = job->after_count ? 0 : start;
        admission->is_continuation = job->continuation;
        submission.not_before = start;
        result = is_hasty ? admission_try(admission, &pool->member, record, options, true)
                          : submit_until(&submission, record, options, deadline, found_full);
    }
    if (unlikely(result != RP_OK) && job->after_count)
        rp_family_notify(&pool->member, rp_after_destroy(admission->after));
    if (unlikely(result != RP_OK) && (options & (JOB_NEEDS_RECORD | JOB_OWNS_ARG)))
        rp_family_notify(&pool->member, rp_lane_free_job(lane, thread, record));
    return result;
}

ALWAYS_INLINE int submit_job(rp_pool *pool, const rp_job *job, int64_t deadline, enum pace pace,
                             bool found_full)
{
    bool is_hasty = pace != IN_FULL;
    int result = job_is_valid(job) ? pool_check(pool) : RP_EINVAL;
    if (unlikely(result != RP_OK || has_inherited(job)))
        return result == RP_OK ? RP_EFORKED : result;
    struct lane *lane = &pool->member.lane;
    struct lane_thread *thread = is_hasty ? NULL : pool_enter(pool);
    if (is_hasty && unlikely(!lane_try_enter(lane, &thread)))
        return NOT_TRIED;
    struct entry *entry =
        job->name ? rp_registry_enter(lane_registry(lane), job->name, thread_number(thread)) : NULL;
    if (unlikely(job->name && !entry))
        result = name_is_valid(job->name) ? RP_ENOENT : RP_EINVAL;
    else
        result = submit_entered(pool, thread, job, entry, deadline, pace, found_full);
    if (unlikely(result != RP_OK) && entry)
        registry_leave(lane_registry(lane), entry, thread_number(thread), 1);
    if (!is_hasty && unlikely(result == RP_ENOENT || result == RP_ENOMEM) && lane_is_closing(lane) &&
        !rp_submit_may_follow_up(&pool->member, job->continuation, job->every_ns, job->not_before.ns))
        result = RP_ECLOSED;
    lane_leave(thread);
    return result;
}

/* `hasty` is what the hasty try gave. */
static NEVER_INLINE int submit_in_full(rp_pool *pool, const rp_job *job, int64_t deadline, int hasty)
{
    return submit_job(pool, job, deadline, IN_FULL, hasty == RP_EFULL);
}

/* For a job that has its tag, and an argument that fits a record. */
ALWAYS_INLINE int submit_hastily(rp_pool *pool, const rp_job *job, enum pace pace)
{
    return submit_job(pool, job, NEVER, pace, false);
}

#define BASIC_OPTIONS_OF(job)                                                                              \
    .fn = (job)->fn, .arg = (job)->arg, .done = (job)->done, .token = (job)->token, .group = (job)->group, \
    .arg_size = (job)->arg_size

/* It is 0 if the job has none. One test of many fields is quicker than a branch for each. */
ALWAYS_INLINE uint64_t rare_options_of(const rp_job *job)
{
    return (uint64_t)(job->not_before.ns | job->timeout_ns | job->every_ns | job->start_by.ns) |
           job->idempotent | (uintptr_t)job->retry | (uintptr_t)job->key | (uintptr_t)job->key_bytes |
           job->key_len | job->key_mode;
}

/* A job whose groups have all succeeded needs no hold, which makes a wide graph twice as fast. */
static NEVER_INLINE bool may_ignore_after(const rp_job *job)
{
    return after_is_valid(job) && !has_inherited(job) && rp_after_is_met(job->after, job->after_count);
}

static NEVER_INLINE int submit_with_options(rp_pool *pool, const rp_job *job, int64_t deadline)
{
    if (job->arg_size > RECORD_ARG_BYTES || (unlikely(job->after_count) && !may_ignore_after(job)))
        return submit_in_full(pool, job, deadline, NOT_TRIED);
    int hasty = submit_hastily(
        pool,
        &(rp_job){BASIC_OPTIONS_OF(job), .name = job->name, .expires = job->expires, .tag = tag_of(job)},
        HASTY);
    return likely(hasty == RP_OK) ? RP_OK : submit_in_full(pool, job, deadline, hasty);
}

/* Whether it has more than a callback, a token, a group and a small argument, rare options aside. A submit
 * that need not look for the rest takes a fifth fewer instructions. */
ALWAYS_INLINE bool has_other_options(const rp_job *job)
{
    return (uintptr_t)job->name | (uint64_t)job->expires.ns | job->after_count | job->tag |
               load_relaxed(&rp_tags_are_used) ||
           job->arg_size > RECORD_ARG_BYTES;
}

int rp_submit_job(rp_pool *pool, const rp_job *job, rp_deadline deadline)
{
    if (unlikely(!job || !pool))
        return RP_EINVAL;
    if (rare_options_of(job))
        return submit_in_full(pool, job, time_of(deadline), NOT_TRIED);
    if (has_other_options(job) || lane_shape(&pool->member.lane)->keeps_time)
        return submit_with_options(pool, job, time_of(deadline));
    int hasty = submit_hastily(pool, &(rp_job){BASIC_OPTIONS_OF(job)}, HASTY_UNTIMED);
    return likely(hasty == RP_OK) ? RP_OK : submit_in_full(pool, job, time_of(deadline), hasty);
}

/* The job is put in memory only here, since zeroing it there takes longer than a whole submit. */
static NEVER_INLINE int submit_simple_in_full(rp_pool *pool, rp_job_fn fn, const char *name, void *arg,
                                              int64_t deadline, int hasty)
{
    return submit_in_full(pool, &(rp_job){.fn = fn, .name = name, .arg = arg}, deadline, hasty);
}

static NEVER_INLINE int submit_simple(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                      const char *name)
{
    int hasty =
        submit_hastily(pool, &(rp_job){.fn = fn, .name = name, .arg = arg, .tag = ctx_current_tag()}, HASTY);
    return likely(hasty == RP_OK) ? RP_OK : submit_simple_in_full(pool, fn, name, arg, deadline, hasty);
}

/* The rest of submit_plain(), for a job whose ticket may have been abandoned or that needs a wake. */
static NEVER_INLINE int finish_plain(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline,
                                     struct lane_thread *thread, uint64_t ticket)
{
    bool is_in = lane_ticket_stands(thread, ticket);
    counter_add(&thread_counters(thread)->submitted, is_in);
    rp_family_notify(&pool->member, EVENT_RUNNABLE);
    lane_leave(thread);
    return is_in ? RP_OK : submit_simple(pool, fn, arg, deadline, NULL);
}

/* A plain job that fits its thread's run of claims needs nothing described. Every call here is the last thing
 * done, so no register is saved, and the swap has no such stores to wait for. */
ALWAYS_INLINE int submit_plain(rp_pool *pool, rp_job_fn fn, void *arg, int64_t deadline)
{
    struct lane_thread *thread;
    if (unlikely(!fn || pool_check(pool) != RP_OK || load_relaxed(&rp_tags_are_used) ||
                 !lane_try_enter(&pool->member.lane, &thread)))
        return submit_simple(pool, fn, arg, deadline, NULL);
    uint64_t ticket;
    enum placing placing = lane_place_plain(&pool->member.lane, thread, fn, arg, &ticket);
    if (unlikely(placing == NOT_PLACED)) {
        lane_leave_unseen(thread);
        return submit_simple(pool, fn, arg, deadline, NULL);
    }
    if (unlikely(placing == PLACED_IN_DOUBT || wake_is_owed(&pool->member)))
        return finish_plain(pool, fn, arg, deadline, thread, ticket);
    counter_add(&thread_counters(thread)->submitted, 1);
    lane_leave_unseen(thread);
    return RP_OK;
}

int rp_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_plain(pool, fn, arg, NEVER);
}

int rp_try_submit(rp_pool *pool, rp_job_fn fn, void *arg)
{
    return submit_plain(pool, fn, arg, RP_NO_WAIT.ns);
}

int rp_submit_named(rp_pool *pool, const char *name, void *arg)
{
    return submit_simple(pool, NULL, arg, NEVER, name);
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
        uint64_t tag = ctx_current_tag();
        describe(&job.record, &like, NULL, tag,
                 options_of(&like, NULL, tag, lane_shape(&pool->member.lane)->keeps_time));
        submission_begin(&submission, &pool->member, thread);
        submission.job = &job.record;
        submission.args = args;
        submission.count = count;
        result = rp_submit_until(&submission, time_of(deadline), NOT_TRIED);
        lane_leave(thread);
    }
    if (accepted)
        *accepted = submission.accepted;
    return result;
}

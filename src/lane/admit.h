/* Letting a job into a lane. Nothing here waits. */
#ifndef RP_LANE_ADMIT_H
#define RP_LANE_ADMIT_H

#include "lane/after.h"
#include "lane/bound.h"
#include "lane/due.h"
#include "lane/joining.h"

/* A record to fill for a job with JOB_NEEDS_RECORD, or NULL if memory ran out. */
ALWAYS_INLINE struct record *lane_new_record(struct lane *lane, struct lane_thread *thread, uint32_t options)
{
    unsigned lines = (options & (JOB_HAS_LINKS | JOB_HAS_TIMES) ? RECORD_SECOND_LINE : 0U) |
                     (options & JOB_HAS_ARG ? RECORD_ARG_LINE : 0U);
    struct record *record = cache_take(&lane->cache, thread->magazines, record_size_for(options), lines);
    if (record) {
        record->attempts = 0;
        store_relaxed(&record->state, 0);
    }
    return record;
}

/* Has a cancel of the token, which may be NULL, reach the lane. Returns false if memory ran out. */
ALWAYS_INLINE bool lane_listen_to(struct lane *lane, rp_token *token)
{
    return !token || token_subscribe(token, lane->listener);
}

/* For lane_admit(). */
int rp_lane_admit_record(struct admission *admission, struct record *record);

/* Admits a job. After RP_OK it is the lane's, and may already have ended. The refusals are RP_EINVAL (a
 * second pool for an ordered group), RP_ECLOSED, RP_ENOENT, the job's status, RP_EALREADY, RP_EFULL and
 * RP_ENOMEM. `options` are the job's, where the compiler can see them. `is_hasty` is as for lane_push(), and
 * may give NOT_TRIED. */
ALWAYS_INLINE int lane_admit(struct admission *admission, struct record *job, uint32_t options, bool is_hasty)
{
    struct lane *lane = admission->lane;
    unsigned thread = thread_number(admission->thread);
    rp_token *token = record_token(job);
    rp_group *group = record_group(job);
    const struct entry *entry = record_entry(job);
    /* A cancel that comes too early to find the job is noticed here afterwards, when its tokens may be gone.
     */
    uint64_t cancels = options & JOB_CANCELLABLE ? due_cancels(lane) : 0;
    /* Unless the compiler sees that no atomic word of the job is touched, it must keep the job in memory. */
    bool has_times = options & JOB_HAS_TIMES;
    int64_t deadline = has_times ? record_deadline(job) : tokens_deadline(token, group);
    int result = entry && entry_is_retired(entry) ? RP_ENOENT
                 : has_times                      ? record_status(job)
                                                  : tokens_status(token, group);
    if (likely(result == RP_OK)) {
        if (has_times && lane->shape.keeps_time)
            job->due = job->waiting_since = rp_sys_now();
        /* For each try, so that a group's wait never includes a submitter that is still blocked. */
        if (token)
            token_enter(token, thread);
        if (group)
            group_enter(group, thread);
        result = options & JOB_NEEDS_RECORD
                     ? rp_lane_admit_record(admission, job)
                     : lane_push(admission, (struct ring_item){label_of(job->fn, options), job->arg},
                                 (struct luggage){options, record_rows(job), admission->arg_size}, is_hasty);
        if (unlikely(result != RP_OK) && group)
            group_leave(group, thread, 1, NULL);
        if (unlikely(result != RP_OK) && token)
            token_leave(token, thread, 1);
    }
    if (unlikely(result != RP_OK))
        return is_hasty || result == RP_EINVAL || result == RP_EALREADY || !rp_lane_refuses(admission)
                   ? result
                   : RP_ECLOSED;
    if (admission->start) /* Its timer sees to its deadline, and its watch to a cancel. */
        deadline = NEVER;
    else if ((options & JOB_CANCELLABLE) && unlikely(due_cancels(lane) != cancels))
        deadline = 1;
    if (deadline != NEVER || (options & JOB_NEEDS_RECORD) || admission->is_follow_up)
        admission->events |= due_note_waiting(lane, deadline);
    return RP_OK;
}

/* The same for up to `count` jobs that cannot be cancelled and differ only in their argument. It returns how
 * many, or RP_EFULL or RP_ECLOSED. */
static inline int lane_admit_many(struct admission *admission, struct record *job, void *const *args,
                                  size_t count)
{
    if (admission->lane->shape.keeps_time)
        job->due = job->waiting_since = rp_sys_now();
    int pushed = rp_lane_push(admission, label_of(job->fn, job->options), args, count,
                              (struct luggage){job->options, record_rows(job), 0});
    if (admission->is_follow_up)
        admission->events |= due_note_waiting(admission->lane, NEVER);
    return pushed;
}

/* Lets go of a job that was not admitted, or has ended. Returns events. */
unsigned rp_lane_free_job(struct lane *lane, struct lane_thread *thread, struct record *job);

#endif

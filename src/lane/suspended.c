#include "lane/suspended.h"

#include "lane/due.h"
#include "lane/ready.h"

#include <string.h>

/* Whether the attempt's status is RP_OK, and its function has not failed. If so, it lowers `*deadline`. */
static bool is_wanted(const rp_pending *job, int64_t *deadline)
{
    const rp_token *pool = job->lane->shape.token;
    int64_t own = record_deadline(job->record);
    own = MIN(own, MIN(job->attempt.times_out, pool->deadline));
    if (job->has_failed || job->attempt.status != RP_OK || has_passed(own) ||
        record_status(job->record) != RP_OK || token_status(pool) != RP_OK)
        return false;
    *deadline = MIN(*deadline, own);
    return true;
}

/* Returns whether the job is still to sleep. Without memory for a timer, it is left to the reaper. */
static bool keep_sleeping(rp_pending *job, int64_t *deadline)
{
    struct timers *timers = &job->lane->suspended.timers;
    int64_t now = rp_sys_now(), dies_at = NEVER;
    if (job->wakes_at <= now || !is_wanted(job, &dies_at)) {
        if (job->has_timer)
            rp_timers_remove(timers, job->timer_run, (uintptr_t)job);
        return job->has_timer = false;
    }
    int64_t due = MIN(job->wakes_at, dies_at);
    if (!job->has_timer && due != NEVER && (job->has_timer = rp_timers_reserve(timers)))
        job->timer_run = rp_timers_add(timers, (uintptr_t)job, due, timer_slack(due - now, due, dies_at));
    if (!job->has_timer)
        *deadline = MIN(*deadline, due);
    return true;
}

/* Whether a job in this state is to be queued for its on_cancel. */
static bool is_owed_notice(const rp_pending *job, uint64_t state, int64_t *deadline)
{
    return job->on_cancel && !job->was_notified && (state & HOLD_HANDLE) && !(state & HOLD_FUNCTION) &&
           !is_wanted(job, deadline);
}

static unsigned queue_resumed(struct lane *lane, struct record *record)
{
    unsigned events = rp_ready_push_resumed(&lane->shards[record->shard], record);
    fetch_add(&lane->suspended.resumes, 1);
    return events;
}

/* Releases a hold, or none for 0, and does whatever is then due. Lowers `*deadline` to when the reaper must
 * look. The swap can fail only for 0, when spend_last_hold() has queued the job. */
static unsigned release(rp_pending *job, uint64_t hold, int64_t *deadline)
{
    struct record *record = job->record;
    uint64_t before = load_relaxed(&record->state), after = before & ~hold;
    if (before & STATE_QUEUED)
        return 0;
    bool notifies = is_owed_notice(job, after, deadline);
    if ((after & HOLD_SLEEP) && !(after & HOLD_FUNCTION) && !keep_sleeping(job, deadline))
        after &= ~(uint64_t)HOLD_SLEEP;
    after |= notifies ? HOLD_NOTICE : after & HOLDS ? 0U : STATE_QUEUED | STATE_RESUMES;
    if (after == before || !compare_swap(&record->state, before, after))
        return 0;
    if (!notifies)
        return after & HOLDS ? 0 : queue_resumed(job->lane, record);
    job->was_notified = true;
    return rp_dead_push(job->lane, record);
}

static unsigned unlock(struct lane *lane, int64_t deadline)
{
    bool wakes_sooner = timers_publish(&lane->suspended.timers, &lane->suspended.times);
    suspended_unlock(lane);
    bool reaps_sooner = deadline != NEVER && lower_time(&lane->reaper.due, deadline);
    return wakes_sooner || reaps_sooner ? EVENT_MAINTENANCE : 0;
}

rp_pending *rp_suspended_begin(struct taker *taker, struct record *record, void (*on_cancel)(void *arg))
{
    struct lane *lane = taker->lane;
    if (!token_subscribe(lane->shape.token, lane->listener))
        return NULL;
    rp_pending *job =
        (void *)cache_take(&lane->cache, taker->thread->magazines, RECORD_SHORT, RECORD_SECOND_LINE);
    if (!job)
        return NULL;
    job->lane = lane;
    job->record = record;
    job->on_cancel = on_cancel;
    job->has_failed = job->has_timer = job->was_notified = false;
    record->pending = job;
    record_change(record, STATE_QUEUED, STATE_SUSPENDED | HOLD_FUNCTION | HOLD_HANDLE);
    return job;
}

/* The job counts in the bound before its status is read, so that a later cancel has the reaper look for it.
 */
void rp_suspended_note_returned(struct taker *taker, rp_pending *job, int result)
{
    struct lane *lane = taker->lane;
    int64_t deadline = NEVER;
    rp_taker_readmit(taker, job->record);
    suspended_lock(lane);
    list_append(&lane->suspended.all, &job->link);
    own_add_relaxed(&lane->suspended.count, 1);
    if (result != 0) {
        job->has_failed = true;
        job->next = NULL;
        job->result = result;
    }
    taker->events |= release(job, HOLD_FUNCTION, &deadline);
    taker->events |= unlock(lane, deadline);
}

/* Spends the handle without the lock, if it is the only hold and no on_cancel is owed. Returns whether it
 * did. Its one rival is the reaper, whose swap would add the hold for an on_cancel. */
static bool spend_last_hold(rp_pending *job, rp_job_fn next, int result)
{
    word *state = &job->record->state;
    uint64_t seen = load_acquire(state); /* Pairs with the swap in release(), after the function's return. */
    if ((seen & HOLDS) != HOLD_HANDLE || job->has_failed ||
        (job->on_cancel && !is_wanted(job, &(int64_t){NEVER})))
        return false;
    job->next = next;
    job->result = result;
    return compare_swap(state, seen, (seen & ~(uint64_t)HOLD_HANDLE) | STATE_QUEUED | STATE_RESUMES);
}

unsigned rp_suspended_spend(rp_pending *job, rp_job_fn next, int result, int64_t when)
{
    struct lane *lane = job->lane;
    if (!when && spend_last_hold(job, next, result))
        return queue_resumed(lane, job->record);
    int64_t deadline = NEVER;
    suspended_lock(lane);
    unsigned events = release(job, 0, &(int64_t){NEVER});
    if (!job->has_failed) {
        job->next = next;
        job->result = result;
        job->wakes_at = when;
        record_change(job->record, 0, when ? HOLD_SLEEP : 0);
    }
    events |= release(job, HOLD_HANDLE, &deadline);
    return events | unlock(lane, deadline);
}

unsigned rp_suspended_note_notified(rp_pending *job)
{
    struct lane *lane = job->lane;
    int64_t deadline = NEVER;
    suspended_lock(lane);
    unsigned events = release(job, HOLD_NOTICE, &deadline);
    return events | unlock(lane, deadline);
}

rp_pending rp_suspended_end(struct taker *taker, struct record *record)
{
    struct lane *lane = taker->lane;
    rp_pending *job = record->pending;
    suspended_lock(lane);
    list_remove(&job->link);
    own_add_relaxed(&lane->suspended.count, UINT64_MAX);
    own_add_relaxed(&lane->suspended.returns, 1);
    record_change(record, STATE_SUSPENDED | STATE_RESUMES | STATE_QUEUED, 0);
    suspended_unlock(lane);
    rp_pending copy = *job;
    taker->events |= lane_give_record(lane, taker->thread, (void *)job);
    return copy;
}

/* Maintenance */

unsigned rp_suspended_fire(struct lane *lane, int64_t now)
{
    uintptr_t owners[TIMERS_PER_POP];
    int64_t deadline = NEVER;
    unsigned events = 0;
    suspended_lock(lane);
    size_t count = rp_timers_pop(&lane->suspended.timers, now, owners, TIMERS_PER_POP);
    for (size_t i = 0; i < count; i++) {
        rp_pending *job = (rp_pending *)owners[i];
        job->has_timer = false;
        events |= release(job, HOLD_SLEEP, &deadline);
    }
    return events | unlock(lane, deadline);
}

static rp_pending *pending_linked_by(struct link *link)
{
    return container_of(link, rp_pending, link);
}

unsigned rp_suspended_reap(struct lane *lane, int64_t *deadline)
{
    unsigned events = 0;
    suspended_lock(lane);
    LIST_EACH (link, &lane->suspended.all)
        events |= release(pending_linked_by(link), 0, deadline);
    return events | unlock(lane, NEVER);
}

static void note_new_run(uintptr_t owner, uint32_t run)
{
    ((rp_pending *)owner)->timer_run = run;
}

void rp_suspended_shrink(struct lane *lane)
{
    suspended_lock(lane);
    rp_timers_shrink(&lane->suspended.timers, note_new_run);
    suspended_unlock(lane);
}

/* Looking */

rp_pending *rp_suspended_next(struct lane *lane, const rp_pending *job)
{
    struct link *next = job ? job->link.next : lane->suspended.all.next;
    return next == &lane->suspended.all ? NULL : pending_linked_by(next);
}

int64_t rp_suspended_ran_ns(rp_pending *job, int64_t now)
{
    if (!job->attempt.started_at)
        job->attempt.started_at = now;
    return MAX(now - job->attempt.started_at, 0);
}

void rp_suspended_describe(rp_pending *job, int64_t now, rp_running *running)
{
    const struct record *record = job->record;
    *running = (rp_running){.worker = -1,
                            .fn = record->fn,
                            .arg = record->arg,
                            .attempt = record->attempts,
                            .ran_ns = rp_suspended_ran_ns(job, now),
                            .tag = record_tag(record),
                            .suspended = true};
    if (record_name(record))
        memcpy(running->name, record_name(record), strlen(record_name(record)));
    if (job->attempt.note)
        memcpy(running->note, job->attempt.note, sizeof running->note);
}

bool rp_suspended_find_stuck(struct lane *lane, int64_t stuck_ns, uint64_t *left, rp_running *running)
{
    bool found = false;
    suspended_lock(lane);
    int64_t now = rp_sys_now();
    for (struct link *link; !found && *left > 0 && (link = list_pop(&lane->suspended.all)); --*left) {
        rp_pending *job = pending_linked_by(link);
        list_append(&lane->suspended.all, link);
        found = !job->attempt.is_reported && rp_suspended_ran_ns(job, now) >= stuck_ns;
        if (found) {
            job->attempt.is_reported = true;
            rp_suspended_describe(job, now, running);
        }
    }
    suspended_unlock(lane);
    return found;
}

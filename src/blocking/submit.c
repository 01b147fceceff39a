#include "blocking/submit.h"

#include "blocking/deadlock.h"
#include "family/drain.h"
#include "lane/ready.h"
#include "lane/reaper.h"

enum {
    CLOGGED_NAP_NS = 1000000 /* a submitter that thaws and frees its slot wakes nobody */
};

/* A submission that has found no room, or whose way is not clear. */
struct blocking {
    struct submission *submission;
    struct room_waiter waiter;
    struct blocked blocked;
    bool has_reaped;
    bool is_late; /* the deadline had passed before the last try */
};

static void submission_deliver(struct submission *submission)
{
    admission_deliver(&submission->admission, submission->member);
}

/* Admits what there is room for. Returns RP_OK once that is all. */
static int try_submit(struct submission *submission)
{
    struct admission *admission = &submission->admission;
    if (unlikely(admission->is_follow_up) && (lane_flags(admission->lane) & admission_refused_by(admission)))
        return RP_ECLOSED;
    if (!submission->args)
        return admission_try(admission, submission->member, submission->job, submission->job->options, false);
    while (submission->accepted < submission->count) {
        int pushed = lane_admit_many(admission, submission->job, submission->args + submission->accepted,
                                     submission->count - submission->accepted);
        submission_deliver(submission);
        if (pushed < 0)
            return pushed;
        submission->accepted += (size_t)pushed;
        counter_add(&thread_counters(admission->thread)->submitted, (uint64_t)pushed);
    }
    return RP_OK;
}

/* Whether trying again would give something other than RP_EFULL, or should at least be thought about again.
 */
static bool has_other_answer(struct blocking *blocking)
{
    struct admission *admission = &blocking->submission->admission;
    const struct record *record = blocking->submission->job;
    if (blocked_has_verdict(&blocking->blocked))
        return true;
    if (record_status(record) != RP_OK || (record_entry(record) && entry_is_retired(record->entry)))
        return true;
    if (!admission->key || (admission->key->mode == RP_KEY_SERIAL && !admission->key_is_full))
        return false;
    enum key_answer answer = rp_keys_ask(admission->lane, admission->key);
    return answer == KEY_WOULD_MERGE || (admission->key_is_full && answer != KEY_IS_FULL);
}

static struct room_view look(void *arg, bool nearby)
{
    struct blocking *blocking = arg;
    struct member *member = blocking->submission->member;
    struct room_view view = rp_lane_view(&blocking->submission->admission, nearby);
    /* The room may be held by a frozen submitter, who has woken nobody. */
    if (view.free == 0 && wake_is_owed(member) && lane_has_work(&member->lane))
        rp_wake_for_job(member);
    if (unlikely(member->sched->idle_mode == RP_IDLE_LOW_CPU) &&
        (view.free == 0 || blocking->submission->admission.key_is_full))
        rp_arrivals_note_full(&member->sched->arrivals);
    /* Changing one field and copying the whole would stall the copy. */
    return (struct room_view){view.free, view.capacity, view.position,
                              view.over || (!nearby && has_other_answer(blocking))};
}

/* Jobs that are dead already may hold the room, while the thread that would reap them is blocked too. */
static bool reap_once(struct blocking *blocking)
{
    struct admission *admission = &blocking->submission->admission;
    if (blocking->has_reaped)
        return false;
    blocking->has_reaped = true;
    admission->events |= rp_lane_maintain(admission->lane, admission->thread, true);
    submission_deliver(blocking->submission);
    return true;
}

/* Waits once. Returns RP_OK to try again, or RP_EDEADLK. */
static int wait_once(struct blocking *blocking, int64_t deadline, bool registers)
{
    struct submission *submission = blocking->submission;
    struct admission *admission = &submission->admission;
    const struct record *record = submission->job;
    if (admission->key) {
        rp_keys_await(admission, &blocking->waiter);
        if (admission->key_is_full && rp_keys_ask(admission->lane, admission->key) != KEY_IS_FULL)
            return RP_OK;
    }
    if (registers) {
        blocking->blocked.ctx = ctx_innermost();
        blocking->blocked.key = admission->key_is_full ? admission->key : NULL;
        deadline = rp_deadlock_begin_sleep(&blocking->blocked);
    }
    struct record_watch watch;
    int64_t dies_at = record_deadline(record);
    deadline = MIN(deadline, dies_at);
    record_watch(record, &watch, rp_room_wake, &blocking->waiter);
    if (record_entry(record))
        fetch_add(&record->entry->blocked, 1);
    if (admission->key_is_full)
        rp_room_wait_aside(&blocking->waiter, deadline);
    else if (!registers ||
             (!blocked_has_verdict(&blocking->blocked) &&
              !rp_room_wait_briefly(&blocking->waiter))) /* Unregistered, it has just done so. */
        rp_room_sleep(&blocking->waiter, deadline);
    if (record_entry(record))
        fetch_sub(&record->entry->blocked, 1);
    record_unwatch(record, &watch);
    enum verdict verdict = registers ? rp_deadlock_end_sleep(&blocking->blocked) : VERDICT_NONE;
    admission->passes_limit = verdict == VERDICT_PASS_LIMIT;
    if (verdict == VERDICT_DEADLOCKED)
        return reap_once(blocking) ? RP_OK : RP_EDEADLK;
    blocking->has_reaped = false;
    return RP_OK;
}

static bool must_register(struct blocking *blocking, int64_t deadline)
{
    return deadline == NEVER &&
           (blocking->blocked.sched = rp_deadlock_family(blocking->submission->member->sched));
}

/* Room mostly comes in a moment, and await_room() reads lines that a taker needs. But a call that may be
 * deadlocked is told so first. Returns whether it saw room. */
ALWAYS_INLINE bool wait_briefly(struct blocking *blocking, int64_t deadline)
{
    return !blocking->submission->admission.key_is_full && !has_passed(deadline) &&
           !must_register(blocking, deadline) && rp_room_wait_briefly(&blocking->waiter);
}

/* Follows RP_EFULL and wait_briefly(). Returns RP_OK to try again, or the call's result. */
static int await_room(struct blocking *blocking, int64_t deadline)
{
    struct admission *admission = &blocking->submission->admission;
    bool is_for_bound = !admission->key_is_full, is_late = blocking->is_late;
    if (is_for_bound && unlikely(lane_has_lingering(admission->lane))) {
        admission->events |= ready_end_lingering_if_full(admission->lane);
        submission_deliver(blocking->submission);
    }
    if (!is_late && has_passed(deadline)) {
        /* One more try, as a close or a cancel during the brief wait came first and is the answer. */
        blocking->is_late = true;
        return RP_OK;
    }
    if (is_for_bound && rp_lane_reclaim(admission)) {
        submission_deliver(blocking->submission);
        return RP_OK;
    }
    bool is_clogged = is_for_bound && rp_lane_is_clogged(admission);
    if (is_clogged && !is_late) {
        rp_sys_nap(CLOGGED_NAP_NS);
        return RP_OK;
    }
    if (!is_late)
        return wait_once(blocking, deadline, must_register(blocking, deadline));
    /* Someone else may have freed the abandoned tickets, or taken a job, since the try. */
    if (is_for_bound && !is_clogged && look(blocking, false).free > admission->kept)
        return RP_OK;
    if (is_for_bound && !admission->is_follow_up) /* A closed pool's descriptor stays readable. */
        rp_room_lower_fd(&blocking->waiter);
    counter_add(&thread_counters(admission->thread)->rejected, 1);
    return is_no_wait(deadline) ? RP_EFULL : RP_ETIMEDOUT;
}

/* It is filled in pieces, for the reason given at submission_begin(). */
ALWAYS_INLINE void blocking_begin(struct blocking *blocking, struct submission *submission, int64_t deadline)
{
    struct admission *admission = &submission->admission;
    blocking->submission = submission;
    blocking->waiter = (struct room_waiter){.room = lane_room(admission->lane),
                                            .backoff = thread_backoff(admission->thread, true),
                                            .look = look,
                                            .arg = blocking};
    blocking->blocked =
        (struct blocked){.target = submission->member, .wake = rp_room_wake, .wake_arg = &blocking->waiter};
    blocking->has_reaped = false;
    blocking->is_late = is_no_wait(deadline);
}

static int submit_patiently(struct blocking *blocking, int64_t deadline, bool may_have_room)
{
    struct submission *submission = blocking->submission;
    struct admission *admission = &submission->admission;
    int result;
    while ((result = may_have_room ? RP_OK : await_room(blocking, deadline)) == RP_OK) {
        admission->kept = admission->passes_limit ? 0 : (uint8_t)rp_room_kept_from(&blocking->waiter);
        admission->nearby = false;
        size_t before = submission->accepted;
        if ((result = try_submit(submission)) != RP_EFULL)
            break;
        admission->passes_limit = false;
        if (submission->accepted > before) /* A long batch must not keep the front for good. */
            room_leave(&blocking->waiter);
        may_have_room = wait_briefly(blocking, deadline);
    }
    rp_sleepers_leave(&blocking->blocked);
    if (admission->key && admission->key->awaited) {
        rp_keys_give_up(admission);
        submission_deliver(submission);
    }
    room_leave(&blocking->waiter);
    return result;
}

/* Its caller may release the job's token or group once the submit is blocked. */
static int submit_blocked(struct submission *submission, int64_t deadline, bool has_tried)
{
    struct blocking blocking;
    blocking_begin(&blocking, submission, deadline);
    rp_token *token = token_retain(record_token(submission->job));
    rp_token *group = token_retain(group_token(record_group(submission->job)));
    int result = submit_patiently(&blocking, deadline, !has_tried || wait_briefly(&blocking, deadline));
    rp_token_drop(token);
    rp_token_drop(group);
    return result;
}

static int submit_somehow(struct submission *submission, int64_t deadline, int first)
{
    if (first == NOT_TRIED && admission_may_begin(&submission->admission, deadline))
        first = try_submit(submission);
    return first == RP_EFULL || first == NOT_TRIED ? submit_blocked(submission, deadline, first == RP_EFULL)
                                                   : first;
}

/* A job that would wait for a time could keep a drain going for ever. */
bool rp_submit_may_follow_up(const struct member *member, bool is_continuation, bool is_periodic,
                             int64_t not_before)
{
    return is_continuation ? rp_drain_accepts_continuation(member)
                           : !is_periodic && has_passed(not_before) && rp_drain_accepts_caller(member);
}

/* Follows RP_ECLOSED. */
static int submit_follow_up(struct submission *submission, int64_t deadline)
{
    struct admission *admission = &submission->admission;
    if (!rp_submit_may_follow_up(submission->member, admission->is_continuation,
                                 submission->job->options & JOB_PERIODIC, submission->not_before))
        return RP_ECLOSED;
    admission->is_follow_up = true;
    admission->key_is_full = false;
    /* The last job may end meanwhile, and rp_pool_run must not then say that no other can come. */
    if (admission->is_continuation)
        lane_add_outstanding(admission->lane, 1);
    int result = lane_pin(admission->lane) ? submit_somehow(submission, deadline, NOT_TRIED) : RP_ECLOSED;
    if (result == RP_OK)
        rp_drain_note_follow_up(submission->member);
    admission->events |= lane_unpin(admission->lane);
    if (admission->is_continuation)
        lane_add_outstanding(admission->lane, -1);
    submission_deliver(submission);
    return result;
}

int rp_submit_until(struct submission *submission, int64_t deadline, int first)
{
    int result = submit_somehow(submission, deadline, first);
    return likely(result != RP_ECLOSED) ? result : submit_follow_up(submission, deadline);
}

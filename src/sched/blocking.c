#include "sched/blocking.h"

#include "lane/reaper.h"
#include "sched/deadlock.h"
#include "sched/drain.h"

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

ALWAYS_INLINE void deliver(struct submission *submission)
{
    tell_of_submit(submission->member, submission->admission.news);
    submission->admission.news = 0;
}

/* Admits what there is room for. Returns RP_OK once that is all. */
ALWAYS_INLINE int try_submit(struct submission *submission)
{
    struct admission *admission = &submission->admission;
    struct counters *counters = &admission->slot->counters;
    if (unlikely(admission->is_follow_up) && (lane_flags(admission->lane) & LANE_SEALED))
        return RP_ECLOSED;
    if (submission->record) {
        int result = rp_lane_admit(admission, submission->record);
        if (result == RP_OK || result == RP_EALREADY)
            counter_add(result == RP_OK ? &counters->submitted : &counters->merged, 1);
        deliver(submission);
        return result;
    }
    while (submission->accepted < submission->count) {
        int pushed = rp_lane_push(admission, submission->fn, submission->args + submission->accepted,
                                  submission->count - submission->accepted);
        deliver(submission);
        if (pushed < 0)
            return pushed;
        submission->accepted += (size_t)pushed;
        counter_add(&counters->submitted, (uint64_t)pushed);
    }
    return RP_OK;
}

/* Whether trying again would give something other than RP_EFULL, or should at least be thought about again.
 */
static bool has_other_answer(struct blocking *blocking)
{
    struct admission *admission = &blocking->submission->admission;
    const struct record *record = blocking->submission->record;
    if (blocked_has_verdict(&blocking->blocked))
        return true;
    if (record && (record_status(record) != RP_OK || (record->entry && entry_is_retired(record->entry))))
        return true;
    if (!admission->key || (admission->key->mode == RP_KEY_SERIAL && !admission->key_is_full))
        return false;
    enum key_answer answer = rp_keys_ask(admission->lane, admission->key, NULL);
    return answer == KEY_WOULD_MERGE || (admission->key_is_full && answer != KEY_IS_FULL);
}

static struct room_view look(void *arg, bool nearby)
{
    struct blocking *blocking = arg;
    struct member *member = blocking->submission->member;
    struct room_view view = rp_lane_view(&blocking->submission->admission, nearby);
    /* The room may be held by a frozen submitter, who has woken nobody. */
    if (view.free == 0 && wake_is_owed(member) && rp_lane_has_work(&member->lane))
        rp_wake_for_job(member);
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
    admission->news |= rp_lane_tend(admission->lane, admission->slot, true);
    deliver(blocking->submission);
    return true;
}

/* Waits once. Returns RP_OK to try again, or RP_EDEADLK. */
static int wait_once(struct blocking *blocking, int64_t deadline, bool registers)
{
    struct submission *submission = blocking->submission;
    struct admission *admission = &submission->admission;
    const struct record *record = submission->record;
    if (admission->key_is_full &&
        rp_keys_ask(admission->lane, admission->key, &blocking->waiter) != KEY_IS_FULL)
        return RP_OK;
    if (registers) {
        blocking->blocked.ctx = ctx_innermost();
        blocking->blocked.key = admission->key_is_full ? admission->key : NULL;
        deadline = rp_deadlock_begin_sleep(&blocking->blocked);
    }
    struct record_watch watch;
    if (record) {
        deadline = MIN(deadline, record_deadline(record));
        record_watch(record, &watch, rp_room_wake, &blocking->waiter);
    }
    if (admission->key_is_full)
        rp_room_wait_aside(&blocking->waiter, deadline);
    else if (!registers ||
             (!blocked_has_verdict(&blocking->blocked) &&
              !rp_room_wait_briefly(&blocking->waiter))) /* Unregistered, it has just done so. */
        rp_room_sleep(&blocking->waiter, deadline);
    if (record)
        record_unwatch(record, &watch);
    if (registers && rp_deadlock_end_sleep(&blocking->blocked) == VERDICT_DEADLOCKED)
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
    if (!is_late && has_passed(deadline)) {
        /* One more try, as a close or a cancel during the brief wait came first and is the answer. */
        blocking->is_late = true;
        return RP_OK;
    }
    if (is_for_bound && rp_lane_reclaim(admission)) {
        deliver(blocking->submission);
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
    counter_add(&admission->slot->counters.rejected, 1);
    return is_no_wait(deadline) ? RP_EFULL : RP_ETIMEDOUT;
}

/* It is filled in pieces, for the reason given at submission_begin(). */
ALWAYS_INLINE void blocking_begin(struct blocking *blocking, struct submission *submission, int64_t deadline)
{
    struct admission *admission = &submission->admission;
    blocking->submission = submission;
    blocking->waiter = (struct room_waiter){.room = &admission->lane->room,
                                            .backoff = &admission->slot->room_backoff,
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
        admission->kept = (uint8_t)rp_room_kept_from(&blocking->waiter);
        admission->nearby = false;
        size_t before = submission->accepted;
        if ((result = try_submit(submission)) != RP_EFULL)
            break;
        if (submission->accepted > before) /* A long batch must not keep the front for good. */
            room_leave(&blocking->waiter);
        may_have_room = wait_briefly(blocking, deadline);
    }
    rp_deadlock_leave(&blocking->blocked);
    if (admission->key && admission->key->awaited) {
        rp_keys_give_up(admission);
        deliver(submission);
    }
    room_leave(&blocking->waiter);
    return result;
}

static NEVER_INLINE int submit_blocked(struct submission *submission, int64_t deadline, bool has_tried)
{
    struct blocking blocking;
    blocking_begin(&blocking, submission, deadline);
    return submit_patiently(&blocking, deadline, !has_tried || wait_briefly(&blocking, deadline));
}

ALWAYS_INLINE int submit_until(struct submission *submission, int64_t deadline)
{
    bool tries = !room_is_kept(&submission->admission.lane->room);
    submission->admission.nearby = deadline == NEVER;
    int result = likely(tries) ? try_submit(submission) : RP_EFULL;
    return likely(result != RP_EFULL) ? result : submit_blocked(submission, deadline, tries);
}

/* Follows RP_ECLOSED. A job that would wait for a time could keep a drain going for ever, so it is refused.
 */
static NEVER_INLINE int submit_follow_up(struct submission *submission, int64_t deadline)
{
    struct admission *admission = &submission->admission;
    const struct record *record = submission->record;
    if (!has_passed(admission->start) || (record && (record->options & JOB_PERIODIC)) ||
        !rp_drain_accepts_caller(submission->member))
        return RP_ECLOSED;
    admission->is_follow_up = true;
    admission->key_is_full = false;
    lane_pin(admission->lane);
    int result = submit_until(submission, deadline);
    if (result == RP_OK)
        rp_drain_note_follow_up(submission->member);
    /* A stop may have swept the lane just before the job went in. */
    admission->news |= rp_reaper_note_waiting(admission->lane, NEVER) | lane_unpin(admission->lane);
    deliver(submission);
    return result;
}

int rp_submit_until(struct submission *submission, int64_t deadline)
{
    int result = submit_until(submission, deadline);
    return likely(result != RP_ECLOSED) ? result : submit_follow_up(submission, deadline);
}

int rp_submit_when_full(struct member *member, rp_job_fn fn, void *arg, int64_t deadline,
                        struct lane_slot *slot)
{
    struct submission submission;
    struct blocking blocking;
    submission_begin_plain(&submission, member, slot, fn, &arg, 1);
    blocking_begin(&blocking, &submission, deadline);
    bool saw_room = wait_briefly(&blocking, deadline);
    bool is_in = saw_room && !rp_ring_is_full(&slot->shard->ring) &&
                 lane_push_quickly(&member->lane, slot, fn, arg, &submission.admission.news);
    if (is_in)
        counter_add(&slot->counters.submitted, 1);
    deliver(&submission);
    int result = is_in ? RP_OK : submit_patiently(&blocking, deadline, saw_room);
    if (result == RP_ECLOSED)
        result = submit_follow_up(&submission, deadline);
    lane_leave(slot);
    return result;
}

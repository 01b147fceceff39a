/* Submitting to a member: trying its lane, and waiting for room if the deadline allows. */
#ifndef RP_BLOCKING_SUBMIT_H
#define RP_BLOCKING_SUBMIT_H

#include "family/members.h"
#include "family/wake.h"
#include "lane/admit.h"

/* One submit call: of a job, or of `count` plain ones like it that each have one of `args`. */
struct submission {
    struct admission admission;
    struct member *member;
    struct record *job;
    void *const *args; /* NULL for one job */
    size_t count, accepted;
    int64_t not_before; /* even if it has `after` */
};

/* An initialiser would zero it all with a slow string instruction. */
ALWAYS_INLINE void submission_begin(struct submission *submission, struct member *member,
                                    struct lane_thread *thread)
{
    submission->admission = (struct admission){.lane = &member->lane, .thread = thread};
    submission->member = member;
    submission->args = NULL;
    submission->accepted = 0;
    submission->not_before = 0;
}

/* It makes no call if the only event is a job that needs no wake. */
ALWAYS_INLINE void admission_deliver(struct admission *admission, struct member *member)
{
    unsigned events = admission->events;
    admission->events = 0;
    if (unlikely(events == EVENT_RUNNABLE ? wake_is_owed(member) : events != 0))
        rp_family_notify(member, events);
}

/* Tries once to admit one job. */
ALWAYS_INLINE int admission_try(struct admission *admission, struct member *member, struct record *job,
                                uint32_t options, bool is_hasty)
{
    struct counters *counters = thread_counters(admission->thread);
    int result = lane_admit(admission, job, options, is_hasty);
    if (likely(result == RP_OK))
        counter_add(&counters->submitted, 1);
    else if (result == RP_EALREADY)
        counter_add(&counters->merged, 1);
    admission_deliver(admission, member);
    return result;
}

/* Whether a closed member may accept such a job from the calling thread. */
bool rp_submit_may_follow_up(const struct member *member, bool is_continuation, bool is_periodic,
                             int64_t not_before);

/* Whether a call may try at once, or must first see if the free room is being kept for another. */
ALWAYS_INLINE bool admission_may_begin(struct admission *admission, int64_t deadline)
{
    admission->nearby = deadline == NEVER;
    return admission->is_continuation || !room_is_kept(lane_room(admission->lane));
}

/* Returns what the public call does, and moves the counters. `first` is what a first try gave. */
int rp_submit_until(struct submission *submission, int64_t deadline, int first);

/* The same for one job. If a hasty try `found_full`, that stands as the first. Another look would mostly find
 * one free slot, and the submitter would follow the takers from slot to slot and never wait for more. A
 * continuation needs no room, which a hasty try does not know. */
ALWAYS_INLINE int submit_until(struct submission *submission, struct record *job, uint32_t options,
                               int64_t deadline, bool found_full)
{
    struct admission *admission = &submission->admission;
    int first = !admission_may_begin(admission, deadline) ? NOT_TRIED
                : found_full && !admission->is_continuation
                    ? RP_EFULL
                    : admission_try(admission, submission->member, job, options, false);
    submission->job = job;
    return likely(first == RP_OK) ? RP_OK : rp_submit_until(submission, deadline, first);
}

#endif

/* Submitting to a member: trying its lane, and waiting for room if the deadline allows. */
#ifndef RP_SCHED_BLOCKING_H
#define RP_SCHED_BLOCKING_H

#include "lane/admit.h"
#include "sched/wake.h"

/* One submit call: of a record, or of `count` plain jobs. */
struct submission {
    struct admission admission;
    struct member *member;
    struct record *record;
    rp_job_fn fn;
    void *const *args;
    size_t count, accepted;
};

/* The caller then sets `record`. An initialiser would zero it all with a slow string instruction. */
ALWAYS_INLINE void submission_begin(struct submission *submission, struct member *member,
                                    struct lane_slot *slot)
{
    submission->admission = (struct admission){.lane = &member->lane, .slot = slot};
    submission->member = member;
    submission->record = NULL;
    submission->accepted = 0;
}

ALWAYS_INLINE void submission_begin_plain(struct submission *submission, struct member *member,
                                          struct lane_slot *slot, rp_job_fn fn, void *const *args,
                                          size_t count)
{
    submission_begin(submission, member, slot);
    submission->fn = fn;
    submission->args = args;
    submission->count = count;
}

/* rp_sched_tell(), without the call if the only news is a job that needs no wake. */
ALWAYS_INLINE void tell_of_submit(struct member *member, unsigned news)
{
    if (unlikely(news == NEWS_RUNNABLE ? wake_is_owed(member) : news != 0))
        rp_sched_tell(member, news);
}

/* What rp_submit_until() comes to if lane_admit_quickly() succeeds. */
ALWAYS_INLINE bool submit_quickly(struct member *member, struct lane_slot *slot, const struct record *record,
                                  rp_job_fn fn, void *arg)
{
    unsigned news = 0;
    bool is_in = lane_admit_quickly(&member->lane, slot, record, fn, arg, &news);
    if (likely(is_in))
        counter_add(&slot->counters.submitted, 1);
    tell_of_submit(member, news);
    return is_in;
}

/* Returns what the public call does, and moves the counters. */
int rp_submit_until(struct submission *submission, int64_t deadline);

/* What rp_submit_until() comes to for one plain job that has found the member's only ring full. With a small
 * ring that is a large share of all submits. It also ends the call that `slot` began. */
int rp_submit_when_full(struct member *member, rp_job_fn fn, void *arg, int64_t deadline,
                        struct lane_slot *slot);

#endif

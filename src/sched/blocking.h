/* Submitting to a member: trying its lane, and waiting for room if the deadline allows. */
#ifndef RP_SCHED_BLOCKING_H
#define RP_SCHED_BLOCKING_H

#include "lane/admit.h"
#include "sched/sched.h"

/* One submit call: of a record, or of `count` plain jobs. */
struct submission {
    struct admission admission;
    struct member *member;
    struct record *record;
    rp_job_fn fn;
    void *const *args;
    size_t count, accepted;
};

/* The caller then sets `record`, or the rest. An initialiser would zero it all with a slow string
 * instruction. */
ALWAYS_INLINE void submission_begin(struct submission *submission, struct member *member,
                                    struct lane_slot *slot)
{
    submission->admission = (struct admission){.lane = &member->lane, .slot = slot};
    submission->member = member;
    submission->record = NULL;
    submission->accepted = 0;
}

/* Returns what the public call does, and moves the counters. */
int rp_submit_until(struct submission *submission, int64_t deadline);

#endif

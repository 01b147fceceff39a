/* The jobs that a wait is for: those of a group or a name, or the one that opens a latch. */
#ifndef RP_JOB_SET_H
#define RP_JOB_SET_H

#include "job/record.h"

#include <ringpool/latch.h>

/* Exactly one of the first three is set. */
struct job_set {
    rp_group *group;
    rp_latch *latch;
    const struct entry *entry; /* only to look for its jobs; the registry has its own wait */
    uint64_t mark;             /* unless 0, the jobs of every group with this mark are in the set too */
    bool marks_all; /* in place of those three: any job is in the set, and asking gives its group the mark */
};

static inline bool job_set_has(const struct job_set *set, const struct record *record)
{
    if (set->marks_all && record_group(record))
        store_relaxed(&record->group->mark, set->mark);
    if (set->marks_all)
        return true;
    if (set->mark && record_group(record) && load_relaxed(&record->group->mark) == set->mark)
        return true;
    if (set->entry)
        return record_entry(record) == set->entry;
    return set->group ? record_group(record) == set->group : record_done(record) && record->arg == set->latch;
}

/* Whether it was inherited through fork before it opened, and so never will. */
bool rp_latch_is_orphaned(rp_latch *latch);

/* Spins for a short while until the jobs have ended, unless that has lately not paid on this thread. */
void rp_job_set_spin(const struct job_set *set, int64_t deadline);

/* Sleeps until the jobs have ended, and returns true; or until the deadline, or until `*interrupted` is not
 * 0. */
bool rp_job_set_await(const struct job_set *set, const word *interrupted, int64_t deadline);

/* Call after a read-modify-write that set a waiter's `interrupted`. Its argument is the set. */
void rp_job_set_interrupt(void *arg);

#endif

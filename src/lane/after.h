/*
 * The hold of a job that waits for other groups. The job has an edge in each group's list of dependents. The
 * last job of a group that has any leaves it under the group's lock, so an edge is either there at that
 * moment or sees what has come since.
 *
 * Any thread may find that the job need wait no more: one that ends a group, the reaper, or a discard. The
 * one that is first *claims* the job. It then takes out the other edges, and passes the job on to its timer
 * and key.
 */
#ifndef RP_LANE_AFTER_H
#define RP_LANE_AFTER_H

#include "job/set.h"
#include "lane/lane.h"

/* Whether a job that is submitted now need not wait for any of these groups, and will not be discarded. */
bool rp_after_is_met(rp_group *const *groups, size_t count);

/* Copies the array and references the groups. `start` is as in struct admission. Returns NULL if memory ran
 * out. */
struct dependencies *rp_after_create(struct lane *lane, struct lane_thread *thread, rp_group *const *groups,
                                     size_t count, int64_t start);

/* For a job that was not admitted. NULL is fine. Returns events. */
unsigned rp_after_destroy(struct dependencies *dependencies);

/* Call when the job has been admitted with HOLD_AFTER, with no lock held. Returns events. */
unsigned rp_after_begin(struct record *record, struct dependencies *dependencies);

/* For group_leave(). */
struct record *rp_after_finish_group(rp_group *group, unsigned thread, uint64_t jobs,
                                     const struct lane *keeps_for);

/* Counts ended jobs out of their group, with no lock held. It may return one job of the lane `keeps_for` that
 * has thereby become runnable, which the caller must then queue. */
ALWAYS_INLINE struct record *group_leave(rp_group *group, unsigned thread, uint64_t jobs,
                                         const struct lane *keeps_for)
{
    enum count_state state = count_leave_unless_watched(&group->token.jobs, thread, jobs);
    if (state == COUNT_IS_ZERO)
        rp_group_note_idle(group);
    return state == COUNT_IS_ZERO_AND_WATCHED ? rp_after_finish_group(group, thread, jobs, keeps_for) : NULL;
}

/* Cancels the dead ones. Lowers `*deadline` to the others', and returns events. */
unsigned rp_after_reap(struct lane *lane, int64_t *deadline);

/* As rp_firing_pull(). */
bool rp_after_pull(struct lane *lane, struct record **to_end, unsigned *events);

/* For finding deadlocks. Each sets `*has_marked` if it gives a group the mark. */

static inline bool lane_has_dependents(const struct lane *lane)
{
    return load_relaxed(&lane->after.count); /* Handshake P, with a job that joins them; the lock acquires. */
}

/* Marks the groups that live jobs of the set wait for, with the set's mark. */
void rp_after_mark_prerequisites(struct lane *lane, const struct job_set *set, bool *has_marked);

/* Marks the own groups of the live jobs that wait for a marked group. Returns how many such jobs have the
 * key, or how many there are if that is NULL. */
size_t rp_after_mark_dependents(struct lane *lane, uint64_t mark, const struct key *key, bool *has_marked);

#endif

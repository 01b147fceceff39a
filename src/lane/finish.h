/* What becomes of a job that has been taken: it goes back to wait, or it is finished. */
#ifndef RP_LANE_FINISH_H
#define RP_LANE_FINISH_H

#include "lane/admit.h"
#include "lane/take.h"

/* Makes a job with a record wait again, regardless of the bound: until `start`, or as runnable if that is 0.
 * Returns false, with nothing done, if memory ran out. */
bool rp_lane_reenter(struct taker *taker, struct record *record, int64_t start);

/* Leaves a job with a record, which has turned out to be too late to start, for another turn to end. */
void rp_lane_put_back_dead(struct taker *taker, struct record *record);

/* The hold of an ordered job that has its outcome before its turn. */

bool rp_lane_has_turn(const struct record *record);

/* Returns false if that has come after all. */
bool rp_lane_await_turn(struct taker *taker, struct record *record);

/* Call when the job's callbacks have returned. If the next in its group was waiting for its turn, this
 * returns it, and the caller hands it over to itself or queues it. */
struct record *rp_lane_pass_turn(struct record *record);
void rp_lane_queue_turn(struct taker *taker, struct record *record);

/* The steps of an ending, in their order. The job's callbacks come after the first. */

ALWAYS_INLINE void lane_free_room(struct taker *taker)
{
    if (likely(!taker->holds_room))
        return;
    taker->holds_room = false;
    lane_remove_holder(taker->lane);
    lane_give_back(taker->lane, 0);
}

ALWAYS_INLINE void lane_release_key(struct taker *taker, struct record *record)
{
    if ((record->options & JOB_KEYED) && record->key) {
        if (unlikely(taker->successor))
            rp_taker_queue_successor(taker);
        taker->successor = rp_keys_finish(taker->lane, taker->thread, record, &taker->events);
    }
    tsan_release(&taker->lane->finished);
}

/* Lets go of the record of a job that has been counted as ended. */
ALWAYS_INLINE void lane_finish(struct taker *taker, struct record *record)
{
    if ((record->options & JOB_HAS_LINKS) && (record->token || record->group || record->entry)) {
        taker->deferred =
            (struct deferred_counts){record->token, record->group, record->entry, taker->deferred.jobs + 1};
        taker->detours |= DETOUR_TO_SETTLE;
        /* If that is the last of a group that others wait for, this thread can go straight on with one of
         * them. */
        rp_group *group = record->group;
        if (group && unlikely(load_relaxed(&group->has_dependents)) &&
            group_unfinished(group) <= taker->deferred.jobs)
            rp_taker_settle(taker, true);
    }
    if (record->options & (JOB_WATCHED | JOB_OWNS_ARG))
        taker->events |= rp_lane_free_job(taker->lane, taker->thread, record);
    else if (record->options & JOB_NEEDS_RECORD)
        taker->events |= lane_give_record(taker->lane, taker->thread, record);
}

#endif

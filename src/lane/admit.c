#include "lane/admit.h"

#include "lane/delays.h"
#include "lane/firing.h"
#include "lane/place.h"
#include "lane/ready.h"

#include <stdlib.h>

static int place_without_key(struct admission *admission, struct record *record)
{
    store_relaxed(&record->state, admission->after   ? HOLD_AFTER
                                  : admission->start ? HOLD_TIMER
                                                     : STATE_QUEUED);
    int result = rp_lane_place(admission, record);
    if (result != RP_OK)
        store_relaxed(&record->state, 0);
    else if (admission->start)
        delays_add(admission->lane, record, admission->start);
    return result;
}

static int place(struct admission *admission, struct record *record)
{
    return admission->key ? rp_keys_admit(admission, record) : place_without_key(admission, record);
}

static NEVER_INLINE int place_with_timers(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    delays_lock(lane);
    admission->has_timers = true;
    int result = place(admission, record);
    admission->has_timers = false;
    if (result == RP_OK && admission->start)
        admission->events |= rp_firing_check(lane, record);
    admission->events |= delays_unlock(lane);
    return result;
}

static int place_anyhow(struct admission *admission, struct record *record)
{
    bool needs_timers = admission->start || (admission->key && admission->key->mode == RP_KEY_MERGE_SOONEST);
    int result = needs_timers ? KEYS_NEED_TIMERS : place(admission, record);
    return result == KEYS_NEED_TIMERS ? place_with_timers(admission, record) : result;
}

/* The group's lock makes the order of its list the order of acceptance. */
static NEVER_INLINE int place_in_order(struct admission *admission, struct record *record)
{
    rp_group *group = record->group;
    lock_acquire(&group->lock);
    int result =
        group_is_bound_elsewhere(group, admission->lane) ? RP_EINVAL : place_anyhow(admission, record);
    if (result == RP_OK)
        group_append_turn(group, &long_of(record)->turn, admission->lane);
    lock_release(&group->lock);
    return result;
}

int rp_lane_admit_record(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    if (unlikely(record->options & JOB_PERIODIC) && !(lane_flags(lane) & LANE_HAS_BEATS))
        set_bits(&lane->flags, LANE_HAS_BEATS);
    int result =
        record->options & JOB_ORDERED ? place_in_order(admission, record) : place_anyhow(admission, record);
    if (result == RP_OK && admission->after)
        admission->events |= rp_after_begin(record, admission->after);
    admission->events |= ready_end_lingering_if_full(lane);
    return result;
}

unsigned rp_lane_free_job(struct lane *lane, struct lane_thread *thread, struct record *job)
{
    firing_unwatch(job);
    if (job->options & JOB_OWNS_ARG)
        free(job->arg);
    return job->options & JOB_NEEDS_RECORD ? lane_give_record(lane, thread, job) : 0;
}

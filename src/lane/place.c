#include "lane/place.h"

#include "lane/ready.h"

int rp_lane_place(struct admission *admission, struct record *record)
{
    struct lane *lane = admission->lane;
    bool is_queued = record_is(record, STATE_QUEUED);
    if (is_queued && !(record->options & JOB_LINGERS)) {
        struct ring_item item = {label_of(NULL, JOB_NEEDS_RECORD), record};
        int result = lane_push(admission, item, (struct luggage){0}, false);
        if (result != RP_EFULL || !admission->is_continuation)
            return result;
    }
    if (admission->start && !timers_have_room(&lane->delays.timers)) {
        /* A full pool grows no array. */
        if (!admission->is_continuation && rp_lane_counted_at_least(lane) >= lane_capacity(lane))
            return RP_EFULL;
        if (!rp_timers_reserve(&lane->delays.timers))
            return RP_ENOMEM;
    }
    int result = rp_lane_take_room(admission, record);
    if (result == RP_OK && is_queued)
        admission->events |= rp_ready_push(lane, admission->thread->shard, record);
    return result;
}

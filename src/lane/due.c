#include "lane/due.h"

#include "lane/bound.h"

unsigned rp_due_note_cancel(struct lane *lane)
{
    fetch_add(&lane->reaper.cancels, 1);
    bool is_earlier =
        load_time(&lane->reaper.due) > 1 && rp_lane_waiting(lane) > 0 && lower_time(&lane->reaper.due, 1);
    return is_earlier ? EVENT_MAINTENANCE : 0;
}

unsigned rp_due_note_spare(struct lane *lane)
{
    return lower_time(&lane->reaper.trim_at, rp_sys_now() + TRIM_NS) ? EVENT_MAINTENANCE : 0;
}

#include "lane/closing.h"

bool rp_lane_is_idle_at(const struct lane *lane, uint64_t finished)
{
    /* Read first, `finished` can only be behind, and by less than a wrap of the count if it is found
     * unchanged. If it has changed, whoever changed it has an event to deliver. */
    uint64_t admitted = 0;
    EACH_SHARD (shard, lane)
        admitted += ring_admissions(&shard->ring);
    return (admitted - finished) * CURSOR_COUNT_ONE == 0 && lane_finished(lane) == finished;
}

/* If the swap fails, whoever changed the word has an event to deliver, and comes here again. */
bool rp_lane_end(struct lane *lane)
{
    uint64_t finished = lane_finished(lane);
    return (finished & LANE_HAS_ENDED) ||
           (!lane_has_outstanding(lane) && rp_lane_is_idle_at(lane, finished) &&
            compare_swap(&lane->finished, finished, finished | LANE_HAS_ENDED));
}

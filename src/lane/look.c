#include "lane/look.h"

uint64_t rp_lane_backlog(const struct lane *lane)
{
    uint64_t backlog = 0;
    EACH_SHARD (shard, lane)
        backlog += ring_length(&shard->ring) + load_relaxed(&shard->queued);
    return backlog;
}

struct lane_flow rp_lane_flow(const struct lane *lane)
{
    uint64_t departed = 0;
    EACH_SHARD (shard, lane)
        departed += ring_head_ticket(&shard->ring) + load_relaxed(&shard->dequeued);
    uint64_t started = departed - lane_lapsed(lane) + load_relaxed(&lane->unfilled);
    return (struct lane_flow){departed + rp_lane_backlog(lane), departed, started};
}

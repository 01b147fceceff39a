/*
 * A lane's maintenance: firing timers, finding jobs that died while they waited, and giving back spare
 * memory.
 *
 * When some job may be dead, the reaper notes the rings' tails and gives the workers a moment to get there,
 * as they usually do. If they have not, it takes the dead jobs out from among the rest.
 */
#ifndef RP_LANE_REAPER_H
#define RP_LANE_REAPER_H

#include "lane/look.h"

/* When rp_lane_maintain() next has something to do, or NEVER. */
int64_t rp_lane_next_maintenance(const struct lane *lane);

static inline int64_t lane_next_timer(const struct lane *lane)
{
    int64_t delays = load_time(&lane->delays.times.next_due),
            sleeps = load_time(&lane->suspended.times.next_due);
    int64_t batches = load_time(&lane->linger.due);
    return MIN(delays, MIN(sleeps, batches));
}

/* Whether a waiting job may be dead by now, and the reaper could look for it. */
bool rp_lane_suspects_dead(const struct lane *lane);

/* Does some of what is due, and returns events. It runs no user code. With `at_once` it does not wait for
 * workers before it looks for dead jobs. */
unsigned rp_lane_maintain(struct lane *lane, struct lane_thread *thread, bool at_once);

#endif

/* Making a lane, closing it and freeing it. Each function that returns an unsigned number returns events. */
#ifndef RP_LANE_LIFE_H
#define RP_LANE_LIFE_H

#include "lane/look.h"

/* Returns RP_OK or RP_ENOMEM. The lane must be zeroed, and must be destroyed either way. */
int rp_lane_init(struct lane *lane, const struct lane_shape *shape);

/* Afterwards no cancel reaches the lane. */
void rp_lane_stop_listening(struct lane *lane);

void rp_lane_destroy(struct lane *lane);

/* Refuses new jobs, and releases blocked submitters. `follow_ups` is one of the three flags that say which of
 * those may still come in. Async-signal-safe. */
unsigned rp_lane_close(struct lane *lane, uint64_t follow_ups);

/* Closes, and marks waiting jobs for discarding. The caller sweeps them, or reports EVENT_MAINTENANCE. */
unsigned rp_lane_abandon(struct lane *lane);

/* Call after retiring a name. */
unsigned rp_lane_note_retired(struct lane *lane, const struct entry *entry);

#endif

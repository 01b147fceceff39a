/* Giving a new record its room, and putting it where it waits for a worker. */
#ifndef RP_LANE_PLACE_H
#define RP_LANE_PLACE_H

#include "lane/bound.h"

/* It queues the record unless that has a hold. If it is delayed, this also takes room among the timers, which
 * must be locked. Returns RP_OK, RP_EFULL, RP_ECLOSED or RP_ENOMEM. */
int rp_lane_place(struct admission *admission, struct record *record);

#endif

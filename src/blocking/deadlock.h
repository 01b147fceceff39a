/*
 * Finding the submits and waits that could never return. One with no deadline, from inside a family,
 * registers while it sleeps. What its contexts hold stays held until it returns: a thread that takes jobs, a
 * child's place, a key, an ordered turn, room. It is deadlocked if it could not return while all such calls
 * sleep, leaving out those that could return themselves.
 *
 * A review looks at them all, and wakes those for which it has a verdict. It runs when a call goes to sleep,
 * and when the family loses a thread or a place. Jobs that pile up behind what is held tell nobody, so while
 * that could matter one of the sleepers, the poller, repeats the review now and then.
 */
#ifndef RP_BLOCKING_DEADLOCK_H
#define RP_BLOCKING_DEADLOCK_H

#include "family/sleepers.h"

/* The family with which the calling thread must register, or NULL. That is `preferred` if it is inside that.
 */
struct sched *rp_deadlock_family(struct sched *preferred);

/* These two bracket each sleep, which must also end once `verdict` is not 0. The first returns how long that
 * may last. */
int64_t rp_deadlock_begin_sleep(struct blocked *blocked);
enum verdict rp_deadlock_end_sleep(struct blocked *blocked);

/* Whether a job that a pause of this member waits for is itself waiting for something that a pause withholds.
 */
bool rp_deadlock_blocks_pause(struct member *member);

#endif

/*
 * A time slice is a runner's turn in one member. While it is open the runner may start jobs or parts there,
 * which is what a limit counts and a pause waits for. It lasts until the scheduler's state changes or the
 * member has no job; or for a short time if the member has rivals, and for one job if it has a rate.
 */
#ifndef RP_SCHED_SLICE_H
#define RP_SCHED_SLICE_H

#include "sched/runner.h"

/* Goes on with the runner's slice, or ends it and begins one in the member that should be served next.
 * Returns false if there is none. */
bool rp_slice_begin(struct runner *runner);

/* Begins one to help with a part, unless a pause or a limit forbids it. */
bool rp_slice_begin_helping(struct runner *runner, struct member *member);

#define NO_PLACE (NEVER - 1)

/* Begins one for a job that the thread is waiting for, in the place that it has or else a free one. If a rate
 * forbids that, it sets the runner's deadline to when to try again; if a limit does, to NO_PLACE. It then
 * begins one only for jobs that have resumed. */
bool rp_slice_begin_own(struct runner *runner);

/* Gives the slice's token, if it has one, and `more` back to the rate, for jobs that will not start. Call it
 * before their callbacks: a token that came back late would add to the burst. It also notices a place that
 * has come free. */
void rp_slice_refund(struct runner *runner, uint64_t more);

/* For a slice that has a token: takes up to `most` more, and returns how many. */
uint64_t rp_slice_take_more(struct runner *runner, uint64_t most);

/* Flushes, and ends any slice. */
void rp_slice_end(struct runner *runner);

#endif

/* Judging one sleeper's submit or wait, given what is held. It needs the scheduler's `blocked_lock`. */
#ifndef RP_BLOCKING_JUDGE_H
#define RP_BLOCKING_JUDGE_H

#include "blocking/held.h"

bool rp_judge_could_return(struct review *review, const struct blocked *blocked);

/* What a waiter can do for its own jobs now, or VERDICT_NONE. It sets `run_in` and `lenders`. */
enum verdict rp_judge_own_jobs(const struct review *review, struct blocked *blocked);

static inline bool waits_for_cancelled(const struct blocked *blocked)
{
    return blocked->set && token_status(group_token(blocked->set->group)) != RP_OK;
}

#endif

/* The C++ headers give a job a `done` to destroy its callable, and that must not silence its failure. */
#include "family/report.h"
#include "pool/pool.h"

#include <ringpool/log.h>

void rp_log_failure(rp_pool *pool, const rp_outcome *outcome)
{
    if (!pool->member.config.report)
        rp_report(&pool->member, outcome, false);
}

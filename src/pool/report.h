/* No silent failure. */
#ifndef RP_POOL_REPORT_H
#define RP_POOL_REPORT_H

#include <ringpool/pool.h>

/* Tells `report` of a job that did not succeed; or stderr, if the job ran and nobody else will hear of it. */
void rp_report(const rp_config *config, const rp_outcome *outcome, bool has_listener);

#endif

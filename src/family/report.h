/* Telling the user of a job that failed or is stuck: through the pool's callback, or with a line on stderr.
 */
#ifndef RP_FAMILY_REPORT_H
#define RP_FAMILY_REPORT_H

#include "family/family.h"

/* `has_listener` says that a `done` or a group will learn of it anyway. */
void rp_report(struct member *member, const rp_outcome *outcome, bool has_listener);

void rp_report_stuck(struct member *member, const rp_running *job);

void rp_report_endless_drain(struct member *member);

#endif

/* A family's one extra thread, started on first need. It does the maintenance, so that needs no free worker.
 */
#ifndef RP_THREADS_SERVICE_H
#define RP_THREADS_SERVICE_H

#include "family/family.h"

/* Makes sure that it runs. Returns RP_OK or RP_ENOMEM. */
int rp_service_need(struct sched *sched);

/* Stops it for good, and waits for it. */
void rp_service_stop(struct sched *sched);

#endif

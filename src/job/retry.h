/* Retry policies. */
#ifndef RP_JOB_RETRY_H
#define RP_JOB_RETRY_H

#include "sys/seed.h"

#include <ringpool/job.h>

/* NULL, or a sentence that names the bad field. A NULL policy is fine. */
const char *rp_retry_check(const rp_retry *retry);

/* The wait after `attempts` attempts, saturating. The seed and `salt` together pick the jitter. */
int64_t rp_retry_delay(const rp_retry *retry, unsigned attempts, const struct seed *seed, uint64_t salt);

#endif

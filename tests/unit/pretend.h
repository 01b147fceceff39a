/* A way into a pool's insides, apart from the fixture because their names clash. */
#ifndef TESTS_UNIT_PRETEND_H
#define TESTS_UNIT_PRETEND_H

#include <ringpool/job.h>

/* Adds to the count of jobs under the bound of a pool that no other thread is using. Undo it afterwards. */
void pretend_jobs_wait(rp_pool *pool, int64_t change);

#endif

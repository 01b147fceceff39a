/* Parts of a pool that scenarios look at. Its own header has names that the explorer uses too. */
#ifndef MODEL_INSIDE_H
#define MODEL_INSIDE_H

#include "family/arrivals.h"

#include <ringpool/pool.h>

struct arrivals *arrivals_of(rp_pool *pool);
uint64_t searchers_of(rp_pool *pool);

#endif

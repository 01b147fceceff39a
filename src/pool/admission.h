/* Getting past the bound: pushing into the ring, and waiting for room. */
#ifndef RP_POOL_ADMISSION_H
#define RP_POOL_ADMISSION_H

#include "pool/state.h"

/* As rp_push(), for one job. */
int rp_push_one(rp_pool *pool, struct guest *guest, rp_job_fn fn, void *arg);

/* Pushes args[*pushed] onwards, in order and without waiting. RP_OK for all, else RP_EFULL or RP_ECLOSED. */
int rp_push(rp_pool *pool, rp_job_fn fn, void *const *args, size_t count, size_t *pushed);

/* Call after RP_EFULL. Returns RP_OK when it is worth trying again, or else the submit's refusal. If there is
 * a record, its cancellation or the retiring of its name ends the wait too. */
int rp_await_room(rp_pool *pool, struct guest *guest, int64_t deadline, const struct record *record);

#endif

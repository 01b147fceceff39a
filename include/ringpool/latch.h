/*
 * The wait behind rp::future. Nothing here is for programs to use.
 *
 * A latch stands for the ending of one job: the job whose `arg` is the latch's address, and whose `done`
 * opens it. Waiting for it is like waiting for a group that has only that job.
 */
#ifndef RINGPOOL_LATCH_H
#define RINGPOOL_LATCH_H

#include <ringpool/deadline.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_latch {
    uint64_t state;
    const void *process; /* these two tell of a fork */
    uint64_t generation;
} rp_latch;

/* Makes a latch that has not been opened. RP_OK or RP_ENOMEM. */
int rp_latch_init(rp_latch *latch);

/* A waiter may free the latch as soon as it is open, even before this returns. */
void rp_latch_open(rp_latch *latch);

/* RP_OK once it is open, and then all that came before the opening is visible; RP_ETIMEDOUT; RP_EDEADLK, as
 * for rp_group_wait; or RP_EFORKED if it was inherited through fork before it opened. */
int rp_latch_wait(rp_latch *latch, rp_deadline deadline);

#ifdef __cplusplus
}
#endif

#endif

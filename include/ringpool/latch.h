/*
 * The waits behind rp::future and rp::task. Nothing here is for programs to use.
 *
 * A latch stands for the ending of one job: the job whose `arg` is the latch's address, and whose `done`
 * opens it. Waiting for it is like waiting for a group that has only that job.
 */
#ifndef RINGPOOL_LATCH_H
#define RINGPOOL_LATCH_H

#include <ringpool/deadline.h>
#include <ringpool/job.h>
#include <ringpool/result.h>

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

/* A wait for a group that needs no thread. It must last until `on_idle`, which must not block, is called. */
typedef struct rp_subscription {
    void (*on_idle)(struct rp_subscription *self);
    struct rp_subscription *next; /* the library's */
} rp_subscription;

/* Calls `on_idle` once the group has no unfinished job, which may be at once. The group must be one that
 * rp_group_wait accepts, and may be released meanwhile. */
void rp_group_subscribe(rp_group *group, rp_subscription *subscription) RP_RELEASE_SYMBOL(rp_group_subscribe);

#ifdef __cplusplus
}
#endif

#endif

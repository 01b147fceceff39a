/*
 * Finding the submits that could never get room (promise 10). A submit with no deadline from inside the
 * family registers while it waits. What its contexts hold stays held until it returns: a thread that takes
 * jobs, a child's place, a key, an ordered turn, room. It is deadlocked if no room could come while all such
 * submits wait, leaving out those that could themselves get room.
 */
#ifndef RP_SCHED_DEADLOCK_H
#define RP_SCHED_DEADLOCK_H

#include "lane/keys.h"
#include "sched/ctx.h"

/* Set the first three fields, and zero the rest. */
struct blocked {
    rp_ctx *ctx; /* the thread's innermost */
    struct member *target;
    struct room_waiter *waiter;
    struct key_request *key; /* if it waits for room in that key, and not in the bound; set for each wait */
    struct link link;
    bool is_stuck;
    word recheck; /* the answer may have changed since it registered */
    unsigned polls, strikes;
};

/* Whether the calling thread's submits to this family must register. */
bool rp_deadlock_is_possible(struct sched *sched);

/* Registers for one wait, and returns how long that may last. Returns 0, unregistered, if it is deadlocked.
 */
int64_t rp_deadlock_register(struct blocked *blocked);
void rp_deadlock_unregister(struct blocked *blocked);

/* Makes them all register again. Call it after a read-modify-write that left fewer threads or places, or
 * began a pause. */
void rp_deadlock_recheck(struct sched *sched);

static inline bool blocked_must_recheck(const struct blocked *blocked)
{
    return load_acquire(&blocked->recheck); /* Handshake P, with rp_deadlock_recheck(). */
}

/* Whether a job that a pause of this member waits for is itself waiting for room that a pause withholds. */
bool rp_deadlock_blocks_pause(struct member *member);

#endif

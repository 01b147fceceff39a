/* A family's one extra thread, started on first need. It does the chores, so they need no free worker. */
#ifndef RP_SCHED_SERVICE_H
#define RP_SCHED_SERVICE_H

#include "sched/run.h"

static inline bool service_has_started(const struct sched *sched)
{
    return load_relaxed(&sched->service.started);
}

/* Makes sure that it runs. Returns RP_OK or RP_ENOMEM. */
int rp_service_need(struct sched *sched);

/* Stops it for good, and waits for it. */
void rp_service_stop(struct sched *sched);

/* Call after a read-modify-write that gave it something to do earlier. Async-signal-safe. */
void rp_service_wake(struct sched *sched);

/* Sleeps until it has something to do. */
void rp_service_wait(struct runner *runner);

/* Hands the chores to the workers until it next waits. A callback may be slow, or may itself wait for a
 * timer. */
void rp_service_go_away(struct sched *sched);

/* Asks for every member's chores to be scheduled again. Async-signal-safe. */
void rp_service_ask_rescan(struct sched *sched);

static inline bool service_must_rescan(const struct sched *sched)
{
    return load_acquire(&sched->service.rescan); /* Handshake P, with the asking. */
}

/* Whether that was asked for; the caller then does it. */
bool rp_service_take_rescan(struct sched *sched);

/* Starts a thread of the pool, with the traits of the thread that made the pool. If the calling thread cannot
 * pass those on, one of the pool's is asked to. Returns as rp_sys_thread_start() does. */
int rp_service_spawn(struct sched *sched, pthread_t *thread, void *(*main)(void *), void *arg, int cpu,
                     bool is_worker);

/* Call on a thread of the pool when STATE_SPAWN is set. */
void rp_service_answer_spawn(struct sched *sched);

#endif

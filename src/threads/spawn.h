/* Starting the threads of a pool. */
#ifndef RP_THREADS_SPAWN_H
#define RP_THREADS_SPAWN_H

#include "family/family.h"

/* Starts a thread of the pool, with the traits of the thread that made the pool. If the calling thread cannot
 * pass those on, one of the pool's is asked to. Returns as rp_sys_thread_start() does. */
int rp_spawn(struct sched *sched, pthread_t *thread, void *(*main)(void *), void *arg, int cpu,
             bool is_worker);

/* Call on a thread of the pool when STATE_SPAWN is set. */
void rp_spawn_answer(struct sched *sched);

#endif

/* Sleeping on a word, and the process-wide fence. All of these keep errno. */
#ifndef RP_SYS_FUTEX_H
#define RP_SYS_FUTEX_H

#include "sys/atomic.h"

#include <limits.h>

#define WAKE_ALL INT_MAX

/* Sleeps while the word's low 32 bits equal those of `seen`. May return for no reason. */
void rp_sys_futex_wait(word *futex, uint64_t seen, int64_t deadline);

/* Async-signal-safe. Does not touch the word, which may already have been freed. Returns how many woke. */
int rp_sys_futex_wake(word *futex, int count);

/* Returns whether rp_sys_membarrier can be used. */
bool rp_sys_membarrier_enable(void);

/* Acts as a full fence on every thread of the process. Returns false if the kernel refused. */
bool rp_sys_membarrier(void);

#endif

/*
 * Read-copy-update, on liburcu's "bulletproof" flavour: the only one that needs no thread registration. It
 * aborts if a thread's first read section finds no memory for the thread's entry.
 *
 * The program may use that flavour too. So its fork handlers, which deadlock if they run twice, are left to
 * the program. And a grace period lasts as long as the program's longest read section, so no caller waits for
 * one: a thread is started to do that, and callers poll.
 */
#ifndef RP_SYS_RCU_H
#define RP_SYS_RCU_H

#include "sys/atomic.h"

/* False in a forked child, where liburcu may have locks and readers of threads that no longer exist. Nothing
 * below may be called there. */
bool rp_sys_rcu_is_usable(void);

/* A read section must not block. `domain` is any address that readers and reclaimers agree on. */
void rp_sys_rcu_enter(void);
void rp_sys_rcu_leave(void *domain);

/* It holds nothing that needs freeing, and may be forgotten at any time. */
struct grace_period {
    struct grace_counts *counts; /* of the copy of the archive that began it */
    uint64_t number;
};

/* The period ends once every read section that has begun by now has ended. */
struct grace_period rp_sys_rcu_begin_grace(void);

/* If the period's thread could not be started, this tries again. */
bool rp_sys_rcu_grace_has_ended(struct grace_period period, void *domain);

#endif

/*
 * Read-copy-update, on liburcu's "bulletproof" flavour: the only one that needs no thread registration. It
 * aborts if a thread's first read section finds no memory for the thread's entry.
 */
#ifndef RP_SYS_RCU_H
#define RP_SYS_RCU_H

#include <stdbool.h>

/* Call before the first read section. Returns false if memory ran out. */
bool rp_sys_rcu_prepare(void);

/* A read section must not block. `domain` is any address that readers and reclaimers agree on. */
void rp_sys_rcu_enter(void);
void rp_sys_rcu_leave(void *domain);

/* Returns once every read section that had begun has ended. */
void rp_sys_rcu_synchronize(void *domain);

#endif

/* The library's own threads, and what it knows about any thread. */
#ifndef RP_SYS_THREAD_H
#define RP_SYS_THREAD_H

#include "sys/cpus.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ANY_CPU (-1)

/* What a thread hands down to the threads that it starts. */
struct thread_traits {
    cpu_set_t affinity[MAX_CPUS / CPU_SETSIZE];
    int policy, priority, nice;
    sigset_t signal_mask;
};

struct thread_options {
    const struct thread_traits *traits; /* NULL for the calling thread's */
    size_t stack_size;                  /* 0 for the default */
    int cpu;                            /* takes the place of the traits' affinity, unless it is ANY_CPU */
    bool unblock_signals; /* gives the traits' mask; else only faults and profilers get through */
};

/* Records the calling thread's traits. */
void rp_sys_traits_capture(struct thread_traits *traits);

/* Returns whether a thread started by the calling thread could be given these traits without privilege,
 * which it takes to lower a nice value, to leave SCHED_IDLE or to gain real-time priority. */
bool rp_sys_traits_are_reachable(const struct thread_traits *traits);

/* Starts a thread that has the traits, as far as the kernel permits, before `main` runs. If they are not
 * simply inherited, it waits until the thread has taken them on. Returns RP_OK, RP_ENOMEM, or RP_EINVAL for
 * a CPU or stack size that the system refuses. */
int rp_sys_thread_start(pthread_t *thread, void *(*main)(void *), void *arg,
                        const struct thread_options *options);

void rp_sys_thread_join(pthread_t thread);
void rp_sys_thread_detach(pthread_t thread);

/* Names the calling thread "<name>-<role>", shortening the name to fit. */
void rp_sys_thread_name(const char *name, const char *role);

/* The kernel's id of the calling thread. It costs no system call. */
int rp_sys_thread_id(void);

void rp_sys_yield(void);

/* Sleeps for about this long, or until a signal. */
void rp_sys_nap(int64_t ns);

#endif

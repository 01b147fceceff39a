/* The library's own threads, and what it knows about any thread. */
#ifndef RP_SYS_THREAD_H
#define RP_SYS_THREAD_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#define ANY_CPU (-1)

/* Starts a thread with asynchronous signals blocked. A stack size of 0 is the default. Returns RP_OK,
 * RP_ENOMEM, or RP_EINVAL for a CPU or stack size that the system refuses. */
int rp_sys_thread_start(pthread_t *thread, void *(*main)(void *), void *arg, size_t stack_size, int cpu);

void rp_sys_thread_join(pthread_t thread);

/* Names the calling thread "<name>-<role>", shortening the name to fit. */
void rp_sys_thread_name(const char *name, const char *role);

/* The address of the library's one thread-local pointer. */
void **rp_sys_thread_local(void);

void rp_sys_yield(void);

/* Sleeps for about this long, or until a signal. */
void rp_sys_nap(int64_t ns);

/* Non-zero, and different for all live threads. */
#ifdef RP_ATOMIC_HEADER
uint64_t thread_identity(void);
#else
static inline uint64_t thread_identity(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}
#endif

#endif

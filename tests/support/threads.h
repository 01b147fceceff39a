/* Running calls on other threads, and seeing what threads do through /proc. */
#ifndef TESTS_SUPPORT_THREADS_H
#define TESTS_SUPPORT_THREADS_H

#include "gate.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A function running on a thread of its own. */
struct call {
    int (*fn)(void *arg);
    void *arg;
    int result;
    pthread_t thread;
    pid_t id; /* set once `began` is open */
    struct gate began, returned;
};

struct call *call_start(int (*fn)(void *arg), void *arg);

/* Returns once the function sleeps in the kernel, and dies if it returns instead. */
struct call *call_start_blocked(int (*fn)(void *arg), void *arg);

/* Waits for the function, frees the call and returns the function's result. */
int call_join(struct call *call);

/* Runs fn(0) to fn(count - 1), each on its own thread, from a common start. Returns when all have. */
void race(unsigned count, void (*fn)(unsigned index));

/* Stores the ids of up to `max` threads of this process whose name begins with `prefix`; returns how many. */
size_t threads_named(const char *prefix, pid_t *ids, size_t max);

/* A number from the thread's status file, such as "SigBlk" in base 16. */
unsigned long long thread_status(pid_t id, const char *field, int base);

/* How often the thread has left the CPU. */
unsigned long long thread_switches(pid_t id);

/* Watches the thread for a few milliseconds: true if it slept throughout. */
bool thread_stays_asleep(pid_t id);

#endif

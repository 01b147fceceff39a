/* Running calls on other threads, and seeing what threads do through /proc. */
#ifndef TESTS_SUPPORT_THREADS_H
#define TESTS_SUPPORT_THREADS_H

#include "gate.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

enum {
    MAX_WATCHED_THREADS = 256
};

/* How often each of some threads had left the CPU at one time. */
struct census {
    size_t count;
    pid_t ids[MAX_WATCHED_THREADS];
    unsigned long long switches[MAX_WATCHED_THREADS];
};

/* Waits until the other threads whose name begins with `prefix` have all slept through one span of time. */
void await_asleep(const char *prefix, int64_t span_ns, struct census *census);

/* Waits until no other thread of the process has anything to do, for a few milliseconds at least. */
void await_quiet(void);

/* How many threads of the census have run since it was taken. */
unsigned threads_woken(const struct census *census);

/* Stops the thread in a signal handler, as if it had lost its CPU, until thaw_threads. It uses SIGUSR2.
 * ThreadSanitizer puts handlers off until later, so the thread would stop in the wrong place. */
void freeze_thread(pid_t id);
void thaw_threads(void);

#endif

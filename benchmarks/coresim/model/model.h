/*
 * What the parts of the model share. Each simulated thread is a core with its own clock. All of them take
 * turns on one real thread, the earliest clock first, so the model's own data needs no synchronisation.
 *
 * The model is compiled with -mgeneral-regs-only, because the thunks do not save vector registers.
 */
#ifndef CORESIM_MODEL_H
#define CORESIM_MODEL_H

#include "costs.h"
#include "sim.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define NEVER INT64_MAX

enum {
    MOST_CORES = 128, /* the bits of a line's set of holders */
    LINE_BYTES = 64,
};

struct core {
    int64_t now;           /* NEVER while it is blocked with no timeout */
    void *stack;           /* where sim_switch() left it */
    void *thread_pointer;  /* its thread-local storage */
    const void *waits_on;  /* what wake() must name to wake it, or NULL */
    int64_t waiting_since; /* the longest waiter is woken first */
    bool woken;
};

/* cores.c */

extern struct core cores[MOST_CORES], *self;

/* Rewritten code counts its instructions here, and spend() turns them into time. */
extern uint64_t sim_instructions;

/* Advances this core's clock, and lets every core whose clock is earlier catch up. */
void spend(int64_t time);

/* Adds a core that will call `entry`, which must not return. */
void start_core(void (*entry)(void), void *thread_pointer);

/* Sleeps until wake(on) or the time `until`. Returns true if it was woken. */
bool block(const void *on, int64_t until);

/* Wakes up to `most` cores that block on `on`, and returns how many. */
int wake(const void *on, int most);

static inline int own_index(void)
{
    return (int)(self - cores);
}

/* lines.c: the thunks call these before each instruction of their kind. */

void sim_load(const void *address);
void sim_store(const void *address);
void sim_locked(const void *address);
void sim_prefetch(const void *address);
void sim_prefetch_write(const void *address);
void sim_fence(void);
void sim_pause(void);

/* profile.c */

/* The instruction that made the current access. The thunks set it. */
extern uintptr_t sim_site;
extern struct sim_counts counts;

/* Counts a line transfer that took `time`, queueing included, against sim_site. */
void note_transfer(int64_t time);

/* kernel.c */

/* As FUTEX_WAIT and FUTEX_WAKE, with the cost of the system call. The wait returns 0 or the error. */
int futex_wait(const uint32_t *word, uint32_t value, int64_t until);
int futex_wake(const uint32_t *word, int most);

/* host.c */

__attribute__((noreturn)) void die(const char *why);

/* Zeroed pages, which take memory only once they are touched. */
void *reserve(size_t bytes);

/* The environment variable's value, from 1 to `most`, or `otherwise` if it is not set. */
int setting(const char *name, int most, int otherwise);

#endif

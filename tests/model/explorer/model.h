/*
 * What a scenario sees of the explorer. A scenario is a function that runs, many times over, as thread 0 of a
 * simulated machine. Threads change places only at steps: atomic operations, system calls and the calls here.
 * Its own plain variables are therefore safe to share, but must be reset by each run. Reading one orders
 * nothing in the library: where memory is weak, only tallies, joins and await_rest() do that.
 *
 * A run fails if a CHECK does, if no thread can go on, if it never ends, if the library has a data race, if
 * freed memory or a closed descriptor is used, or if memory, a descriptor or a thread is left over.
 */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "sys/atomic.h"
#include "sys/clock.h"

enum {
    MOST_THREADS = 8
};

enum machine {
    ONE_CPU = 1,    /* stores are seen at once, and the library does not spin */
    SPINNING = 2,   /* it spins */
    WEAK = 4,       /* loads may be as stale as C11 allows, and data races are found; membarrier works */
    FENCED = 8,     /* weak, and membarrier is refused from the start */
    SANDBOXED = 16, /* weak, and membarrier is refused once the pool has been made */
    ANY_MACHINE = 31
};

/* How far the systematic search goes. Every scenario also gets random schedules. */
enum size {
    TINY,   /* every schedule there is */
    SMALL,  /* every schedule, up to the preemptions asked for */
    MEDIUM, /* the same with one preemption fewer */
    LONG,   /* as MEDIUM, but an unusual choice of whom to run or wake also counts as a preemption */
    VAST,   /* as LONG, with one fewer again */
    RANDOM_ONLY
};

struct scenario {
    const char *name;
    void (*run)(void);
    enum size size;
    unsigned machines;
    struct scenario *next;
};

void scenario_register(struct scenario *scenario);

#define SCENARIO(family, name, size, machines)                                             \
    static void name(void);                                                                \
    __attribute__((constructor)) static void register_##name(void)                         \
    {                                                                                      \
        static struct scenario scenario = {#family "." #name, name, size, machines, NULL}; \
        scenario_register(&scenario);                                                      \
    }                                                                                      \
    static void name(void)

/* Prints the reason and the command that replays this schedule, and exits. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __func__, __LINE__, #condition))

/* Some schedule must find the condition true, or the scenario does not test what it says. */
#define SOMETIMES(condition) witness(condition, #condition)
void witness(bool holds, const char *condition);

/* A number below `count`, at most 32. The systematic search tries them all. */
unsigned pick(unsigned count);

/* The same, but always 0 in the systematic search. */
unsigned vary(unsigned count);

/* The systematic search preempts only while this is on, which spares it set-up and clean-up. */
void set_racing(bool on);

unsigned spawn(void (*main)(void));
void join(unsigned thread);
unsigned this_thread(void);

/* Waits for the threads that the library has detached so far. A scenario does this as it returns. */
void join_detached(void);

/* A line on stderr fails the run, unless the run has called this and the line contains `part`. */
struct lines {
    const char *part;
    unsigned count;
};

void catch_lines(struct lines *lines);

/* Only a step: a place where other threads may run. */
void dawdle(void);

/* Grows by one for each step, and for each of the library's plain accesses to memory. */
uint64_t work_done(void);

bool memory_is_weak(void);

/* Goes up by one whenever this thread asks the kernel to wake another. */
unsigned wakes_made(void);

/* A point in one thread's work. Zero is one that has not come. */
struct moment {
    unsigned thread;
    int32_t epoch;
};

struct moment this_moment(void);

/* Whether it happens before now, as C11 means it: what its thread had written is safe to read here. */
bool has_happened(struct moment moment);

/* For tests of the machine: an access as the library would make it, and a count that takes this run's races
 * in place of a failure. */
void touch_plainly(const void *memory, size_t size, bool writes);
void count_races(unsigned *count);

/* An epoch of each thread. */
struct clock {
    int32_t of[MOST_THREADS];
};

/* What a release hands to an acquire. */
struct knowledge {
    struct clock happened; /* these epochs happen before */
    struct clock visible;  /* no load returns a store older than one seen in these; they include the above */
};

/* A count that threads can wait on. It never wakes a waiter early. */
struct tally {
    unsigned count;
    struct knowledge released;
};

void tally_add(struct tally *tally);
void tally_await(struct tally *tally, unsigned count);

/* Returns once every other thread has ended, is frozen or sleeps with no deadline. Only for thread 0. */
void await_rest(void);

/* Sleeps until the library's descriptor is readable. */
void await_readable(int fd);
bool is_readable(int fd);

/* The same as spawn(), but the thread may be frozen at any one step; the systematic search tries them all. */
unsigned spawn_freezable(void (*main)(void));

/* Lets it go on, if it is frozen, and never freezes it afterwards. */
void thaw(unsigned thread);

#endif

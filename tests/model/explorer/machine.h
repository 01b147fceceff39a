/* How the parts of the explorer see each other. Sets of threads and of options are bit masks. */
#ifndef MODEL_MACHINE_H
#define MODEL_MACHINE_H

#include "explorer/model.h"

#include <stdio.h>

#define BIT(index) (UINT32_C(1) << (index))
#define LOWEST(set) ((unsigned)__builtin_ctz(set))

/* Strategies. The machine is deterministic but for these questions. The lowest option is the usual answer. */

enum question {
    ASK_INTERRUPT,      /* before a step: see enum interruption */
    ASK_INTERRUPT_IDLY, /* the same, where the search would learn nothing by it */
    ASK_SUCCESSOR,      /* which thread runs, now that this one cannot */
    ASK_WOKEN,          /* which sleeper a wake reaches */
    ASK_FREEZE,         /* 1: freeze this thread here */
    ASK_KEEP_STORES,    /* 1: the interrupted thread's stores stay in its buffer */
    ASK_SHOW_STORE,     /* 1: another thread's buffered store to this word lands first */
    ASK_PICK,
    ASK_VARY
};

/* Each but the first is added to the number of the thread that then runs. */
enum interruption {
    CARRY_ON = 0,
    PREEMPT = MOST_THREADS,
    TIME_OUT = 2 * MOST_THREADS,
    WAKE_SPURIOUSLY = 3 * MOST_THREADS
};

struct strategy {
    unsigned (*answer)(enum question question, uint32_t options);
    void (*print_schedule)(FILE *to); /* as --replay takes it */
};

/* These return how many schedules they ran. */
uint64_t search_all(int preemptions);
uint64_t search_randomly(uint64_t first_seed, uint64_t count);

/* Returns false if the text is not a schedule of the systematic search. */
bool search_replay(const char *text);

/* The current run */

extern struct run {
    const struct scenario *scenario;
    enum machine machine;
    const struct strategy *strategy;
    bool tracing;
    bool racing;
    unsigned thread;
    int64_t now;
    uint64_t steps;
} run;

static inline unsigned ask(enum question question, uint32_t options)
{
    return run.strategy->answer(question, options);
}

static inline bool ask_whether(enum question question)
{
    return ask(question, BIT(0) | BIT(1)) == 1;
}

#define TRACE(format, ...) (unlikely(run.tracing) ? printf("%u  " format "\n", run.thread, __VA_ARGS__) : 0)

/* scheduler.c */

void run_once(const struct strategy *strategy);

/* A point at which other threads may run. `contended` is false if none could tell the difference. */
void step(bool contended);

/* A step that also empties the thread's store buffer. */
void system_call(const char *name);

unsigned thread_start(void *(*main)(void *), void *arg);
void **thread_pointer(void);

/* Returns false at the deadline. Only an interruptible sleep is ever ended spuriously. */
bool sleep_on(const void *channel, int64_t deadline, bool interruptible, const char *what);
void wake(const void *channel, int count);

/* stores.c */

bool stores_are_buffered(unsigned thread);
void stores_drain(unsigned thread);

/* heap.c */

/* Notes an access. Returns whether, in any schedule since
 * heap_forget_contention(), one racing thread wrote it and another touched it. */
bool heap_touch(const word *address, bool writes);
void heap_require_live(const word *address, struct site site);
void heap_forget_contention(void);
size_t heap_contended_words(void);
void heap_end_run(void);

/* system.c */

void system_end_run(void);

#endif

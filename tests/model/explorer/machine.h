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
    ASK_FREEZE_IDLY,    /* the same, where the search would learn nothing by it */
    ASK_STORE,          /* which store a load returns, from the oldest that it may */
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

struct search {
    uint64_t schedules; /* that it ran, some more than once */
    int preemptions;    /* it has run every schedule with up to this many; or -1 */
};

/* It gives up once it has run `most_schedules`. */
struct search search_all(int preemptions, uint64_t most_schedules);
void search_randomly(uint64_t first_seed, uint64_t count);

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
    uint64_t accesses;   /* plain ones, by the library */
    uint64_t last_write; /* the step of the latest store or read-modify-write, which may be this one */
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

static inline bool machine_is_weak(void)
{
    return run.machine >= WEAK;
}

/* scheduler.c */

void run_once(const struct strategy *strategy);

/* A point at which other threads may run. `contended` is false if none could tell the difference. */
void step(bool contended);

/* A step that is also a fence, as the kernel's locks are. */
void system_call(const char *name);

unsigned thread_start(void *(*main)(void *), void *arg);
void thread_detach(unsigned thread);
void **thread_pointer(void);

/* Only an interruptible sleep is ever ended spuriously. */
void sleep_on(const void *channel, int64_t deadline, bool interruptible, const char *what);

/* Returns how many it woke. */
int wake(const void *channel, int count);

/* ordering.c. These do nothing unless memory is weak. */

extern struct observer {
    struct knowledge knows;
    struct knowledge at_fence;   /* what it knew at its last fence, which its relaxed stores release */
    struct knowledge unacquired; /* what its relaxed loads found released, which its next fence acquires */
} observers[MOST_THREADS];

void learn(struct knowledge *knowledge, const struct knowledge *other);
void release_to(struct knowledge *message);
void acquire_from(const struct knowledge *message);
void acquire_from_all(void);
void fence(void);
void fence_everywhere(void);
void ordering_begin_run(void);

/* races.c */

/* To free is to write every byte. */
void races_note_free(const void *memory, size_t size, const void *code);
void races_begin_run(void);

/* sites.c */

/* Returns false if no acquire or release has this name. */
bool sites_weaken(const char *name);
void sites_print_all(void);
void sites_print_reached(void);

/* heap.c */

/* Notes an access. Returns whether, in any schedule since
 * heap_forget_contention(), one racing thread wrote it and another touched it. */
bool heap_is_contended(const word *address, bool writes);

/* Every access by the library must come here. Returns false if the memory has been freed. */
bool heap_may_touch(const void *address, size_t size);

/* Zero for an address that is not in the heap. */
struct moment heap_allocated_at(uintptr_t address);

void heap_forget_contention(void);
size_t heap_contended_words(void);
void heap_end_run(void);

/* system.c */

void system_begin_thread(unsigned thread);
void system_end_run(void);

/* descriptors.c */

void descriptors_end_run(void);

#endif

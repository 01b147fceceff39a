/* Virtual time: which core runs next, and how cores sleep and wake. */
#include "model.h"

enum {
    STACK_BYTES = 8 << 20,               /* glibc's usual default */
    SWITCH_FRAME_BYTES = 6 * 8 + 16 * 16 /* the registers that sim_switch() keeps on a stack */
};

/* thunks.S */
void sim_switch(void **save_stack, void *stack, void *thread_pointer);

struct core cores[MOST_CORES], *self = cores;
uint64_t sim_instructions;

static int core_count = 1;
static int64_t others_earliest = NEVER; /* no other core's clock is before this */

/* The program's main thread is the first core. */
__attribute__((constructor)) static void adopt_main_thread(void)
{
    cores[0].thread_pointer = __builtin_thread_pointer();
}

static void take_turns(void)
{
    struct core *from = self, *first = self;
    int64_t second = NEVER;
    for (struct core *core = cores; core < cores + core_count; core++) {
        if (core->now < first->now) {
            second = first->now;
            first = core;
        } else if (core != first) {
            second = MIN(second, core->now);
        }
    }
    if (first->now == NEVER)
        die("every thread is blocked");
    others_earliest = second;
    self = first;
    uintptr_t site = sim_site;
    if (first != from)
        sim_switch(&from->stack, first->stack, first->thread_pointer);
    sim_site = site;
}

void spend(int64_t time)
{
    self->now += time + (int64_t)sim_instructions * INSTRUCTION;
    sim_instructions = 0;
    if (self->now > others_earliest)
        take_turns();
}

static void resume(struct core *core)
{
    core->now = MIN(core->now, self->now + WAKE_DELAY);
    core->waits_on = NULL;
    core->woken = true;
    others_earliest = MIN(others_earliest, core->now);
}

void start_core(void (*entry)(void), void *thread_pointer)
{
    if (core_count == MOST_CORES)
        die("a run may start at most 127 threads");
    /* The first switch to the core returns into `entry`, with the stack aligned as after a call. */
    void (**return_address)(void) = (void (**)(void))((char *)reserve(STACK_BYTES) + STACK_BYTES) - 2;
    *return_address = entry;
    struct core *core = &cores[core_count++];
    *core = (struct core){
        .now = NEVER, .stack = (char *)return_address - SWITCH_FRAME_BYTES, .thread_pointer = thread_pointer};
    resume(core);
}

bool block(const void *on, int64_t until)
{
    self->waiting_since = self->now;
    self->waits_on = on;
    self->woken = false;
    self->now = until == NEVER ? NEVER : MAX(until, self->now) + WAKE_DELAY;
    take_turns();
    self->waits_on = NULL;
    return self->woken;
}

int wake(const void *on, int most)
{
    int woken = 0;
    for (; woken < most; woken++) {
        struct core *oldest = NULL;
        for (struct core *core = cores; core < cores + core_count; core++)
            if (core->waits_on == on && (!oldest || core->waiting_since < oldest->waiting_since))
                oldest = core;
        if (!oldest)
            break;
        self->now += WAKE_CALL;
        resume(oldest);
    }
    return woken;
}

void sim_work(int64_t ns)
{
    spend(ns * NS);
}

int sim_duration_factor(void)
{
    return 1;
}

/* The simulated threads: coroutines that take turns on one real thread. */
#include "explorer/machine.h"

#include <limits.h>
#include <setjmp.h>
#include <ucontext.h>

extern word rp_tags_are_used; /* of family/ctx.h, whose other names clash with the machine's */

enum {
    STACK_BYTES = 256 * 1024,
    MOST_STEPS = 500000, /* some twenty times the longest run that ends */
    SPARE_SLOTS = 2      /* unless the scenario says otherwise */
};

struct thread {
    jmp_buf birth, resume;
    jmp_buf *next; /* one of those */
    void *(*main)(void *);
    void *arg;
    void *pointer;
    const void *channel;
    const char *waits_for;
    int64_t deadline;
    struct knowledge at_end;
};

struct run run;
struct ring_knobs ring_knobs;

static jmp_buf home;
static struct thread threads[MOST_THREADS];
static struct sets {
    uint32_t unjoined, detached, alive, runnable, asleep, timed, interruptible, freezable;
} are;

static const char rest, ice[MOST_THREADS]; /* channels */

static void switch_to(unsigned thread)
{
    struct thread *self = &threads[run.thread];
    if (thread == run.thread)
        return;
    self->next = &self->resume;
    run.thread = thread;
    /* Unlike swapcontext, these make no system call for the signal mask. */
    if (!_setjmp(self->resume))
        _longjmp(*threads[thread].next, 1);
}

static void rouse(unsigned thread)
{
    are.asleep &= ~BIT(thread);
    are.timed &= ~BIT(thread);
    are.interruptible &= ~BIT(thread);
    are.runnable |= BIT(thread);
}

/* Time leaps only here, so a deadline passes either as an injected event or when all else has stopped. */
static void leap_to(int64_t time)
{
    run.now = MAX(run.now, time);
    for (uint32_t left = are.timed; left; left &= left - 1) {
        struct thread *sleeper = &threads[LOWEST(left)];
        if (sleeper->deadline <= run.now)
            rouse(LOWEST(left));
    }
}

static _Noreturn void fail_stuck(const char *how)
{
    for (uint32_t left = are.alive; left; left &= left - 1)
        fprintf(stderr, "thread %u: %s\n", LOWEST(left),
                are.asleep & BIT(LOWEST(left)) ? threads[LOWEST(left)].waits_for : "runnable");
    fail("%s", how);
}

/* No wake is ever injected here, so a lost one is a deadlock. */
static unsigned successor(void)
{
    if (!are.runnable && are.timed) {
        int64_t earliest = NEVER;
        for (uint32_t left = are.timed; left; left &= left - 1)
            earliest = MIN(earliest, threads[LOWEST(left)].deadline);
        leap_to(earliest);
    }
    if (!are.runnable)
        wake(&rest, 1);
    if (!are.runnable)
        fail_stuck("deadlock");
    return ask(ASK_SUCCESSOR, are.runnable);
}

void sleep_on(const void *channel, int64_t deadline, bool interruptible, const char *what)
{
    struct thread *self = &threads[run.thread];
    if (deadline <= run.now)
        return;
    if (deadline > NEVER / 2) /* A century; the clock would overflow soon after. */
        deadline = NEVER;
    TRACE("sleeps: %s%s", what, deadline == NEVER ? "" : ", with a deadline");
    fence(); /* as every context switch is */
    self->channel = channel;
    self->waits_for = what;
    self->deadline = deadline;
    are.runnable &= ~BIT(run.thread);
    are.asleep |= BIT(run.thread);
    are.timed |= (uint32_t)(deadline != NEVER) << run.thread;
    are.interruptible |= (uint32_t)interruptible << run.thread;
    switch_to(successor());
    fence();
}

int wake(const void *channel, int count)
{
    uint32_t sleepers = 0;
    for (uint32_t left = are.asleep; left; left &= left - 1)
        if (threads[LOWEST(left)].channel == channel)
            sleepers |= BIT(LOWEST(left));
    int woken_count = 0;
    for (; sleepers && woken_count < count; woken_count++) {
        unsigned woken = count == INT_MAX ? LOWEST(sleepers) : ask(ASK_WOKEN, sleepers);
        sleepers &= ~BIT(woken);
        rouse(woken);
    }
    return woken_count;
}

static void interrupt(unsigned answer)
{
    unsigned thread = answer % MOST_THREADS;
    unsigned how = answer - thread;
    TRACE("gives way to %u%s", thread,
          how == PREEMPT    ? ""
          : how == TIME_OUT ? ", which times out"
                            : ", which wakes spuriously");
    if (how == TIME_OUT)
        leap_to(threads[thread].deadline);
    rouse(thread);
    switch_to(thread);
}

void step(bool contended)
{
    uint32_t self = BIT(run.thread);
    if (++run.steps > MOST_STEPS)
        fail_stuck("livelock");
    if ((are.freezable & self) && ask_whether(contended || !run.racing ? ASK_FREEZE : ASK_FREEZE_IDLY)) {
        are.freezable &= ~self;
        sleep_on(&ice[run.thread], NEVER, false, "frozen");
    }
    uint32_t options = BIT(CARRY_ON) | (are.runnable & ~self) << PREEMPT | are.timed << TIME_OUT |
                       are.interruptible << WAKE_SPURIOUSLY;
    unsigned answer = ask(contended && run.racing ? ASK_INTERRUPT : ASK_INTERRUPT_IDLY, options);
    if (answer != CARRY_ON)
        interrupt(answer);
}

void system_call(const char *name)
{
    step(true);
    TRACE("%s", name);
    fence();
}

static _Noreturn void live(void)
{
    struct thread *self = &threads[run.thread];
    self->main(self->arg);
    if (run.thread == 0)
        join_detached();
    step(false);
    TRACE("%s", "ends");
    self->at_end = (struct knowledge){0};
    release_to(&self->at_end);
    if (run.thread == 0)
        _longjmp(home, 1);
    are.alive &= ~BIT(run.thread);
    are.runnable &= ~BIT(run.thread);
    are.freezable &= ~BIT(run.thread);
    wake(self, INT_MAX);
    run.thread = successor();
    _longjmp(*threads[run.thread].next, 1);
}

/* The bottom frame of a stack. Every thread that uses the stack starts by jumping here. */
static void be_born(void)
{
    if (!_setjmp(threads[run.thread].birth))
        _longjmp(home, 1);
    live();
}

static void prepare_stack(void)
{
    static alignas(max_align_t) char stacks[MOST_THREADS][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[run.thread], .ss_size = STACK_BYTES};
    makecontext(&context, be_born, 0);
    if (!_setjmp(home))
        setcontext(&context);
}

__attribute__((constructor)) static void prepare_stacks(void)
{
    for (run.thread = 0; run.thread < MOST_THREADS; run.thread++)
        prepare_stack();
}

unsigned thread_start(void *(*main)(void *), void *arg)
{
    unsigned number = LOWEST(~are.unjoined);
    CHECK(number < MOST_THREADS);
    TRACE("starts %u", number);
    if (are.alive)
        release_to(&observers[number].knows);
    struct thread *thread = &threads[number];
    thread->next = &thread->birth;
    thread->main = main;
    thread->arg = arg;
    thread->pointer = NULL;
    system_begin_thread(number);
    are.unjoined |= BIT(number);
    are.alive |= BIT(number);
    are.runnable |= BIT(number);
    return number;
}

static void *call(void *main)
{
    ((void (*)(void))main)();
    return NULL;
}

unsigned spawn(void (*main)(void))
{
    return thread_start(call, (void *)main);
}

unsigned spawn_freezable(void (*main)(void))
{
    unsigned thread = spawn(main);
    are.freezable |= BIT(thread);
    return thread;
}

void thaw(unsigned thread)
{
    are.freezable &= ~BIT(thread);
    wake(&ice[thread], INT_MAX);
}

void join(unsigned thread)
{
    if (are.alive & BIT(thread))
        sleep_on(&threads[thread], NEVER, false, "join");
    CHECK(are.unjoined & BIT(thread));
    are.unjoined &= ~BIT(thread);
    acquire_from(&threads[thread].at_end);
}

void thread_detach(unsigned thread)
{
    are.detached |= BIT(thread);
}

void join_detached(void)
{
    while (are.detached) {
        unsigned thread = LOWEST(are.detached);
        are.detached &= ~BIT(thread);
        join(thread);
    }
}

void await_rest(void)
{
    sleep_on(&rest, NEVER, false, "rest");
    acquire_from_all();
}

void **thread_pointer(void)
{
    return &threads[run.thread].pointer;
}

/* By default, both halves of the ring's cursors wrap within the first few jobs. */
static void set_ring_knobs(void)
{
    const uint64_t tickets = UINT64_C(1) << 37, counts = UINT64_C(1) << 26;
    ring_knobs.spare_slots = SPARE_SLOTS;
    ring_knobs.first_ticket = vary(2) ? 0 : tickets - 1 - vary(8);
    ring_knobs.first_count = counts - 1 - vary(8);
}

void run_once(const struct strategy *strategy)
{
    run = (struct run){run.scenario, run.machine, strategy, run.tracing, .now = NS_PER_S};
    are = (struct sets){0};
    ordering_begin_run();
    races_begin_run();
    set_ring_knobs();
    rp_tags_are_used = (word){0}; /* Each run is a new process. */
    spawn(run.scenario->run);
    if (!_setjmp(home))
        _longjmp(threads[0].birth, 1);
    if (are.unjoined != BIT(0))
        fail("thread %u was never joined", LOWEST(are.unjoined & ~BIT(0)));
    system_end_run();
    descriptors_end_run();
    heap_end_run();
}

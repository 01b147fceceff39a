/* What src/sys would ask of the kernel. */
#include "explorer/machine.h"
#include "sys/cpus.h"
#include "sys/fork.h"
#include "sys/futex.h"
#include "sys/local.h"
#include "sys/rcu.h"
#include "sys/seed.h"
#include "sys/stderr.h"
#include "sys/thread.h"

#include <ringpool/result.h>

#include <string.h>

enum {
    CLOCK_READ_NS = 20,
    TIME_SLICE_NS = 4000000,
    YIELD_LOOP_STEPS = 16 /* more than one turn of such a loop takes */
};

static struct yield {
    unsigned thread;
    uint64_t step;
} last_yield;

int64_t rp_sys_now(void)
{
    return run.now += CLOCK_READ_NS;
}

/* The slowest pause that the library can be told of, which makes its spins a few looks long. */
unsigned rp_sys_pauses_per_us(void)
{
    return 1;
}

void cpu_pause(void)
{
    run.now += NS_PER_US;
}

unsigned rp_sys_cpus_allowed(void)
{
    return run.machine == SPINNING ? MOST_THREADS : 1 + (run.machine != ONE_CPU && vary(4) == 1);
}

unsigned rp_sys_cpus_possible(const char *root)
{
    (void)root;
    return MOST_THREADS;
}

unsigned rp_sys_cpu_quota(const char *root)
{
    (void)root;
    return 0;
}

struct seed rp_sys_random_seed(void)
{
    return (struct seed){{vary(32), 1}};
}

void rp_sys_futex_wait(word *futex, uint64_t seen, int64_t deadline)
{
    system_call("futex wait");
    if (!heap_may_touch(futex, sizeof *futex))
        fail("futex wait on freed memory");
    if ((uint32_t)futex->bits == (uint32_t)seen)
        sleep_on(futex, deadline, true, "futex");
}

static unsigned wakes_by[MOST_THREADS];

unsigned wakes_made(void)
{
    return wakes_by[run.thread];
}

int rp_sys_futex_wake(word *futex, int count)
{
    system_call("futex wake");
    wakes_by[run.thread]++;
    return wake(futex, count);
}

bool rp_sys_membarrier_enable(void)
{
    return run.machine != FENCED;
}

bool rp_sys_membarrier(void)
{
    system_call("membarrier");
    if (run.machine & (FENCED | SANDBOXED))
        return false;
    fence_everywhere();
    return true;
}

int rp_sys_thread_start(pthread_t *thread, void *(*main)(void *), void *arg,
                        const struct thread_options *options)
{
    (void)options;
    *thread = (pthread_t)thread_start(main, arg);
    step(true);
    return RP_OK;
}

void rp_sys_traits_capture(struct thread_traits *traits)
{
    (void)traits;
}

bool rp_sys_traits_are_reachable(const struct thread_traits *traits)
{
    (void)traits;
    return vary(8) != 1;
}

int rp_sys_thread_id(void)
{
    return (int)run.thread + 1;
}

void rp_sys_thread_join(pthread_t thread)
{
    join((unsigned)thread);
}

void rp_sys_thread_detach(pthread_t thread)
{
    thread_detach((unsigned)thread);
}

void rp_sys_thread_name(const char *name, const char *role)
{
    TRACE("is %s-%s", name, role);
}

bool rp_sys_fork_mark(struct fork_mark *mark)
{
    static word generation;
    *mark = (struct fork_mark){&generation, 0};
    return true;
}

bool rp_sys_local_prepare(void)
{
    return true;
}

void *rp_sys_local_get(void)
{
    return *thread_pointer();
}

void rp_sys_local_set(void *pointer)
{
    *thread_pointer() = pointer;
}

uint64_t thread_key(void)
{
    return run.thread + 1;
}

/* A thread's index is its number, so an index passes to a new thread when the number does. */
static struct indexes {
    uint32_t claimed, refused;
    word used;
} indexes;

static struct hints {
    alignas(CACHE_LINE) char bytes[CACHE_LINE];
} hints[MOST_THREADS];

/* Without them a wait does not spin. */
void *rp_sys_local_hints(void)
{
    return run.machine == SPINNING && thread_index_peek() != THREAD_INDEXES ? &hints[run.thread] : NULL;
}

void system_begin_thread(unsigned thread)
{
    hints[thread] = (struct hints){0};
    indexes.claimed &= ~BIT(thread);
    indexes.refused &= ~BIT(thread);
    indexes.refused |= (uint32_t)(vary(16) == 1) << thread;
}

unsigned thread_index_peek(void)
{
    return indexes.claimed & BIT(run.thread) ? run.thread : THREAD_INDEXES;
}

unsigned rp_sys_thread_index(void)
{
    if (!((indexes.claimed | indexes.refused) & BIT(run.thread))) {
        for (uint64_t used; (used = load_relaxed(&indexes.used)) <= run.thread;)
            compare_swap(&indexes.used, used, run.thread + 1);
        fence();
        indexes.claimed |= BIT(run.thread);
    }
    return thread_index_peek();
}

unsigned rp_sys_thread_indexes_used(void)
{
    return (unsigned)load_acquire(&indexes.used);
}

/* It promises nothing, so it is only one more place to be preempted. One that follows another closely may
 * lose a time slice, and in the systematic search always does: that cuts short the loops of yields. */
void rp_sys_yield(void)
{
    bool repeats = last_yield.thread == run.thread && run.steps - last_yield.step < YIELD_LOOP_STEPS;
    step(true);
    TRACE("%s", "yield");
    if (repeats && vary(8) == 0)
        run.now += TIME_SLICE_NS;
    last_yield = (struct yield){run.thread, run.steps};
}

void rp_sys_nap(int64_t ns)
{
    system_call("nap");
    sleep_on(NULL, run.now + ns, false, "nap");
}

/* Grace periods end whenever no reader is left. */
static struct rcu {
    unsigned readers;
    uint64_t begun, ended;
} rcu;

bool rp_sys_rcu_is_usable(void)
{
    return vary(4) != 1;
}

void rp_sys_rcu_enter(void)
{
    rcu.readers++;
}

void rp_sys_rcu_leave(void *domain)
{
    (void)domain;
    if (--rcu.readers == 0)
        rcu.ended = rcu.begun;
}

struct grace_period rp_sys_rcu_begin_grace(void)
{
    system_call("grace period");
    fence_everywhere();
    return (struct grace_period){.number = ++rcu.begun};
}

bool rp_sys_rcu_grace_has_ended(struct grace_period period, void *domain)
{
    (void)domain;
    fence_everywhere();
    return rcu.readers == 0 || rcu.ended >= period.number;
}

static struct lines *caught_lines;

void catch_lines(struct lines *lines)
{
    caught_lines = lines;
}

void rp_sys_stderr_line(struct stderr_log *log, const char *line, size_t length)
{
    (void)log;
    if (!caught_lines || !memmem(line, length, caught_lines->part, strlen(caught_lines->part)))
        fail("the library printed %.*s", (int)length - 1, line);
    caught_lines->count++;
}

void rp_sys_stderr_flush(struct stderr_log *log)
{
    (void)log;
}

void system_end_run(void)
{
    caught_lines = NULL;
    last_yield = (struct yield){0};
    indexes = (struct indexes){0};
    rcu = (struct rcu){0};
}

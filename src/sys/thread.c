#include "sys/thread.h"

#include "sys/clock.h"
#include "sys/futex.h"
#include "sys/tsan.h"

#include <ringpool/result.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    THREAD_NAME_BYTES = 15 /* the kernel's limit */
};

static bool is_real_time(int policy)
{
    return policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE;
}

void rp_sys_traits_capture(struct thread_traits *traits)
{
    *traits = (struct thread_traits){.nice = getpriority(PRIO_PROCESS, 0)};
    sched_getaffinity(0, sizeof traits->affinity, traits->affinity);
    pthread_sigmask(SIG_BLOCK, NULL, &traits->signal_mask);
    /* These two calls are raw because musl's wrappers always fail, and glibc's pthread ones cache. */
    struct sched_param parameters = {0};
    syscall(SYS_sched_getparam, 0, &parameters);
    int policy = (int)syscall(SYS_sched_getscheduler, 0);
    traits->policy = policy < 0 ? SCHED_OTHER : policy & ~SCHED_RESET_ON_FORK;
    traits->priority = parameters.sched_priority;
    if (policy < 0 || !(policy & SCHED_RESET_ON_FORK))
        return;
    /* The thread has asked the kernel not to hand down its privileges. */
    if (is_real_time(traits->policy)) {
        traits->policy = SCHED_OTHER;
        traits->priority = traits->nice = 0;
    }
    traits->nice = MAX(traits->nice, 0);
}

bool rp_sys_traits_are_reachable(const struct thread_traits *traits)
{
    struct thread_traits own;
    rp_sys_traits_capture(&own);
    if (traits->nice < own.nice)
        return false;
    if (traits->policy == own.policy)
        return traits->priority <= own.priority;
    return own.policy != SCHED_IDLE && !is_real_time(traits->policy);
}

enum launch_state {
    LAUNCH_PENDING,
    LAUNCH_DONE,
    LAUNCH_CPU_REFUSED
};

/* This lives on the starting thread's stack, until the new thread changes the state. */
struct launch {
    void *(*main)(void *);
    void *arg;
    const struct thread_options *options;
    const struct thread_traits *inherited, *wanted;
    word state;
};

static bool affinity_differs(const struct launch *launch)
{
    return memcmp(launch->wanted->affinity, launch->inherited->affinity, sizeof launch->wanted->affinity) !=
           0;
}

static bool policy_differs(const struct launch *launch)
{
    return launch->wanted->policy != launch->inherited->policy ||
           launch->wanted->priority != launch->inherited->priority;
}

/* A profiler's timers send these to the thread that is using the CPU. If that blocks them, the sample goes to
 * some other thread. */
static const int profiling_signals[] = {SIGPROF, SIGVTALRM};

/* The mask of a thread that has these traits, and does not ask for their own mask. Faults stay unblocked:
 * blocking them would bypass the program's crash handler. */
static sigset_t usual_mask(const struct thread_traits *traits)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t mask;
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++)
        sigdelset(&mask, faults[i]);
    for (size_t i = 0; i < sizeof profiling_signals / sizeof profiling_signals[0]; i++)
        if (!sigismember(&traits->signal_mask, profiling_signals[i]))
            sigdelset(&mask, profiling_signals[i]);
    return mask;
}

static bool mask_differs(const struct launch *launch)
{
    for (size_t i = 0; i < sizeof profiling_signals / sizeof profiling_signals[0]; i++)
        if (sigismember(&launch->wanted->signal_mask, profiling_signals[i]) !=
            sigismember(&launch->inherited->signal_mask, profiling_signals[i]))
            return true;
    return launch->options->unblock_signals;
}

static bool is_all_inherited(const struct launch *launch)
{
    return launch->options->cpu == ANY_CPU && !mask_differs(launch) && !affinity_differs(launch) &&
           !policy_differs(launch) && launch->wanted->nice == launch->inherited->nice;
}

static bool pin_to(int cpu)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = {0};
    CPU_SET_S((size_t)cpu, sizeof cpus, cpus);
    return sched_setaffinity(0, sizeof cpus, cpus) == 0;
}

/* Returns false if the CPU is refused. Any other refusal leaves what was inherited. */
static bool take_on_traits(const struct launch *launch)
{
    const struct thread_traits *wanted = launch->wanted;
    if (launch->options->cpu != ANY_CPU) {
        if (!pin_to(launch->options->cpu))
            return false;
    } else if (affinity_differs(launch)) {
        sched_setaffinity(0, sizeof wanted->affinity, wanted->affinity);
    }
    /* RLIMIT_NICE may allow a part of the way down. */
    for (int nice = wanted->nice; nice != launch->inherited->nice; nice++)
        if (setpriority(PRIO_PROCESS, 0, nice) == 0 || nice > launch->inherited->nice)
            break;
    if (policy_differs(launch))
        pthread_setschedparam(pthread_self(), wanted->policy,
                              &(struct sched_param){.sched_priority = wanted->priority});
    sigset_t mask = launch->options->unblock_signals ? wanted->signal_mask : usual_mask(wanted);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return true;
}

static void *launch_main(void *shared)
{
    struct launch *launch = shared;
    void *(*main)(void *) = launch->main;
    void *arg = launch->arg;
    bool accepted = take_on_traits(launch);
    tsan_release(launch);
    /* This pairs with the acquire in await_launch(): this thread has finished reading the launch. */
    store_release(&launch->state, accepted ? LAUNCH_DONE : LAUNCH_CPU_REFUSED);
    rp_sys_futex_wake(&launch->state, 1);
    return accepted ? main(arg) : NULL;
}

static int await_launch(pthread_t thread, struct launch *launch)
{
    uint64_t state;
    while ((state = load_acquire(&launch->state)) == LAUNCH_PENDING)
        rp_sys_futex_wait(&launch->state, LAUNCH_PENDING, NEVER);
    tsan_acquire(launch);
    if (state == LAUNCH_DONE)
        return RP_OK;
    rp_sys_thread_join(thread);
    return RP_EINVAL;
}

/* A new thread inherits its creator's mask, so there is no moment at which it could take a signal that either
 * of them should not. */
static int create_with_signals_blocked(pthread_t *thread, const pthread_attr_t *attributes,
                                       void *(*main)(void *), void *arg, const struct launch *launch)
{
    sigset_t theirs = usual_mask(launch->wanted), ours = usual_mask(launch->inherited), blocked;
    sigorset(&blocked, &theirs, &ours);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    int error = pthread_create(thread, attributes, main, arg);
    pthread_sigmask(SIG_SETMASK, &launch->inherited->signal_mask, NULL);
    return error;
}

static int create(pthread_t *thread, void *(*main)(void *), void *arg, const struct launch *launch)
{
    size_t stack_size = launch->options->stack_size;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = stack_size ? pthread_attr_setstacksize(&attributes, stack_size) : 0;
    if (!error)
        error = create_with_signals_blocked(thread, &attributes, main, arg, launch);
    pthread_attr_destroy(&attributes);
    if (error)
        return error == EINVAL ? RP_EINVAL : RP_ENOMEM;
    return RP_OK;
}

int rp_sys_thread_start(pthread_t *thread, void *(*main)(void *), void *arg,
                        const struct thread_options *options)
{
    struct thread_traits own;
    rp_sys_traits_capture(&own);
    struct launch launch = {
        main, arg, options, &own, options->traits ? options->traits : &own, {LAUNCH_PENDING}};
    if (is_all_inherited(&launch))
        return create(thread, main, arg, &launch);
    int result = create(thread, launch_main, &launch, &launch);
    return result == RP_OK ? await_launch(*thread, &launch) : result;
}

void rp_sys_thread_join(pthread_t thread)
{
    pthread_join(thread, NULL);
}

void rp_sys_thread_detach(pthread_t thread)
{
    pthread_detach(thread);
}

void rp_sys_thread_name(const char *name, const char *role)
{
    size_t kept = strnlen(name, THREAD_NAME_BYTES - 1 - strlen(role));
    while (kept > 0 && (name[kept] & 0xC0) == 0x80) /* inside a UTF-8 character */
        kept--;
    char text[THREAD_NAME_BYTES + 1];
    snprintf(text, sizeof text, "%.*s-%s", (int)kept, name, role);
    prctl(PR_SET_NAME, text);
}

int rp_sys_thread_id(void)
{
    /* The kernel's interface makes a thread's CPU clock from its id, which libc has at hand. */
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> 3);
}

void rp_sys_yield(void)
{
    sched_yield();
}

void rp_sys_nap(int64_t ns)
{
    /* Not nanosleep, which is a cancellation point. */
    word unwatched = {0};
    rp_sys_futex_wait(&unwatched, 0, rp_sys_now() + ns);
}

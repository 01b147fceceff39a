#include "sys/thread.h"

#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/futex.h"

#include <ringpool/result.h>

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    THREAD_NAME_BYTES = 15 /* the kernel's limit */
};

static int configure(pthread_attr_t *attributes, size_t stack_size, int cpu)
{
    int error = stack_size ? pthread_attr_setstacksize(attributes, stack_size) : 0;
    if (error || cpu == ANY_CPU)
        return error;
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = {0};
    CPU_SET_S((size_t)cpu, sizeof cpus, cpus);
    return pthread_attr_setaffinity_np(attributes, sizeof cpus, cpus);
}

/* A new thread inherits its creator's mask, so there is no moment at which it could take a signal. Faults
 * stay unblocked: blocking them would bypass the program's crash handler. */
static int create_with_signals_blocked(pthread_t *thread, const pthread_attr_t *attributes,
                                       void *(*main)(void *), void *arg)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(thread, attributes, main, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int rp_sys_thread_start(pthread_t *thread, void *(*main)(void *), void *arg, size_t stack_size, int cpu)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = configure(&attributes, stack_size, cpu);
    if (!error)
        error = create_with_signals_blocked(thread, &attributes, main, arg);
    pthread_attr_destroy(&attributes);
    if (error)
        return error == EINVAL ? RP_EINVAL : RP_ENOMEM;
    return RP_OK;
}

void rp_sys_thread_join(pthread_t thread)
{
    pthread_join(thread, NULL);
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

void **rp_sys_thread_local(void)
{
    /* With any other model, a thread's first access from a dlopened object would allocate. */
    static _Thread_local void *pointer __attribute__((tls_model("initial-exec")));
    return &pointer;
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

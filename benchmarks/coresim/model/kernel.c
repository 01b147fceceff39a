/* Clocks, processors, futexes and pages. `as` sends rewritten code's calls of NAME to sim_NAME. */
#include "model.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND INT64_C(1000000000)
#define BOOT_NS NS_PER_SECOND /* what every clock shows at the start, since zero often means "no time" */

static int reported_cores;

__attribute__((constructor)) static void configure(void)
{
    reported_cores = setting("SIM_CORES", MOST_CORES, DEFAULT_CORES);
}

static void enter_kernel(int64_t time)
{
    counts.system_calls++;
    sim_fence();
    spend(time);
}

/* Time */

/* The model's time for a clock reading or, unless `absolute`, for a length from now. */
static int64_t time_of(const struct timespec *time, bool absolute)
{
    if (!time)
        return NEVER;
    __int128 length = ((__int128)time->tv_sec * NS_PER_SECOND + time->tv_nsec) * NS;
    return (int64_t)MIN(absolute ? length - BOOT_NS * NS : length + self->now, NEVER / 2);
}

int sim_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    spend(CLOCK);
    int64_t ns = BOOT_NS + self->now / NS;
    *time = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    return 0;
}

int sim_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    (void)clock, (void)left;
    enter_kernel(SYSCALL);
    block(NULL, time_of(time, flags & TIMER_ABSTIME));
    return 0;
}

int sim_nanosleep(const struct timespec *length, struct timespec *left)
{
    return sim_clock_nanosleep(CLOCK_MONOTONIC, 0, length, left);
}

/* Processors */

int sim_sched_yield(void)
{
    counts.system_calls++;
    spend(SYSCALL);
    return 0;
}

int sim_sched_getcpu(void)
{
    return own_index() % reported_cores;
}

int sim_sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *set)
{
    (void)thread;
    CPU_ZERO_S(bytes, set);
    for (int cpu = 0; cpu < reported_cores; cpu++)
        CPU_SET_S(cpu, bytes, set);
    return 0;
}

long sim_sysconf(int name)
{
    return name == _SC_NPROCESSORS_CONF || name == _SC_NPROCESSORS_ONLN ? reported_cores : sysconf(name);
}

/* The simulated machine has no files, so that the real machine's CPU quota does not show through. */
FILE *sim_fopen(const char *path, const char *mode)
{
    (void)path, (void)mode;
    errno = ENOENT;
    return NULL;
}

/* Pages */

void *sim_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    enter_kernel(SYSCALL);
    return mmap(address, bytes, protection, flags, fd, offset);
}

int sim_munmap(void *address, size_t bytes)
{
    enter_kernel(SYSCALL);
    return munmap(address, bytes);
}

int sim_madvise(void *address, size_t bytes, int advice)
{
    enter_kernel(SYSCALL);
    return madvise(address, bytes, advice);
}

/* Futexes and barriers */

int futex_wait(const uint32_t *word, uint32_t value, int64_t until)
{
    enter_kernel(SYSCALL);
    sim_load(word);
    if (*word != value)
        return EAGAIN;
    return block(word, until) ? 0 : ETIMEDOUT;
}

int futex_wake(const uint32_t *word, int most)
{
    enter_kernel(SYSCALL);
    return wake(word, most);
}

static long futex(const uint32_t *word, int operation, uint32_t value, const struct timespec *time,
                  uint32_t bitset)
{
    bool absolute = operation == FUTEX_WAIT_BITSET && bitset == FUTEX_BITSET_MATCH_ANY;
    if (operation == FUTEX_WAKE)
        return futex_wake(word, (int)value);
    if (operation != FUTEX_WAIT && !absolute)
        die("this futex operation is not modelled");
    int error = futex_wait(word, value, time_of(time, absolute));
    if (error)
        errno = error;
    return error ? -1 : 0;
}

/* Every core sees every store at once, so a barrier has only its cost. */
static long membarrier(int command)
{
    enter_kernel(MEMBARRIER);
    if (command == MEMBARRIER_CMD_QUERY)
        return MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
    return 0;
}

long sim_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_futex)
        return futex((uint32_t *)a, (int)b & FUTEX_CMD_MASK, (uint32_t)c, (struct timespec *)d, (uint32_t)f);
    if (number == SYS_membarrier)
        return membarrier((int)a);
    enter_kernel(SYSCALL);
    return syscall(number, a, b, c, d, e, f);
}

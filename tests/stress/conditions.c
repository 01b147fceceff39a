#include "conditions.h"

#include "harness.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LIGHT_SLEEP_NS (200 * NS_PER_US) /* each jump of the clock that a test waits for costs this much */

/* Where every field of up to this many bits wraps. A cursor keeps fewer bits of its ticket. */
#define TICKET_WRAP (UINT64_C(1) << 48)

enum membarrier {
    ALLOWED,
    REFUSED,
    REVOKED
};

enum wrap {
    NO_WRAP,
    WRAP_TICKET,
    WRAP_COUNT,
    WRAP_32_BITS,
    EVERY_WRAP
};

static int membarrier, wrap;
static atomic_uint_fast64_t made, refused, rings_made;
static atomic_int_fast64_t clock_ahead;
static atomic_bool light_sleep;

static bool choose(int *choice, const char *name, const char *const *names)
{
    for (*choice = 0; names[*choice]; ++*choice)
        if (strcmp(name, names[*choice]) == 0)
            return true;
    return false;
}

bool choose_membarrier(const char *name)
{
    return choose(&membarrier, name, (const char *[]){"allowed", "refused", "revoked", NULL});
}

bool choose_wrap(const char *name)
{
    return choose(&wrap, name, (const char *[]){"none", "ticket", "count", "32-bit", "all", NULL});
}

uint64_t membarriers_made(void)
{
    return made;
}

uint64_t membarriers_refused(void)
{
    return refused;
}

void set_clock_ahead(int64_t ns)
{
    clock_ahead = ns;
}

void set_light_sleep(bool on)
{
    light_sleep = on;
}

/* Steps left before the wrap. It differs from ring to ring, and is small so that short runs cross it too. */
static uint64_t margin(void)
{
    uint64_t ring = PEEK(rings_made);
    return 1 + ring * 7 % (ring % 4 ? 16 : 4096);
}

/* "all" takes each wrap in turn, and then the cursor's two at once. */
static bool starts_below(enum wrap point)
{
    if (wrap != EVERY_WRAP)
        return wrap == (int)point;
    uint64_t turn = PEEK(rings_made) / 3 % 4;
    return turn == point || (turn == NO_WRAP && point != WRAP_32_BITS);
}

uint64_t first_ticket(uint64_t slots)
{
    ADD(rings_made, 1);
    if (starts_below(WRAP_32_BITS))
        return (UINT64_C(1) << 32) - margin();
    return starts_below(WRAP_TICKET) ? TICKET_WRAP - margin() : slots;
}

uint64_t first_count(void)
{
    return starts_below(WRAP_COUNT) ? 0 - margin() : 0;
}

static struct timespec shifted(const struct timespec *time, int64_t ns)
{
    ns += time->tv_sec * NS_PER_S + time->tv_nsec;
    return ns > 0 ? (struct timespec){ns / NS_PER_S, ns % NS_PER_S} : (struct timespec){0, 1};
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    int result = __real_clock_gettime(clock, time);
    if (PEEK(clock_ahead))
        *time = shifted(time, PEEK(clock_ahead));
    return result;
}

__typeof__(syscall) __real_syscall;

static long wait_until(void *futex, int value, const struct timespec *until, int bits)
{
    struct timespec real = shifted(until, -PEEK(clock_ahead)), soon;
    __real_clock_gettime(CLOCK_MONOTONIC, &soon);
    bool early = PEEK(light_sleep) && real.tv_sec > soon.tv_sec + 1;
    soon = shifted(&soon, LIGHT_SLEEP_NS);
    long result =
        __real_syscall(SYS_futex, futex, FUTEX_WAIT_BITSET_PRIVATE, value, early ? &soon : &real, NULL, bits);
    return early ? 0 : result;
}

static bool refuses_membarrier(int command)
{
    bool fence = command == MEMBARRIER_CMD_PRIVATE_EXPEDITED;
    bool refusal = membarrier == REFUSED || (membarrier == REVOKED && fence);
    ADD(refused, refusal);
    ADD(made, fence && !refusal);
    return refusal;
}

/* Like syscall() itself, it reads six arguments however many were passed. */
__attribute__((no_sanitize_address)) __typeof__(syscall) __wrap_syscall;
long __wrap_syscall(long number, ...)
{
    long arg[6];
    va_list args;
    va_start(args, number);
    for (size_t i = 0; i < COUNT_OF(arg); i++)
        arg[i] = va_arg(args, long);
    va_end(args);
    if (number == SYS_membarrier && refuses_membarrier((int)arg[0])) {
        errno = EPERM;
        return -1;
    }
    if (number == SYS_futex && (int)arg[1] == FUTEX_WAIT_BITSET_PRIVATE && arg[3])
        return wait_until((void *)arg[0], (int)arg[2], (void *)arg[3], (int)arg[5]);
    return __real_syscall(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

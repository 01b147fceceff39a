#include "watchdog.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Long enough to hand the CPU to the thread that is awaited, short enough to add nothing to a test's time. */
#define POLL_INTERVAL_NS 50000

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vdprintf(STDERR_FILENO, format, args);
    va_end(args);
    dprintf(STDERR_FILENO, "\n");
    abort();
}

static void bark(int number)
{
    static const char line[] = "watchdog: the test hangs\n";
    (void)number;
    (void)!write(STDERR_FILENO, line, sizeof line - 1);
    abort();
}

void watchdog_arm(unsigned seconds)
{
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = bark}, NULL) == 0);
    alarm(seconds);
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void sleep_until_ns(int64_t when)
{
    struct timespec until = {.tv_sec = when / NS_PER_S, .tv_nsec = when % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

void watchdog_pause(int64_t since, const char *file, int line, const char *condition)
{
    int64_t now = now_ns();
    if (now - since > PATIENCE_MS * NS_PER_MS)
        die("%s:%d: watchdog: never came true: %s", file, line, condition);
    sleep_until_ns(now + POLL_INTERVAL_NS);
}

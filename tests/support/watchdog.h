/* Turns a hang into a failure. It works on any thread, in a forked child and without Criterion. */
#ifndef TESTS_SUPPORT_WATCHDOG_H
#define TESTS_SUPPORT_WATCHDOG_H

#include <stdint.h>

/* How long one wait may take: far more than a loaded machine needs, so that only a hang reaches it. */
enum {
    PATIENCE_MS = 30000
};

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Prints a line on stderr and aborts. */
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

/* Dies unless the condition holds. Unlike assert, it is never compiled out. */
#define REQUIRE(...) ((__VA_ARGS__) ? (void)0 : die("%s:%d: failed: %s", __FILE__, __LINE__, #__VA_ARGS__))

/* Aborts the process this many seconds from now, by SIGALRM. A forked child needs its own. */
void watchdog_arm(unsigned seconds);

/* CLOCK_MONOTONIC. */
int64_t now_ns(void);

/* Returns no earlier than this time. It lets a deadline pass; use a gate to order events. */
void sleep_until_ns(int64_t when);

/* Polls a condition that no gate can announce, and dies after PATIENCE_MS. */
#define AWAIT(...)                                   \
    for (int64_t since_ = now_ns(); !(__VA_ARGS__);) \
    watchdog_pause(since_, __FILE__, __LINE__, #__VA_ARGS__)

/* One step of AWAIT. */
void watchdog_pause(int64_t since, const char *file, int line, const char *condition);

#endif

/* Time inside the library: nanoseconds on CLOCK_MONOTONIC, with NEVER for no deadline. */
#ifndef RP_SYS_CLOCK_H
#define RP_SYS_CLOCK_H

#include <ringpool/deadline.h>

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX
#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Always above 1. */
int64_t rp_sys_now(void);

static inline int64_t time_of(rp_deadline deadline)
{
    return deadline.ns == 0 ? NEVER : deadline.ns;
}

static inline bool is_no_wait(int64_t time)
{
    return time == RP_NO_WAIT.ns;
}

/* Reads the clock only if it has to. */
static inline bool has_passed(int64_t time)
{
    return time != NEVER && (time <= 1 || time <= rp_sys_now());
}

/* The same by `now`, which the caller has read, unless that is 0. */
static inline bool has_passed_at(int64_t time, int64_t now)
{
    return now ? time <= now : has_passed(time);
}

/* Saturates. Neither argument is negative. */
static inline int64_t time_after(int64_t time, int64_t ns)
{
    return ns > NEVER - time ? NEVER : time + ns;
}

/* A time before the clock's start becomes its first nanosecond: the kernel refuses or ignores the others. */
static inline struct timespec timespec_of(int64_t time)
{
    if (time < 1)
        time = 1;
    return (struct timespec){.tv_sec = time / NS_PER_S, .tv_nsec = time % NS_PER_S};
}

#endif

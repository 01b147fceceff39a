/*
 * What the studies share. A study's program runs the cases that are linked into it, or those named on its
 * command line. Each prints figures, and fails the run if its work was not done right. None judges a time.
 */
#ifndef STUDY_H
#define STUDY_H

#include "harness.h"

#include <stdbool.h>

#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* CASE(name) { ... } defines a case. They run in the order in which they are linked. */
#define CASE(name)                                            \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        add_case(#name, name);                                \
    }                                                         \
    static void name(void)

void add_case(const char *name, void (*run)(void));

/* Sets the first column of the figures that follow. */
__attribute__((format(printf, 1, 2))) void title(const char *format, ...);
void report(const char *metric, double value, const char *unit);
void report_ms(const char *metric, int64_t ns);

/* Reports the median and the 99th percentile of the samples, which it sorts. */
void report_percentiles(const char *metric, int64_t *samples_ns, size_t count);

/* Fails the run unless the condition holds. */
void require(bool condition, const char *what);

struct stopwatch {
    int64_t wall_ns, cpu_ns; /* the processor time is the whole process's */
};

struct stopwatch start_stopwatch(void);
struct stopwatch read_stopwatch(struct stopwatch start);

/* Reports the processor time as a percentage of one CPU. */
void report_cpu(struct stopwatch took);

unsigned usable_cpus(void);
void sleep_ns(int64_t ns);
void spin_ns(int64_t ns);

/* Polls until the counter has reached the count, and fails the run if it passes it or stops short. */
void await_count(const _Atomic int64_t *counter, int64_t count);

void raise_to(_Atomic int64_t *most, int64_t value);

/* A set of threads that all run one function. */
struct team {
    pthread_t *threads;
    unsigned count;
};

struct team start_team(unsigned count, void *(*fn)(void *), void *arg);
void join_team(struct team team);

#endif

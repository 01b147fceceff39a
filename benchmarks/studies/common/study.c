/* Figures, clocks and threads for the studies. */
#include "study.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define POLL_NS (250 * US)               /* too seldom to take time from the workers */
#define PATIENCE_NS (10 * NS_PER_SECOND) /* with no progress for this long, work has been lost */

static char current_title[200];

void title(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_title, sizeof current_title, format, arguments);
    va_end(arguments);
}

void report(const char *metric, double value, const char *unit)
{
    printf("%s\t%s\t%.6g\t%s\n", current_title, metric, value, unit);
    require(fflush(stdout) == 0, "the figures can be written");
}

void report_ms(const char *metric, int64_t ns)
{
    report(metric, (double)ns / MS, "ms");
}

static int ascending(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

void report_percentiles(const char *metric, int64_t *samples_ns, size_t count)
{
    require(count > 0, "there are samples");
    qsort(samples_ns, count, sizeof *samples_ns, ascending);
    static const size_t percents[] = {50, 99};
    for (size_t i = 0; i < sizeof percents / sizeof *percents; i++) {
        char name[100];
        snprintf(name, sizeof name, "%s p%zu", metric, percents[i]);
        size_t rank = (count * percents[i] + 99) / 100;
        report(name, (double)samples_ns[rank - 1] / US, "µs");
    }
}

void require(bool condition, const char *what)
{
    if (!condition)
        bench_fail("%s: failed the check that %s", current_title, what);
}

struct stopwatch start_stopwatch(void)
{
    return (struct stopwatch){now_ns(), clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
}

struct stopwatch read_stopwatch(struct stopwatch start)
{
    struct stopwatch now = start_stopwatch();
    return (struct stopwatch){now.wall_ns - start.wall_ns, now.cpu_ns - start.cpu_ns};
}

void report_cpu(struct stopwatch took)
{
    report("CPU", 100.0 * (double)took.cpu_ns / (double)took.wall_ns, "%");
}

unsigned usable_cpus(void)
{
    cpu_set_t cpus;
    require(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "the affinity mask can be read");
    return (unsigned)CPU_COUNT(&cpus);
}

void sleep_ns(int64_t ns)
{
    sleep_until(now_ns() + ns);
}

void spin_ns(int64_t ns)
{
    for (int64_t end = now_ns() + ns; now_ns() < end;)
        continue;
}

void await_count(const _Atomic int64_t *counter, int64_t count)
{
    int64_t seen = -1, give_up = 0;
    for (int64_t value; (value = *counter) < count; seen = value) {
        if (value != seen)
            give_up = now_ns() + PATIENCE_NS;
        require(now_ns() < give_up, "every job runs");
        sleep_ns(POLL_NS);
    }
    require(*counter == count, "no job runs twice");
}

void raise_to(_Atomic int64_t *most, int64_t value)
{
    for (int64_t seen = *most; seen < value && !atomic_compare_exchange_weak(most, &seen, value);)
        continue;
}

struct team start_team(unsigned count, void *(*fn)(void *), void *arg)
{
    struct team team = {bench_allocate(count, sizeof *team.threads), count};
    for (unsigned i = 0; i < count; i++)
        team.threads[i] = start_thread(fn, arg);
    return team;
}

void join_team(struct team team)
{
    for (unsigned i = 0; i < team.count; i++)
        pthread_join(team.threads[i], NULL);
    free(team.threads);
}

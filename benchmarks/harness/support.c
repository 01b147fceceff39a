/* Options, clocks, threads and failure. */
#include "harness.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_SKIPPED = 77 /* as in Automake's tests */
};

static pthread_t *workers;
static unsigned worker_count;

__attribute__((noreturn, format(printf, 2, 0))) static void leave(int status, const char *format,
                                                                  va_list arguments)
{
    vdprintf(STDERR_FILENO, format, arguments);
    dprintf(STDERR_FILENO, "\n");
    _exit(status); /* a pool's exit handlers may wait for the very job that is missing */
}

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_FAILURE, format, arguments);
}

void bench_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    leave(EXIT_SKIPPED, format, arguments);
}

void *bench_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        bench_fail("out of memory");
    return memory;
}

pthread_t start_thread(void *(*fn)(void *), void *arg)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, fn, arg);
    if (error)
        bench_fail("cannot start a thread: %s", strerror(error));
    return thread;
}

void bench_start_workers(unsigned count, void *(*loop)(void *unused))
{
    workers = bench_allocate(count, sizeof *workers);
    for (worker_count = 0; worker_count < count; worker_count++)
        workers[worker_count] = start_thread(loop, NULL);
}

void bench_join_workers(void)
{
    for (unsigned i = 0; i < worker_count; i++)
        pthread_join(workers[i], NULL);
    free(workers);
}

int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

void sleep_until(int64_t monotonic_ns)
{
    struct timespec until = {monotonic_ns / NS_PER_SECOND, monotonic_ns % NS_PER_SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

static int64_t parse_number(const char *option, const char *text, int64_t least)
{
    const int64_t most = (INT64_C(1) << JOB_NUMBER_BITS) - 1;
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        bench_fail("--%s takes a whole number from %lld to %lld", option, (long long)least, (long long)most);
    return value;
}

struct run parse_run(int argc, char **argv)
{
    struct run run = {.workload = "throughput",
                      .variant = "",
                      .submitters = 1,
                      .workers = 1,
                      .capacity = 1024,
                      .jobs = 100000,
                      .duration_ns = NS_PER_SECOND,
                      .interval_ns = NS_PER_SECOND / 1000,
                      .patience_ns = 10 * NS_PER_SECOND,
                      .lead_ns = 2000};
    const struct {
        const char *name;
        const char **text;
        int64_t *number, least;
    } fields[] = {
        {"workload", &run.workload, NULL, 0},       {"variant", &run.variant, NULL, 0},
        {"submitters", NULL, &run.submitters, 1},   {"workers", NULL, &run.workers, 1},
        {"capacity", NULL, &run.capacity, 1},       {"steps", NULL, &run.steps, 0},
        {"blocks", NULL, &run.blocks, 0},           {"jobs", NULL, &run.jobs, 1},
        {"duration-ns", NULL, &run.duration_ns, 1}, {"interval-ns", NULL, &run.interval_ns, 1},
        {"patience-ns", NULL, &run.patience_ns, 1}, {"lead-ns", NULL, &run.lead_ns, 1},
    };
    enum {
        FIELDS = sizeof fields / sizeof fields[0]
    };
    struct option options[FIELDS + 1] = {{0}};
    for (int i = 0; i < FIELDS; i++)
        options[i] = (struct option){fields[i].name, required_argument, NULL, i};

    for (int i; (i = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (i >= FIELDS)
            bench_fail("this program is one run of ringpool-bench; see docs/benchmarking.md");
        if (fields[i].text)
            *fields[i].text = optarg;
        else
            *fields[i].number = parse_number(fields[i].name, optarg, fields[i].least);
    }
    if (optind < argc)
        bench_fail("unexpected argument: %s", argv[optind]);
    return run;
}

int64_t anonymous_bytes(void)
{
    static const char path[] = "/proc/self/smaps_rollup", label[] = "Anonymous:";
    FILE *file = fopen(path, "re");
    if (!file)
        bench_fail("cannot read %s", path);
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0) {
            fclose(file);
            return strtoll(line + strlen(label), NULL, 10) * 1024;
        }
    }
    bench_fail("%s has no line for anonymous memory", path);
}

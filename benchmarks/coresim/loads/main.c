/* The command line of the load program, which README.md describes. */
#include "load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_CAPACITY = 4096, /* room for a batch from each of the most submitters */
    MOST_CAPACITY = 1 << 20,
    MOST_NS = 100000, /* with longer jobs, too few end in a run for its rate to mean much */
};

struct load load;

static const struct contender contenders[] = {
    {"ringpool", ringpool_start, ringpool_submit},
    {"ringpool-unordered", ringpool_start, ringpool_submit},
    {"mutex", mutex_start, mutex_submit},
    {"ck_ring", ck_ring_start, ck_ring_submit},
};

static const char *const kind_names[KINDS] = {
    [PLAIN] = "plain",
    [CHAIN] = "chain",
    [BATCH] = "batch",
    [DONE] = "done",
    [GROUP] = "group",
    [TOKEN] = "token",
    [NAMED] = "named",
    [ARG] = "arg",
    [KEYED] = "keyed",
    [FIB] = "fib",
    [LOOP] = "loop",
    [LONG_LOOP] = "long-loop",
    [BUSY_KEYS] = "16-keys",
    [MIXED] = "mixed",
    [UNEVEN_LOOP] = "uneven-loop",
    [GRAIN_LOOP] = "grain-loop",
};

static const struct contender *parse_contender(const char *name)
{
    for (size_t i = 0; i < sizeof contenders / sizeof *contenders; i++)
        if (strcmp(name, contenders[i].name) == 0)
            return &contenders[i];
    bench_fail("CONTENDER is ringpool, ringpool-unordered, mutex or ck_ring");
}

static enum kind parse_kind(const char *name)
{
    for (enum kind kind = 0; kind < KINDS; kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    bench_fail(
        "KIND is plain, chain, batch, done, group, token, named, arg, keyed, 16-keys, mixed, fib, loop, "
        "long-loop, uneven-loop or grain-loop");
}

static int parse_number(const char *name, const char *text, int least, int most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        bench_fail("%s is a whole number from %d to %d", name, least, most);
    return (int)value;
}

static void parse_load(int count, char **words)
{
    if (count < 6 || count > 8)
        bench_fail("Usage: load CONTENDER KIND SUBMITTERS WORKERS JOB_NS [GAP_NS [CAPACITY]]");
    load.contender = parse_contender(words[1]);
    load.kind = parse_kind(words[2]);
    if (load.kind > CHAIN && load.contender->start != ringpool_start)
        bench_fail("%s runs only the kinds plain and chain", load.contender->name);

    bool splits = load.kind >= FIB, has_submitters = !splits && load.kind != CHAIN;
    int submitters = parse_number("SUBMITTERS", words[3], has_submitters, MOST_THREADS - 1);
    load.submitters = has_submitters ? submitters : 0;
    load.workers = parse_number("WORKERS", words[4], 1, MOST_THREADS - load.submitters);
    load.job_ns = parse_number("JOB_NS", words[5], splits, MOST_NS);
    load.gap_ns = count > 6 ? parse_number("GAP_NS", words[6], 0, MOST_NS) : 0;
    load.capacity = count > 7 ? parse_number("CAPACITY", words[7], 1, MOST_CAPACITY) : DEFAULT_CAPACITY;
}

void print_counts(double total, const char *each)
{
    struct sim_counts counts = sim_read_counts();
    if (counts.system_calls || counts.transfers) /* the real machine counts nothing */
        printf(", simulated; %.1f transfers and %.3f system calls a %s", (double)counts.transfers / total,
               (double)counts.system_calls / total, each);
    putchar('\n');
}

int main(int count, char **words)
{
    parse_load(count, words);
    load.contender->start((unsigned)load.workers, (size_t)load.capacity, load.contender->name);
    if (load.kind >= FIB)
        measure_splits();
    else
        measure_jobs();
    sim_print_profile();
    _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE); /* the other threads are still at work */
}

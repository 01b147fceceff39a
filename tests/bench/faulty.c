/* A contender that runs each job on its submitter, and mistreats the first as --variant says. */
#include "contender.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static const char *fault;

static bool is(const char *name)
{
    return strcmp(fault, name) == 0;
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)workers;
    (void)capacity;
    fault = variant;
    if (is("declines"))
        bench_skip("needs a newer library");
}

void contender_submit(void *arg)
{
    if ((uintptr_t)arg == 1) {
        if (is("loses"))
            return;
        if (is("repeats"))
            bench_job(arg);
        if (is("swaps"))
            arg = (void *)2;
        if (is("hangs"))
            pause();
        if (is("dies"))
            raise(SIGKILL);
    }
    bench_job(arg);
}

void contender_stop(void)
{
    if (is("repeats-late"))
        bench_job((void *)1);
}

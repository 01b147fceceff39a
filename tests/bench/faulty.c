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

/* The first mixed job, whose callback the faults "forgets-done" and "ends-late" hold back. */
static struct bench_request first;

void contender_submit_mixed(unsigned function, const struct bench_request *request, unsigned group)
{
    (void)group;
    struct bench_request copy = *request;
    bool is_first = (uintptr_t)copy.arg == 1;
    if (is_first && is("loses"))
        return;
    if (is_first && is("damages"))
        copy.question++;
    if (is_first && is("miscalls"))
        function = (function + 1) % BENCH_FUNCTIONS;
    bench_functions[function](&copy);
    if (is_first && is("repeats-done"))
        bench_done(&copy);
    if (is_first && (is("forgets-done") || is("ends-late")))
        first = copy;
    else
        bench_done(is_first && is("copies-twice") ? request : &copy);
}

void contender_wait_group(unsigned group)
{
    (void)group;
}

void contender_stop(void)
{
    if (is("ends-late"))
        bench_done(&first);
    if (is("repeats-late"))
        bench_job((void *)1);
}

#include "threads.h"

#include "watchdog.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Longer than the nap that a blocked submitter takes before it sleeps for good. */
#define ASLEEP_NS (2 * NS_PER_MS)

enum {
    STATUS_BYTES = 8192, /* a status file is about 1.5 KB, and more with many CPUs or groups */
    MAX_RACERS = 128
};

static void *call_main(void *arg)
{
    struct call *call = arg;
    call->id = gettid();
    gate_open(&call->began);
    call->result = call->fn(call->arg);
    gate_open(&call->returned);
    return NULL;
}

struct call *call_start(int (*fn)(void *arg), void *arg)
{
    struct call *call = calloc(1, sizeof *call);
    REQUIRE(call);
    call->fn = fn;
    call->arg = arg;
    REQUIRE(pthread_create(&call->thread, NULL, call_main, call) == 0);
    return call;
}

struct call *call_start_blocked(int (*fn)(void *arg), void *arg)
{
    struct call *call = call_start(fn, arg);
    gate_wait(&call->began);
    AWAIT(gate_is_open(&call->returned) || thread_stays_asleep(call->id));
    if (gate_is_open(&call->returned))
        die("a call that should block returned %d", call->result);
    return call;
}

int call_join(struct call *call)
{
    gate_wait(&call->returned);
    REQUIRE(pthread_join(call->thread, NULL) == 0);
    int result = call->result;
    free(call);
    return result;
}

struct start_line {
    void (*fn)(unsigned index);
    unsigned count;
    struct tally arrived;
};

static int racer_main(void *arg)
{
    struct start_line *line = arg;
    unsigned index = tally_add(&line->arrived) - 1;
    tally_await(&line->arrived, line->count);
    line->fn(index);
    return 0;
}

void race(unsigned count, void (*fn)(unsigned index))
{
    struct start_line line = {.fn = fn, .count = count};
    struct call *racers[MAX_RACERS];
    REQUIRE(count <= MAX_RACERS);
    for (unsigned i = 0; i < count; i++)
        racers[i] = call_start(racer_main, &line);
    for (unsigned i = 0; i < count; i++)
        call_join(racers[i]);
}

/* False if the thread has gone. */
static bool read_thread_file(pid_t id, const char *name, char text[STATUS_BYTES])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, STATUS_BYTES - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

size_t threads_named(const char *prefix, pid_t *ids, size_t max)
{
    DIR *folder = opendir("/proc/self/task");
    REQUIRE(folder);
    size_t count = 0;
    for (struct dirent *entry; count < max && (entry = readdir(folder));) {
        char name[STATUS_BYTES];
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0 && read_thread_file(id, "comm", name) && strncmp(name, prefix, strlen(prefix)) == 0)
            ids[count++] = id;
    }
    closedir(folder);
    return count;
}

static unsigned long long number_in(const char *status, const char *field, int base)
{
    char label[64];
    int length = snprintf(label, sizeof label, "\n%s:", field);
    const char *line = strstr(status, label);
    REQUIRE(line);
    return strtoull(line + length, NULL, base);
}

static unsigned long long switches_in(const char *status)
{
    return number_in(status, "voluntary_ctxt_switches", 10) +
           number_in(status, "nonvoluntary_ctxt_switches", 10);
}

unsigned long long thread_status(pid_t id, const char *field, int base)
{
    char status[STATUS_BYTES];
    REQUIRE(read_thread_file(id, "status", status));
    return number_in(status, field, base);
}

unsigned long long thread_switches(pid_t id)
{
    char status[STATUS_BYTES];
    REQUIRE(read_thread_file(id, "status", status));
    return switches_in(status);
}

static bool is_asleep(pid_t id, unsigned long long *switches)
{
    char status[STATUS_BYTES];
    if (!read_thread_file(id, "status", status))
        return false;
    *switches = switches_in(status);
    return strstr(status, "\nState:\tS") != NULL;
}

bool thread_stays_asleep(pid_t id)
{
    unsigned long long before, after;
    if (!is_asleep(id, &before))
        return false;
    sleep_until_ns(now_ns() + ASLEEP_NS);
    return is_asleep(id, &after) && after == before;
}

/* False if any of them is awake. */
static bool take_census(const char *prefix, struct census *census)
{
    size_t found = threads_named(prefix, census->ids, MAX_WATCHED_THREADS);
    REQUIRE(found < MAX_WATCHED_THREADS);
    census->count = 0;
    for (size_t i = 0; i < found; i++) {
        pid_t id = census->ids[i];
        if (id == gettid())
            continue;
        if (!is_asleep(id, &census->switches[census->count]))
            return false;
        census->ids[census->count++] = id;
    }
    return true;
}

unsigned threads_woken(const struct census *census)
{
    unsigned woken = 0;
    for (size_t i = 0; i < census->count; i++) {
        unsigned long long switches;
        woken += !is_asleep(census->ids[i], &switches) || switches != census->switches[i];
    }
    return woken;
}

static bool all_stay_asleep(const char *prefix, int64_t span_ns, struct census *census)
{
    pid_t ids[MAX_WATCHED_THREADS];
    size_t before = threads_named(prefix, ids, MAX_WATCHED_THREADS);
    bool all_sleep = take_census(prefix, census);
    /* A census is costly, so it pauses after one that fails too. */
    sleep_until_ns(now_ns() + (all_sleep ? span_ns : ASLEEP_NS / 4));
    return all_sleep && threads_woken(census) == 0 &&
           threads_named(prefix, ids, MAX_WATCHED_THREADS) == before;
}

void await_asleep(const char *prefix, int64_t span_ns, struct census *census)
{
    AWAIT(all_stay_asleep(prefix, span_ns, census));
}

void await_quiet(void)
{
    struct census census;
    await_asleep("", ASLEEP_NS, &census);
}

static struct tally frozen, thaws;

static void stay_frozen(int number)
{
    (void)number;
    unsigned next_thaw = tally_count(&thaws) + 1;
    tally_add(&frozen);
    tally_await(&thaws, next_thaw);
}

void freeze_thread(pid_t id)
{
    unsigned before = tally_count(&frozen);
    REQUIRE(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = stay_frozen}, NULL) == 0);
    REQUIRE(tgkill(getpid(), id, SIGUSR2) == 0);
    tally_await(&frozen, before + 1);
}

void thaw_threads(void)
{
    tally_add(&thaws);
}

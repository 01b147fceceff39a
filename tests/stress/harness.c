#include "harness.h"

#include "conditions.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CASE_SECONDS = 2 * PATIENCE_MS / 1000, /* so that a wait with a better message gives up first */
    DESCRIBE_SECONDS = 5
};

static _Thread_local uint64_t random_state;
static char current_case[200];
static void (*describe_failure)(void);

void seed_random(uint64_t seed)
{
    random_state = scramble(seed);
}

unsigned below(unsigned limit)
{
    random_state += UINT64_C(0x9E3779B97F4A7C15);
    return (unsigned)((scramble(random_state) >> 32) * limit >> 32);
}

void expect_at(int64_t actual, int64_t expected, const char *file, int line, const char *text)
{
    if (actual != expected)
        die("%s:%d: %s is %" PRId64 ", not %" PRId64, file, line, text, actual, expected);
}

void expect_totals(rp_pool *pool, const rp_stats *expected)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    EXPECT(stats.submitted, expected->submitted);
    EXPECT(stats.completed, expected->submitted);
    EXPECT(stats.succeeded, expected->submitted - expected->failed);
    EXPECT(stats.failed, expected->failed);
    EXPECT(stats.started, expected->submitted - expected->discarded);
    EXPECT(stats.discarded, expected->discarded);
    EXPECT(stats.active + stats.queued, 0);
}

void expect_counters(const rp_stats *stats, const rp_stats *expected)
{
    EXPECT(stats->submitted, expected->submitted);
    EXPECT(stats->started, expected->started);
    EXPECT(stats->completed, expected->completed);
    EXPECT(stats->succeeded, expected->completed - expected->failed);
    EXPECT(stats->failed, expected->failed);
    EXPECT(stats->discarded, expected->discarded);
    EXPECT(stats->panics, expected->panics);
    EXPECT(stats->retries, expected->retries);
    EXPECT(stats->rejected, expected->rejected);
    EXPECT(stats->merged, expected->merged);
}

static bool polls_readable(int fd, int timeout_ms)
{
    REQUIRE(fd >= 0);
    int count;
    while ((count = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms)) < 0)
        EXPECT(errno, EINTR);
    return count == 1;
}

bool is_readable(int fd)
{
    return polls_readable(fd, 0);
}

bool becomes_readable(int fd)
{
    return polls_readable(fd, PATIENCE_MS);
}

void on_failure(void (*describe)(void))
{
    describe_failure = describe;
}

bool is_out_of_time(const struct options *options, int64_t start)
{
    return options->seconds > 0 && (uint64_t)(now_ns() - start) / NS_PER_S >= options->seconds;
}

void begin_case(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(current_case, sizeof current_case, format, args);
    va_end(args);
    watchdog_arm(CASE_SECONDS);
}

static void name_case(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, current_case, strlen(current_case));
    (void)!write(STDERR_FILENO, "\n", 1);
    if (!describe_failure)
        return;
    /* The watchdog's own handler may be what led here, and then its signal is blocked. */
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    signal(SIGABRT, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    alarm(DESCRIBE_SECONDS);
    describe_failure();
}

static void keep_cpus(uint64_t wanted)
{
    cpu_set_t cpus;
    REQUIRE(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    for (int cpu = CPU_SETSIZE - 1; (uint64_t)CPU_COUNT(&cpus) > wanted; cpu--)
        CPU_CLR(cpu, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static bool read_number(uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(optarg, &end, 10);
    return isdigit((unsigned char)*optarg) && !*end && !errno && *number > 0;
}

struct options harness_start(int argc, char **argv, const char *counted, uint64_t default_count)
{
    static const struct option known[] = {
        {"count", required_argument, NULL, 'n'},
        {"seed", required_argument, NULL, 's'},
        {"cpus", required_argument, NULL, 'c'},
        {"membarrier", required_argument, NULL, 'm'},
        {"wrap", required_argument, NULL, 'w'},
        {"seconds", required_argument, NULL, 't'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.seed = 1, .count = default_count};
    uint64_t cpus = CPU_SETSIZE;
    bool valid = true;
    for (int option; valid && (option = getopt_long(argc, argv, "", known, NULL)) != -1;)
        valid = (option == 'n' && read_number(&options.count)) ||
                (option == 't' && read_number(&options.seconds)) ||
                (option == 's' && read_number(&options.seed)) || (option == 'c' && read_number(&cpus)) ||
                (option == 'm' && choose_membarrier(optarg)) || (option == 'w' && choose_wrap(optarg));
    if (!valid || optind < argc) {
        fprintf(stderr,
                "Usage: %s [OPTION...]\n"
                "  --count N         %s (%" PRIu64 ")\n"
                "  --seconds N       stop short of the count after this long, and say how far it got\n"
                "  --seed N          the first seed, from 1 (1)\n"
                "  --cpus N          use no more processors than this\n"
                "  --membarrier HOW  allowed, refused, or revoked once a pool has registered (allowed)\n"
                "  --wrap WHERE      start counters just below a wrap: none, ticket, count, 32-bit or all "
                "(none)\n",
                argv[0], counted, default_count);
        exit(2);
    }
    keep_cpus(cpus);
    REQUIRE(sigaction(SIGABRT, &(struct sigaction){.sa_handler = name_case}, NULL) == 0);
    return options;
}

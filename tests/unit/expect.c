/* The assertions of fixture.h, and the set-up that tells them which thread Criterion is on. */
#include "fixture.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

/* Beyond PATIENCE_MS, so that a wait that can name its own line fails first. */
enum {
    TEST_LIMIT_S = 2 * PATIENCE_MS / 1000
};

static pid_t test_thread;

void fixture_init(void)
{
    test_thread = gettid();
    watchdog_arm(TEST_LIMIT_S);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    /* Unwinding the test would leave its threads on a dead stack, and its pool perhaps never drains. */
    if (gettid() == test_thread)
        cr_expect_fail("%s:%d: %s", file, line, message);
    die("%s:%d: %s", file, line, message);
}

void expect_in(int64_t actual, int64_t low, int64_t high, const char *text, const char *file, int line)
{
    if (actual < low || actual > high)
        fail_at(file, line, "%s is %" PRId64 ", outside [%" PRId64 ", %" PRId64 "]", text, actual, low, high);
}

void expect_eq(int64_t actual, int64_t expected, const char *text, const char *file, int line)
{
    if (actual != expected)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
}

void expect_str(const char *actual, const char *expected, const char *file, int line)
{
    if (actual && expected ? strcmp(actual, expected) != 0 : actual != expected)
        fail_at(file, line, "\"%s\" is not \"%s\"", actual ? actual : "NULL", expected ? expected : "NULL");
}

void expect_contains(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part))
        fail_at(file, line, "no \"%s\" in \"%s\"", part, text ? text : "NULL");
}

void expect_ending(struct probe *probe, rp_end end, int result, unsigned attempts, const char *file, int line)
{
    tally_await_at(&probe->endings, 1, file, line);
    expect_eq(tally_count(&probe->endings), 1, "the number of endings", file, line);
    expect_eq(probe->outcome.end, end, "the end", file, line);
    expect_eq(probe->outcome.result, result, "the result", file, line);
    expect_eq(probe->outcome.attempts, attempts, "attempts", file, line);
    expect_eq(tally_count(&probe->runs), attempts, "the number of runs", file, line);
}

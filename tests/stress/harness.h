/* What the stress programs share: options, random numbers, and the conditions that pools run under. */
#ifndef TESTS_STRESS_HARNESS_H
#define TESTS_STRESS_HARNESS_H

#include "support/watchdog.h"

#include <ringpool/ringpool.h>

#include <stdatomic.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define NS_PER_US INT64_C(1000)

enum {
    JOB_ERROR = 7 /* what a job that fails returns */
};

/* Relaxed, so that a test's own bookkeeping lends the library no ordering that it lacks. */
#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define POKE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define ADD(variable, amount) atomic_fetch_add_explicit(&(variable), amount, memory_order_relaxed)

/* Declares both names that the linker's --wrap gives a function, and begins the wrapper's definition. */
#define WRAP(type, name, ...)                      \
    __typeof__(name) __real_##name, __wrap_##name; \
    type __wrap_##name(__VA_ARGS__)

/* For calls that should not take long: reaching it is a failure. */
#define PATIENTLY rp_in_ms(PATIENCE_MS)

/* Dies unless two integers are equal, and shows both. */
#define EXPECT(actual, expected) \
    expect_at((int64_t)(actual), (int64_t)(expected), __FILE__, __LINE__, #actual)
void expect_at(int64_t actual, int64_t expected, const char *file, int line, const char *text);

/* Dies unless the pool is at rest and its totals are those in `expected`. */
void expect_totals(rp_pool *pool, const rp_stats *expected);

/* Dies unless every total is as expected. */
void expect_counters(const rp_stats *stats, const rp_stats *expected);

/* The first looks once, and the second waits for PATIENCE_MS. */
bool is_readable(int fd);
bool becomes_readable(int fd);

struct options {
    uint64_t seed;
    uint64_t count;
    uint64_t seconds; /* 0 = no limit */
};

/* Reads the command line and puts its conditions into force. `counted` says what --count counts. */
struct options harness_start(int argc, char **argv, const char *counted, uint64_t default_count);

/* Whether a program that began at `start` should begin no more cases. */
bool is_out_of_time(const struct options *options, int64_t start);

/* Names the case that begins, for the message if it fails, and gives it a fresh watchdog. */
__attribute__((format(printf, 1, 2))) void begin_case(const char *format, ...);

/* Adds to the message of a failure. The function may call the library: it is cut short if it hangs. */
void on_failure(void (*describe)(void));

/* SplitMix64, by Steele, Lea and Flood. No two values scramble alike, so it also makes checksums. */
static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ value >> 27) * UINT64_C(0x94D049BB133111EB);
    return value ^ value >> 31;
}

/* Each thread has a generator of its own. */
void seed_random(uint64_t seed);
unsigned below(unsigned limit);

static inline bool one_in(unsigned odds)
{
    return below(odds) == 0;
}

#endif

/* What a Criterion binary needs to run under the sanitizers, and to fail when they find something. */
#include "sanitizers.h"

#include <stdlib.h>

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__tsan_default_options(void);

/* Criterion ignores the exit status of a test that has passed, so a leak must end in a signal. */
const char *__asan_default_options(void)
{
    return "abort_on_error=1:detect_stack_use_after_return=1";
}

const char *__ubsan_default_options(void)
{
    return "abort_on_error=1:print_stacktrace=1";
}

/* Tests start pools in forked children, and a second's sleep at each exit would dwarf them. */
const char *__tsan_default_options(void)
{
    return "halt_on_error=1:abort_on_error=1:die_after_fork=0:atexit_sleep_ms=0";
}

#if UNDER_TSAN && defined(__x86_64__)
/*
 * Criterion's sandbox maps its arena at 0x2000'0000'0000 + (rand_r() << 24), which ThreadSanitizer nearly
 * always rejects. These values put it in the sanitizer's application range, below the executable.
 */
int rand_r(unsigned *seed)
{
    enum {
        FIRST = 0x350001,
        COUNT = 0x4000
    };
    return FIRST + (int)(++*seed % COUNT);
}
#endif

#include "gate.h"

#include "watchdog.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SLEPT_ON = 1,
    ONE = 2
};

unsigned tally_add(struct tally *tally)
{
    /* Pairs with the loads below. The waiter may free the tally at once; a wake only uses its address. */
    unsigned before = atomic_fetch_add(&tally->word, ONE);
    if (before & SLEPT_ON)
        syscall(SYS_futex, &tally->word, FUTEX_WAKE_PRIVATE, INT_MAX);
    return before / ONE + 1;
}

unsigned tally_count(const struct tally *tally)
{
    return atomic_load(&tally->word) / ONE;
}

void tally_await_at(struct tally *tally, unsigned count, const char *file, int line)
{
    int64_t limit = now_ns() + PATIENCE_MS * NS_PER_MS;
    struct timespec until = {.tv_sec = limit / NS_PER_S, .tv_nsec = limit % NS_PER_S};
    while (tally_count(tally) < count) {
        unsigned word = atomic_fetch_or(&tally->word, SLEPT_ON) | SLEPT_ON;
        if (word / ONE >= count)
            return;
        if (now_ns() >= limit)
            die("%s:%d: watchdog: waited for %u, got %u", file, line, count, word / ONE);
        syscall(SYS_futex, &tally->word, FUTEX_WAIT_BITSET_PRIVATE, word, &until, NULL,
                FUTEX_BITSET_MATCH_ANY);
    }
}

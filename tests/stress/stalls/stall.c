#include "stall.h"

#include "harness.h"

#include <errno.h>
#include <time.h>

enum {
    /* A thread keeps its odds for a while, so that some run far ahead while others crawl. */
    FEWEST_STEPS = 16,
    ODDS_DOUBLINGS = 8,
    STALLS_PER_MOOD = 8,
    LONG_STALL_ODDS = 64
};

#define SHORT_STALL_NS (50 * NS_PER_US)
#define LONG_STALL_NS (3 * NS_PER_MS) /* past the library's shorter polls and naps */

void perhaps_stall(void)
{
    /* Not the harness's generator, which must give a seed the same operations however threads stall. */
    static _Thread_local uint64_t steps_left, most_steps;
    if (steps_left-- > 0)
        return;
    int saved = errno;
    uint64_t random = scramble((uint64_t)now_ns());
    if (most_steps)
        nanosleep(&(struct timespec){0, random % LONG_STALL_ODDS ? SHORT_STALL_NS : LONG_STALL_NS}, NULL);
    if (!most_steps || (random >> 8) % STALLS_PER_MOOD == 0)
        most_steps = (uint64_t)FEWEST_STEPS << (random >> 16) % ODDS_DOUBLINGS;
    steps_left = (random >> 32) % most_steps;
    errno = saved;
}

#include "sys/seed.h"

#include "sys/clock.h"

#include <sys/random.h>

struct seed rp_sys_random_seed(void)
{
    /* The clock and a randomised address stand only if the kernel has no entropy yet, early in boot. */
    struct seed seed = {{(uint64_t)rp_sys_now(), (uintptr_t)&seed}};
    ssize_t filled = getrandom(&seed, sizeof seed, GRND_NONBLOCK);
    (void)filled;
    return seed;
}

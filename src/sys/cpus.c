#include "sys/cpus.h"

#include "sys/atomic.h"
#include "sys/clock.h"

#include <sched.h>
#include <unistd.h>

unsigned rp_sys_cpus_allowed(void)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof cpus, cpus) == 0 ? (unsigned)CPU_COUNT_S(sizeof cpus, cpus) : 1;
}

unsigned rp_sys_cpus_present(void)
{
    return (unsigned)sysconf(_SC_NPROCESSORS_CONF);
}

unsigned rp_sys_pauses_per_us(void)
{
    enum {
        PAUSES = 32, /* enough to outweigh reading the clock */
        TRIALS = 3   /* the quickest counts, since an interrupt can only lengthen one */
    };
    int64_t quickest = NEVER;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t start = rp_sys_now();
        for (int i = 0; i < PAUSES; i++)
            cpu_pause();
        int64_t took = rp_sys_now() - start;
        quickest = MIN(quickest, took);
    }
    return (unsigned)(PAUSES * NS_PER_US / MAX(quickest, PAUSES)) + 1;
}

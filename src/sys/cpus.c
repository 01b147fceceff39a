#include "sys/cpus.h"

#include "sys/atomic.h"
#include "sys/clock.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CPU_LIST_BYTES = 256 /* the list is almost always one range */
};

unsigned rp_sys_cpus_allowed(void)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof cpus, cpus) == 0 ? (unsigned)CPU_COUNT_S(sizeof cpus, cpus) : 1;
}

/* sysconf will not do: musl's counts the CPUs in the affinity mask. The file is a list such as "0-3,8-11". */
unsigned rp_sys_cpus_possible(const char *root)
{
    char path[PATH_MAX], list[CPU_LIST_BYTES];
    snprintf(path, sizeof path, "%s/sys/devices/system/cpu/possible", root);
    FILE *file = fopen(path, "re");
    if (!file)
        return MAX_CPUS;
    size_t length = fread(list, 1, sizeof list - 1, file);
    fclose(file);
    list[length] = '\0';
    while (length > 0 && list[length - 1] != '-' && list[length - 1] != ',')
        length--;
    char *end;
    unsigned long highest = strtoul(&list[length], &end, 10);
    return *end == '\n' && end != &list[length] && highest < MAX_CPUS ? (unsigned)highest + 1 : MAX_CPUS;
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

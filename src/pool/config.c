#include "job/retry.h"
#include "sys/cpus.h"

#include <ringpool/pool.h>
#include <ringpool/result.h>

#include <limits.h>
#include <string.h>

static const char *check_threads(const rp_config *config)
{
    if (config->workers > RP_MAX_WORKERS)
        return "workers is above 4096.";
    if (config->stack_size && config->stack_size < (size_t)PTHREAD_STACK_MIN)
        return "stack_size is below the system's minimum, PTHREAD_STACK_MIN.";
    if (!config->cpus)
        return config->cpu_count ? "cpu_count is set but cpus is NULL." : NULL;
    if (config->cpu_count == 0)
        return "cpus is set but cpu_count is 0.";
    unsigned present = rp_sys_cpus_present();
    for (size_t i = 0; i < config->cpu_count; i++)
        if (config->cpus[i] >= present)
            return "cpus names a CPU that this machine does not have.";
    return NULL;
}

const char *rp_config_check(const rp_config *config)
{
    if (!config)
        return NULL;
    if (config->name && strnlen(config->name, RP_MAX_NAME_BYTES + 1) > RP_MAX_NAME_BYTES)
        return "name is longer than 255 bytes.";
    if (config->capacity > RP_MAX_CAPACITY)
        return "capacity is above 16777216.";
    if (config->handoff && config->capacity)
        return "handoff conflicts with capacity: a hand-off pool's bound is its worker count.";
    if (config->caller_driven && config->workers)
        return "caller_driven conflicts with workers: a caller-driven pool has none.";
    if (config->caller_driven && config->handoff)
        return "caller_driven conflicts with handoff: there is no worker to hand a job to.";
    const char *problem = check_threads(config);
    return problem ? problem : rp_retry_check(config->retry);
}

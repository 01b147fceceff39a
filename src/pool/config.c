#include "job/retry.h"
#include "pool/membership.h"
#include "pool/pool.h"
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
    unsigned possible = rp_sys_cpus_possible("");
    for (size_t i = 0; i < config->cpu_count; i++)
        if (config->cpus[i] >= possible)
            return "cpus names a CPU that this machine does not have.";
    return NULL;
}

static const char *check_growth(const rp_config *config)
{
    if (config->idle_ns < 0)
        return "idle_ns is negative.";
    if (!config->max_workers)
        return NULL;
    if (config->max_workers > RP_MAX_WORKERS)
        return "max_workers is above 4096.";
    if (config->max_workers < config->workers)
        return "max_workers is below workers.";
    if (config->handoff)
        return "max_workers conflicts with handoff: no job waits in a hand-off pool, so it would never grow.";
    return config->caller_driven ? "max_workers conflicts with caller_driven: such a pool has no workers."
                                 : NULL;
}

static const char *check_unordered(const rp_config *config)
{
    if (!config->unordered)
        return NULL;
    if (config->handoff)
        return "unordered conflicts with handoff.";
    if (config->capacity_counts_running)
        return "unordered conflicts with capacity_counts_running.";
    return config->caller_driven ? "unordered conflicts with caller_driven." : NULL;
}

static const char *check_target(const rp_config *config)
{
    if (config->target_wait_ns <= 0)
        return config->target_wait_ns ? "target_wait_ns is negative." : NULL;
    if (config->handoff)
        return "target_wait_ns conflicts with handoff: no job waits in a hand-off pool.";
    return config->caller_driven ? "target_wait_ns conflicts with caller_driven: such a pool has no workers."
                                 : NULL;
}

static const char *check_idle(const rp_config *config)
{
    if ((unsigned)config->idle > RP_IDLE_LOW_CPU)
        return "idle is not one of the RP_IDLE_ modes.";
    if (config->idle != RP_IDLE_BALANCED && config->caller_driven)
        return "idle conflicts with caller_driven: such a pool has no workers.";
    if (config->idle == RP_IDLE_LOW_CPU && config->handoff)
        return "idle cannot be RP_IDLE_LOW_CPU with handoff: there is no buffer to hold jobs during a nap.";
    return NULL;
}

static const char *check_family(const rp_config *config)
{
    if (!config->parent) {
        if (config->priority)
            return "priority needs a parent: it ranks a child pool among its siblings.";
        return config->weight ? "weight needs a parent: it is a child pool's share of the workers." : NULL;
    }
#define CONFLICT(field)                                                                            \
    {                                                                                              \
        config->field, #field " conflicts with parent: a child pool runs on its parent's threads." \
    }
    const struct {
        bool is_set;
        const char *sentence;
    } conflicts[] = {CONFLICT(caller_driven),   CONFLICT(handoff),     CONFLICT(max_workers),
                     CONFLICT(unblock_signals), CONFLICT(worker_init), CONFLICT(worker_exit),
                     CONFLICT(stack_size),      CONFLICT(cpus),        CONFLICT(idle)};
    for (size_t i = 0; i < sizeof conflicts / sizeof conflicts[0]; i++)
        if (conflicts[i].is_set)
            return conflicts[i].sentence;
    const rp_config *parents = &config->parent->member.config;
    if (parents->parent)
        return "parent is itself a child pool.";
    if (parents->caller_driven)
        return "parent is caller_driven, and so has no workers to share.";
    if (parents->handoff)
        return "parent is a handoff pool, whose workers must be free for its own jobs.";
    return family_is_full(&config->parent->member) ? "parent has 4096 living children already." : NULL;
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
    if (!rate_is_valid(config->rate))
        return "rate is negative, infinite or not a number.";
    if (config->stuck_ns < 0)
        return "stuck_ns is negative.";
    if (config->stuck_ns && config->caller_driven)
        return "stuck_ns conflicts with caller_driven: such a pool runs callbacks only inside its callers' "
               "calls.";
    const char *(*const checks[])(const rp_config *) = {check_family,    check_threads, check_growth,
                                                        check_unordered, check_target,  check_idle};
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < sizeof checks / sizeof checks[0]; i++)
        problem = checks[i](config);
    return problem ? problem : rp_retry_check(config->retry);
}

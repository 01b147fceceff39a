#include "job/retry.h"

#include "job/hash.h"
#include "sys/compiler.h"

const char *rp_retry_check(const rp_retry *retry)
{
    if (!retry)
        return NULL;
    if (retry->max_attempts > 1 && !retry->should_retry)
        return "retry.should_retry is required when retry.max_attempts is above 1.";
    if (retry->delay_ns < 0)
        return "retry.delay_ns is negative.";
    if (retry->max_delay_ns < 0)
        return "retry.max_delay_ns is negative.";
    if (retry->max_elapsed_ns < 0)
        return "retry.max_elapsed_ns is negative.";
    return NULL;
}

int64_t rp_retry_delay(const rp_retry *retry, unsigned attempts, const struct seed *seed, uint64_t salt)
{
    int64_t cap = retry->max_delay_ns ? retry->max_delay_ns : INT64_MAX;
    unsigned doublings = MIN(attempts - 1, 63);
    int64_t delay = retry->delay_ns > cap >> doublings ? cap : retry->delay_ns << doublings;
    if (!retry->jitter)
        return delay;
    return (int64_t)(rp_hash(seed, &salt, sizeof salt) % ((uint64_t)delay + 1));
}

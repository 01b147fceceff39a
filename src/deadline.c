#include "sys/clock.h"

#include <limits.h>

rp_deadline rp_in_ns(int64_t ns)
{
    return (rp_deadline){time_after(rp_sys_now(), ns > 0 ? ns : 0)};
}

rp_deadline rp_in_ms(int64_t ms)
{
    if (ms <= 0)
        return rp_in_ns(0);
    return rp_in_ns(ms > NEVER / NS_PER_MS ? NEVER : ms * NS_PER_MS);
}

int rp_remaining_ms(rp_deadline deadline)
{
    if (deadline.ns == 0)
        return -1;
    int64_t now = rp_sys_now();
    if (deadline.ns <= now)
        return 0;
    int64_t ms = (deadline.ns - now - 1) / NS_PER_MS + 1;
    return ms > INT_MAX ? INT_MAX : (int)ms;
}

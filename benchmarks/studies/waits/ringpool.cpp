// ringpool with default settings. It is also built against the baseline's headers.
#include "waits.h"

#include <ringpool/ringpool.hpp>

static rp::pool pool([] {
    rp_config config{};
    config.workers = WORKERS;
    return config;
}());

static rp::group group;

void wait_by_group(void *arg)
{
    pool.post(rp::options().group(group), [arg] { work(arg); });
    group.wait();
}

void wait_by_future(void *arg)
{
    pool.submit([arg] { work(arg); }).get();
}

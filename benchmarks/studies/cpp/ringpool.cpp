// ringpool.hpp, with the default capacity.
#include "calls.h"

#include <ringpool/ringpool.hpp>

static rp::pool pool([] {
    rp_config config{};
    config.workers = WORKERS;
    return config;
}());

template <class F> static void post(F fn)
{
    pool.post(std::move(fn));
}

template <class F> static auto submit(F fn)
{
    return pool.submit(std::move(fn));
}

#include "calls.hpp"

// A mixed job as a closure, for the pools that take one.
#ifndef BENCH_MIXED_HPP
#define BENCH_MIXED_HPP

#include "contender.h"

// The function is captured as a pointer. A type for each would cost the submitter a mispredicted branch.
inline auto mixed_job(unsigned function, const bench_request *request)
{
    return [serve = bench_functions[function], captured = *request] {
        bench_request copy = captured; // oneTBB calls a closure as const
        serve(&copy);
        bench_done(&copy);
    };
}

#endif

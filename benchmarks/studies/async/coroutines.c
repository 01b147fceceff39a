/* Asio's coroutines, which do nothing but post themselves. Starting the pool and the coroutines is timed too.
 */
#include "hops.h"
#include "study.h"

enum {
    ALL_HOPS = 600000, /* about a fifth of a second, beside which the start is small */
    MANY_COROUTINES = 2000,
    MOST_COROUTINES = 10000, /* more than the ring has slots for */
    DEFAULT_ROOM = 1024,
    AMPLE_ROOM = 4096
};

static void measure(const char *what, size_t count, size_t capacity)
{
    size_t made[MOST_COROUTINES] = {0}, hops = ALL_HOPS / count;
    title("%s", what);
    int64_t begin = now_ns();
    run_coroutines(count, hops, capacity, made);
    int64_t took = now_ns() - begin;
    for (size_t i = 0; i < count; i++)
        require(made[i] == hops, "each coroutine makes all its hops");
    report("throughput", (double)ALL_HOPS * US / (double)took, "M hops/s");
}

CASE(hops)
{
    measure("one Asio coroutine", 1, DEFAULT_ROOM);
    measure("100 Asio coroutines", 100, DEFAULT_ROOM);
    measure("2,000 Asio coroutines, room for 4,096", MANY_COROUTINES, AMPLE_ROOM);
    measure("2,000 Asio coroutines, room for 1,024", MANY_COROUTINES, DEFAULT_ROOM);
    measure("10,000 Asio coroutines, room for 1,024", MOST_COROUTINES, DEFAULT_ROOM);
}

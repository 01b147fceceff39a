#include "timing.h"

#include "split.h"

void start_once(void)
{
    static bool started;
    if (!started) {
        split_start(usable_cpus());
        split_fib(15); /* Some contenders start their threads at the first split. */
    }
    started = true;
}

double mean_ns(void (*call)(void))
{
    start_once();
    int64_t calls = 0, begin = now_ns(), took = 0;
    for (; took < MEASURE_NS; took = now_ns() - begin)
        for (int64_t end = calls + calls / 4 + 1; calls < end; calls++)
            call();
    return (double)took / (double)calls;
}

void report_speed_up(double serial_ns, double split_ns)
{
    report("time", split_ns / MS, "ms");
    report("speed-up", serial_ns / split_ns, "x");
}

/*
 * The time that a cache line takes to go from the first usable CPU to the second and back. Every pool's speed
 * depends on it, and the host of a virtual machine changes it by moving the CPUs.
 */
#include "harness.h"

#include <sched.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>

enum {
    BATCH = 256,     /* trips between clock reads: hides the read, and is seldom preempted */
    BATCHES = 32,    /* the best counts: a few milliseconds in all, so some escape preemption */
    POLLS = 1 << 16, /* between looks at the clock while the other side is not running */
};

/* The server makes it odd and the returner makes it even. All accesses are relaxed: it publishes nothing. */
static struct {
    alignas(CACHE_PAIR) _Atomic int64_t strokes;
} ball;

static int64_t give_up_ns;
static int cpus[2];

static void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        bench_skip("cannot pin a thread to CPU %d", cpu);
}

/* Waits for stroke `count` and makes the next. Returns false if the time is up first. */
static bool hit(int64_t count)
{
    for (int64_t polls = 1; atomic_load_explicit(&ball.strokes, memory_order_relaxed) != count; polls++)
        if (polls % POLLS == 0 && now_ns() > give_up_ns)
            return false;
    atomic_store_explicit(&ball.strokes, count + 1, memory_order_relaxed);
    return true;
}

static void *return_strokes(void *unused)
{
    pin(cpus[1]);
    for (int64_t count = 1; hit(count); count += 2)
        continue;
    return unused;
}

static void choose_cpus(void)
{
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) != 0 || CPU_COUNT(&usable) < 2)
        bench_skip("needs two CPUs");
    for (int cpu = 0, found = 0; found < 2; cpu++)
        if (CPU_ISSET(cpu, &usable))
            cpus[found++] = cpu;
}

int main(int argc, char **argv)
{
    give_up_ns = now_ns() + parse_run(argc, argv).patience_ns;
    choose_cpus();
    pthread_detach(start_thread(return_strokes, NULL)); /* it ends with the process */
    pin(cpus[0]);

    int64_t best = INT64_MAX, count = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        int64_t start = now_ns();
        for (int trip = 0; trip < BATCH; trip++, count += 2)
            if (!hit(count))
                bench_skip("the CPUs are too busy");
        int64_t took = now_ns() - start;
        best = took < best ? took : best;
    }
    printf("{\"round_trip_ns\": %.1f}\n", (double)best / BATCH);
    return 0;
}

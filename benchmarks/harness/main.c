/* One run of one contender. ringpool-bench starts this program and reads the figures that it prints. */
#include "harness.h"

#include <string.h>

enum {
    SETTLE_NS = 3000000 /* long enough for new workers to start and go to sleep */
};

__attribute__((weak)) void contender_flush(void)
{
}

__attribute__((weak)) void contender_start_mixed(void)
{
}

__attribute__((weak)) void contender_submit_mixed(unsigned function, const struct bench_request *request,
                                                  unsigned group)
{
    (void)function, (void)request, (void)group;
    bench_fail("this contender does not define contender_submit_mixed");
}

__attribute__((weak)) void contender_wait_group(unsigned group)
{
    (void)group;
    bench_fail("this contender does not define contender_wait_group");
}

void start_pool(const struct run *run)
{
    contender_start((unsigned)run->workers, (size_t)run->capacity, run->variant);
    sleep_until(now_ns() + SETTLE_NS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*measure)(const struct run *run);
    } workloads[] = {
        {"job", measure_job},     {"throughput", measure_throughput}, {"back-to-back", measure_back_to_back},
        {"idle", measure_idle},   {"open-loop", measure_open_loop},   {"memory", measure_memory},
        {"mixed", measure_mixed},
    };
    struct run run = parse_run(argc, argv);
    for (size_t i = 0; i < sizeof workloads / sizeof workloads[0]; i++) {
        if (strcmp(run.workload, workloads[i].name) == 0) {
            workloads[i].measure(&run);
            return 0;
        }
    }
    bench_fail("unknown workload: %s", run.workload);
}

/* One thread submits a job and waits for it, over and over. */
#include "study.h"
#include "waits.h"

#define WARM_NS (10 * MS) /* starts the contender's threads, and fills its caches */
#define MEASURE_NS (100 * MS)

enum {
    JOBS_PER_CLOCK_READ = 16
};

struct request {
    int64_t length_ns, runs;
};

void work(void *arg)
{
    struct request *request = arg;
    if (request->length_ns)
        spin_ns(request->length_ns);
    request->runs++;
}

/* Returns how many jobs it ran. */
static int64_t run_for(void (*submit_and_wait)(void *arg), int64_t length_ns, int64_t ns)
{
    struct request request = {length_ns, 0};
    for (int64_t jobs = 1, end = now_ns() + ns;; jobs++) {
        submit_and_wait(&request);
        require(request.runs == jobs, "a wait returns once its job has run");
        if (jobs % JOBS_PER_CLOCK_READ == 0 && now_ns() >= end)
            return jobs;
    }
}

static void measure(const char *how, void (*submit_and_wait)(void *arg))
{
    static const struct {
        const char *name;
        int64_t length_ns;
    } kinds[] = {{"an empty job", 0}, {"a 10 µs job", 10 * US}, {"a 200 µs job", 200 * US}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        title("submit %s and wait, by %s", kinds[i].name, how);
        run_for(submit_and_wait, kinds[i].length_ns, WARM_NS);
        struct stopwatch start = start_stopwatch();
        double jobs = (double)run_for(submit_and_wait, kinds[i].length_ns, MEASURE_NS);
        struct stopwatch took = read_stopwatch(start);
        report("time", (double)took.wall_ns / jobs / US, "µs");
        report("CPU", (double)took.cpu_ns / jobs / US, "µs");
    }
}

CASE(by_group)
{
    measure("group", wait_by_group);
}

CASE(by_future)
{
    measure("future", wait_by_future);
}

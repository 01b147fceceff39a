/* Many threads that wait for room in a small pool of slow jobs. It runs on any adapter of contender.h. */
#include "overload.h"
#include "study.h"

#include <semaphore.h>

#define LEAST_WINDOW_NS (150 * MS)
/* A job ends about every 0.5 ms, so the window outlasts one turn for each submitter, and unfairness shows. */
#define WINDOW_NS_PER_SUBMITTER (700 * US)

static pthread_barrier_t ready;
static sem_t all_stopped;
static _Atomic int64_t stop_at, submitting, submitted, ran, longest_wait;

void bench_job(void *arg)
{
    (void)arg;
    sleep_ns(MS);
    ran++;
}

static void *keep_submitting(void *unused)
{
    pthread_barrier_wait(&ready);
    for (int64_t begin; (begin = now_ns()) < stop_at; submitted++) {
        contender_submit(&ready);
        raise_to(&longest_wait, now_ns() - begin);
    }
    if (--submitting == 0)
        sem_post(&all_stopped);
    /* It stays until the clocks are read: ending a thread takes more CPU than its waits did, and is no pool's
     * cost. */
    pthread_barrier_wait(&ready);
    return unused;
}

static void measure(unsigned submitters)
{
    title("%u blocked submitter%s", submitters, submitters == 1 ? "" : "s");
    submitted = ran = longest_wait = 0;
    submitting = submitters;
    sem_init(&all_stopped, 0, 0);
    pthread_barrier_init(&ready, NULL, submitters + 1);
    struct team team = start_team(submitters, keep_submitting, NULL);

    int64_t window = submitters * WINDOW_NS_PER_SUBMITTER;
    struct stopwatch start = start_stopwatch();
    stop_at = start.wall_ns + (window > LEAST_WINDOW_NS ? window : LEAST_WINDOW_NS);
    pthread_barrier_wait(&ready);
    sem_wait(&all_stopped);
    await_count(&ran, submitted);
    struct stopwatch took = read_stopwatch(start);

    pthread_barrier_wait(&ready);
    join_team(team);
    pthread_barrier_destroy(&ready);
    sem_destroy(&all_stopped);
    report("throughput", (double)ran * NS_PER_SECOND / (double)took.wall_ns, "jobs/s");
    report_cpu(took);
    report_ms("longest wait", longest_wait);
}

CASE(blocked)
{
    contender_start(WORKERS, CAPACITY, "");
    measure(1);
    measure(256);
    measure(1000);
    contender_stop();
}

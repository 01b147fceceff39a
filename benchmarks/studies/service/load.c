/* The service's clients, checks and figures. With no argument it finds the most requests a second. With a
 * rate, in thousands a second, it measures latency and processor time at that rate. */
#include "log.h"
#include "service.h"
#include "study.h"

#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define WORK_NS (2 * US)
#define TICK_NS                                                                                 \
    (250 * US) /* requests arrive in bursts, through a descriptor, as they would from a network \
                */
#define WARM_NS (150 * MS)
#define MEASURE_NS (600 * MS)

enum {
    MOST_REQUESTS = 400000 /* MOST_CALLS each millisecond cannot use these up in the time */
};

static struct request requests[MOST_REQUESTS];
static int64_t latencies[MOST_REQUESTS];
static uint32_t sent_for[ACCOUNTS], ended_for[ACCOUNTS];
static _Atomic int64_t calls, committed;

void request_work(struct request *request)
{
    require(ended_for[request->account] == request->sequence,
            "an account's requests run one by one, in order");
    spin_ns(WORK_NS);
}

void request_begin_call(struct request *request)
{
    require(++calls <= MOST_CALLS, "the calls in flight are limited");
    request->called_at = now_ns();
}

void request_end_call(struct request *request)
{
    require(now_ns() - request->called_at >= CALL_NS, "a call takes its time");
    calls--;
    ended_for[request->account]++;
}

void requests_commit(void *const *batch, size_t count)
{
    static struct log_record records[MOST_COMMIT];
    require(count <= MOST_COMMIT, "a commit is not too large");
    for (size_t i = 0; i < count; i++) {
        const struct request *request = batch[i];
        records[i] = (struct log_record){.account = request->account, .sequence = request->sequence};
    }
    log_append(records, count);
    int64_t now = now_ns();
    for (size_t i = 0; i < count; i++) {
        const struct request *request = batch[i];
        latencies[request - requests] = now - request->due;
    }
    committed += (int64_t)count;
}

static int ticker;
static int64_t first_tick, ticks, sent;

/* A request's latency counts from the tick at which it was due, even if it has to be sent later. */
static void send_until(int64_t ns, double per_tick)
{
    for (uint64_t passed; ticks * TICK_NS < ns;) {
        require(read(ticker, &passed, sizeof passed) == sizeof passed, "the timer can be read");
        ticks += (int64_t)passed;
        int64_t most = committed + MOST_OPEN;
        for (int64_t tick;
             sent < most && sent < MOST_REQUESTS && (tick = (int64_t)((double)sent / per_tick)) < ticks;
             sent++) {
            uint32_t account = (uint32_t)(mix((uint64_t)sent) % ACCOUNTS);
            requests[sent] = (struct request){account, sent_for[account]++, first_tick + tick * TICK_NS, 0};
            service_accept(&requests[sent]);
        }
    }
}

static void start_ticker(void)
{
    first_tick = now_ns() + TICK_NS;
    struct itimerspec times = {{.tv_nsec = TICK_NS},
                               {first_tick / NS_PER_SECOND, first_tick % NS_PER_SECOND}};
    ticker = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    require(timerfd_settime(ticker, TFD_TIMER_ABSTIME, &times, NULL) == 0, "a timer can be set");
}

int main(int count, char **words)
{
    bool is_paced = count > 1;
    double per_tick = is_paced ? strtod(words[1], NULL) * TICK_NS / MS : MOST_OPEN;
    if (count > 2 || !(per_tick >= 0.01))
        bench_fail("give no argument, or thousands of requests a second");
    title(is_paced ? "at half of the slowest's best" : "as fast as it goes");
    for (int64_t i = 0; i < MOST_REQUESTS; i++) /* No page is first touched while the clock runs. */
        requests[i].due = latencies[i] = -1;
    log_open();
    service_start();
    start_ticker();

    send_until(WARM_NS, per_tick);
    int64_t first = sent, before = committed;
    struct stopwatch start = start_stopwatch();
    send_until(WARM_NS + MEASURE_NS, per_tick);
    struct stopwatch took = read_stopwatch(start);
    int64_t served = committed - before;

    await_count(&committed, sent);
    service_stop();
    log_close(sent_for, ACCOUNTS);
    require(served > 0, "some requests are served in time");
    if (is_paced) {
        report_percentiles("latency", latencies + first, (size_t)(sent - first));
        report("CPU for each request", (double)took.cpu_ns / US / (double)served, "µs");
    } else {
        report("throughput", (double)served * MS / (double)took.wall_ns, "k requests/s");
    }
    return 0;
}

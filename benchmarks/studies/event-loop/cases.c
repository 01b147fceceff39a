/* A libuv loop keeps some requests in flight. Each goes to a worker and back, and is then sent again. */
#include "loop.h"

#define WARM_NS (10 * MS) /* starts the contender's threads, and fills its caches */
#define MEASURE_NS (100 * MS)

enum {
    TRIPS_PER_CLOCK_READ = 64
};

static struct request requests[MOST_IN_FLIGHT];
static int64_t trips, ends_at;
static int in_flight;
static bool is_ending;

void serve(struct request *request)
{
    if (request->length_ns)
        spin_ns(request->length_ns);
    request->served++;
}

static void send_again(struct request *request)
{
    request->sent++;
    send_request(request);
}

void finish(struct request *request)
{
    require(request->served == request->sent, "a request comes back once it has been served");
    is_ending |= ++trips % TRIPS_PER_CLOCK_READ == 0 && now_ns() >= ends_at;
    if (!is_ending)
        send_again(request);
    else if (--in_flight == 0)
        uv_stop(uv_default_loop());
}

/* Returns thousand round trips a second. */
static double run_for(int count, int64_t length_ns, int64_t ns)
{
    int64_t begin = now_ns();
    trips = 0;
    ends_at = begin + ns;
    is_ending = false;
    for (in_flight = 0; in_flight < count; in_flight++) {
        requests[in_flight].length_ns = length_ns;
        send_again(&requests[in_flight]);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    require(in_flight == 0, "every request comes back");
    return (double)trips * MS / (double)(now_ns() - begin);
}

static void measure(const char *work, int64_t length_ns)
{
    open_workers(uv_default_loop());
    for (int count = 1; count <= MOST_IN_FLIGHT; count *= 16) {
        title("%s jobs, %d in flight", work, count);
        run_for(count, length_ns, WARM_NS);
        report("round trips", run_for(count, length_ns, MEASURE_NS), "k/s");
    }
    close_workers();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

CASE(empty_jobs)
{
    measure("empty", 0);
}

CASE(short_jobs)
{
    measure("10 µs", 10 * US);
}

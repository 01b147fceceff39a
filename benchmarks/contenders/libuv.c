/* libuv's thread pool. Only the loop's thread may queue work, so there is one submitter. */
#include "contender.h"

#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

enum {
    JOBS_PER_TURN = 256 /* between turns of the loop, which hands finished requests back for reuse */
};

static uv_work_t *free_requests; /* linked through `data` */
static unsigned submitted;

static void run_job(uv_work_t *request)
{
    bench_job(request->data);
}

static void recycle(uv_work_t *request, int status)
{
    (void)status;
    request->data = free_requests;
    free_requests = request;
}

static void do_nothing(uv_work_t *request)
{
    (void)request;
}

static void queue_work(uv_work_cb fn, void *arg)
{
    uv_work_t *request = free_requests ? free_requests : bench_allocate(1, sizeof *request);
    free_requests = request->data;
    request->data = arg;
    int error = uv_queue_work(uv_default_loop(), request, fn, recycle);
    if (error)
        bench_fail("libuv: %s", uv_strerror(error));
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)capacity;
    (void)variant;
    char size[16];
    snprintf(size, sizeof size, "%u", workers);
    setenv("UV_THREADPOOL_SIZE", size, 1);
    queue_work(do_nothing, NULL); /* the first request starts the threads */
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

void contender_submit(void *arg)
{
    queue_work(run_job, arg);
    if (++submitted % JOBS_PER_TURN == 0)
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

void contender_stop(void)
{
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    while (free_requests) {
        uv_work_t *request = free_requests;
        free_requests = request->data;
        free(request);
    }
}

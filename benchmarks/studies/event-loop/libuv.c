/* libuv's own pool. */
#include "loop.h"

#include <stdio.h>
#include <stdlib.h>

static uv_loop_t *home;

void open_workers(uv_loop_t *loop)
{
    char size[16];
    snprintf(size, sizeof size, "%d", WORKERS);
    setenv("UV_THREADPOOL_SIZE", size, 1);
    home = loop;
}

/* Its threads last as long as the process. */
void close_workers(void)
{
    home = NULL;
}

static void on_worker(uv_work_t *handle)
{
    serve((struct request *)handle);
}

static void on_loop(uv_work_t *handle, int status)
{
    require(status == 0, "no request is cancelled");
    finish((struct request *)handle);
}

void send_request(struct request *request)
{
    require(uv_queue_work(home, &request->handle, on_worker, on_loop) == 0, "a request is accepted");
}

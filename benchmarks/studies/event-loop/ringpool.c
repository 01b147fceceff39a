/* A pool with default settings, whose results come back through a queue as in docs/event-loops.md. */
#include "loop.h"
#include "pools.h"

static rp_pool *pool;
static rp_queue *results;
static uv_poll_t watcher;

/* A turn of the loop finishes no more requests than one of libuv's can, so other events are not starved. */
static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)handle, (void)events;
    require(status == 0, "the descriptor can be polled");
    struct request *served;
    for (int i = 0; i < MOST_IN_FLIGHT && rp_queue_read(results, &served, RP_NO_WAIT) == RP_OK; i++)
        finish(served);
}

void open_workers(uv_loop_t *loop)
{
    pool = make_pool((rp_config){.workers = WORKERS});
    check(rp_queue_create(&results, sizeof(struct request *), MOST_IN_FLIGHT));
    require(uv_poll_init(loop, &watcher, rp_queue_fd(results)) == 0 &&
                uv_poll_start(&watcher, UV_READABLE, on_readable) == 0,
            "the loop watches the queue");
}

void close_workers(void)
{
    uv_close((uv_handle_t *)&watcher, NULL);
    rp_pool_destroy(pool);
    rp_queue_destroy(results);
}

static int on_worker(rp_ctx *ctx, void *request)
{
    (void)ctx;
    serve(request);
    return rp_queue_write(results, &request, RP_FOREVER);
}

void send_request(struct request *request)
{
    check(rp_try_submit(pool, on_worker, request));
}

/* A request is a keyed job that sleeps suspended, in a child that limits the calls. The log is a batch
 * function, on a thread of its own since it blocks. */
#include "pools.h"
#include "service.h"

static rp_pool *workers, *calls, *writer;

static int commit(rp_ctx *ctx, void *const *requests, int *results, size_t count)
{
    (void)ctx, (void)results;
    requests_commit(requests, count);
    return 0;
}

static int after_call(rp_ctx *ctx, void *request)
{
    (void)ctx;
    request_end_call(request);
    return rp_submit_named(writer, "commit", request);
}

static int serve(rp_ctx *ctx, void *request)
{
    request_work(request);
    rp_pending *job = rp_ctx_suspend(ctx, NULL);
    if (!job)
        return RP_ENOMEM;
    request_begin_call(request);
    rp_resume_at(job, after_call, rp_in_ns(CALL_NS));
    return 0;
}

void service_start(void)
{
    workers = make_pool((rp_config){0});
    calls = make_pool((rp_config){.parent = workers, .workers = MOST_CALLS, .capacity = MOST_OPEN});
    writer = make_pool((rp_config){.workers = 1, .capacity = MOST_OPEN});
    check(rp_register(writer, "commit", &(rp_definition){.batch = commit, .max_batch = MOST_COMMIT}));
}

void service_accept(struct request *request)
{
    rp_job job = {
        .fn = serve, .arg = request, .key_bytes = &request->account, .key_len = sizeof request->account};
    check(rp_submit_job(calls, &job, RP_FOREVER));
}

void service_stop(void)
{
    rp_pool_destroy(calls);
    rp_pool_destroy(workers);
    rp_pool_destroy(writer);
}

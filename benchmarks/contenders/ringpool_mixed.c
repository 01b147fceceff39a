/* Mixed jobs on the pool of ringpool.c. */
#include "ringpool_common.h"

static rp_group *groups[BENCH_GROUPS];

#define DEFINE_JOB(function)                                \
    static int serve_##function(rp_ctx *ctx, void *request) \
    {                                                       \
        (void)ctx;                                          \
        bench_functions[function](request);                 \
        return 0;                                           \
    }
DEFINE_JOB(0)
DEFINE_JOB(1)
DEFINE_JOB(2)
DEFINE_JOB(3)

static void done(void *request, const rp_outcome *outcome)
{
    check(outcome->result);
    bench_done(request);
}

void contender_start_mixed(void)
{
    for (int i = 0; i < BENCH_GROUPS; i++)
        check(rp_group_create(&groups[i], NULL, 0));
}

void contender_submit_mixed(unsigned function, const struct bench_request *request, unsigned group)
{
    static const rp_job_fn jobs[BENCH_FUNCTIONS] = {serve_0, serve_1, serve_2, serve_3};
    rp_job job = {.fn = jobs[function],
                  .arg = (void *)request,
                  .arg_size = sizeof *request,
                  .done = done,
                  .group = groups[group]};
    check(rp_submit_job(contender_pool, &job, RP_FOREVER));
}

void contender_wait_group(unsigned group)
{
    check(rp_group_wait(groups[group], RP_FOREVER));
    rp_group_release(groups[group]);
}

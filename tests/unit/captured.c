/* A part that uses the context of a part or job that encloses it, as a closure would, and not its own. */
#include "kinds.h"

#include <pthread.h>

KINDS_SUITE(captured);

static rp_ctx *jobs_ctx;

/* Runs the function that `arg` points to as a stolen part. */
static int capture_and_split(rp_ctx *ctx, void *arg)
{
    jobs_ctx = ctx;
    return join_apart(ctx, do_nothing, *(rp_job_fn *)arg, NULL);
}

#define RUN_STOLEN(part, ...) RUN_JOB(.fn = capture_and_split, .arg = &(rp_job_fn){part}, __VA_ARGS__)

static int fibonacci(rp_ctx *unused, void *number)
{
    unsigned *n = number;
    (void)unused;
    if (*n < 2)
        return 0;
    unsigned a = *n - 1, b = *n - 2;
    int result = rp_join(jobs_ctx, fibonacci, &a, fibonacci, &b);
    *n = a + b;
    return result;
}

static int check_fibonacci(rp_ctx *ctx, void *unused)
{
    unsigned n = 20;
    (void)unused;
    EXPECT_OK(fibonacci(ctx, &n));
    EXPECT_EQ(n, 6765);
    return 0;
}

static int recurse_on_two_threads(rp_ctx *ctx, void *arg)
{
    jobs_ctx = ctx;
    return join_apart(ctx, check_fibonacci, check_fibonacci, arg);
}

Test(captured, joins_recurse_with_it)
{
    for (EACH_KIND_WITH_WORKERS) {
        EXPECT_OK(RUN_JOB(.fn = recurse_on_two_threads)->result);
        EXPECT_OK(rp_pool_call(pool, recurse_on_two_threads, NULL));
    }
}

static int store_index(void *user, unsigned index, void **local)
{
    (void)user;
    *local = AS_ARG(index + 1);
    return 0;
}

static int compare_getters(rp_ctx *own, void *unused)
{
    (void)unused;
    EXPECT(own != jobs_ctx);
    EXPECT_EQ(rp_ctx_worker(jobs_ctx), rp_ctx_worker(own));
    EXPECT(rp_ctx_local(jobs_ctx) == AS_ARG(rp_ctx_worker(own) + 1));
    EXPECT_EQ(rp_ctx_fd(jobs_ctx), rp_ctx_fd(own));
    EXPECT_EQ(rp_ctx_deadline(jobs_ctx).ns, rp_ctx_deadline(own).ns);
    EXPECT_EQ(rp_ctx_attempt(jobs_ctx), 1);
    EXPECT(rp_ctx_pool(jobs_ctx) == pool && !rp_ctx_data(jobs_ctx));
    EXPECT(rp_ctx_token(jobs_ctx) == rp_ctx_token(own) && rp_ctx_group(jobs_ctx) == rp_ctx_group(own));
    rp_running job;
    rp_ctx_note(jobs_ctx, "from a part");
    EXPECT_EQ(rp_pool_running(pool, &job, 1), 1);
    EXPECT_STR(job.note, "from a part");
    return 0;
}

Test(captured, it_gives_the_calling_threads_worker_local_and_descriptor)
{
    OPEN_POOL(.workers = 2, .worker_init = store_index);
    EXPECT_OK(
        RUN_STOLEN(compare_getters, .token = new_token(NULL, FAR), .group = new_group(NULL, 0))->result);
}

static int fail_through_it(rp_ctx *unused, void *arg)
{
    (void)unused, (void)arg;
    return rp_ctx_fail(jobs_ctx, JOB_ERROR, "failed in a part");
}

static int panic_through_it(rp_ctx *unused, void *arg)
{
    (void)unused, (void)arg;
    rp_ctx_panic(jobs_ctx, "panicked in a part");
}

Test(captured, a_failure_or_panic_through_it_is_the_parts)
{
    OPEN_POOL(.workers = 2);
    const rp_outcome *outcome = RUN_STOLEN(fail_through_it, );
    EXPECT_EQ(outcome->result, JOB_ERROR);
    EXPECT_STR(outcome->message, "failed in a part");
    outcome = RUN_STOLEN(panic_through_it, );
    EXPECT_EQ(outcome->end, RP_END_PANICKED);
    EXPECT_STR(outcome->message, "panicked in a part");
}

static int see_a_cancel(rp_ctx *unused, void *arg)
{
    (void)unused, (void)arg;
    rp_token_cancel(rp_ctx_token(jobs_ctx));
    EXPECT_EQ(rp_ctx_sleep(jobs_ctx, FAR), RP_ECANCELED);
    return rp_ctx_status(jobs_ctx);
}

static int see_it_on_two_threads(rp_ctx *ctx, void *arg)
{
    jobs_ctx = ctx;
    return join_apart(ctx, see_a_cancel, see_a_cancel, arg);
}

Test(captured, two_threads_see_a_cancel_through_it)
{
    OPEN_POOL(.workers = 2);
    EXPECT_EQ(RUN_JOB(.fn = see_it_on_two_threads, .token = new_token(NULL, RP_FOREVER))->result,
              RP_ECANCELED);
}

static pthread_t jobs_thread;
static struct gate stolen_back;

static int recurse_above_the_wait(rp_ctx *own, void *arg)
{
    EXPECT(pthread_equal(pthread_self(), jobs_thread) && own != jobs_ctx);
    gate_open(&stolen_back);
    check_fibonacci(own, arg);
    return fail_through_it(own, arg);
}

static int await_theft(rp_ctx *unused, void *arg)
{
    (void)unused, (void)arg;
    gate_wait(&stolen_back);
    return 0;
}

static int offer_to_the_waiter(rp_ctx *unused, void *arg)
{
    (void)unused;
    return rp_join(jobs_ctx, await_theft, arg, recurse_above_the_wait, arg);
}

static int wait_and_steal_back(rp_ctx *ctx, void *arg)
{
    jobs_thread = pthread_self();
    jobs_ctx = ctx;
    return join_apart(ctx, do_nothing, offer_to_the_waiter, arg);
}

Test(captured, the_jobs_own_thread_may_use_it_in_a_part_that_it_steals_while_it_waits)
{
    OPEN_POOL(.workers = 2);
    EXPECT_STR(RUN_JOB(.fn = wait_and_steal_back)->message, "failed in a part");
}

static rp_pool *other;

static int use_it_in_a_range(rp_ctx *own, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    meet_job(own, AS_ARG(2));
    check_fibonacci(own, arg);
    EXPECT_EQ(see_a_cancel(own, arg), RP_ECANCELED);
    EXPECT_OK(rp_ctx_status(own));
    return panic_through_it(own, arg);
}

static int loop_on_the_other_pool(rp_ctx *ctx, void *arg)
{
    jobs_ctx = ctx;
    EXPECT_EQ(rp_parallel_for(other, 2, 1, use_it_in_a_range, arg), RP_EPANIC);
    return 0;
}

Test(captured, a_loop_on_another_pool_sees_the_jobs_status_through_it_and_splits_on_its_own)
{
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    OPEN_POOL(.workers = 1);
    EXPECT_OK(RUN_JOB(.fn = loop_on_the_other_pool, .token = new_token(NULL, RP_FOREVER))->result);
    rp_pool_destroy(other);
}

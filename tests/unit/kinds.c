#include "kinds.h"

#include <criterion/logging.h>
#include <sys/wait.h>
#include <unistd.h>

static rp_pool *parent_pool;

static void destroy_family(void)
{
    destroy_pool();
    rp_pool_destroy(parent_pool);
    parent_pool = NULL;
}

void kinds_fini(void)
{
    destroy_family();
    fixture_fini();
}

rp_pool *open_child_of(unsigned parent_workers, rp_config config)
{
    destroy_family();
    EXPECT_OK(rp_pool_create(&parent_pool, &(rp_config){.workers = parent_workers}));
    config.parent = parent_pool;
    open_pool(config);
    return parent_pool;
}

bool open_kind(enum kind kind, enum kind end)
{
    destroy_family();
    if (kind == end)
        return false;
    cr_log_info("kind %d", kind);
    if (kind == KIND_CHILD)
        OPEN_CHILD_OF(KIND_WORKERS, .name = "child");
    else if (kind == KIND_DRIVEN)
        OPEN_POOL(.caller_driven = true);
    else
        OPEN_POOL(.workers = KIND_WORKERS, .unordered = kind == KIND_UNORDERED,
                  .handoff = kind == KIND_HANDOFF, .rate = kind == KIND_RATED ? 1e9 : 0,
                  .max_workers = kind == KIND_GROWING ? 2 * KIND_WORKERS : 0,
                  .idle_ns = kind == KIND_GROWING ? FAR_NS : 0);
    if (kind == KIND_PAUSED)
        EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
    return true;
}

static int pause_and_run(rp_ctx *ctx, void *arg)
{
    const rp_job *job = arg;
    EXPECT_OK(rp_pool_pause(pool, RP_FOREVER));
    return job->fn(ctx, job->arg);
}

static struct probe last_job;

static void keep_outcome(void *arg, const rp_outcome *outcome)
{
    rp_outcome copy = *outcome;
    (void)arg;
    copy.arg = &last_job;
    probe_done(&last_job, &copy);
}

const rp_outcome *run_job(rp_job job)
{
    rp_stats before = stats();
    rp_job outer = job;
    outer.done = keep_outcome;
    if (before.paused) {
        outer.fn = pause_and_run;
        outer.arg = &job;
        rp_pool_resume(pool);
    }
    EXPECT_OK(submit_job(&outer));
    if (before.workers == 0 && !parent_pool)
        EXPECT_EQ(run_one(NULL), 1);
    EXPECT_OK(rp_pool_wait(pool, PATIENTLY));
    return &last_job.outcome;
}

void await_quiet_workers(void)
{
    for (unsigned index = 0;; index++) {
        char name[32];
        pid_t id;
        snprintf(name, sizeof name, "ringpool-%u", index);
        if (threads_named(name, &id, 1) == 0)
            return;
        AWAIT(id == gettid() || thread_stays_asleep(id));
    }
}

struct apart {
    rp_job_fn here, there;
    void *arg;
    pthread_t splitter;
    struct tally arrived;
};

/* The contract does not say which half is offered, so each half looks where it is. */
static int meet_then_run(rp_ctx *ctx, void *arg)
{
    struct apart *apart = arg;
    tally_add(&apart->arrived);
    tally_await(&apart->arrived, 2);
    return (pthread_equal(pthread_self(), apart->splitter) ? apart->here : apart->there)(ctx, apart->arg);
}

int join_apart(rp_ctx *ctx, rp_job_fn here, rp_job_fn there, void *arg)
{
    struct apart apart = {.here = here, .there = there, .arg = arg, .splitter = pthread_self()};
    await_quiet_workers();
    return rp_join(ctx, meet_then_run, &apart, meet_then_run, &apart);
}

void expect_in_fork(void (*fn)(void))
{
    int status = -1;
    pid_t child = fork();
    if (child != 0) {
        EXPECT(child > 0 && waitpid(child, &status, 0) == child);
        EXPECT_EQ(status, 0);
        return;
    }
    watchdog_arm(PATIENCE_MS / 1000);
    fn();
    _exit(0);
}

int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return 0;
}

int give_result(rp_ctx *ctx, void *result)
{
    (void)ctx;
    return (int)AS_NUMBER(result);
}

int panic_with(rp_ctx *ctx, void *message)
{
    rp_ctx_panic(ctx, message);
}

int poll_for_status(rp_ctx *ctx, void *arg)
{
    int fd = rp_ctx_fd(ctx);
    count_job(ctx, arg);
    await_readable(AS_ARG(fd));
    return rp_ctx_status(ctx);
}

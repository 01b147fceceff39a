/* A pool that is destroyed from inside its family drains and frees itself. */
#include "kinds.h"
#include "scenes.h"

#include <fcntl.h>

KINDS_SUITE(inside);

/* The pool that is to go. Its descriptor is closed when it is freed, which is how a test sees that. */
static rp_pool *_Atomic to_destroy;
static int to_destroy_fd;
static struct tally destroys;

static void choose_to_destroy(rp_pool *target)
{
    to_destroy = target;
    to_destroy_fd = rp_pool_room_fd(target);
    destroys = (struct tally){0};
    EXPECT_GE(to_destroy_fd, 0);
}

static bool is_freed(void)
{
    return fcntl(to_destroy_fd, F_GETFD) < 0;
}

static bool has_threads_named(const char *prefix)
{
    return threads_named(prefix, &(pid_t){0}, 1) > 0;
}

/* A closed descriptor orders nothing, so the jobs' last reads of `pool` must have been waited for. */
static void await_going(void)
{
    AWAIT(is_freed() && !has_threads_named("ringpool-end") && !has_threads_named("child-end"));
    if (to_destroy == pool)
        pool = NULL;
    to_destroy = NULL;
}

static int destroy_job(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    rp_pool_destroy(to_destroy);
    tally_add(&destroys);
    return 0;
}

static void destroy_from_done(void *arg, const rp_outcome *outcome)
{
    (void)outcome;
    destroy_job(NULL, arg);
}

/* The pool is still whole for its own jobs. */
static int destroy_and_go_on(rp_ctx *ctx, void *unused)
{
    gate_wait(&probes[0].go);
    destroy_job(ctx, unused);
    EXPECT_OK(rp_ctx_status(ctx));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 2)));
    EXPECT_OK(rp_join(ctx, count_job, NULL, count_job, NULL));
    EXPECT(!is_freed());
    return 0;
}

Test(inside, destroy_returns_at_once_and_the_pool_drains_and_goes)
{
    for (EACH_KIND) {
        choose_to_destroy(pool);
        EXPECT_OK(SUBMIT(.fn = destroy_and_go_on, .key = "k"));
        EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k", .not_before = BRIEFLY));
        rp_pool_resume(pool);
        gate_open(&probes[0].go);
        if (kind == KIND_DRIVEN)
            EXPECT_EQ(run_one(NULL), 1);
        EXPECT_SUCCEEDED(1);
        EXPECT_SUCCEEDED(2);
        await_going();
        tally_await(&ran, 4);
        if (kind != KIND_CHILD)
            AWAIT(!has_threads_named("ringpool"));
    }
}

static int destroy_in_a_part(rp_ctx *ctx, void *unused)
{
    return join_apart(ctx, do_nothing, destroy_job, unused);
}

static int close_and_destroy(rp_ctx *ctx, void *unused)
{
    rp_pool_close(to_destroy);
    return destroy_job(ctx, unused);
}

static int destroy_and_cancel(rp_ctx *ctx, void *unused)
{
    destroy_job(ctx, unused);
    rp_pool_cancel(to_destroy);
    return 0;
}

static int pause_and_destroy(rp_ctx *ctx, void *unused)
{
    EXPECT_OK(rp_pool_pause(to_destroy, RP_FOREVER));
    EXPECT_OK(SUBMIT(.fn = count_job));
    return destroy_job(ctx, unused);
}

static int destroy_and_panic(rp_ctx *ctx, void *unused)
{
    destroy_job(ctx, unused);
    rp_ctx_panic(ctx, "after the destroy");
}

Test(inside, it_works_from_a_callback_and_whatever_else_the_job_does)
{
    const rp_job jobs[] = {{.fn = count_job, .done = destroy_from_done},
                           {.fn = close_and_destroy},
                           {.fn = destroy_and_cancel},
                           {.fn = pause_and_destroy},
                           {.fn = destroy_and_panic},
                           {.fn = destroy_job, .every_ns = 1}};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        for (KINDS_BEFORE(KIND_PAUSED)) {
            choose_to_destroy(pool);
            EXPECT_OK(rp_submit_job(pool, &jobs[i], RP_FOREVER));
            if (kind == KIND_DRIVEN)
                EXPECT_EQ(run_one(NULL), 1);
            tally_await(&destroys, 1);
            await_going();
            unsigned counted = i == 0 || jobs[i].fn == pause_and_destroy;
            tally_await(&ran, counted);
            tally_await(&reports, jobs[i].fn == destroy_and_panic);
            EXPECT_EQ(tally_count(&ran), counted);
        }
    }
}

Test(inside, it_works_from_a_part_on_another_worker)
{
    for (EACH_KIND_WITH_WORKERS) {
        choose_to_destroy(pool);
        EXPECT_OK(rp_submit(pool, destroy_in_a_part, NULL));
        await_going();
        tally_await(&destroys, 1);
    }
}

enum way {
    BY_TOKEN,
    BY_DISCARD,
    BY_CANCEL,
    BY_STOP,
    WAYS
};

Test(inside, it_works_from_the_callback_of_a_discarded_job_on_any_thread)
{
    for (enum way way = 0; way < WAYS; way++) {
        for (EACH_KIND) {
            rp_token *token = new_token(NULL, RP_FOREVER);
            choose_to_destroy(pool);
            EXPECT_OK(SUBMIT(.fn = count_job, .done = destroy_from_done, .not_before = FAR, .token = token));
            if (way == BY_TOKEN)
                rp_token_cancel(token);
            else if (way == BY_DISCARD)
                EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 1);
            else if (way == BY_CANCEL)
                rp_pool_cancel(pool);
            else
                EXPECT_OK(stop_pool(NULL));
            if (way == BY_TOKEN && kind == KIND_DRIVEN)
                EXPECT_EQ(run_one(NULL), 0);
            await_going();
            tally_await(&destroys, 1);
        }
    }
}

Test(inside, it_works_from_a_call_and_during_a_shutdown)
{
    for (unsigned is_call = 0; is_call < 2; is_call++) {
        for (EACH_KIND) {
            choose_to_destroy(pool);
            if (is_call) {
                EXPECT_OK(rp_pool_call(pool, destroy_job, NULL));
            } else {
                EXPECT_OK(rp_pool_pause(pool, RP_FOREVER)); /* so that the job starts in the shutdown */
                EXPECT_OK(rp_submit(pool, destroy_job, NULL));
                EXPECT_OK(shut_down_pool(NULL));
            }
            await_going();
            tally_await(&destroys, 1);
        }
    }
}

static struct tally exits;

static void count_exit(void *user, unsigned index, void *local)
{
    (void)index, (void)local;
    tally_add(user);
}

Test(inside, blocked_calls_are_released_and_every_worker_exits)
{
    OPEN_POOL(.workers = 2, .capacity = 1, .worker_exit = count_exit, .user = &exits);
    choose_to_destroy(pool);
    hold_workers(1);
    EXPECT_OK(SUBMIT(.fn = probe_holds, .arg = &probes[0], .done = destroy_from_done, .key = "k"));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 1), .key = "k"));
    struct call *submitter = call_start_blocked(submit_plain, NULL);
    struct call *waiter = call_start_blocked(wait_for_pool, NULL);
    gate_open(&probes[0].go);
    EXPECT_EQ(call_join(submitter), RP_ECLOSED);
    EXPECT_SUCCEEDED(1);
    EXPECT(!is_freed());
    release_workers();
    EXPECT_OK(call_join(waiter));
    await_going();
    EXPECT_EQ(tally_count(&exits), 2);
}

static int run_the_next_job(rp_ctx *ctx, void *unused)
{
    EXPECT_EQ(run_one(unused), 1);
    tally_await(&destroys, 1);
    EXPECT_EQ(tally_count(&ran), 0);
    return count_job(ctx, NULL);
}

Test(inside, a_caller_driven_pool_drains_in_the_outermost_run)
{
    OPEN_POOL(.caller_driven = true);
    choose_to_destroy(pool);
    EXPECT_OK(rp_submit(pool, run_the_next_job, NULL));
    EXPECT_OK(rp_submit(pool, destroy_job, NULL));
    submit_copies(pool, 3, count_job, NULL);
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT(is_freed() && !has_threads_named("ringpool"));
    EXPECT_EQ(tally_count(&ran), 4);
    await_going();
}

/* With one worker, a destroy that waited for the other pool's job would hang. */
Test(inside, a_job_may_destroy_any_pool_of_its_family)
{
    enum {
        PARENT,
        CHILD,
        SIBLING,
        POOLS
    };
    for (unsigned from = 0; from < POOLS; from++) {
        for (unsigned target = 0; target < POOLS; target++) {
            rp_pool *pools[POOLS] = {0};
            for (unsigned i = 0; i < POOLS; i++)
                EXPECT_OK(rp_pool_create(&pools[i], &(rp_config){.workers = 1, .parent = pools[PARENT]}));
            ran = (struct tally){0};
            choose_to_destroy(pools[target]);
            EXPECT_OK(rp_pool_pause(to_destroy, RP_FOREVER));
            EXPECT_OK(SUBMIT_TO(to_destroy, .fn = count_job, .not_before = BRIEFLY));
            EXPECT_OK(rp_submit(pools[from], destroy_job, NULL));
            if (target == from || target == PARENT)
                rp_pool_resume(to_destroy);
            await_going();
            EXPECT_EQ(tally_count(&ran), 1);
            pools[target] = NULL;
            for (unsigned i = POOLS; i-- > 0;) {
                if (pools[i])
                    EXPECT_EQ(rp_submit(pools[i], do_nothing, NULL), target == PARENT ? RP_ECLOSED : RP_OK);
                rp_pool_destroy(pools[i]);
            }
        }
    }
}

static int destroy_and_count(rp_ctx *ctx, void *other)
{
    (void)ctx;
    rp_pool_destroy(other);
    return (int)tally_count(&ran);
}

Test(inside, a_job_that_destroys_a_pool_of_another_family_still_waits_for_it)
{
    rp_pool *other;
    OPEN_POOL(.workers = 1);
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    EXPECT_OK(SUBMIT_TO(other, .fn = count_job, .not_before = rp_in_ms(10)));
    EXPECT_EQ(RUN_JOB(.fn = destroy_and_count, .arg = other)->result, 1);
}

/* After fork: the calls for pauses, rates, splits, room and seeing inside. */
#include "kinds.h"

KINDS_SUITE(forked);

static int count_range(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    return count_job(ctx, arg);
}

static void use_inherited_pool(void)
{
    rp_running job;
    unsigned before = tally_count(&ran);
    EXPECT_EQ(rp_pool_pause(pool, RP_FOREVER), RP_EFORKED);
    rp_pool_resume(pool);
    EXPECT_EQ(rp_pool_set_rate(pool, 1, 1), RP_EFORKED);
    EXPECT_EQ(rp_pool_room_fd(pool), RP_EFORKED);
    EXPECT_EQ(rp_pool_call(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(rp_parallel_for(pool, 1, 0, count_range, NULL), RP_EFORKED);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .every_ns = 1), RP_EFORKED);
    EXPECT_EQ(rp_pool_running(pool, &job, 1), 0);
    EXPECT(stats().threads == 0 && !stats().paused);
    rp_pool_close(pool);
    rp_pool_destroy(pool);
    EXPECT_EQ(tally_count(&ran), before);
}

static int fork_inside(rp_ctx *ctx, void *arg)
{
    expect_in_fork(use_inherited_pool);
    return count_job(ctx, arg);
}

Test(forked, an_inherited_pool_of_any_kind_refuses_them_even_if_its_own_job_forked)
{
    for (EACH_KIND) {
        expect_in_fork(use_inherited_pool);
        RUN_JOB(.fn = fork_inside);
        EXPECT_EQ(tally_count(&ran), 1);
    }
}

Test(forked, the_child_leaves_the_parents_room_descriptor_alone)
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    int fd = rp_pool_room_fd(pool);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    expect_in_fork(use_inherited_pool);
    EXPECT(!is_readable(fd));
}

static int split_on_two_threads(rp_ctx *ctx, void *arg)
{
    return join_apart(ctx, count_job, count_job, arg);
}

static void split_in_a_new_pool(void)
{
    /* ThreadSanitizer would not let a new thread reuse a stack of the parent's. */
    OPEN_POOL(.workers = 1, .stack_size = (size_t)64 << 20);
    EXPECT_OK(rp_pool_call(pool, split_on_two_threads, NULL));
    destroy_pool();
}

Test(forked, a_thread_that_has_split_can_split_in_a_new_pool)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(rp_pool_call(pool, split_on_two_threads, NULL));
    await_quiet_workers();
    expect_in_fork(split_in_a_new_pool);
}

static rp_token *token;
static rp_group *group;
static rp_queue *queue;

static void use_inherited_token_and_group(void)
{
    rp_token *new_child;
    rp_group *new_member;
    rp_pool *new_pool;
    EXPECT_EQ(rp_token_status(token), RP_EFORKED);
    EXPECT_EQ(rp_token_create(&new_child, token, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_group_create(&new_member, token, 0), RP_EFORKED);
    EXPECT_EQ(rp_pool_create(&new_pool, &(rp_config){.token = token}), RP_EFORKED);
    EXPECT(!new_child && !new_member && !new_pool);
    EXPECT_EQ(rp_group_wait(group, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_group_result(group), RP_EFORKED);
    EXPECT_EQ(rp_group_fd(group), RP_EFORKED);

    OPEN_POOL(.caller_driven = true);
    EXPECT_EQ(SUBMIT(.fn = count_job, .token = token), RP_EFORKED);
    EXPECT_EQ(SUBMIT(.fn = count_job, .group = group), RP_EFORKED);
    EXPECT_OK(SUBMIT(.fn = count_job, .group = new_group(new_token(NULL, FAR), 0)));
    EXPECT_EQ(rp_pool_run(pool, 3, RP_NO_WAIT), 1);

    rp_token_cancel(token);
    rp_group_cancel(group);
    rp_group_release(group);
    rp_token_release(token);
}

static int job_fd;

static int hold_with_descriptor(rp_ctx *ctx, void *probe)
{
    job_fd = rp_ctx_fd(ctx);
    return probe_holds(ctx, probe);
}

Test(forked, an_inherited_token_or_group_is_refused_and_cancels_nothing_in_the_parent)
{
    token = new_token(NULL, RP_FOREVER);
    group = new_group(token, 0);
    int group_fd = rp_group_fd(group);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(hold_with_descriptor, 0), .group = group));
    AWAIT_START(0);
    await_quiet_workers();
    expect_in_fork(use_inherited_token_and_group);
    EXPECT(!is_readable(job_fd) && !is_readable(group_fd));
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
}

static void use_inherited_queue(void)
{
    char item = 0;
    EXPECT_EQ(rp_queue_write(queue, &item, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_queue_read(queue, &item, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_queue_wait(queue, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_queue_fd(queue), RP_EFORKED);
    EXPECT_EQ(rp_queue_size(queue), 0);
    EXPECT_EQ(rp_queue_get_state(queue), RP_QUEUE_CLOSED);
    rp_queue_ack(queue);
    rp_queue_finish(queue);
    rp_queue_close(queue);
    EXPECT_EQ(rp_queue_clean(queue, NULL, NULL), 0);
    rp_queue_destroy(queue);

    EXPECT_OK(rp_queue_create(&queue, 1, 1));
    EXPECT_OK(rp_queue_write(queue, &item, RP_NO_WAIT));
    rp_queue_destroy(queue);
}

static int wait_for_queue(void *unused)
{
    (void)unused;
    return rp_queue_wait(queue, RP_FOREVER);
}

Test(forked, an_inherited_queue_is_refused_and_the_parents_descriptor_left_alone)
{
    EXPECT_OK(rp_queue_create(&queue, 1, 1));
    int fd = rp_queue_fd(queue);
    struct call *waiter = call_start_blocked(wait_for_queue, NULL);
    expect_in_fork(use_inherited_queue);
    EXPECT(!is_readable(fd));
    EXPECT_OK(rp_queue_write(queue, "x", RP_NO_WAIT));
    expect_in_fork(use_inherited_queue);
    EXPECT(is_readable(fd));
    rp_queue_destroy(queue);
    EXPECT_EQ(call_join(waiter), RP_ECLOSED);
}

/* The descriptors that let an event loop wait for a group, or for room. */
#include "kinds.h"

#include <fcntl.h>
#include <sys/resource.h>

KINDS_SUITE(readiness);

Test(readiness, null_is_refused)
{
    EXPECT_EQ(rp_group_fd(NULL), RP_EINVAL);
    EXPECT_EQ(rp_pool_room_fd(NULL), RP_EINVAL);
}

Test(readiness, descriptors_are_made_once_on_first_use_and_closed_with_their_owner)
{
    rp_group *group;
    struct rlimit limit;
    EXPECT_OK(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_OK(rp_group_create(&group, NULL, 0));
    OPEN_POOL(.workers = 1);
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    int refused[] = {rp_group_fd(group), rp_pool_room_fd(pool)};
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
    int fds[] = {rp_group_fd(group), rp_pool_room_fd(pool)};
    EXPECT(rp_group_fd(group) == fds[0] && rp_pool_room_fd(pool) == fds[1]);
    for (unsigned i = 0; i < 2; i++) {
        EXPECT_EQ(refused[i], RP_ENOMEM);
        EXPECT_EQ(fcntl(fds[i], F_GETFD), FD_CLOEXEC);
        EXPECT(is_readable(fds[i]));
    }
    EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    rp_group_release(group);
    destroy_pool();
    EXPECT(fcntl(fds[0], F_GETFD) < 0 && fcntl(fds[1], F_GETFD) < 0);
}

Test(readiness, a_group_is_readable_exactly_while_no_job_is_unfinished)
{
    for (unsigned flags = 0; flags <= RP_ORDERED; flags += RP_ORDERED) {
        rp_group *group = new_group(NULL, flags);
        OPEN_POOL(.caller_driven = true, .capacity = 2);
        for (unsigned round = 0; round < 2; round++) {
            EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
            int fd = rp_group_fd(group);
            EXPECT(!is_readable(fd));
            EXPECT_OK(SUBMIT(.fn = fail_job, .group = group));
            EXPECT_EQ(run_one(NULL), 1);
            EXPECT(!is_readable(fd));
            EXPECT_EQ(run_one(NULL), 1);
            EXPECT(is_readable(fd) && is_readable(fd));
        }
    }
}

Test(readiness, a_refused_or_blocked_submit_leaves_the_group_as_its_wait_sees_it)
{
    rp_group *group = new_group(NULL, 0);
    int fd = rp_group_fd(group);
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(submit_plain(NULL));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .group = group), RP_EFULL);
    EXPECT(is_readable(fd));
    struct call *submitter = call_start_blocked(submit_job, &(rp_job){.fn = count_job, .group = group});
    EXPECT_EQ(is_readable(fd), rp_group_wait(group, RP_NO_WAIT) == RP_OK);
    rp_pool_close(pool);
    EXPECT_EQ(call_join(submitter), RP_ECLOSED);
    EXPECT(is_readable(fd));
}

Test(readiness, a_group_is_not_readable_when_cancelled_but_when_done_has_returned)
{
    rp_group *group = new_group(NULL, 0);
    int fd = rp_group_fd(group);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(.fn = probe_succeeds, .arg = &probes[0], .done = probe_done_and_hold, .group = group,
                     .not_before = FAR));
    rp_group_cancel(group);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT(!is_readable(fd));
    gate_open(&probes[0].go);
    await_readable(AS_ARG(fd));
    EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
}

Test(readiness, a_group_is_readable_while_its_worker_is_busy_with_another_job)
{
    rp_group *group = new_group(NULL, 0);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .group = group));
    for (unsigned i = 0; i < 100; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 1)));
    gate_open(&probes[0].go);
    AWAIT_START(1);
    EXPECT(is_readable(rp_group_fd(group)));
    gate_open(&probes[1].go);
}

Test(readiness, a_groups_descriptor_and_its_wait_agree_as_jobs_come_and_go)
{
    rp_group *group = new_group(NULL, 0);
    int fd = rp_group_fd(group);
    OPEN_POOL(.workers = 2);
    for (unsigned i = 1; i <= 1000; i++) {
        EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
        EXPECT_OK(SUBMIT(.fn = count_job, .group = group));
        if (i % 2)
            await_readable(AS_ARG(fd));
        else
            EXPECT_OK(rp_group_wait(group, PATIENTLY));
        EXPECT_EQ(tally_count(&ran), 2 * i);
        EXPECT(is_readable(fd));
        EXPECT_OK(rp_group_wait(group, RP_NO_WAIT));
    }
}

/* Returns the room descriptor, which the refusal has cleared. */
static int fill_with(rp_job job)
{
    int fd = rp_pool_room_fd(pool), result;
    EXPECT(is_readable(fd));
    while ((result = rp_submit_job(pool, &job, RP_NO_WAIT)) == RP_OK)
        continue;
    EXPECT_EQ(result, RP_EFULL);
    EXPECT(!is_readable(fd));
    return fd;
}

Test(readiness, room_is_cleared_by_every_kind_of_refused_submit_and_set_by_a_take)
{
    OPEN_POOL(.caller_driven = true, .capacity = 2);
    int fd = fill_with((rp_job){.fn = count_job});
    for (unsigned way = 0; way < 3; way++) {
        EXPECT_EQ(run_one(NULL), 1);
        EXPECT(is_readable(fd) && is_readable(fd));
        EXPECT_OK(submit_plain(NULL));
        EXPECT_EQ(way == 0   ? rp_try_submit(pool, count_job, NULL)
                  : way == 1 ? rp_submit_batch(pool, count_job, (void *[]){NULL}, 1, RP_NO_WAIT, NULL)
                             : TRY_SUBMIT(.fn = count_job, .key = "k"),
                  RP_EFULL);
        EXPECT(!is_readable(fd));
    }
}

Test(readiness, one_free_slot_is_room_even_if_no_other_job_ends)
{
    for (EACH_BUFFERED_KIND) {
        if (kind == KIND_GROWING)
            continue;
        hold_workers(KIND_WORKERS - 1);
        EXPECT_OK(SUBMIT(PROBE(probe_holds, 0)));
        AWAIT_START(0);
        int fd = fill_with((rp_job){.fn = meet_job, .arg = AS_ARG(3)});
        gate_open(&probes[0].go);
        await_readable(AS_ARG(fd));
        EXPECT_OK(rp_try_submit(pool, count_job, NULL));
        drain();
    }
}

Test(readiness, a_discard_a_dead_job_and_a_close_each_make_room_readable)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .capacity = 2);
    hold_workers(1);
    int fd = fill_with((rp_job){.fn = count_job});
    EXPECT_EQ(rp_pool_discard(pool, 1), 1);
    fill_with((rp_job){.fn = count_job, .token = token});
    rp_token_cancel(token);
    await_readable(AS_ARG(fd));
    fill_with((rp_job){.fn = count_job});
    rp_pool_close(pool);
    EXPECT(is_readable(fd));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_ECLOSED);
    EXPECT(is_readable(fd));
}

Test(readiness, closing_a_parent_makes_a_childs_room_readable)
{
    rp_pool *parent = OPEN_CHILD_OF(1, .capacity = 1);
    hold_workers(1);
    int fd = fill_with((rp_job){.fn = count_job});
    rp_pool_close(parent);
    await_readable(AS_ARG(fd));
}

Test(readiness, growing_a_hand_off_pool_makes_room)
{
    OPEN_POOL(.workers = 1, .handoff = true);
    int fd = fill_with((rp_job){.fn = meet_job, .arg = AS_ARG(2)});
    EXPECT_OK(rp_pool_resize(pool, 2));
    await_readable(AS_ARG(fd));
    EXPECT_OK(rp_try_submit(pool, count_job, NULL));
}

Test(readiness, a_full_key_does_not_clear_room)
{
    OPEN_POOL(.caller_driven = true, .key_capacity = 1);
    int fd = rp_pool_room_fd(pool);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k"));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "k"), RP_EFULL);
    EXPECT(is_readable(fd));
}

static void feed_from_an_event_loop(unsigned index)
{
    for (unsigned i = 0; i < 500; i++)
        while (TRY_SUBMIT(.fn = count_job, .key = index ? "k" : NULL) == RP_EFULL)
            await_readable(AS_ARG(rp_pool_room_fd(pool)));
}

Test(readiness, event_loops_that_wait_for_room_miss_none)
{
    for (unsigned variant = 0; variant < 4; variant++) {
        OPEN_POOL(.workers = 2, .capacity = variant == 0 ? 0 : 1, .handoff = variant == 0,
                  .capacity_counts_running = variant == 1, .unordered = variant == 2);
        race(2, feed_from_an_event_loop);
        drain();
        EXPECT_EQ(tally_count(&ran), 2 * 500);
    }
}

Test(readiness, the_end_of_a_wait_for_a_turn_or_a_key_makes_room)
{
    for (unsigned keyed = 0; keyed < 2; keyed++) {
        rp_job job = {.fn = probe_holds, .arg = &probes[0]};
        OPEN_POOL(.workers = 2, .capacity = 2);
        job.key = keyed ? "k" : NULL;
        job.group = keyed ? NULL : new_group(NULL, RP_ORDERED);
        EXPECT_OK(submit_job(&job));
        AWAIT_START(0);
        job.fn = count_job;
        for (unsigned i = 0; i < 2; i++)
            EXPECT_OK(submit_job(&job));
        await_quiet_workers();
        int fd = fill_with(job);
        gate_open(&probes[0].go);
        await_readable(AS_ARG(fd));
    }
}

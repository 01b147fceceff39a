#include "job/group.h"

#include <stdlib.h>

int rp_group_create(rp_group **group, rp_token *parent, unsigned flags)
{
    if (!group)
        return RP_EINVAL;
    *group = NULL;
    if (flags & ~(unsigned)(RP_CANCEL_ON_FAILURE | RP_ORDERED))
        return RP_EINVAL;
    rp_group *made = calloc(1, sizeof *made);
    if (!made)
        return RP_ENOMEM;
    made->cancel_on_failure = flags & RP_CANCEL_ON_FAILURE;
    made->ordered = flags & RP_ORDERED;
    list_init(&made->turns);
    int result = rp_token_init(&made->token, parent, NEVER, TOKEN_IN_GROUP);
    if (result != RP_OK) {
        free(made);
        return result;
    }
    *group = made;
    return RP_OK;
}

void rp_group_release(rp_group *group)
{
    /* Threads may hold spare references for long, and a descriptor should not wait for them. */
    if (group_check(group) == RP_OK && flag_fd(&group->fd) >= 0) {
        lock_acquire(&group->lock);
        flag_close(&group->fd);
        group->raised = false;
        lock_release(&group->lock);
    }
    rp_token_release(group_token(group));
}

void rp_group_finalize(rp_group *group)
{
    flag_close(&group->fd);
    rp_inflight_destroy(&group->unfinished);
}

static bool is_finished(void *arg)
{
    const rp_group *group = arg;
    return rp_inflight_is_zero(&group->unfinished);
}

void rp_group_refresh_fd(rp_group *group)
{
    if (flag_fd(&group->fd) < 0)
        return;
    lock_acquire(&group->lock);
    int fd = flag_fd(&group->fd);
    if (fd >= 0 && group->raised != is_finished(group)) {
        group->raised = !group->raised;
        (group->raised ? rp_sys_flag_raise : rp_sys_flag_lower)(fd);
    }
    lock_release(&group->lock);
}

int rp_group_fd(rp_group *group)
{
    int result = group_check(group);
    if (result != RP_OK)
        return result;
    if (!flag_open(&group->fd))
        return RP_ENOMEM;
    rp_group_refresh_fd(group);
    return flag_fd(&group->fd);
}

void rp_group_leave(rp_group *group, uint64_t jobs)
{
    rp_inflight_leave(&group->unfinished, jobs);
    rp_group_refresh_fd(group);
    if (eventcount_has_waiters(&group->waiters) && is_finished(group))
        rp_eventcount_notify(&group->waiters);
}

void rp_group_note_failure(rp_group *group, int result)
{
    if (compare_swap(&group->result, 0, (uint32_t)result) && group->cancel_on_failure)
        rp_token_cancel(&group->token);
}

struct group_wait {
    rp_group *group;
    const word *interrupted;
    bool has_finished;
};

static bool wait_is_over(void *arg)
{
    struct group_wait *wait = arg;
    wait->has_finished = wait->has_finished || is_finished(wait->group);
    return wait->has_finished || load_relaxed(wait->interrupted); /* Handshake P, with the interrupter. */
}

bool rp_group_await(rp_group *group, const word *interrupted, int64_t deadline)
{
    struct group_wait wait = {group, interrupted, false};
    rp_eventcount_await(&group->waiters, wait_is_over, &wait, deadline);
    rp_group_refresh_fd(group); /* The thread that changed the count may not have got that far. */
    return wait.has_finished;
}

int rp_group_result(const rp_group *group)
{
    int result = group_check(group);
    return result == RP_OK ? (int)(uint32_t)load_relaxed(&group->result) : result;
}

void rp_group_cancel(rp_group *group)
{
    rp_token_cancel(group_token(group));
}

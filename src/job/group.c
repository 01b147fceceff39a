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
    int result = rp_token_init(&made->token, parent, NEVER);
    if (result != RP_OK) {
        free(made);
        return result;
    }
    *group = made;
    return RP_OK;
}

void rp_group_release(rp_group *group)
{
    if (group_check(group) != RP_OK)
        return;
    if (flag_fd(&group->token.fd) >= 0) {
        lock_acquire(&group->lock);
        flag_close(&group->token.fd);
        group->raised = false;
        lock_release(&group->lock);
    }
    group_watch(group); /* For good, so that its last job lets it go. */
    rp_token_drop(&group->token);
}

static bool is_finished(const rp_group *group)
{
    return group_unfinished(group) == 0;
}

void rp_group_refresh_fd(rp_group *group)
{
    if (flag_fd(&group->token.fd) < 0)
        return;
    lock_acquire(&group->lock);
    int fd = flag_fd(&group->token.fd);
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
    bool is_new = flag_fd(&group->token.fd) < 0;
    if (!flag_open(&group->token.fd))
        return RP_ENOMEM;
    if (is_new)
        group_watch(group); /* For good. */
    rp_group_refresh_fd(group);
    return flag_fd(&group->token.fd);
}

void rp_group_note_idle(rp_group *group)
{
    rp_group_refresh_fd(group);
    rp_eventcount_notify(&group->waiters);
    rp_token_drop(&group->token);
}

void rp_group_subscribe(rp_group *group, rp_subscription *subscription)
{
    group_expect_dependents(group);
    lock_acquire(&group->lock);
    bool waits = !is_finished(group);
    if (waits) {
        subscription->next = group->subscriptions;
        group->subscriptions = subscription;
    }
    lock_release(&group->lock);
    if (waits)
        return;
    tsan_acquire(&group->token.jobs);
    subscription->on_idle(subscription);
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

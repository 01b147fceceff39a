#include "job/group.h"

#include <stdlib.h>

int rp_group_create(rp_group **group, rp_token *parent, unsigned flags)
{
    if (!group)
        return RP_EINVAL;
    *group = NULL;
    if (flags & ~(unsigned)RP_CANCEL_ON_FAILURE)
        return RP_EINVAL;
    rp_group *made = calloc(1, sizeof *made);
    if (!made)
        return RP_ENOMEM;
    int result = rp_token_create(&made->token, parent, RP_FOREVER);
    if (result != RP_OK) {
        free(made);
        return result;
    }
    made->cancel_on_failure = flags & RP_CANCEL_ON_FAILURE;
    store_relaxed(&made->references, 1);
    *group = made;
    return RP_OK;
}

void rp_group_release(rp_group *group)
{
    if (!group)
        return;
    tsan_release(&group->references);
    if (fetch_sub(&group->references, 1) != 1)
        return;
    tsan_acquire(&group->references);
    tsan_acquire(&group->unfinished);
    rp_token_release(group->token);
    free(group);
}

void rp_group_join(rp_group *group)
{
    if (fetch_add(&group->unfinished, 1) == 0)
        group_retain(group);
}

void rp_group_leave(rp_group *group)
{
    tsan_release(&group->unfinished);
    if (fetch_sub(&group->unfinished, 1) != 1) /* P */
        return;
    rp_wake_all(&group->waiters);
    rp_group_release(group);
}

void rp_group_note_failure(rp_group *group, int result)
{
    if (compare_swap(&group->result, 0, (uint32_t)result) && group->cancel_on_failure)
        rp_token_cancel(group->token);
}

static bool is_finished(void *arg)
{
    const rp_group *group = arg;
    return load_acquire(&group->unfinished) == 0; /* P; and the jobs' effects are visible */
}

int rp_group_await(rp_group *group, int64_t deadline)
{
    if (!rp_park_until(&group->waiters, is_finished, group, deadline))
        return RP_ETIMEDOUT;
    tsan_acquire(&group->unfinished);
    return RP_OK;
}

int rp_group_result(const rp_group *group)
{
    return group ? (int)(uint32_t)load_relaxed(&group->result) : RP_EINVAL;
}

void rp_group_cancel(rp_group *group)
{
    rp_token_cancel(group_token(group));
}

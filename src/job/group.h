/* A group is a token, a count of unfinished jobs and the first failure. */
#ifndef RP_JOB_GROUP_H
#define RP_JOB_GROUP_H

#include "core/parking.h"
#include "job/token.h"

#include <ringpool/group.h>

struct rp_group {
    rp_token *token;
    bool cancel_on_failure;
    word result; /* an int's bits; it leaves 0 once */
    /* Keeps the counts, which every job writes, off the line that every job reads. */
    char apart[CACHE_LINE];
    word unfinished;
    word references; /* the creator's, blocked submitters', and one while `unfinished` is above 0 */
    struct parking waiters;
};

static inline rp_token *group_token(const rp_group *group)
{
    return group ? group->token : NULL;
}

static inline rp_group *group_retain(rp_group *group)
{
    if (group)
        fetch_add(&group->references, 1);
    return group;
}

/* Counts a job in and out. Leaving may free the group. */
void rp_group_join(rp_group *group);
void rp_group_leave(rp_group *group);

void rp_group_note_failure(rp_group *group, int result);

/* rp_group_wait() without its checks. */
int rp_group_await(rp_group *group, int64_t deadline);

#endif

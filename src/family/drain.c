#include "family/drain.h"

#include "family/ctx.h"
#include "family/members.h"
#include "family/report.h"
#include "family/timetable.h"

#define ENDLESS_NS (10 * NS_PER_S) /* promised by <ringpool/pool.h> */

enum {
    DETACH_AGAIN_NS = 100000000 /* after a thread could not be started */
};

static bool is_drained_with(rp_ctx *ctx, void *arg)
{
    const struct member *member = arg;
    uint64_t flags = lane_flags(&member->lane);
    if (!ctx_ties_pool(ctx) || ctx->sched != member->sched || !ctx->member)
        return false;
    return (flags & LANE_DRAINS_FAMILY) || ((flags & LANE_DRAINS_ITSELF) && ctx->member == member);
}

bool rp_drain_accepts_caller(const struct member *member)
{
    return !(lane_flags(&member->lane) & LANE_SEALED) &&
           rp_ctx_any(ctx_innermost(), is_drained_with, (void *)(uintptr_t)member);
}

/* Until it is sealed, somebody is waiting for an unfinished job of the family. */
bool rp_drain_accepts_continuation(const struct member *member)
{
    const struct lane *lane = &member->lane;
    uint64_t flags = lane_flags(lane), finished = lane_finished(lane);
    return !(flags & LANE_DISCARDING) &&
           (!(flags & LANE_SEALED) || lane_has_outstanding(lane) || !rp_lane_is_idle_at(lane, finished));
}

static void set_warning(struct member *member, void *time)
{
    lower_time(&member->warn_at, *(const int64_t *)time);
}

void rp_drain_note_destroy(struct member *member)
{
    rp_family_visit(member, set_warning, &(int64_t){rp_sys_now() + ENDLESS_NS});
}

void rp_drain_note_follow_up(struct member *member)
{
    /* A parent's destroy says it once for the whole family. */
    bool is_of_family = lane_flags(&member->lane) & LANE_DRAINS_FAMILY;
    if (has_passed(load_time(&member->warn_at)) &&
        set_bit_first(is_of_family ? &member->sched->has_warned : &member->has_warned, 1))
        rp_report_endless_drain(member);
}

static void *finish_destroying(void *arg)
{
    struct member *member = arg;
    rp_sys_thread_name(member->config.name, "end");
    if (member_is_root(member))
        rp_family_notify(member, lane_unpin(&member->lane));
    member->destroy(member);
    return NULL;
}

void rp_drain_start_thread(struct member *member)
{
    pthread_t thread;
    struct thread_options options = {.traits = &member->sched->traits, .cpu = ANY_CPU};
    if (rp_sys_thread_start(&thread, finish_destroying, member, &options) == RP_OK) {
        rp_sys_thread_detach(thread);
        return;
    }
    exchange(&member->detach_at, (uint64_t)(rp_sys_now() + DETACH_AGAIN_NS));
    rp_timetable_add(member);
}

void rp_drain_detach(struct member *member)
{
    if (member_is_root(member)) /* Until its thread has started, the workers must stay to try that again. */
        lane_pin(&member->lane);
    rp_drain_start_thread(member);
}

void rp_drain_finish_children(struct member *root)
{
    struct lane_thread *thread;
    struct member *child;
    for (unsigned from = 1; (child = rp_family_enter_next(root, from, &thread));) {
        from = child->number + 1;
        bool is_left = exchange(&child->detach_at, NEVER) != NEVER;
        lane_leave(thread);
        if (is_left)
            child->destroy(child);
    }
}

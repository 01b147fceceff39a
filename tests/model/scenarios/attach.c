/* What rp_pool_attach ties to a pool's life. */
#include "scenarios/tracked.h"

#include <ringpool/work.h>

static struct attached {
    rp_attachment attachment;
    unsigned creations, destructions;
    struct moment created;
} attached;

static void destroy(rp_attachment *attachment, bool has_work)
{
    CHECK(attachment == &attached.attachment && !has_work && has_happened(attached.created));
    check_tracked_ended();
    attached.destructions++;
}

static rp_attachment *create(rp_pool *owner)
{
    CHECK(owner == pool && attached.creations++ == 0);
    dawdle();
    attached.attachment.on_destroy = destroy;
    attached.created = this_moment();
    return &attached.attachment;
}

static void attach(void)
{
    rp_attachment *found;
    CHECK(rp_pool_attach(pool, create, &found) == RP_OK);
    CHECK(found == &attached.attachment && has_happened(attached.created) && attached.destructions == 0);
}

static int attach_in_a_job(rp_ctx *ctx, void *job)
{
    attach();
    return run_tracked(ctx, job);
}

/* The job's attach may come as late as the destroy's drain. */
SCENARIO(attach, two_first_ones_share_what_one_makes, MEDIUM, ONE_CPU | WEAK)
{
    attached = (struct attached){0};
    open_tracked((rp_config){.workers = 1, .capacity = 1});
    CHECK(track(0, (rp_job){.fn = attach_in_a_job}) == RP_OK);
    attach();
    destroy_tracked();
    CHECK(tracked[0].runs == 1 && attached.creations == 1 && attached.destructions == 1);
}

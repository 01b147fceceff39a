/* The count of jobs in flight by itself, at the moment when it gets its stripes. */
#include "sync/inflight.h"

#include "explorer/model.h"

static struct inflight count;

static void add_stripes_and_pass_a_job(void)
{
    rp_inflight_add_stripes(&count);
    inflight_enter(&count, 1);
    rp_inflight_leave(&count, 1);
}

static void pass_a_job(void)
{
    inflight_enter(&count, 2);
    rp_inflight_leave(&count, 1);
}

SCENARIO(inflight, job_stays_counted_while_stripes_are_added, MEDIUM, WEAK)
{
    count = (struct inflight){0};
    inflight_enter(&count, 0);
    set_racing(true);
    unsigned first = spawn(add_stripes_and_pass_a_job), second = spawn(pass_a_job);
    dawdle();
    CHECK(!rp_inflight_is_zero(&count));
    join(first);
    join(second);
    set_racing(false);
    rp_inflight_leave(&count, 1);
    CHECK(rp_inflight_is_zero(&count));
    rp_inflight_destroy(&count);
}

/* Jobs with one token, group and name. A worker defers their counts, and the submitter may let go of the
 * token and the group at once. Each must last as long as any job needs it, and no longer. */
#include "job/group.h"
#include "scenarios/oracle.h"
#include "sys/thread.h"

static rp_job like;

static void create_token_and_group(void)
{
    CHECK(rp_token_create(&like.token, NULL, RP_FOREVER) == RP_OK);
    CHECK(rp_group_create(&like.group, NULL, 0) == RP_OK);
}

static void release_token_and_group(void)
{
    rp_token_release(like.token);
    rp_group_release(like.group);
}

static void submit_like(unsigned jobs)
{
    while (jobs-- > 0)
        CHECK(submit_job(like, RP_FOREVER) == RP_OK);
}

/* As a submit does after a thousand jobs. */
static void open_stripes(rp_token *token)
{
    token_enter(token, 0);
    rp_count_open(&token->jobs);
    token_leave(token, 0, 1);
}

static void open_with_links(unsigned workers, unsigned capacity, const char *name)
{
    open_pool((rp_config){.workers = workers, .capacity = capacity, .unordered = vary(2)});
    set_racing(false);
    register_name("name");
    like = (rp_job){.name = name};
    create_token_and_group();
    if (pick(2)) {
        open_stripes(like.token);
        open_stripes(group_token(like.group));
    }
    await_rest();
    set_racing(true);
}

SCENARIO(deferred, token_and_group_change_while_workers_still_owe_them, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_with_links(1 + vary(2), 2 + 6 * pick(2), NULL);
    submit_like(2);
    release_token_and_group();
    create_token_and_group();
    submit_like(1 + vary(2));
    release_token_and_group();
    finish();
}

SCENARIO(deferred, wait_for_a_group_or_name_sees_every_job, MEDIUM, ONE_CPU | WEAK)
{
    open_with_links(2, 3, "name");
    submit_like(2);
    CHECK((pick(2) ? rp_group_wait(like.group, RP_FOREVER)
                   : rp_unregister(oracle.pool, "name", RP_FOREVER)) == RP_OK);
    check_all_ended();
    release_token_and_group();
    finish();
}

/* Dead jobs are taken out of the ring, and each gets a record then. */
SCENARIO(deferred, worker_comes_back_while_cancelled_jobs_are_cleared, MEDIUM, ONE_CPU | WEAK)
{
    open_with_links(1, 3, NULL);
    set_racing(false);
    occupy_workers(1);
    submit_like(2);
    submit_one();
    set_racing(true);
    rp_token_cancel(like.token);
    release_token_and_group();
    if (pick(2))
        tally_await(&oracle.ended, 1);
    else
        rp_sys_nap(vary(12) * NS_PER_MS);
    open_gate();
    tally_await(&oracle.ended, oracle.accepted);
    CHECK(oracle.discarded == 2);
    finish();
}

static void close_or_stop(void)
{
    if (pick(2))
        rp_pool_close(oracle.pool);
    else
        CHECK(rp_pool_stop(oracle.pool, RP_FOREVER) == RP_OK);
}

SCENARIO(deferred, refused_job_keeps_neither, MEDIUM, ONE_CPU | WEAK)
{
    open_with_links(1, 1, NULL);
    oracle.takers++;
    unsigned closer = spawn(close_or_stop);
    for (int i = 0; i < 3; i++) {
        int result = submit_job(like, RP_NO_WAIT);
        CHECK(result == RP_OK || result == RP_EFULL || result == RP_ECLOSED);
    }
    release_token_and_group();
    join(closer);
    finish();
}

static void submit_to_the_child(void)
{
    for (int i = 0; i < 3; i++)
        CHECK(submit_job_to(&children[0], like, RP_FOREVER) == RP_OK);
}

SCENARIO(deferred, counts_are_settled_before_a_child_pool_goes, LONG, ONE_CPU | WEAK)
{
    open_with_links(1 + vary(2), 2, NULL);
    CHECK(open_child(&children[0], (rp_config){.workers = vary(2), .capacity = 5}) == RP_OK);
    join(spawn(submit_to_the_child));
    submit_like(1);
    release_token_and_group();
    destroy_child(&children[0]);
    finish();
}

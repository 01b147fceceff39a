/* Runs of like jobs, which share one record. It must last as long as any of them needs it, and no longer. */
#include "scenarios/ledger.h"
#include "sys/thread.h"

enum {
    JOBS_BEFORE_A_TEMPLATE = 3 /* as in lane/template.h */
};

static rp_job like;

/* Makes `like` a job with a new token and group, and the thread's next such job the first with a template. */
static void begin_a_run(const char *name)
{
    like = (rp_job){.name = name};
    CHECK(rp_token_create(&like.token, NULL, RP_FOREVER) == RP_OK);
    CHECK(rp_group_create(&like.group, NULL, 0) == RP_OK);
    for (int i = 0; i < JOBS_BEFORE_A_TEMPLATE; i++)
        CHECK(submit_job(like, RP_FOREVER) == RP_OK);
}

static void go_on_with_the_run(unsigned jobs)
{
    while (jobs-- > 0)
        CHECK(submit_job(like, RP_FOREVER) == RP_OK);
}

static void end_the_run(void)
{
    rp_token_release(like.token);
    rp_group_release(like.group);
}

static void open_with_a_run(unsigned workers, unsigned capacity, const char *name)
{
    open_pool((rp_config){.workers = workers, .capacity = capacity, .unordered = vary(2)});
    set_racing(false);
    register_name("name");
    begin_a_run(name);
    await_rest();
    set_racing(true);
}

SCENARIO(template, is_replaced_while_workers_still_use_it, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_with_a_run(1 + vary(2), 2 + 6 * pick(2), NULL);
    go_on_with_the_run(2);
    end_the_run();
    begin_a_run(NULL);
    go_on_with_the_run(1 + vary(2));
    end_the_run();
    finish();
}

SCENARIO(template, wait_for_its_group_or_name_sees_every_job, MEDIUM, ONE_CPU | WEAK)
{
    open_with_a_run(2, 3, "name");
    go_on_with_the_run(2);
    CHECK((pick(2) ? rp_group_wait(like.group, RP_FOREVER)
                   : rp_unregister(ledger.pool, "name", RP_FOREVER)) == RP_OK);
    check_all_ended();
    end_the_run();
    finish();
}

/* Dead jobs are moved out of the ring, and each gets a record of its own then. */
SCENARIO(template, worker_comes_back_while_its_cancelled_jobs_are_cleared, MEDIUM, ONE_CPU | WEAK)
{
    open_with_a_run(1, 3, NULL);
    set_racing(false);
    occupy_workers(1);
    go_on_with_the_run(2);
    submit_one();
    set_racing(true);
    rp_token_cancel(like.token);
    end_the_run();
    if (pick(2))
        tally_await(&ledger.ended, JOBS_BEFORE_A_TEMPLATE + 1);
    else
        rp_sys_nap(vary(12) * NS_PER_MS);
    open_gate();
    tally_await(&ledger.ended, ledger.accepted);
    CHECK(ledger.discarded == 2);
    finish();
}

static void close_or_stop(void)
{
    if (pick(2))
        rp_pool_close(ledger.pool);
    else
        CHECK(rp_pool_stop(ledger.pool, RP_FOREVER) == RP_OK);
}

SCENARIO(template, refused_job_does_not_keep_it, MEDIUM, ONE_CPU | WEAK)
{
    open_with_a_run(1, 1, NULL);
    ledger.takers++;
    unsigned closer = spawn(close_or_stop);
    for (int i = 0; i < 3; i++) {
        int result = submit_job(like, RP_NO_WAIT);
        CHECK(result == RP_OK || result == RP_EFULL || result == RP_ECLOSED);
    }
    end_the_run();
    join(closer);
    finish();
}

static void submit_a_run(void)
{
    begin_a_run(NULL);
    go_on_with_the_run(2);
    end_the_run();
}

SCENARIO(template, frozen_submitter_loses_no_job_of_its_run, VAST, ONE_CPU | WEAK | FENCED)
{
    open_pool((rp_config){.workers = 1, .capacity = 6});
    unsigned victim = spawn_freezable(submit_a_run);
    await_rest();
    submit_two();
    thaw(victim);
    join(victim);
    finish();
}

static void run_in_the_child(void)
{
    for (int i = 0; i < JOBS_BEFORE_A_TEMPLATE + 2; i++)
        CHECK(submit_job_to(&children[0], like, RP_FOREVER) == RP_OK);
}

SCENARIO(template, outlives_its_thread_and_goes_with_its_child_pool, LONG, ONE_CPU | WEAK)
{
    open_with_a_run(1 + vary(2), 2, NULL);
    CHECK(open_child(&children[0], (rp_config){.workers = vary(2), .capacity = 5}) == RP_OK);
    join(spawn(run_in_the_child));
    go_on_with_the_run(1);
    end_the_run();
    destroy_child(&children[0]);
    finish();
}

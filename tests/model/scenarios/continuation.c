/* Continuations against a close, the last job's ending, outstanding work and a destroy. */
#include "scenarios/oracle.h"
#include "scenarios/tracked.h"

#include <ringpool/work.h>

static rp_job continuation(void)
{
    return (rp_job){.continuation = true, .key = vary(2) ? "key" : NULL};
}

static void continue_unless_closed(void)
{
    int result = track(1, continuation());
    CHECK(result == RP_OK || result == RP_ECLOSED);
}

static void continue_surely(void)
{
    CHECK(track(1, continuation()) == RP_OK);
}

static void close_pool(void)
{
    rp_pool_close(pool);
}

SCENARIO(continuation, close_and_full_pool_never_refuse_it_while_a_job_runs, MEDIUM, ONE_CPU | WEAK)
{
    open_tracked((rp_config){.workers = 1 + vary(2), .capacity = 1 + vary(2), .unordered = vary(2)});
    hold_a_worker((rp_job){0});
    unsigned closer = spawn(close_pool), rival = spawn(continue_surely);
    CHECK(track(2, continuation()) == RP_OK && track(3, continuation()) == RP_OK);
    join(closer);
    join(rival);
    release_tracked();
    finish_tracked();
}

SCENARIO(continuation, never_waits_for_room, SMALL, ONE_CPU | WEAK)
{
    open_tracked((rp_config){.workers = 1, .capacity = 1});
    hold_a_worker((rp_job){0});
    CHECK(track(0, (rp_job){0}) == RP_OK);
    unsigned rival = spawn(continue_surely);
    CHECK(rp_submit_job(pool, &(rp_job){.fn = take_a_step, .continuation = true}, RP_NO_WAIT) == RP_OK);
    join(rival);
    release_tracked();
    finish_tracked();
}

SCENARIO(continuation, races_the_last_jobs_ending, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    unsigned how = pick(3);
    open_tracked((rp_config){.workers = 1 + vary(2), .capacity = 2, .unordered = vary(2)});
    CHECK(track(0, (rp_job){0}) == RP_OK);
    if (how == 0)
        rp_pool_close(pool);
    unsigned submitter = spawn(continue_unless_closed);
    CHECK((how == 2 ? rp_pool_stop : rp_pool_shutdown)(pool, RP_FOREVER) == RP_OK);
    unsigned endings = tracked[1].ended.count;
    join(submitter);
    CHECK(endings == tracked[1].is_accepted);
    SOMETIMES(how == 0 && tracked[1].is_accepted);
    SOMETIMES(!tracked[1].is_accepted);
    finish_tracked();
}

SCENARIO(continuation, none_gets_in_once_a_run_has_said_so, SMALL, ONE_CPU | WEAK)
{
    open_tracked((rp_config){.caller_driven = true, .capacity = 1});
    CHECK(track(0, (rp_job){0}) == RP_OK);
    rp_pool_close(pool);
    unsigned submitter = spawn(continue_unless_closed);
    run_to_the_close();
    join(submitter);
    SOMETIMES(tracked[1].is_accepted);
    finish_tracked();
}

static bool may_follow_up;

static int follow_up(rp_ctx *ctx, void *job)
{
    CHECK(track(2, (rp_job){0}) == (may_follow_up ? RP_OK : RP_ECLOSED));
    return run_tracked(ctx, job);
}

static void continue_and_end_work(void)
{
    CHECK(track(1, (rp_job){.fn = follow_up, .continuation = true}) == RP_OK);
    rp_pool_end_work(pool);
    rp_pool_release(pool);
}

static unsigned begin_work(rp_config config)
{
    open_tracked(config);
    rp_pool_retain(pool);
    rp_pool_begin_work(pool);
    if (!may_follow_up)
        rp_pool_close(pool);
    return spawn(continue_and_end_work);
}

SCENARIO(continuation, outstanding_work_hands_a_drain_over_to_it, SMALL, ONE_CPU | WEAK)
{
    bool is_driven = pick(2);
    may_follow_up = true;
    unsigned worker =
        begin_work((rp_config){.workers = !is_driven, .caller_driven = is_driven, .capacity = 2});
    destroy_tracked();
    CHECK(has_ended(&tracked[1]) && has_ended(&tracked[2]));
    join(worker);
}

SCENARIO(continuation, outstanding_work_hands_a_closed_pool_over_to_it, SMALL, ONE_CPU | WEAK)
{
    may_follow_up = false;
    unsigned worker = begin_work((rp_config){.caller_driven = true, .capacity = 2});
    CHECK(rp_pool_run(pool, 1, RP_NO_WAIT) != RP_ECLOSED);
    run_to_the_close();
    CHECK(has_ended(&tracked[1]));
    join(worker);
    finish_tracked();
}

static void continue_and_release(void)
{
    continue_unless_closed();
    rp_pool_release(pool);
}

SCENARIO(continuation, reference_races_a_destroy, MEDIUM, ONE_CPU | WEAK)
{
    if (pick(2))
        open_tracked_child(1, (rp_config){.capacity = 1});
    else
        open_tracked((rp_config){.workers = 1, .capacity = 1});
    CHECK(vary(2) || track(0, (rp_job){0}) == RP_OK);
    rp_pool_retain(pool);
    unsigned submitter = spawn(continue_and_release);
    destroy_tracked();
    unsigned endings = tracked[1].ended.count;
    join(submitter);
    CHECK(endings == tracked[1].is_accepted);
    check_tracked_ended();
}

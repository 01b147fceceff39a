/* Spending a handle against the function's return, a cancel, a stop and a destroy. */
#include "scenarios/tracked.h"

static struct operation {
    rp_pending *handle; /* whoever takes this spends it */
    struct tally begun;
    struct moment spent;
    unsigned notices, nexts;
} operations[2];

static bool has_on_cancel, on_cancel_spends;
static int functions_result;
static unsigned in_flight, most_in_flight;
static rp_token *token;

static struct operation *operation_of(const void *job)
{
    return &operations[(const struct tracked *)job - tracked];
}

static void reset(void)
{
    operations[0] = operations[1] = (struct operation){0};
    has_on_cancel = true;
    on_cancel_spends = false;
    functions_result = 0;
    in_flight = 0;
    most_in_flight = 2;
}

static int next(rp_ctx *ctx, void *job)
{
    CHECK(has_happened(operation_of(job)->spent) && rp_ctx_attempt(ctx) == 1);
    operation_of(job)->nexts++;
    visit(job);
    in_flight--;
    return 0;
}

static rp_pending *take_handle(struct operation *operation)
{
    rp_pending *handle = operation->handle;
    operation->handle = NULL;
    if (handle)
        operation->spent = this_moment();
    return handle;
}

static void on_cancel(void *job)
{
    CHECK(operation_of(job)->notices++ == 0 && operation_of(job)->nexts == 0);
    rp_pending *handle = on_cancel_spends ? take_handle(operation_of(job)) : NULL;
    if (handle)
        rp_resume(handle, next);
    visit(job);
}

static int suspend(rp_ctx *ctx, void *job)
{
    CHECK(++in_flight <= most_in_flight);
    CHECK((operation_of(job)->handle = rp_ctx_suspend(ctx, has_on_cancel ? on_cancel : NULL)));
    tally_add(&operation_of(job)->begun);
    run_tracked(ctx, job);
    return functions_result;
}

static void resume(unsigned index, rp_deadline when)
{
    tally_await(&operations[index].begun, 1);
    rp_pending *handle = take_handle(&operations[index]);
    if (handle && when.ns == RP_NO_WAIT.ns)
        rp_resume(handle, next);
    else if (handle)
        rp_resume_at(handle, next, when);
}

static void resume_first(void)
{
    resume(0, vary(2) ? rp_in_ms(1) : RP_NO_WAIT);
}

static void resume_second(void)
{
    resume(1, RP_NO_WAIT);
}

static rp_config any_shape(void)
{
    unsigned shape = vary(3);
    return (rp_config){.workers = 1 + vary(2),
                       .capacity = 2,
                       .unordered = shape == 1,
                       .capacity_counts_running = shape == 2};
}

SCENARIO(suspend, resume_races_the_functions_return, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    reset();
    functions_result = pick(2) ? FAILURE : 0;
    has_on_cancel = pick(2);
    open_tracked(any_shape());
    const char *key = vary(2) ? "key" : NULL;
    CHECK(track(0, (rp_job){.fn = suspend, .key = key}) == RP_OK);
    CHECK(track(2, (rp_job){.key = key}) == RP_OK);
    resume_first();
    finish_tracked();
    CHECK(tracked[0].result == functions_result && operations[0].nexts == !functions_result);
    CHECK(operations[0].notices == 0 || functions_result);
    SOMETIMES(operations[0].notices == 1);
}

static void complete_first(void)
{
    tally_await(&operations[0].begun, 1);
    rp_complete(take_handle(&operations[0]), FAILURE);
}

SCENARIO(suspend, wait_sees_the_completion, MEDIUM, ONE_CPU | WEAK)
{
    reset();
    open_tracked(any_shape());
    CHECK(track(0, (rp_job){.fn = suspend}) == RP_OK);
    unsigned completer = spawn(complete_first);
    CHECK(rp_pool_wait(pool, RP_FOREVER) == RP_OK);
    CHECK(has_ended(&tracked[0]) && has_happened(operations[0].spent) && tracked[0].result == FAILURE);
    join(completer);
    finish_tracked();
}

/* Submits a job, and cancels it in some way once it has begun. */
static void start_and_cancel(void (*rival)(void))
{
    unsigned how = pick(3);
    open_tracked(any_shape());
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(track(0, (rp_job){.fn = suspend,
                            .token = how == 0 ? token : NULL,
                            .timeout_ns = (how == 2) * NS_PER_MS}) == RP_OK);
    unsigned thread = rival ? spawn(rival) : 0;
    tally_await(&operations[0].begun, 1);
    if (how == 1)
        rp_pool_cancel(pool);
    rp_token_cancel(token);
    if (rival)
        join(thread);
    finish_tracked();
    rp_token_release(token);
    CHECK(operations[0].nexts == 1);
}

SCENARIO(suspend, cancel_races_the_functions_return, MEDIUM, ONE_CPU | WEAK)
{
    reset();
    on_cancel_spends = true;
    start_and_cancel(NULL);
    CHECK(operations[0].notices == 1);
}

SCENARIO(suspend, on_cancel_races_the_reply, LONG, ONE_CPU | WEAK)
{
    reset();
    on_cancel_spends = vary(2);
    start_and_cancel(resume_first);
    SOMETIMES(operations[0].notices == 0);
    SOMETIMES(operations[0].notices == 1);
}

static void resume_first_at_once(void)
{
    resume(0, RP_NO_WAIT);
}

/* It has few steps, so that a search reaches the schedules in which both threads have decided to swap. */
SCENARIO(suspend, scan_races_a_reply_that_takes_no_lock, SMALL, ONE_CPU | WEAK)
{
    reset();
    open_tracked((rp_config){.caller_driven = true, .capacity = 1});
    CHECK(rp_token_create(&token, NULL, RP_FOREVER) == RP_OK);
    CHECK(track(0, (rp_job){.fn = suspend, .token = token}) == RP_OK);
    CHECK(rp_pool_run(pool, 1, RP_NO_WAIT) == 1);
    unsigned resumer = spawn(resume_first_at_once);
    rp_token_cancel(token);
    rp_pool_close(pool);
    run_to_the_close();
    join(resumer);
    finish_tracked();
    rp_token_release(token);
    CHECK(operations[0].nexts == 1);
    SOMETIMES(operations[0].notices == 0);
    SOMETIMES(operations[0].notices == 1);
}

static void sleep_for_ever(void)
{
    resume(0, RP_FOREVER);
}

SCENARIO(suspend, cancel_races_an_endless_sleep, LONG, ONE_CPU | WEAK)
{
    reset();
    start_and_cancel(sleep_for_ever);
}

SCENARIO(suspend, resume_races_a_stop_that_ends_a_pause, MEDIUM, ONE_CPU | WEAK)
{
    reset();
    open_tracked(any_shape());
    CHECK(track(0, (rp_job){.fn = suspend}) == RP_OK);
    tally_await(&operations[0].begun, 1);
    CHECK(pick(2) || rp_pool_pause(pool, RP_FOREVER) == RP_OK);
    unsigned resumer = spawn(resume_first);
    CHECK(rp_pool_stop(pool, RP_FOREVER) == RP_OK);
    CHECK(has_ended(&tracked[0]) && operations[0].nexts == 1 && operations[0].notices == 0);
    join(resumer);
    finish_tracked();
}

SCENARIO(suspend, resume_races_a_destroy, MEDIUM, ONE_CPU | WEAK)
{
    reset();
    unsigned kind = pick(3);
    if (kind == 2)
        open_tracked_child(1, (rp_config){.workers = vary(2), .capacity = 1});
    else
        open_tracked((rp_config){.workers = kind, .caller_driven = !kind, .capacity = 1});
    CHECK(track(0, (rp_job){.fn = suspend}) == RP_OK);
    unsigned resumer = spawn(resume_first);
    destroy_tracked();
    check_tracked_ended();
    join(resumer);
}

SCENARIO(suspend, caller_runs_until_it_has_ended, MEDIUM, ONE_CPU | WEAK)
{
    reset();
    open_tracked((rp_config){.caller_driven = true, .capacity = 1, .capacity_counts_running = vary(2)});
    CHECK(track(0, (rp_job){.fn = suspend}) == RP_OK);
    rp_pool_close(pool);
    unsigned resumer = spawn(resume_first);
    run_to_the_close();
    check_tracked_ended();
    join(resumer);
    finish_tracked();
}

SCENARIO(suspend, place_or_rate_holds_back_only_new_jobs, LONG, ONE_CPU | WEAK)
{
    reset();
    bool has_rate = pick(2);
    most_in_flight = 1 + has_rate;
    open_tracked_child(1 + vary(2), (rp_config){.workers = !has_rate, .rate = has_rate, .capacity = 2});
    CHECK(track(0, (rp_job){.fn = suspend}) == RP_OK && track(1, (rp_job){.fn = suspend}) == RP_OK);
    unsigned resumer = spawn(resume_second);
    resume_first();
    join(resumer);
    finish_tracked();
}

static int wait_for_two(rp_ctx *ctx, void *job)
{
    rp_group *group;
    CHECK(rp_group_create(&group, NULL, 0) == RP_OK);
    for (unsigned i = 0; i < 2; i++)
        CHECK(track(i, (rp_job){.fn = suspend, .group = group}) == RP_OK);
    CHECK(rp_group_wait(group, RP_FOREVER) == RP_OK);
    rp_group_release(group);
    return run_tracked(ctx, job);
}

SCENARIO(suspend, waiter_lends_its_place_to_one_at_a_time, LONG, ONE_CPU | WEAK)
{
    reset();
    most_in_flight = 1;
    open_tracked_child(1 + pick(2), (rp_config){.workers = 1, .capacity = 2});
    CHECK(track(2, (rp_job){.fn = wait_for_two}) == RP_OK);
    resume_first();
    resume_second();
    finish_tracked();
}

static int check_tag(rp_ctx *ctx, void *job)
{
    CHECK(rp_ctx_tag(ctx) == 9);
    return run_tracked(ctx, job);
}

static int pass_tag_on(rp_ctx *ctx, void *job)
{
    CHECK(track(2, (rp_job){.fn = check_tag}) == RP_OK);
    return check_tag(ctx, job);
}

static int resume_and_pass_tag_on(rp_ctx *ctx, void *job)
{
    (void)job;
    rp_resume(rp_ctx_suspend(ctx, NULL), pass_tag_on);
    return 0;
}

SCENARIO(suspend, first_tag_of_a_process_is_inherited, MEDIUM, ONE_CPU | WEAK)
{
    open_tracked((rp_config){.workers = 1 + vary(2), .capacity = 2});
    CHECK(track(0, (rp_job){.fn = pick(2) ? pass_tag_on : resume_and_pass_tag_on, .tag = 9}) == RP_OK);
    finish_tracked();
}

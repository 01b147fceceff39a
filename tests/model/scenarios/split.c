/* Fork-join: the deque, stealing, the wake for an offered part, and panics. */
#include "scenarios/oracle.h"

enum {
    MOST_PARTS = 16
};

/* A node of a tree of joins. The root is part 1, and the halves of part n are 2n and 2n + 1. */
static struct part {
    unsigned tree, runs, runner;
    bool ended;
    struct moment last_active;
} trees[2][MOST_PARTS];

static struct plan {
    unsigned leaves_from; /* parts below this split */
    unsigned meeting;     /* how many leaves wait for each other, which a program may not, to force steals */
    unsigned fails, panics;
    bool captures; /* every part uses the context of its tree's root, and not the one that it is given */
    rp_ctx *root_ctx[2];
    unsigned trees_begun, steals;
    struct tally leaves_begun;
    const struct part *splitting[MOST_THREADS]; /* the innermost join that each thread is in */
} plan;

static unsigned number_of(const struct part *part)
{
    return (unsigned)(part - trees[part->tree]);
}

static bool descends_from(const struct part *part, const struct part *ancestor)
{
    unsigned number = number_of(part);
    while (number > number_of(ancestor))
        number /= 2;
    return part->tree == ancestor->tree && number == number_of(ancestor);
}

static int run_part(rp_ctx *ctx, void *arg);

static int split(rp_ctx *ctx, struct part *part)
{
    struct part *halves = &trees[part->tree][(size_t)2 * number_of(part)];
    const struct part *outer = plan.splitting[this_thread()];
    halves[0] = halves[1] = (struct part){.tree = part->tree, .last_active = this_moment()};
    plan.splitting[this_thread()] = plan.panics ? NULL : part; /* a panic would not come back to undo it */
    int result = rp_join(ctx, run_part, &halves[0], run_part, &halves[1]);
    plan.splitting[this_thread()] = outer;
    for (int i = 0; i < 2; i++)
        CHECK(halves[i].ended && has_happened(halves[i].last_active));
    CHECK(!plan.panics || !descends_from(&trees[part->tree][plan.panics], part) ||
          plan.panics == number_of(part));
    plan.steals += halves[1].runner != this_thread();
    return result;
}

static int run_part(rp_ctx *ctx, void *arg)
{
    struct part *part = arg;
    const struct part *waiting_in = plan.splitting[this_thread()];
    if (plan.captures)
        ctx = plan.root_ctx[part->tree];
    CHECK(part->runs++ == 0 && has_happened(part->last_active) && rp_ctx_pool(ctx));
    CHECK(!waiting_in || descends_from(part, waiting_in));
    part->runner = this_thread();
    int result = number_of(part) == plan.fails ? JOB_ERROR : 0;
    if (number_of(part) < plan.leaves_from) {
        result = split(ctx, part);
    } else {
        tally_add(&plan.leaves_begun);
        tally_await(&plan.leaves_begun, plan.meeting);
        dawdle();
    }
    part->ended = true;
    part->last_active = this_moment();
    if (number_of(part) == plan.panics)
        rp_ctx_panic(ctx, "a part");
    return result;
}

static int run_tree(rp_ctx *ctx, void *arg)
{
    (void)arg;
    CHECK(!plan.splitting[this_thread()]);
    unsigned tree = plan.trees_begun++;
    plan.root_ctx[tree] = ctx;
    for (unsigned i = 0; i < MOST_PARTS; i++)
        trees[tree][i] = (struct part){.tree = tree, .last_active = this_moment()};
    int result = run_part(ctx, &trees[tree][1]);
    CHECK(result == (plan.fails ? JOB_ERROR : 0));
    return 0;
}

static void open_splitting(unsigned workers, struct plan wanted)
{
    plan = wanted;
    plan.captures = vary(2);
    open_pool((rp_config){.workers = workers, .capacity = 2, .unordered = vary(2)});
}

SCENARIO(split, owner_and_thief_race_for_the_one_part, SMALL, ANY_MACHINE)
{
    open_splitting(1, (struct plan){.leaves_from = 2, .fails = vary(2) * (2 + vary(2))});
    CHECK(rp_pool_call(oracle.pool, run_tree, NULL) == 0);
    SOMETIMES(plan.steals > 0 || !memory_is_weak());
    finish();
}

SCENARIO(split, two_thieves_race_on_a_deeper_tree, MEDIUM, ANY_MACHINE)
{
    open_splitting(3, (struct plan){.leaves_from = 4 + vary(5)});
    CHECK(submit(run_tree) == RP_OK);
    finish();
}

SCENARIO(split, offered_part_gets_a_worker_that_is_going_idle, MEDIUM, ANY_MACHINE & ~SANDBOXED)
{
    open_splitting(2, (struct plan){.leaves_from = 2, .meeting = 2});
    if (pick(2))
        await_rest();
    else
        submit_one();
    CHECK((pick(2) ? submit(run_tree) : rp_pool_call(oracle.pool, run_tree, NULL)) == RP_OK);
    finish();
}

SCENARIO(split, every_offered_part_gets_an_idle_worker, LONG, ONE_CPU | SPINNING | WEAK)
{
    unsigned leaves = 3 + vary(2);
    open_splitting(leaves - 1, (struct plan){.leaves_from = leaves, .meeting = leaves});
    await_rest();
    CHECK(rp_pool_call(oracle.pool, run_tree, NULL) == 0);
    finish();
}

SCENARIO(split, waiter_runs_no_part_or_job_of_another, LONG, ONE_CPU | SPINNING | WEAK)
{
    open_splitting(2 + vary(2), (struct plan){.leaves_from = 4 + vary(3)});
    CHECK(submit(run_tree) == RP_OK);
    CHECK((pick(2) ? submit(run_tree) : rp_pool_call(oracle.pool, run_tree, NULL)) == RP_OK);
    finish();
}

static void check_panicked(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    CHECK(outcome->end == RP_END_PANICKED && outcome->message && outcome->message[0] == 'a');
    for (const struct part *leaf = &trees[0][plan.leaves_from]; leaf < trees[0] + MOST_PARTS; leaf++)
        CHECK(leaf->runs == 0 || (leaf->ended && has_happened(leaf->last_active)));
    plan.meeting = UINT32_MAX; /* a leaf that starts from now on never ends */
}

SCENARIO(split, panic_waits_for_the_parts_that_were_stolen, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    unsigned leaves = 2 + 2 * pick(2);
    open_splitting(
        2 + vary(2),
        (struct plan){.leaves_from = leaves, .meeting = 2 * pick(2), .panics = leaves + pick(leaves)});
    CHECK(submit_job((rp_job){.fn = run_tree, .done = check_panicked}, RP_FOREVER) == RP_OK);
    finish();
}

static void call_a_tree(void)
{
    CHECK(rp_pool_call(oracle.pool, run_tree, NULL) == 0);
}

SCENARIO(split, destroy_waits_for_a_call_and_its_parts, MEDIUM, ONE_CPU | WEAK)
{
    open_splitting(1, (struct plan){.leaves_from = 2 + vary(3)});
    unsigned caller = spawn(call_a_tree);
    tally_await(&plan.leaves_begun, 1);
    destroy_pool();
    CHECK(trees[0][1].ended);
    join(caller);
    audit();
}

SCENARIO(split, thief_leaves_or_the_pool_pauses, LONG, ONE_CPU | WEAK)
{
    open_splitting(2, (struct plan){.leaves_from = 3 + vary(2)});
    CHECK(submit(run_tree) == RP_OK);
    tally_await(&plan.leaves_begun, 1);
    if (pick(2)) {
        CHECK(rp_pool_resize(oracle.pool, 1) == RP_OK);
    } else {
        CHECK(rp_pool_pause(oracle.pool, RP_FOREVER) == RP_OK && oracle.ended.count == 1);
        rp_pool_resume(oracle.pool);
    }
    finish();
}

SCENARIO(split, child_is_helped_within_its_limit_and_then_destroyed, MEDIUM, ONE_CPU | WEAK)
{
    unsigned limit = pick(3);
    open_splitting(2, (struct plan){.leaves_from = 2, .meeting = limit == 1 ? 0 : 2});
    CHECK(open_child(&children[0], (rp_config){.workers = limit, .capacity = 1}) == RP_OK);
    CHECK(submit_to(&children[0], run_tree) == RP_OK);
    destroy_child(&children[0]);
    CHECK(plan.steals == (limit != 1));
    finish();
}

static int join_two_steps(rp_ctx *ctx, void *arg)
{
    return rp_join(ctx, take_a_step, arg, take_a_step, arg);
}

static int step_through(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)begin, (void)end;
    return take_a_step(ctx, arg);
}

/* A thief that has chosen a slot may find another split's part in it. */
SCENARIO(split, deque_changes_hands_under_a_thief, MEDIUM, WEAK | FENCED)
{
    open_splitting(1, (struct plan){0});
    for (unsigned left = 2 + vary(4); left > 0; left--)
        CHECK((vary(4) ? rp_pool_call(oracle.pool, join_two_steps, NULL)
                       : rp_parallel_for(oracle.pool, 2, 1, step_through, NULL)) == RP_OK);
    finish();
}

static void call_a_join(void)
{
    CHECK(rp_pool_call(oracle.pool, join_two_steps, NULL) == RP_OK);
}

SCENARIO(split, deque_passes_from_one_caller_to_another, MEDIUM, WEAK)
{
    open_splitting(1, (struct plan){0});
    occupy_workers(1);
    unsigned other = spawn(call_a_join);
    call_a_join();
    join(other);
    open_gate();
    finish();
}

/* Parallel loops: claims racing with steals, and which threads take part. */
#include "scenarios/oracle.h"
#include "split/spans.h"

enum {
    MOST_INDEXES = 12,
    MOST_CLAIMERS = 4,
    SHORT_NS = 700, /* a loop that takes this long is not worth sharing, even if every thread was in it */
    SLOW_NS = 1000000
};

/* Spans by themselves */

static struct race {
    struct span memory[MOST_CLAIMERS];
    struct spans spans;
    unsigned units, claims[MOST_INDEXES];
    unsigned entered;
    bool may_leave; /* helpers may, as if for a job */
    bool has_ended; /* some thread has been told that every unit is claimed */
} race;

static void claim_units(struct claimer claimer, bool may_leave)
{
    for (;;) {
        /* Units that a thief is taking for its next range count as claimed, though a claim may yet win them.
         */
        const struct span *home = claimer.home;
        bool had_ended = race.has_ended, is_being_robbed = home && home->next.bits >= home->end.bits;
        uint64_t most = 1 + vary(2), left = home ? span_left(home) : 0;
        if (left && spans_claim(&claimer, MIN(left, most)))
            CHECK(!had_ended || is_being_robbed);
        else if (rp_spans_steal(&race.spans, &claimer, most))
            CHECK(!had_ended);
        else
            break;
        CHECK(claimer.begin < claimer.end && claimer.end <= race.units);
        for (uint64_t unit = claimer.begin; unit < claimer.end; unit++)
            CHECK(race.claims[unit]++ == 0);
        if (may_leave && vary(4) == 1) {
            rp_spans_leave(&claimer);
            return;
        }
    }
    race.has_ended = true;
}

static void enter_and_claim(void)
{
    claim_units(rp_spans_enter(&race.spans, ++race.entered + vary(2)), race.may_leave);
}

static void race_for_units(unsigned helpers, unsigned spans, unsigned units)
{
    race = (struct race){.units = units, .may_leave = vary(2)};
    race.spans = (struct spans){race.memory, spans, rp_spin_rate_measure(1 + vary(2)), {0}};
    struct claimer owner = rp_spans_fill(&race.spans, units, vary(units));
    unsigned threads[MOST_CLAIMERS];
    set_racing(true);
    for (unsigned i = 0; i < helpers; i++)
        threads[i] = spawn(enter_and_claim);
    claim_units(owner, false);
    for (unsigned i = 0; i < helpers; i++)
        join(threads[i]);
    for (unsigned unit = 0; unit < units; unit++)
        CHECK(race.claims[unit] == 1);
}

SCENARIO(loop, spans_give_each_unit_to_one_of_two, SMALL, SPINNING | WEAK)
{
    race_for_units(1, 1 + pick(2), 3 + pick(2) * 5);
}

SCENARIO(loop, spans_are_not_given_up_while_units_move, MEDIUM, SPINNING | WEAK)
{
    race_for_units(2 + vary(2), 3 - vary(2) + vary(2), MOST_INDEXES - vary(6));
}

static void move_units_to_the_first_span(void)
{
    struct span *second = &race.memory[1];
    CHECK(rp_spans_steal(&race.spans, &(struct claimer){.home = race.memory}, 1));
    if (load_relaxed(&second->is_home)) /* Its thread counted its units before the steal. */
        spans_claim(&(struct claimer){.home = second}, MOST_INDEXES);
}

SCENARIO(loop, spans_search_that_sees_a_span_emptied_sees_where_its_units_went, SMALL, WEAK)
{
    race = (struct race){.memory = {{.is_home = {1}}, {.end = {MOST_INDEXES}, .is_home = {pick(2)}}}};
    race.spans = (struct spans){.all = race.memory, .count = 2};
    set_racing(true);
    unsigned thief = spawn(move_units_to_the_first_span);
    dawdle();
    CHECK(rp_spans_steal(&race.spans, &(struct claimer){0}, 1));
    join(thief);
}

/* Whole loops */

static struct plan {
    size_t count, grain;
    size_t fails, stalls; /* one more than the index that does, or 0 */
    unsigned covered[MOST_INDEXES];
    struct moment began, covered_at[MOST_INDEXES];
    struct tally ranges_ended, met;
    unsigned owner, threads, wakes_at_start;
    bool is_slow, was_helped;
} plan;

static int cover(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)ctx, (void)arg;
    CHECK(begin < end && end <= plan.count && has_happened(plan.began));
    CHECK(!plan.grain || (begin % plan.grain == 0 && end == MIN(begin + plan.grain, plan.count)));
    int result = 0;
    for (size_t i = begin; i < end; i++) {
        dawdle();
        CHECK(plan.covered[i]++ == 0);
        plan.covered_at[i] = this_moment();
        result = i + 1 == plan.fails ? JOB_ERROR : result;
    }
    if (begin + 1 == plan.stalls) /* A program may not wait for a sibling, but its range may take as long. */
        tally_await(&plan.ranges_ended, (unsigned)plan.count - 1);
    tally_add(&plan.ranges_ended);
    return result;
}

static void run_checked(rp_range_fn fn)
{
    for (size_t i = 0; i < MOST_INDEXES; i++)
        plan.covered[i] = 0;
    plan.began = this_moment();
    plan.owner = this_thread();
    CHECK(rp_parallel_for(oracle.pool, plan.count, plan.grain, fn, NULL) == (plan.fails ? JOB_ERROR : RP_OK));
    for (size_t i = 0; i < MOST_INDEXES; i++) {
        CHECK(plan.covered[i] == (i < plan.count) || (plan.fails && i < plan.count));
        CHECK(!plan.covered[i] || has_happened(plan.covered_at[i]));
        plan.covered[i] = 1; /* so that a late range fails */
    }
}

static int run_loop(rp_ctx *ctx, void *arg)
{
    (void)ctx, (void)arg;
    /* A later loop has a forecast, and so may be quiet, or have fewer spans than threads. */
    for (unsigned left = plan.stalls ? 1 : 1 + vary(3); left > 0; left--)
        run_checked(cover);
    return 0;
}

static void open_looping(unsigned workers, struct plan wanted)
{
    plan = wanted;
    open_pool((rp_config){.workers = workers, .capacity = 2, .unordered = vary(2)});
}

SCENARIO(loop, covers_each_index_once, MEDIUM, ANY_MACHINE)
{
    struct plan wanted = {.count = 4 + vary(MOST_INDEXES - 3)};
    wanted.grain = (1 + vary(4)) % 4;
    wanted.fails = pick(2) ? 1 + vary(4) : 0;
    open_looping(2 + vary(2), wanted);
    CHECK((pick(2) ? submit(run_loop) : run_loop(NULL, NULL)) == RP_OK);
    finish();
}

SCENARIO(loop, stalled_range_strands_no_other, LONG, ONE_CPU | SPINNING | WEAK)
{
    struct plan wanted = {.count = 6 + vary(MOST_INDEXES - 5), .grain = 1};
    wanted.stalls = 1 + pick(6);
    open_looping(2 + vary(2), wanted);
    CHECK((vary(2) ? submit(run_loop) : run_loop(NULL, NULL)) == RP_OK);
    finish();
}

/* The owner stalls in its first range, so the worker must come back for the rest once its job has ended. */
static int submit_from_helper(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    if (this_thread() == plan.owner) {
        plan.stalls = begin + 1;
    } else if (plan.was_helped) {
        CHECK(oracle.ended.count == 1);
    } else {
        plan.was_helped = true;
        CHECK(submit(take_a_step) == RP_OK);
    }
    return cover(ctx, arg, begin, end);
}

SCENARIO(loop, helper_leaves_for_a_job_and_comes_back, MEDIUM, ONE_CPU | SPINNING | WEAK)
{
    open_looping(1, (struct plan){.count = 4 + vary(5), .grain = 1});
    run_checked(submit_from_helper);
    finish();
}

/* Once it is slow, the first range sleeps and each of the others needs a thread of its own. */
static int be_quick_or_slow(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    plan.was_helped |= this_thread() != plan.owner;
    if (begin == 0)
        plan.wakes_at_start = wakes_made();
    if (plan.is_slow && begin == 0) {
        CHECK(rp_ctx_sleep(ctx, rp_in_ns(SLOW_NS)) == RP_OK);
    } else if (plan.is_slow) {
        tally_add(&plan.met);
        tally_await(&plan.met, plan.threads);
    }
    return cover(ctx, arg, begin, end);
}

SCENARIO(loop, short_one_wakes_nobody_until_it_turns_out_slow, LONG, ONE_CPU | SPINNING | WEAK)
{
    unsigned workers = 2 + vary(2);
    open_looping(workers, (struct plan){.count = workers + 2, .grain = 1, .threads = workers + 1});
    int64_t began_at = rp_sys_now();
    run_checked(be_quick_or_slow);
    bool was_short = rp_sys_now() - began_at < SHORT_NS;
    await_rest();
    unsigned wakes = wakes_made();
    plan.was_helped = false;
    run_checked(be_quick_or_slow);
    /* A worker that woke by itself may help, and the owner may then have to wake it from a lock. */
    SOMETIMES(was_short && !plan.was_helped);
    CHECK(!was_short || plan.was_helped || plan.wakes_at_start == wakes);
    plan.is_slow = true;
    run_checked(be_quick_or_slow);
    finish();
}

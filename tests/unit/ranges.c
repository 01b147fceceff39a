/* How a loop's ranges are sized and shared out, and when it wakes workers. */
#include "kinds.h"
#include "split/history.h"
#include "split/spans.h"

KINDS_SUITE(ranges);

enum {
    THREADS = KIND_WORKERS + 1
};

static void take_a_millisecond(void)
{
    sleep_until_ns(rp_in_ms(1).ns);
}

/* ---- Sharing out ---- */

static int meet_among_neighbours(rp_ctx *ctx, void *first, size_t begin, size_t end)
{
    (void)end;
    return begin >= AS_NUMBER(first) && begin < AS_NUMBER(first) + 50 ? meet_job(ctx, AS_ARG(THREADS)) : 0;
}

Test(ranges, slow_neighbours_are_shared_among_all_threads)
{
    static const unsigned firsts[] = {0, 1234, 4990, 9950};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        OPEN_POOL(.workers = KIND_WORKERS);
        EXPECT_OK(rp_parallel_for(pool, 10000, 1, meet_among_neighbours, AS_ARG(firsts[i])));
        EXPECT_EQ(tally_count(&ran), 50);
    }
}

enum {
    GRAIN = 7,
    RANGES = 300
};

static int outlast_all_the_others(rp_ctx *ctx, void *range, size_t begin, size_t end)
{
    (void)end;
    if (begin / GRAIN == AS_NUMBER(range))
        tally_await(&ran, RANGES - 1);
    return count_job(ctx, NULL);
}

Test(ranges, one_that_is_held_up_strands_no_other)
{
    for (unsigned range = 0; range < RANGES; range += RANGES / 3 - 1) {
        for (EACH_KIND_WITH_WORKERS) {
            EXPECT_OK(
                rp_parallel_for(pool, GRAIN * RANGES - 1, GRAIN, outlast_all_the_others, AS_ARG(range)));
            EXPECT_EQ(tally_count(&ran), RANGES);
        }
    }
}

enum {
    SPAN = 100
};

struct starts {
    struct tally met;
    bool has_started[THREADS];
};

/* No thread can steal before every one has begun. */
static int expect_to_start_at_home(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    struct starts *starts = arg;
    int thread = rp_ctx_worker(ctx) + 1;
    (void)end;
    if (!starts->has_started[thread]) {
        starts->has_started[thread] = true;
        EXPECT_EQ(begin, thread * SPAN);
        tally_add(&starts->met);
        tally_await(&starts->met, THREADS);
        take_a_millisecond();
    }
    return 0;
}

Test(ranges, each_thread_starts_in_the_same_place_every_time)
{
    OPEN_POOL(.workers = KIND_WORKERS);
    for (unsigned round = 0; round < 10; round++)
        EXPECT_OK(rp_parallel_for(pool, (size_t)THREADS * SPAN, round % 2, expect_to_start_at_home,
                                  &(struct starts){0}));
}

enum {
    CROWD = MOST_SPANS + 5
};

static int meet_the_crowd(rp_ctx *ctx, void *visits, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        ((unsigned char *)visits)[i]++;
    return meet_job(ctx, AS_ARG(CROWD));
}

Test(ranges, threads_with_no_span_of_their_own_take_part)
{
    for (size_t grain = 0; grain < 2; grain++) {
        unsigned char visits[20 * CROWD] = {0};
        OPEN_POOL(.workers = CROWD - 1);
        EXPECT_OK(rp_parallel_for(pool, sizeof visits, grain, meet_the_crowd, visits));
        for (size_t i = 0; i < sizeof visits; i++)
            EXPECT_EQ(visits[i], 1);
    }
}

/* ---- With no grain ---- */

static struct slowness {
    size_t from, to; /* the indexes that take a millisecond */
    size_t longest;  /* that a range of those may be */
} slow;

static int be_slow_until_cancelled(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    (void)arg;
    if (end <= slow.from || begin >= slow.to)
        return 0;
    EXPECT_IN(end - begin, 1, slow.longest);
    take_a_millisecond();
    if (tally_add(&ran) == 20)
        rp_token_cancel(rp_ctx_token(ctx));
    return 0;
}

/* The loops before the last are quick, so its forecast is wrong. */
static int loop_slowly(rp_ctx *ctx, void *quick_loops)
{
    struct slowness wanted = slow;
    slow = (struct slowness){0};
    for (unsigned i = 0; i < AS_NUMBER(quick_loops); i++)
        EXPECT_OK(rp_parallel_for(rp_ctx_pool(ctx), 30000, 0, be_slow_until_cancelled, NULL));
    slow = wanted;
    return rp_parallel_for(rp_ctx_pool(ctx), 30000, 0, be_slow_until_cancelled, NULL);
}

static void expect_prompt_cancel(struct slowness slowness, unsigned quick_loops)
{
    slow = slowness;
    rp_token *token = new_token(NULL, FAR);
    EXPECT_EQ(RUN_JOB(.fn = loop_slowly, .arg = AS_ARG(quick_loops), .token = token)->result, RP_ECANCELED);
}

Test(ranges, slow_indexes_are_run_one_at_a_time)
{
    for (unsigned quick_loops = 0; quick_loops <= 30; quick_loops += 30)
        for (EACH_KIND)
            expect_prompt_cancel((struct slowness){0, 30000, 1}, quick_loops);
}

Test(ranges, a_thief_does_not_size_them_by_its_own_quick_indexes)
{
    OPEN_POOL(.workers = 2);
    expect_prompt_cancel((struct slowness){0, 10000, 1}, 0);
}

Test(ranges, a_quick_first_index_does_not_make_the_next_range_long)
{
    OPEN_POOL(.caller_driven = true);
    expect_prompt_cancel((struct slowness){1, 30000, 4}, 0);
}

/* ---- Waking ---- */

static struct gate helped;

static int be_quick_or_need_help(rp_ctx *ctx, void *is_slow, size_t begin, size_t end)
{
    (void)end;
    if (is_slow && rp_ctx_worker(ctx) >= 0)
        gate_open(&helped);
    else if (is_slow && begin == 0)
        take_a_millisecond();
    else if (is_slow)
        gate_wait(&helped);
    return 0;
}

/* A loop that loses its CPU is not short, so this may take a few tries. */
static bool short_loops_wake_nobody(size_t grain)
{
    struct census census;
    await_asleep("looping", NS_PER_MS, &census);
    EXPECT_EQ(census.count, KIND_WORKERS);
    for (unsigned i = 0; i < 10; i++) {
        sleep_until_ns(rp_in_ns(100000).ns);
        EXPECT_OK(rp_parallel_for(pool, 4, grain, be_quick_or_need_help, NULL));
    }
    await_quiet_workers();
    return threads_woken(&census) == 0;
}

Test(ranges, a_short_loop_wakes_nobody_until_it_turns_out_slow)
{
    for (size_t grain = 0; grain < 2; grain++) {
        OPEN_POOL(.workers = KIND_WORKERS, .name = "looping");
        AWAIT(short_loops_wake_nobody(grain));
        helped = (struct gate){0};
        EXPECT_OK(rp_parallel_for(pool, 4, grain, be_quick_or_need_help, AS_ARG(true)));
        EXPECT(gate_is_open(&helped));
    }
}

/* The history, on a clock of the test's own. */

static struct loop_history history;
static int64_t clock_ns = NS_PER_S, burst_gap_ns = BURST_GAP_NS;

/* Plays a loop after a gap, and returns whether it would have woken a worker. */
static bool wakes(rp_range_fn fn, size_t count, int64_t gap_us, int64_t work_us)
{
    clock_ns += gap_us * 1000;
    bool repays_wake = rp_history_forecast(&history, fn, count, clock_ns, burst_gap_ns).repays_wake;
    clock_ns += work_us * 1000;
    rp_history_note(&history, fn, count, (double)work_us * 1000, clock_ns);
    return repays_wake;
}

Test(ranges, the_forecast_goes_by_the_function_and_the_count)
{
    EXPECT(wakes(meet_the_crowd, 1000, 100, 20));
    EXPECT(wakes(be_quick_or_need_help, 1000, 100, 500));
    EXPECT(!wakes(meet_the_crowd, 1000, 100, 20));
    EXPECT(wakes(be_quick_or_need_help, 1000, 100, 500));
    EXPECT(wakes(meet_the_crowd, 10000, 100, 200));
    EXPECT(!wakes(be_quick_or_need_help, 10, 100, 5));
    EXPECT(wakes(meet_the_crowd, SIZE_MAX, 100, 1));
}

Test(ranges, one_short_loop_does_not_hide_a_slow_one)
{
    wakes(meet_the_crowd, 8, 100, 1000);
    unsigned needless = 0;
    while (wakes(meet_the_crowd, 8, 100, 1))
        EXPECT_IN(++needless, 1, 10);
    EXPECT_GE(needless, 3);
}

Test(ranges, loops_that_come_back_to_back_repay_a_wake_together)
{
    wakes(meet_the_crowd, 1000, 100, 20);
    for (unsigned i = 0; i < 10; i++)
        EXPECT_EQ(wakes(meet_the_crowd, 1000, i ? 1 : 100, 20), i >= 3);
    EXPECT(!wakes(meet_the_crowd, 1000, 100, 20));
    for (unsigned i = 0; i < 1000; i++) /* These are too short to share even with a worker that is awake. */
        EXPECT(!wakes(meet_the_crowd, 50, 0, 1));
}

Test(ranges, loops_with_gaps_repay_a_wake_if_the_worker_spins_through_those)
{
    burst_gap_ns = 250000;
    wakes(meet_the_crowd, 1000, 300, 20);
    for (unsigned i = 0; i < 10; i++)
        EXPECT_EQ(wakes(meet_the_crowd, 1000, i ? 100 : 300, 20), i >= 1);
    EXPECT(!wakes(meet_the_crowd, 1000, 300, 20));
}

/* rp_pool_running and rp_ctx_note: seeing what runs now. */
#include "kinds.h"

#include <unistd.h>

KINDS_SUITE(running);

static rp_running jobs[4];

static size_t look(void)
{
    memset(jobs, '!', sizeof jobs);
    return rp_pool_running(pool, jobs, COUNT_OF(jobs));
}

Test(running, lists_nothing_for_null_or_for_jobs_that_wait_or_have_ended)
{
    EXPECT_EQ(rp_pool_running(NULL, jobs, 1), 0);
    for (EACH_KIND) {
        RUN_JOB(.fn = count_job);
        EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
        EXPECT_EQ(look(), 0);
        rp_pool_cancel(pool);
    }
}

static int find_self(rp_ctx *ctx, void *name)
{
    EXPECT_EQ(look(), 1);
    EXPECT(jobs->fn == find_self && jobs->arg == name);
    EXPECT_EQ(jobs->worker, rp_ctx_worker(ctx));
    EXPECT_EQ(jobs->thread_id, gettid());
    EXPECT_EQ(jobs->attempt, rp_ctx_attempt(ctx));
    EXPECT_GE(jobs->ran_ns, 0);
    EXPECT_STR(jobs->name, name);
    EXPECT_STR(jobs->note, "");
    rp_ctx_note(ctx, "for this attempt only");
    return fail_job(ctx, NULL);
}

Test(running, describes_each_attempt_afresh)
{
    char longest[RP_MAX_NAME_BYTES + 1] = {0};
    memset(longest, 'n', RP_MAX_NAME_BYTES);
    for (KINDS_BEFORE(KIND_PAUSED)) {
        EXPECT_OK(REGISTER(longest, .fn = find_self, .idempotent = true));
        EXPECT_OK(SUBMIT(.name = longest, .arg = longest, .retry = RETRY(.max_attempts = 2)));
        while (kind == KIND_DRIVEN && tally_count(&reports) == 0)
            run_one(NULL);
        drain();
        EXPECT_OK(rp_submit(pool, find_self, ""));
        EXPECT_OK(shut_down_pool(NULL));
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

Test(running, lists_the_longest_first_fills_no_more_than_max_and_counts_all)
{
    for (unsigned timing = 0; timing < 2; timing++) {
        /* The oldest job is not on the first worker to have had one. */
        OPEN_POOL(.workers = 3, .timing = timing);
        hold_workers(1);
        for (unsigned i = 0; i < 3; i++) {
            if (i == 2)
                release_workers();
            EXPECT_OK(rp_submit(pool, probe_holds, &probes[i]));
            AWAIT_START(i);
            look();
        }
        EXPECT_EQ(rp_pool_running(pool, NULL, 0), 3);
        for (size_t max = 1; max <= 3; max++) {
            memset(jobs, 0, sizeof jobs);
            EXPECT_EQ(rp_pool_running(pool, jobs, max), 3);
            for (size_t i = 0; i <= max; i++)
                EXPECT(jobs[i].arg == (i < max ? &probes[i] : NULL));
        }
        for (unsigned i = 0; i < 3; i++)
            gate_open(&probes[i].go);
    }
}

static void ignore_event(void *user, const rp_event *event)
{
    (void)user, (void)event;
}

Test(running, the_time_is_exact_with_timing_or_an_observer_and_else_counts_from_the_first_look)
{
    for (unsigned i = 0; i < 6; i++) {
        unsigned job = i % 2;
        if (job == 0)
            OPEN_POOL(.workers = 1, .timing = i == 2, .observer = i == 4 ? ignore_event : NULL);
        int64_t submitted = now_ns();
        EXPECT_OK(rp_submit(pool, probe_holds, &probes[job]));
        AWAIT_START(job);
        if (i < 2)
            look();
        int64_t since = i < 2 ? now_ns() : probes[job].started_ns;
        sleep_until_ns(BRIEFLY.ns);
        int64_t least = now_ns() - since;
        EXPECT_EQ(look(), 1);
        EXPECT_IN(jobs->ran_ns, least, now_ns() - submitted);
        gate_open(&probes[job].go);
    }
}

static int compare_with_own_clock(rp_ctx *ctx, void *last_ended)
{
    EXPECT_EQ(look(), 1);
    EXPECT_IN(jobs->ran_ns, 0, now_ns() - *(int64_t *)last_ended);
    EXPECT_OK(rp_ctx_sleep(ctx, BRIEFLY));
    *(int64_t *)last_ended = now_ns();
    return 0;
}

Test(running, identical_jobs_in_a_row_do_not_add_up_their_time)
{
    int64_t last_ended = now_ns();
    OPEN_POOL(.workers = 1);
    void *args[] = {&last_ended, &last_ended, &last_ended};
    EXPECT_OK(rp_submit_batch(pool, compare_with_own_clock, args, COUNT_OF(args), RP_FOREVER, NULL));
    drain();
}

static bool look_after_most_of_stuck_ns(int64_t window)
{
    OPEN_POOL(.workers = 1, .stuck_ns = 8 * window);
    EXPECT_OK(rp_submit(pool, probe_holds, &probes[0]));
    AWAIT_START(0);
    sleep_until_ns(probes[0].started_ns + 5 * window);
    EXPECT_EQ(look(), 1);
    gate_open(&probes[0].go);
    return jobs->ran_ns >= 3 * window;
}

Test(running, with_stuck_ns_the_first_look_is_within_a_quarter_of_that)
{
    WIDENING(look_after_most_of_stuck_ns);
}

static int leave_notes(rp_ctx *ctx, void *arg)
{
    char text[200] = "first";
    rp_ctx_note(ctx, text);
    memset(text, 'x', sizeof text - 1);
    EXPECT(look() == 1 && strcmp(jobs->note, "first") == 0);
    rp_ctx_note(ctx, text);
    text[sizeof jobs->note - 1] = '\0';
    EXPECT(look() == 1 && strcmp(jobs->note, text) == 0);
    rp_ctx_note(ctx, "%s\n\xff");
    EXPECT(look() == 1 && strcmp(jobs->note, "%s\n\xff") == 0);
    rp_ctx_note(ctx, NULL);
    EXPECT(look() == 1 && strcmp(jobs->note, "") == 0);
    return count_job(ctx, arg);
}

Test(running, a_note_is_copied_cut_replaced_and_cleared)
{
    OPEN_POOL(.workers = 1);
    RUN_JOB(.fn = leave_notes);
    EXPECT_EQ(tally_count(&ran), 1);
}

static int note_and_hold(rp_ctx *ctx, void *probe)
{
    rp_ctx_note(ctx, "in a part");
    return probe_holds(ctx, probe);
}

static int split_and_hold(rp_ctx *ctx, void *probe)
{
    return join_apart(ctx, do_nothing, note_and_hold, probe);
}

Test(running, a_split_job_is_listed_once_with_its_parts_note)
{
    OPEN_POOL(.workers = 2);
    EXPECT_OK(rp_submit(pool, split_and_hold, &probes[0]));
    AWAIT_START(0);
    EXPECT_EQ(look(), 1);
    EXPECT(jobs->fn == split_and_hold);
    EXPECT_STR(jobs->note, "in a part");
    gate_open(&probes[0].go);
}

Test(running, a_parent_and_a_child_each_list_their_own)
{
    rp_pool *parent = OPEN_CHILD_OF(3, .name = "child");
    hold_workers(2);
    EXPECT_OK(rp_submit(parent, probe_holds, &probes[0]));
    AWAIT_START(0);
    EXPECT_EQ(look(), 2);
    EXPECT_EQ(rp_pool_running(parent, jobs, COUNT_OF(jobs)), 1);
    EXPECT(jobs->arg == &probes[0]);
    gate_open(&probes[0].go);
}

static int run_the_next_inside(rp_ctx *ctx, void *arg)
{
    rp_ctx_note(ctx, "outer");
    EXPECT_OK(rp_submit(pool, note_and_hold, arg));
    EXPECT_EQ(run_one(NULL), 1);
    EXPECT(look() == 1 && jobs->fn == run_the_next_inside);
    EXPECT_STR(jobs->note, "outer");
    return 0;
}

Test(running, a_job_that_runs_another_inside_it_is_listed_beside_it)
{
    rp_running both[2];
    OPEN_POOL(.workers = 1, .timing = true);
    EXPECT_OK(rp_submit(pool, run_the_next_inside, &probes[0]));
    AWAIT_START(0);
    EXPECT_EQ(rp_pool_running(pool, both, 2), 2);
    EXPECT_STR(both[0].note, "outer");
    EXPECT_STR(both[1].note, "in a part");
    gate_open(&probes[0].go);
    drain();
}

Test(running, lists_every_thread_in_rp_pool_run)
{
    struct call *runners[70];
    OPEN_POOL(.caller_driven = true);
    for (size_t i = 0; i < COUNT_OF(runners); i++) {
        EXPECT_OK(rp_submit(pool, meet_job, AS_ARG(COUNT_OF(runners) + 1)));
        runners[i] = call_start(run_one, NULL);
    }
    tally_await(&ran, COUNT_OF(runners));
    EXPECT_EQ(look(), COUNT_OF(runners));
    tally_add(&ran);
    for (size_t i = 0; i < COUNT_OF(runners); i++)
        EXPECT_EQ(call_join(runners[i]), 1);
}

static struct gate enough;

/* The name, and every note, is the job's argument repeated. */
static int scribble(rp_ctx *ctx, void *letter)
{
    char note[sizeof jobs->note] = {0};
    memset(note, (int)AS_NUMBER(letter), sizeof note - 1);
    for (unsigned i = 0; i < 20; i++)
        rp_ctx_note(ctx, i % 2 ? note : NULL);
    return 0;
}

static void expect_only(const char *text, char letter, size_t length)
{
    EXPECT_EQ(strspn(text, (char[]){letter, '\0'}), length);
    EXPECT_EQ(strlen(text), length);
}

static int keep_looking(void *unused)
{
    (void)unused;
    while (!gate_is_open(&enough)) {
        size_t count = look();
        for (size_t i = 0; i < count && i < COUNT_OF(jobs); i++) {
            char letter = (char)AS_NUMBER(jobs[i].arg);
            EXPECT(jobs[i].fn == scribble);
            expect_only(jobs[i].name, letter, 100);
            expect_only(jobs[i].note, letter, *jobs[i].note ? sizeof jobs->note - 1 : 0);
        }
    }
    return 0;
}

Test(running, shows_nothing_torn_or_freed_while_names_and_workers_come_and_go)
{
    OPEN_POOL(.workers = 2);
    struct call *observer = call_start(keep_looking, NULL);
    for (unsigned round = 0; round < 70; round++) {
        char name[101] = {0}, letter = (char)('a' + round % 26);
        memset(name, letter, 100);
        EXPECT_OK(REGISTER(name, .fn = scribble));
        for (unsigned i = 0; i < 100; i++)
            EXPECT_OK(rp_submit_named(pool, name, AS_ARG(letter)));
        EXPECT_OK(rp_pool_resize(pool, 1 + round % 3));
        EXPECT_OK(rp_unregister(pool, name, PATIENTLY));
    }
    gate_open(&enough);
    call_join(observer);
}

static void register_or_look(unsigned index)
{
    for (unsigned i = 0; index == 0 && i < 1000; i++) {
        EXPECT_OK(REGISTER("passing", .fn = count_job));
        EXPECT_OK(rp_unregister(pool, "passing", PATIENTLY));
    }
    if (index == 0)
        gate_open(&enough);
    while (!gate_is_open(&enough))
        EXPECT(look() == 1 && strcmp(jobs->name, "stays") == 0);
}

Test(running, a_named_job_stays_listed_while_other_names_come_and_go)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("stays", .fn = probe_holds));
    EXPECT_OK(rp_submit_named(pool, "stays", &probes[0]));
    AWAIT_START(0);
    race(2, register_or_look);
    gate_open(&probes[0].go);
}

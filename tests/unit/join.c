/* rp_join: results, messages, panics, nesting and what it costs. */
#include "kinds.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

KINDS_SUITE(join);

static int join_nothing(rp_ctx *ctx, void *arg)
{
    EXPECT_EQ(rp_join(ctx, NULL, arg, count_job, arg), RP_EINVAL);
    EXPECT_EQ(rp_join(ctx, count_job, arg, NULL, arg), RP_EINVAL);
    return rp_join(NULL, count_job, arg, count_job, arg);
}

Test(join, refuses_null_and_runs_neither_half)
{
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_pool_call(pool, join_nothing, NULL), RP_EINVAL);
    EXPECT_EQ(tally_count(&ran), 0);
}

/* The numbers are plain memory on the stack, so ThreadSanitizer checks both edges of each join. */
static int fibonacci(rp_ctx *ctx, void *number)
{
    unsigned *n = number;
    if (*n < 2)
        return 0;
    unsigned a = *n - 1, b = *n - 2;
    int result = rp_join(ctx, fibonacci, &a, fibonacci, &b);
    *n = a + b;
    return result;
}

Test(join, computes_in_a_job_and_in_a_call_and_moves_no_counter)
{
    for (EACH_KIND) {
        unsigned in_job = 18, in_call = 18;
        EXPECT_OK(RUN_JOB(.fn = fibonacci, .arg = &in_job)->result);
        EXPECT_OK(rp_pool_call(pool, fibonacci, &in_call));
        EXPECT(in_job == 2584 && in_call == 2584);
        drain();
        EXPECT_EQ(stats().submitted, 1);
    }
}

static int increment(rp_ctx *ctx, void *number)
{
    (void)ctx;
    ++*(unsigned *)number;
    return 0;
}

static int increment_elsewhere(rp_ctx *ctx, void *arg)
{
    unsigned number = 1;
    (void)arg;
    EXPECT_OK(join_apart(ctx, do_nothing, increment, &number));
    return (int)number;
}

Test(join, an_idle_worker_takes_the_offered_half_while_the_splitter_blocks)
{
    for (EACH_KIND_WITH_WORKERS) {
        EXPECT_EQ(RUN_JOB(.fn = increment_elsewhere)->result, 2);
        EXPECT_EQ(rp_pool_call(pool, increment_elsewhere, NULL), 2);
    }
}

struct half {
    int result;
    const char *message;
    unsigned meet; /* how many halves must have begun before this one returns */
};

static int run_half(rp_ctx *ctx, void *arg)
{
    const struct half *half = arg;
    meet_job(ctx, AS_ARG(half->meet));
    return half->message ? rp_ctx_fail(ctx, half->result, half->message) : half->result;
}

static int join_halves(rp_ctx *ctx, void *arg)
{
    struct half *halves = arg;
    if (halves->meet)
        await_quiet_workers();
    return rp_join(ctx, run_half, &halves[0], run_half, &halves[1]);
}

Test(join, runs_both_and_gives_lefts_result_or_else_rights_with_its_message)
{
    static const struct half cases[][2] = {
        {{.result = 0}, {.result = 0}},
        {{.result = 1, .message = "left"}, {.result = 0}},
        {{.result = 0}, {.result = 2, .message = "right"}},
        {{.result = 1, .message = "left"}, {.result = 2, .message = "right"}},
        {{.result = 1}, {.result = 2, .message = "right"}},
        {{.result = 1, .message = "left"}, {.result = 2}},
        {{.result = 0, .message = "left"}, {.result = 2}},
    };
    for (unsigned i = 0; i < 2 * COUNT_OF(cases); i++) {
        bool stolen = i % 2;
        struct half halves[] = {cases[i / 2][0], cases[i / 2][1]};
        halves[0].meet = halves[1].meet = stolen ? 2 : 0;
        OPEN_POOL(.workers = 1 + stolen);
        const rp_outcome *outcome = RUN_JOB(.fn = join_halves, .arg = halves);
        const struct half *winner = &halves[halves[0].result == 0];
        EXPECT_EQ(outcome->result, winner->result);
        EXPECT_STR(outcome->message, winner->message);
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

static int give_status(rp_ctx *ctx, void *arg)
{
    count_job(ctx, arg);
    return rp_ctx_status(ctx);
}

static int cancel_then_join(rp_ctx *ctx, void *arg)
{
    rp_token_cancel(rp_ctx_token(ctx));
    return rp_join(ctx, count_job, arg, give_status, arg);
}

Test(join, runs_both_after_cancellation)
{
    for (EACH_KIND) {
        EXPECT_EQ(RUN_JOB(.fn = cancel_then_join, .token = new_token(NULL, FAR))->result, RP_ECANCELED);
        EXPECT_EQ(tally_count(&ran), 2);
    }
}

static int fill_close_and_split(rp_ctx *ctx, void *number)
{
    EXPECT_OK(SUBMIT(.fn = count_job));
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job), RP_EFULL);
    rp_pool_close(pool);
    EXPECT_OK(fibonacci(ctx, number));
    return (int)tally_count(&ran);
}

Test(join, needs_no_room_nor_an_open_pool_and_passes_the_backlog)
{
    unsigned number = 10;
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(RUN_JOB(.fn = fill_close_and_split, .arg = &number)->result);
    EXPECT_EQ(number, 55);
}

/* Deeper than a deque of fixed size would be, and well within a stack of 8 MiB under any sanitizer. */
enum {
    DEPTH = 5000
};

static int nest_left(rp_ctx *ctx, void *depth)
{
    return depth ? rp_join(ctx, nest_left, AS_ARG(AS_NUMBER(depth) - 1), count_job, NULL) : JOB_ERROR;
}

static int nest_right(rp_ctx *ctx, void *depth)
{
    return depth ? rp_join(ctx, count_job, NULL, nest_right, AS_ARG(AS_NUMBER(depth) - 1)) : JOB_ERROR;
}

Test(join, nests_as_deep_as_the_stack_allows)
{
    for (EACH_KIND) {
        EXPECT_EQ(RUN_JOB(.fn = nest_left, .arg = AS_ARG(DEPTH))->result, JOB_ERROR);
        EXPECT_EQ(rp_pool_call(pool, nest_right, AS_ARG(DEPTH)), JOB_ERROR);
        EXPECT_EQ(tally_count(&ran), 2 * DEPTH);
    }
}

/* A small block that was freed again stays in the thread's cache, which mallinfo2 counts as in use. */
static int split_without_the_kernel(rp_ctx *ctx, void *arg)
{
    unsigned number = 15;
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    (void)arg;
    await_quiet();
    size_t before = mallinfo2().uordblks;
    EXPECT_OK(
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(only_exit), only_exit}));
    fibonacci(ctx, &number);
    nest_left(ctx, AS_ARG(DEPTH));
    _exit(number == 610 && mallinfo2().uordblks == before ? 0 : 1);
}

static void split_in_a_job(void)
{
    OPEN_POOL(.workers = 2);
    hold_workers(1);
    RUN_JOB(.fn = split_without_the_kernel);
    die("the job returned");
}

static void split_in_a_call(void)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    die("the call returned %d", rp_pool_call(pool, split_without_the_kernel, NULL));
}

/* A sanitizer makes system calls of its own. */
Test(join, makes_no_allocation_or_system_call_if_nobody_steals, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    expect_in_fork(split_in_a_job);
    expect_in_fork(split_in_a_call);
}

static int return_a_panic(rp_ctx *ctx, void *arg)
{
    (void)arg;
    EXPECT_EQ(rp_join(ctx, give_result, AS_ARG(RP_EPANIC), count_job, NULL), RP_EPANIC);
    EXPECT_EQ(join_apart(ctx, count_job, give_result, AS_ARG(RP_EPANIC)), RP_EPANIC);
    return 0;
}

Test(join, a_returned_panic_code_is_an_ordinary_result)
{
    OPEN_POOL(.workers = 2);
    EXPECT_EQ(RUN_JOB(.fn = return_a_panic)->end, RP_END_SUCCEEDED);
    EXPECT(tally_count(&ran) == 2 && stats().panics == 0);
}

static int panic_now(rp_ctx *ctx, void *arg)
{
    (void)arg;
    rp_ctx_panic(ctx, "boom");
}

static int panic_beside_a_held_part(rp_ctx *ctx, void *stolen)
{
    join_apart(ctx, stolen ? probe_holds : panic_now, stolen ? panic_now : probe_holds, &probes[0]);
    die("the split returned");
}

Test(join, after_a_panic_started_parts_end_first_and_the_split_does_not_return)
{
    for (unsigned stolen = 0; stolen < 2; stolen++) {
        OPEN_POOL(.workers = 2);
        EXPECT_OK(SUBMIT(.fn = panic_beside_a_held_part, .arg = AS_ARG(stolen)));
        AWAIT_START(0);
        await_quiet_workers();
        EXPECT_EQ(tally_count(&reports), 0);
        gate_open(&probes[0].go);
        drain();
        EXPECT(stats().panics == 1 && stats().failed == 1);
        EXPECT_EQ(RUN_JOB(.fn = increment_elsewhere)->result, 2);
    }
}

enum {
    LEAVES = 64
};

static unsigned bad_leaf;
static atomic_int leaves_running;

/* Nodes are numbered as in a binary heap. Two leaves panic, perhaps at once. */
static int panic_in_a_tree(rp_ctx *ctx, void *arg)
{
    unsigned node = AS_NUMBER(arg);
    if (node < LEAVES)
        return rp_join(ctx, panic_in_a_tree, AS_ARG(2 * node), panic_in_a_tree, AS_ARG(2 * node + 1));
    leaves_running++;
    if (node % 16 == 0)
        sched_yield();
    leaves_running--;
    return node % (LEAVES / 2) == bad_leaf ? panic_now(ctx, NULL) : 0;
}

Test(join, a_panic_anywhere_in_a_tree_ends_the_attempt_with_its_message)
{
    for (EACH_KIND) {
        for (bad_leaf = 0; bad_leaf < LEAVES / 2; bad_leaf += 5) {
            const rp_outcome *outcome = RUN_JOB(.fn = panic_in_a_tree, .arg = AS_ARG(1));
            EXPECT(outcome->end == RP_END_PANICKED && outcome->result == RP_EPANIC);
            EXPECT_STR(outcome->message, "boom");
            EXPECT_EQ(rp_pool_call(pool, panic_in_a_tree, AS_ARG(1)), RP_EPANIC);
            EXPECT_EQ(leaves_running, 0);
        }
        EXPECT_EQ(stats().panics, stats().submitted);
    }
}

static int panic_in_the_first_attempt(rp_ctx *ctx, void *arg)
{
    return join_apart(ctx, count_job, rp_ctx_attempt(ctx) == 1 ? panic_now : count_job, arg);
}

Test(join, the_attempt_after_a_panic_splits_afresh)
{
    OPEN_POOL(.workers = 2, .retry = RETRY(.max_attempts = 2));
    const rp_outcome *outcome = RUN_JOB(.fn = panic_in_the_first_attempt, .idempotent = true);
    EXPECT(outcome->end == RP_END_SUCCEEDED && outcome->attempts == 2 && !outcome->message);
    EXPECT_EQ(tally_count(&ran), 3);
}

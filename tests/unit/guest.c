/* A good guest: signals, fork, threads, descriptors and system calls. */
#include "scenes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(guest);

static void handle(int number, void (*handler)(int))
{
    EXPECT_OK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL));
}

static bool blocks(pid_t thread, int number)
{
    return thread_status(thread, "SigBlk", 16) >> (number - 1) & 1;
}

static void use_every_timer(void)
{
    EXPECT_OK(REGISTER("named", .fn = count_job));
    EXPECT_OK(SUBMIT(.name = "named", .not_before = BRIEFLY, .token = new_token(NULL, FAR)));
    EXPECT_OK(SUBMIT(PROBE(probe_sleeps, 0), .timeout_ns = NS_PER_MS));
    EXPECT_OK(
        SUBMIT(.fn = fail_job, .idempotent = true, .retry = RETRY(.max_attempts = 2, .delay_ns = 1000)));
    drain();
    EXPECT_OK(rp_unregister(pool, "named", RP_FOREVER));
}

Test(guest, pool_threads_block_asynchronous_signals_and_the_caller_keeps_its_mask)
{
    const int asynchronous[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGCHLD, SIGRTMIN + 1};
    pid_t ids[4];
    unsigned long long mask = thread_status(gettid(), "SigBlk", 16);
    OPEN_POOL(.workers = 1, .name = "masked");
    EXPECT_OK(rp_pool_resize(pool, 2));
    use_every_timer();
    EXPECT_EQ(thread_status(gettid(), "SigBlk", 16), mask);
    size_t count = threads_named("masked", ids, COUNT_OF(ids));
    EXPECT_GE(count, 2);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < COUNT_OF(asynchronous); j++)
            EXPECT(blocks(ids[i], asynchronous[j]));
        /* A blocked fault would bypass the program's crash handler. */
        AWAIT(!blocks(ids[i], SIGSEGV) && !blocks(ids[i], SIGBUS) && !blocks(ids[i], SIGFPE));
    }
}

static void set_blocked(int number, bool is_blocked)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    EXPECT_OK(pthread_sigmask(is_blocked ? SIG_BLOCK : SIG_UNBLOCK, &one, NULL));
}

static int expect_only_one_blocked(rp_ctx *ctx, void *number)
{
    EXPECT_EQ(blocks(gettid(), SIGPROF), AS_NUMBER(number) == SIGPROF);
    EXPECT_EQ(blocks(gettid(), SIGVTALRM), AS_NUMBER(number) == SIGVTALRM);
    EXPECT(blocks(gettid(), SIGTERM));
    return meet_job(ctx, AS_ARG(2));
}

Test(guest, workers_block_a_profilers_signal_only_if_the_pools_creator_did_whoever_starts_them)
{
    const int numbers[] = {SIGPROF, SIGVTALRM};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        set_blocked(numbers[i], true);
        OPEN_POOL(.workers = 1);
        set_blocked(numbers[i], false);
        set_blocked(numbers[1 - i], true);
        EXPECT_OK(rp_pool_resize(pool, 2));
        submit_copies(pool, 2, expect_only_one_blocked, AS_ARG(numbers[i]));
        drain();
    }
}

static atomic_int profiled_thread;
static struct tally samples_of_the_job;

static void take_sample(int number)
{
    (void)number;
    if (gettid() == profiled_thread)
        tally_add(&samples_of_the_job);
}

static int spin_until_sampled(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    profiled_thread = gettid();
    for (rp_deadline deadline = PATIENTLY; tally_count(&samples_of_the_job) < 3;)
        EXPECT(now_ns() < deadline.ns);
    return 0;
}

Test(guest, a_profiler_that_samples_by_signal_sees_the_jobs)
{
    const struct timeval millisecond = {.tv_usec = 1000};
    handle(SIGPROF, take_sample);
    OPEN_POOL(.workers = 1);
    EXPECT_OK(setitimer(ITIMER_PROF, &(struct itimerval){millisecond, millisecond}, NULL));
    EXPECT_OK(rp_submit(pool, spin_until_sampled, NULL));
    drain();
    EXPECT_OK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL));
    EXPECT_EQ(stats().succeeded, 1);
}

static size_t thread_count(void)
{
    pid_t ids[32];
    return threads_named("", ids, COUNT_OF(ids));
}

Test(guest, has_at_most_one_service_thread_started_on_first_need)
{
    OPEN_POOL(.workers = 2);
    size_t with_workers = thread_count();
    pid_t ids[4];
    EXPECT_OK(submit_plain(NULL));
    drain();
    EXPECT_EQ(threads_named("ringpool", ids, COUNT_OF(ids)), 2);
    EXPECT_EQ(thread_count(), with_workers);
    use_every_timer();
    EXPECT_IN(thread_count(), with_workers, with_workers + 1);
    destroy_pool();
    AWAIT(thread_count() == with_workers - 2);
}

static void close_on_signal(int number)
{
    int saved = errno;
    errno = number;
    rp_pool_close(pool);
    REQUIRE(errno == number);
    errno = saved;
}

static int submit_until_refused(void *unused)
{
    int result;
    while ((result = submit_plain(unused)) == RP_OK)
        continue;
    return result;
}

Test(guest, a_signal_handler_may_close_the_pool_in_the_middle_of_a_submit)
{
    handle(SIGUSR1, close_on_signal);
    for (unsigned round = 0; round < 10; round++) {
        OPEN_POOL(.workers = 2, .capacity = round % 2 ? 4 : 1024);
        struct call *submitter = call_start(submit_until_refused, NULL);
        tally_await(&ran, 1 + 20 * round);
        EXPECT_OK(pthread_kill(submitter->thread, SIGUSR1));
        EXPECT_EQ(call_join(submitter), RP_ECLOSED);
        drain();
        EXPECT_EQ(stats().submitted, tally_count(&ran));
    }
}

static void ignore(int number)
{
    (void)number;
}

static rp_group *group;
static rp_queue *queue;

static int time_out_everywhere(void *unused)
{
    char item;
    (void)unused;
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job));
    EXPECT_TIMES_OUT(rp_pool_wait(pool, deadline));
    EXPECT_TIMES_OUT(rp_group_wait(group, deadline));
    EXPECT_TIMES_OUT(rp_unregister(pool, "named", deadline));
    EXPECT_TIMES_OUT(rp_queue_read(queue, &item, deadline));
    EXPECT_TIMES_OUT(rp_queue_wait(queue, deadline));
    EXPECT_TIMES_OUT(rp_pool_stop(pool, deadline));
    return RP_OK;
}

static bool interrupt(struct call *call)
{
    pthread_kill(call->thread, SIGUSR1);
    return gate_is_open(&call->returned);
}

Test(guest, signals_do_not_end_a_wait_early)
{
    handle(SIGUSR1, ignore);
    group = new_group(NULL, 0);
    EXPECT_OK(rp_queue_create(&queue, 1, 1));
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    hold_workers(1);
    EXPECT_OK(SUBMIT(.name = "named", .group = group));
    struct call *untimed = call_start_blocked(wait_for_pool, NULL);
    struct call *timed = call_start(time_out_everywhere, NULL);
    AWAIT(interrupt(untimed) || interrupt(timed));
    EXPECT(!gate_is_open(&untimed->returned));
    call_join(timed);
    release_workers();
    EXPECT_OK(call_join(untimed));
    rp_queue_destroy(queue);
}

static void in_child(void (*fn)(void))
{
    int status;
    pid_t child = fork();
    EXPECT_GE(child, 0);
    if (child == 0) {
        watchdog_arm(PATIENCE_MS / 1000);
        fn();
        _exit(0);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

static void use_inherited_pool(void)
{
    size_t accepted = 1;
    EXPECT_EQ(rp_submit(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFORKED);
    EXPECT_EQ(rp_submit_batch(pool, count_job, (void *[]){NULL}, 1, RP_FOREVER, &accepted), RP_EFORKED);
    EXPECT_EQ(accepted, 0);
    EXPECT_EQ(SUBMIT(.fn = count_job), RP_EFORKED);
    EXPECT_EQ(rp_submit_named(pool, "named", NULL), RP_EFORKED);
    EXPECT_EQ(REGISTER("new", .fn = count_job), RP_EFORKED);
    EXPECT_EQ(rp_unregister(pool, "named", RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_pool_wait(pool, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_pool_shutdown(pool, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_pool_stop(pool, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_pool_resize(pool, 2), RP_EFORKED);
    EXPECT_EQ(rp_pool_run(pool, 1, RP_FOREVER), RP_EFORKED);
    EXPECT_EQ(rp_pool_fd(pool), RP_EFORKED);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), 0);
    EXPECT_EQ(rp_pool_size(pool), 0);
    EXPECT_EQ(stats().submitted + stats().workers + stats().capacity, 0);
    rp_prometheus(NULL, 0, &pool, 1);
    rp_pool_close(pool);
    rp_pool_cancel(pool);
    rp_pool_destroy(pool);
    EXPECT_EQ(tally_count(&ran) + tally_count(&reports), 0);
}

Test(guest, a_forked_child_cannot_use_an_inherited_pool)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    hold_workers(1);
    EXPECT_OK(rp_submit_named(pool, "named", NULL));
    in_child(use_inherited_pool);
    EXPECT_OK(submit_plain(NULL));
    drain();
    EXPECT_EQ(tally_count(&ran), 2);
}

Test(guest, a_forked_child_leaves_the_parents_descriptor_alone)
{
    OPEN_POOL(.caller_driven = true);
    int fd = rp_pool_fd(pool);
    in_child(use_inherited_pool);
    EXPECT(!is_readable(fd));
}

static rp_pool *inherited_child;

static void use_inherited_family(void)
{
    rp_pool *family[] = {inherited_child, pool}, *newborn;
    EXPECT_EQ(rp_pool_create(&newborn, &(rp_config){.parent = pool}), RP_EFORKED);
    for (size_t i = 0; i < COUNT_OF(family); i++) {
        pool = family[i];
        EXPECT_EQ(rp_pool_pause(pool, RP_FOREVER), RP_EFORKED);
        EXPECT_EQ(rp_pool_set_rate(pool, 1, 1), RP_EFORKED);
        EXPECT_EQ(SUBMIT(.fn = count_job, .arg = "copied", .arg_size = 6), RP_EFORKED);
        rp_pool_resume(pool);
        EXPECT_EQ(stats().threads, 0);
        use_inherited_pool();
    }
}

Test(guest, a_forked_child_cannot_use_an_inherited_family)
{
    OPEN_POOL(.workers = 1, .unordered = true);
    inherited_child = NEW_CHILD(.rate = 1000);
    hold_workers(1);
    submit_copies(inherited_child, 2, count_job, NULL);
    await_quiet();
    in_child(use_inherited_family);
    drain();
    EXPECT_EQ(tally_count(&ran), 2);
}

static void use_new_pool(void)
{
    /* Larger than any stack of the parent's, which ThreadSanitizer would not let a new thread reuse. */
    OPEN_POOL(.workers = 2, .stack_size = (size_t)64 << 20);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    EXPECT_OK(rp_submit_named(pool, "named", NULL));
    EXPECT_OK(rp_unregister(pool, "named", RP_FOREVER));
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 1);
}

static struct gate enough;

static int look_up_names(void *unused)
{
    while (!gate_is_open(&enough))
        EXPECT_EQ(rp_submit_named(pool, "unknown", unused), RP_ENOENT);
    return RP_OK;
}

Test(guest, a_child_forked_during_lookups_can_use_new_pools)
{
    for (unsigned i = 0; i < 2; i++) {
        OPEN_POOL(.workers = 1);
        EXPECT_OK(REGISTER("named", .fn = count_job));
    }
    /* A sanitizer's own locks do not survive a fork from under a busy thread. */
    struct call *reader = UNDER_ASAN || UNDER_TSAN ? NULL : call_start(look_up_names, NULL);
    for (unsigned i = 0; i < 3; i++)
        in_child(use_new_pool);
    gate_open(&enough);
    if (reader)
        call_join(reader);
}

Test(guest, pools_share_no_state)
{
    rp_pool *other;
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(rp_pool_create(&other, &(rp_config){.workers = 1}));
    EXPECT_OK(REGISTER("named", .fn = count_job));
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0), .key = "k"));
    EXPECT_EQ(rp_submit_named(other, "named", NULL), RP_ENOENT);
    EXPECT_OK(rp_submit_job(other, &(rp_job){PROBE(probe_succeeds, 1), .key = "k"}, RP_FOREVER));
    EXPECT_SUCCEEDED(1);
    rp_pool_cancel(other);
    rp_pool_destroy(other);
    gate_open(&probes[0].go);
    EXPECT_SUCCEEDED(0);
    EXPECT_EQ(stats().submitted, 1);
}

static unsigned open_descriptors(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int check_own_descriptor(rp_ctx *ctx, void *arg)
{
    EXPECT_EQ(fcntl(rp_ctx_fd(ctx), F_GETFD), FD_CLOEXEC);
    return count_job(ctx, arg);
}

Test(guest, descriptors_are_made_on_first_use_close_on_exec_and_do_not_leak)
{
    unsigned before = open_descriptors();
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(rp_queue_create(&queue, 1, 1));
    EXPECT_EQ(open_descriptors(), before);
    EXPECT_EQ(fcntl(rp_pool_fd(pool), F_GETFD), FD_CLOEXEC);
    EXPECT_EQ(fcntl(rp_queue_fd(queue), F_GETFD), FD_CLOEXEC);
    rp_queue_destroy(queue);
    for (unsigned workers = 0; workers <= 2; workers += 2) {
        if (workers)
            OPEN_POOL(.workers = workers);
        for (unsigned i = 0; i < 300; i++)
            EXPECT_OK(rp_submit(pool, check_own_descriptor, NULL));
        destroy_pool();
        EXPECT_EQ(tally_count(&ran), 300);
        EXPECT_EQ(open_descriptors(), before);
    }
}

/* Gives one system call, and all the others, their fates on this thread and those that it starts. */
static void filter_system_calls(unsigned number, unsigned its_fate, unsigned others_fate)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, its_fate),
        BPF_STMT(BPF_RET | BPF_K, others_fate),
    };
    EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}));
}

static void submit_without_system_calls(void)
{
    void *args[100] = {0};
    OPEN_POOL(.workers = 2);
    hold_workers(2);
    filter_system_calls(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    for (unsigned i = 0; i < 10; i++) {
        EXPECT_OK(rp_submit(pool, count_job, NULL));
        EXPECT_OK(rp_try_submit(pool, count_job, NULL));
        EXPECT_OK(rp_submit_batch(pool, count_job, args, COUNT_OF(args), RP_FOREVER, NULL));
    }
}

/* A sanitizer makes system calls of its own. */
Test(guest, plain_submits_make_no_system_call_while_workers_are_busy, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    in_child(submit_without_system_calls);
}

static void submit_to_each_kind_without_system_calls(void)
{
    OPEN_POOL(.workers = 1, .max_workers = 2, .unordered = true);
    rp_pool *family[] = {pool, NEW_CHILD(0), NEW_CHILD(.priority = 1, .rate = 1000)};
    hold_workers(2);
    sleep_until_ns(BRIEFLY.ns);
    filter_system_calls(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    for (size_t i = 0; i < COUNT_OF(family); i++)
        submit_copies(family[i], 500, count_job, NULL);
}

Test(guest, nor_do_those_to_a_family_that_has_grown, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    in_child(submit_to_each_kind_without_system_calls);
}

static void submit_many(unsigned index)
{
    for (unsigned i = 0; i < 2000; i++)
        EXPECT_OK(rp_submit_batch(pool, count_job, (void *[3]){0}, 1 + index % 3, RP_FOREVER, NULL));
}

Test(guest, works_in_a_sandbox_that_refuses_membarrier)
{
    filter_system_calls(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    OPEN_POOL(.workers = 3, .capacity = 256);
    race(3, submit_many);
    drain();
    EXPECT_EQ(tally_count(&ran), 2000 * (1 + 2 + 3));
}

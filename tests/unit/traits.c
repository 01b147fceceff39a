/* What a pool's threads take from the thread that created it: signal mask, affinity, policy and nice value.
 */
#include "kinds.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

KINDS_SUITE(traits);

static void block(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    EXPECT_OK(pthread_sigmask(SIG_SETMASK, &set, NULL));
}

static int start_a_program(rp_ctx *ctx, void *id)
{
    (void)ctx;
    return posix_spawnp(id, "sleep", NULL, NULL, (char *[]){"sleep", "20", NULL}, environ);
}

Test(traits, unblock_signals_lets_sigterm_end_a_program_that_a_job_started)
{
    block(SIGUSR1);
    for (unsigned unblock = 0; unblock < 2; unblock++) {
        pid_t program;
        int status;
        OPEN_POOL(.workers = 1, .unblock_signals = unblock);
        EXPECT_OK(RUN_JOB(.fn = start_a_program, .arg = &program)->result);
        EXPECT_OK(kill(program, SIGTERM));
        if (!unblock)
            EXPECT_OK(kill(program, SIGKILL));
        EXPECT_EQ(waitpid(program, &status, 0), program);
        EXPECT_EQ(WTERMSIG(status), unblock ? SIGTERM : SIGKILL);
    }
}

static atomic_int sampled_thread;

static void sample(int number)
{
    (void)number;
    sampled_thread = gettid();
}

static int compute_until_sampled(rp_ctx *ctx, void *arg)
{
    (void)arg;
    while (sampled_thread != gettid() && rp_ctx_status(ctx) == RP_OK)
        continue;
    return rp_ctx_status(ctx);
}

Test(traits, unblock_signals_lets_a_profiler_sample_jobs)
{
    EXPECT_OK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = sample}, NULL));
    OPEN_POOL(.workers = 1, .unblock_signals = true);
    block(SIGPROF);
    EXPECT_OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    EXPECT_OK(RUN_JOB(.fn = compute_until_sampled, .expires = PATIENTLY)->result);
    EXPECT_OK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL));
}

struct traits {
    cpu_set_t cpus;
    int policy, nice;
    unsigned long long blocked;
};

static struct traits traits_of(pid_t id)
{
    struct traits traits = {.policy = sched_getscheduler(id),
                            .nice = getpriority(PRIO_PROCESS, (id_t)id),
                            .blocked = thread_status(id, "SigBlk", 16)};
    EXPECT_OK(sched_getaffinity(id, sizeof traits.cpus, &traits.cpus));
    return traits;
}

static struct traits creator;
static bool may_raise_priority;

/* Makes this thread differ in every trait, calls the function at `fn`, and tries to undo the nice value. */
static int as_an_odd_thread(void *fn)
{
    cpu_set_t one;
    int usual = getpriority(PRIO_PROCESS, 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT_OK(sched_setaffinity(0, sizeof one, &one));
    EXPECT_OK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
    EXPECT_OK(setpriority(PRIO_PROCESS, 0, usual + 1));
    block(SIGUSR2);
    (*(void (**)(void))fn)();
    may_raise_priority = setpriority(PRIO_PROCESS, 0, usual) == 0;
    return 0;
}

static void on_an_odd_thread(void (*fn)(void))
{
    call_join(call_start(as_an_odd_thread, &fn));
}

static unsigned max_workers;

static void create(void)
{
    creator = traits_of(gettid());
    OPEN_POOL(.workers = 1, .max_workers = max_workers, .idle_ns = FAR_NS, .unblock_signals = true);
}

static void cause_threads_to_start(void)
{
    EXPECT_OK(rp_pool_resize(pool, 2));
    EXPECT_OK(SUBMIT(.fn = do_nothing, .not_before = BRIEFLY));
    drain();
}

static void expect_the_creators(bool check_nice)
{
    pid_t ids[8], service;
    unsigned workers = max_workers ? max_workers : 2;
    hold_workers(workers); /* A pool that can grow does so now. */
    EXPECT_EQ(threads_named("ringpool", ids, COUNT_OF(ids)), workers + 1);
    EXPECT_EQ(threads_named("ringpool-svc", &service, 1), 1);
    for (size_t i = 0; i <= workers; i++) {
        struct traits traits = traits_of(ids[i]);
        EXPECT(CPU_EQUAL(&traits.cpus, &creator.cpus));
        EXPECT_EQ(traits.policy, creator.policy);
        EXPECT(!check_nice || traits.nice == creator.nice);
        if (ids[i] == service)
            EXPECT(traits.blocked >> (SIGTERM - 1) & 1);
        else
            AWAIT(traits_of(ids[i]).blocked == creator.blocked);
    }
    destroy_pool();
    AWAIT(threads_named("ringpool", ids, COUNT_OF(ids)) == 0);
}

Test(traits, threads_that_an_odd_thread_causes_to_start_are_like_the_creator)
{
    block(SIGUSR1);
    for (max_workers = 0; max_workers <= 3; max_workers += 3) {
        create();
        on_an_odd_thread(cause_threads_to_start);
        expect_the_creators(may_raise_priority);
    }
}

Test(traits, threads_are_like_an_odd_creator_that_has_exited)
{
    for (max_workers = 0; max_workers <= 3; max_workers += 3) {
        on_an_odd_thread(create);
        cause_threads_to_start();
        expect_the_creators(true);
    }
}

Test(traits, a_service_thread_that_a_pinned_worker_starts_is_not_pinned)
{
    pid_t service;
    creator = traits_of(gettid());
    OPEN_POOL(.workers = 1, .cpus = (unsigned[]){(unsigned)sched_getcpu()}, .cpu_count = 1);
    RUN_JOB(.fn = fail_job, .idempotent = true, .retry = RETRY(.max_attempts = 2, .delay_ns = NS_PER_MS));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
    AWAIT(threads_named("ringpool-svc", &service, 1) == 1);
    struct traits traits = traits_of(service);
    EXPECT(CPU_EQUAL(&traits.cpus, &creator.cpus));
    rp_pool_cancel(pool);
}

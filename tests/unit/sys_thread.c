/* What a thread of the library takes from its traits, whoever starts it. */
#include "fixture.h"

#include "sys/thread.h"

#include <sys/resource.h>
#include <unistd.h>

SUITE(sys_thread);

static struct thread_traits seen;
static int seen_id;

static void *look_at_self(void *unused)
{
    rp_sys_traits_capture(&seen);
    seen_id = rp_sys_thread_id();
    return unused;
}

static int run_with(struct thread_options options)
{
    pthread_t thread;
    seen_id = 0;
    int result = rp_sys_thread_start(&thread, look_at_self, NULL, &options);
    if (result == RP_OK)
        rp_sys_thread_join(thread);
    return result;
}

static int cpus_of(const struct thread_traits *traits)
{
    return CPU_COUNT_S(sizeof traits->affinity, traits->affinity);
}

Test(sys_thread, a_pinned_batch_thread_hands_down_neither)
{
    struct thread_traits creator;
    rp_sys_traits_capture(&creator);
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    EXPECT_OK(sched_setaffinity(0, sizeof one, &one));
    EXPECT_OK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
    EXPECT_OK(run_with((struct thread_options){.cpu = ANY_CPU}));
    EXPECT(cpus_of(&seen) == 1 && seen.policy == SCHED_BATCH);
    EXPECT_OK(run_with((struct thread_options){.traits = &creator, .cpu = ANY_CPU}));
    EXPECT(cpus_of(&seen) == cpus_of(&creator) && seen.policy == creator.policy);
    EXPECT(seen_id > 0 && seen_id != getpid());
}

Test(sys_thread, humbler_traits_are_reachable_and_given)
{
    struct thread_traits humble;
    rp_sys_traits_capture(&humble);
    humble.nice = 19;
    humble.policy = SCHED_IDLE;
    EXPECT(rp_sys_traits_are_reachable(&humble));
    EXPECT_OK(run_with((struct thread_options){.traits = &humble, .cpu = ANY_CPU}));
    EXPECT(seen.nice == 19 && seen.policy == SCHED_IDLE);
}

Test(sys_thread, traits_that_need_privilege_are_given_as_far_as_permitted)
{
    struct thread_traits own, wanted;
    rp_sys_traits_capture(&own);
    EXPECT(rp_sys_traits_are_reachable(&own));
    wanted = own;
    wanted.policy = SCHED_FIFO;
    wanted.priority = 1;
    EXPECT(!rp_sys_traits_are_reachable(&wanted));
    wanted = own;
    wanted.nice--;
    EXPECT(!rp_sys_traits_are_reachable(&wanted));
    EXPECT_OK(run_with((struct thread_options){.traits = &wanted, .cpu = ANY_CPU}));
    setpriority(PRIO_PROCESS, 0, wanted.nice);
    EXPECT_EQ(seen.nice, getpriority(PRIO_PROCESS, 0));
    EXPECT_OK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}));
    EXPECT(!rp_sys_traits_are_reachable(&own));
}

Test(sys_thread, signals_are_blocked_unless_the_traits_mask_is_asked_for)
{
    struct thread_traits creator;
    rp_sys_traits_capture(&creator);
    sigaddset(&creator.signal_mask, SIGUSR1);
    EXPECT_OK(run_with((struct thread_options){.traits = &creator, .cpu = ANY_CPU}));
    EXPECT(sigismember(&seen.signal_mask, SIGTERM) && !sigismember(&seen.signal_mask, SIGSEGV));
    EXPECT_OK(run_with((struct thread_options){.traits = &creator, .cpu = ANY_CPU, .unblock_signals = true}));
    EXPECT(!sigismember(&seen.signal_mask, SIGTERM) && sigismember(&seen.signal_mask, SIGUSR1));
}

Test(sys_thread, a_refused_cpu_or_stack_runs_nothing)
{
    int cpu = sched_getcpu();
    EXPECT_OK(run_with((struct thread_options){.cpu = cpu}));
    EXPECT(cpus_of(&seen) == 1 && CPU_ISSET_S(cpu, sizeof seen.affinity, seen.affinity));
    EXPECT_EQ(run_with((struct thread_options){.cpu = MAX_CPUS - 1}), RP_EINVAL);
    EXPECT_EQ(seen_id, 0);
    EXPECT_EQ(run_with((struct thread_options){.cpu = ANY_CPU, .stack_size = 1}), RP_EINVAL);
}

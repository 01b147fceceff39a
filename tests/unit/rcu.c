/* Names in a program that uses liburcu's bulletproof flavour itself. */
#include "kinds.h"

#include <signal.h>
#include <urcu/urcu-bp.h>

KINDS_SUITE(rcu);

enum {
    CHURN = 1000 /* names; enough for several grace periods */
};

static void churn_names(void)
{
    for (unsigned i = 0; i < CHURN; i++) {
        EXPECT_OK(REGISTER("brief", .fn = count_job));
        EXPECT_OK(rp_unregister(pool, "brief", i % 2 ? RP_NO_WAIT : RP_FOREVER));
    }
}

static int submit_by_name(void *unused)
{
    return SUBMIT(.name = "lasting", .arg = unused, .not_before = BRIEFLY);
}

/* The submit is the first of its thread, which liburcu therefore registers. */
static void use_names(void)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("lasting", .fn = count_job));
    churn_names();
    EXPECT_OK(call_join(call_start(submit_by_name, NULL)));
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 1);
}

static size_t grace_threads(void)
{
    pid_t ids[4];
    return threads_named("ringpool-rcu", ids, COUNT_OF(ids));
}

static struct gate reading, stop_reading;

static int read_until_told(void *unused)
{
    (void)unused;
    urcu_bp_read_lock();
    gate_open(&reading);
    gate_wait(&stop_reading);
    urcu_bp_read_unlock();
    return RP_OK;
}

static struct call *start_reader(void)
{
    struct call *reader = call_start(read_until_told, NULL);
    gate_wait(&reading);
    return reader;
}

static void stop_reader(struct call *reader)
{
    gate_open(&stop_reading);
    call_join(reader);
}

Test(rcu, the_programs_reader_holds_up_no_call_and_no_timer)
{
    struct call *reader = start_reader();
    use_names();
    use_names();
    AWAIT(grace_threads() == 1);
    stop_reader(reader);
    AWAIT(grace_threads() == 0);
}

Test(rcu, names_may_change_inside_the_programs_read_section)
{
    urcu_bp_read_lock();
    use_names();
    urcu_bp_read_unlock();
    AWAIT(grace_threads() == 0);
}

/* It starts no thread, which ThreadSanitizer would not let reuse a stack of the parent's. */
static void use_names_in_child(void)
{
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(REGISTER("lasting", .fn = count_job));
    churn_names();
    EXPECT_OK(rp_submit_named(pool, "lasting", NULL));
    EXPECT_EQ(rp_submit_named(pool, "brief", NULL), RP_ENOENT);
    destroy_pool();
    EXPECT_EQ(tally_count(&ran), 1);
    EXPECT_EQ(grace_threads(), 0);
}

static void use_names_and_rcu_in_child(void)
{
    use_names_in_child();
    urcu_bp_synchronize_rcu();
}

Test(rcu, a_program_that_installs_the_fork_handlers_can_fork)
{
    EXPECT_OK(pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, urcu_bp_after_fork_child));
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(REGISTER("lasting", .fn = count_job));
    EXPECT_OK(rp_submit_named(pool, "lasting", NULL));
    struct call *reader = start_reader();
    expect_in_fork(use_names_and_rcu_in_child);
    stop_reader(reader);
}

/* liburcu blocks every signal for the length of a fork, the watchdog's too. */
static void unblock_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

/* liburcu's first handler alone leaves the child as a thread that was inside liburcu at the fork would. */
Test(rcu, names_work_in_a_child_that_has_inherited_liburcus_locks)
{
    EXPECT_OK(pthread_atfork(urcu_bp_before_fork, urcu_bp_after_fork_parent, unblock_signals));
    expect_in_fork(use_names_in_child);
    OPEN_POOL(.caller_driven = true);
    EXPECT_OK(REGISTER("lasting", .fn = count_job));
    expect_in_fork(use_names_in_child);
}

/* Worker threads: their number, hooks, names, stacks and pinning, and that none idles while a job waits. */
#include "fixture.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

SUITE(workers);

enum {
    WORKERS = 4
};

static struct seat {
    pid_t thread;
    cpu_set_t cpus;
    size_t stack_size;
    unsigned inits, exits, jobs;
} seats[WORKERS];

static unsigned failing_index = WORKERS;

static int init_seat(void *user, unsigned index, void **local)
{
    EXPECT(user == seats && index < WORKERS && *local == NULL);
    if (index == failing_index)
        return -EMFILE;
    struct seat *seat = *local = &seats[index];
    pthread_attr_t attributes;
    EXPECT_OK(pthread_getattr_np(pthread_self(), &attributes));
    EXPECT_OK(pthread_attr_getstacksize(&attributes, &seat->stack_size));
    pthread_attr_destroy(&attributes);
    EXPECT_OK(sched_getaffinity(0, sizeof seat->cpus, &seat->cpus));
    seat->thread = gettid();
    seat->inits++;
    return 0;
}

static void leave_seat(void *user, unsigned index, void *local)
{
    EXPECT(user == seats && local == &seats[index]);
    EXPECT_EQ(seats[index].thread, gettid());
    seats[index].exits++;
}

#define SEATED .workers = WORKERS, .worker_init = init_seat, .worker_exit = leave_seat, .user = seats

static int use_seat(rp_ctx *ctx, void *arg)
{
    struct seat *seat = rp_ctx_local(ctx);
    EXPECT(seat == &seats[rp_ctx_worker(ctx)]);
    EXPECT_EQ(seat->thread, gettid());
    seat->jobs++;
    return meet_job(ctx, arg);
}

Test(workers, hooks_run_once_on_each_worker_around_its_jobs)
{
    OPEN_POOL(SEATED);
    for (unsigned i = 0; i < WORKERS; i++)
        EXPECT_EQ(seats[i].inits, 1);
    for (unsigned i = 0; i < WORKERS; i++)
        EXPECT_OK(rp_submit(pool, use_seat, AS_ARG(WORKERS)));
    EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
    for (unsigned i = 0; i < WORKERS; i++) {
        EXPECT_EQ(seats[i].jobs, 1);
        EXPECT_EQ(seats[i].exits, 1);
    }
}

Test(workers, a_failed_init_fails_create_and_undoes_the_others)
{
    for (failing_index = 0; failing_index < WORKERS; failing_index++) {
        pid_t id;
        pool = AS_ARG(1);
        EXPECT_EQ(rp_pool_create(&pool, &(rp_config){SEATED, .name = "ending"}), -EMFILE);
        EXPECT(pool == NULL);
        for (unsigned i = 0; i < WORKERS; i++)
            EXPECT_EQ(seats[i].exits, seats[i].inits);
        AWAIT(threads_named("ending", &id, 1) == 0);
    }
}

Test(workers, are_named_after_the_pool)
{
    pid_t ids[WORKERS + 1];
    OPEN_POOL(.workers = WORKERS, .name = "mail");
    EXPECT_EQ(threads_named("mail", ids, COUNT_OF(ids)), WORKERS);
    OPEN_POOL(.workers = WORKERS, .name = "longer-than-the-kernel-allows");
    EXPECT_EQ(threads_named("longer-t", ids, COUNT_OF(ids)), WORKERS);
    OPEN_POOL(.workers = WORKERS, .name = "twelve-bytes\xe2\x82\xac");
    EXPECT_EQ(threads_named("twelve-bytes-", ids, COUNT_OF(ids)), WORKERS); /* no half character */
    OPEN_POOL(.workers = WORKERS, .name = "");
    EXPECT_EQ(threads_named("ringpool", ids, COUNT_OF(ids)), WORKERS);
}

Test(workers, get_the_stack_size_asked_for)
{
    size_t size = (size_t)21 << 20;
    OPEN_POOL(SEATED, .stack_size = size);
    for (unsigned i = 0; i < WORKERS; i++)
        EXPECT_IN(seats[i].stack_size, size, 2 * size);
}

Test(workers, are_pinned_round_robin)
{
    cpu_set_t allowed;
    unsigned cpus[WORKERS - 1];
    size_t count = 0;
    EXPECT_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    for (unsigned cpu = CPU_SETSIZE; cpu-- > 0 && count < COUNT_OF(cpus);)
        if (CPU_ISSET(cpu, &allowed))
            cpus[count++] = cpu;
    EXPECT(count > 0);
    OPEN_POOL(SEATED, .cpus = cpus, .cpu_count = count);
    for (unsigned i = 0; i < WORKERS; i++) {
        EXPECT_EQ(CPU_COUNT(&seats[i].cpus), 1);
        EXPECT(CPU_ISSET(cpus[i % count], &seats[i].cpus));
    }
}

Test(workers, default_to_the_affinity_mask_and_work_on_one_cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT_OK(sched_setaffinity(0, sizeof one, &one));
    OPEN_POOL(.capacity = 16);
    EXPECT_EQ(stats().workers, 1);
    for (unsigned i = 0; i < 500; i++)
        EXPECT_OK(rp_submit(pool, in_order_job, AS_ARG(i)));
    drain();
    EXPECT_EQ(tally_count(&ran), 500);
}

/* Each round needs every worker at once, so a single lost wake-up hangs it. */
static void meet_repeatedly(unsigned workers, size_t capacity)
{
    OPEN_POOL(.workers = workers, .capacity = capacity);
    for (unsigned round = 1; round <= 30; round++) {
        void *args[16];
        for (unsigned i = 0; i < workers; i++) {
            args[i] = AS_ARG(round * workers);
            if (round % 3 == 0)
                EXPECT_OK(rp_submit(pool, meet_job, args[i]));
            if (round % 3 == 1)
                EXPECT_OK(SUBMIT(.fn = meet_job, .arg = args[i]));
        }
        if (round % 3 == 2)
            EXPECT_OK(rp_submit_batch(pool, meet_job, args, workers, RP_FOREVER, NULL));
        if (round % 2)
            drain();
        tally_await(&ran, round * workers);
    }
}

Test(workers, jobs_that_wait_for_each_other_all_run)
{
    meet_repeatedly(2, 0);
    meet_repeatedly(3, 0);
    meet_repeatedly(16, 0);
}

Test(workers, jobs_that_wait_for_each_other_all_run_through_one_slot)
{
    meet_repeatedly(4, 1);
}

static unsigned long long total_switches(const pid_t *ids, size_t count)
{
    unsigned long long total = 0;
    for (size_t i = 0; i < count; i++)
        total += thread_switches(ids[i]);
    return total;
}

/* A pool that polls never passes; one that only had to settle passes with the first quiet spell. */
static bool stays_quiet(const pid_t *ids, size_t count)
{
    const int64_t spell_ns = 150 * NS_PER_MS;
    unsigned long long before = total_switches(ids, count);
    for (size_t i = 0; i < count; i++)
        if (!thread_stays_asleep(ids[i]))
            return false;
    sleep_until_ns(now_ns() + spell_ns);
    return total_switches(ids, count) == before;
}

Test(workers, an_idle_pool_makes_no_wake_ups)
{
    pid_t ids[WORKERS + 2];
    OPEN_POOL(.workers = WORKERS, .name = "idle", .token = new_token(NULL, FAR));
    for (unsigned i = 0; i < 1000; i++)
        EXPECT_OK(rp_submit(pool, count_job, NULL));
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = BRIEFLY));
    drain();
    EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
    size_t count = threads_named("idle", ids, COUNT_OF(ids));
    EXPECT_IN(count, WORKERS, WORKERS + 1);
    AWAIT(stays_quiet(ids, count));
    rp_pool_cancel(pool);
}

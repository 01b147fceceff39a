/* Crowds of calling threads, up to more than a pool or a queue first maps private state for. */
#include "scenes.h"

#include <sys/resource.h>

SUITE(crowd);

enum {
    CROWD = 100,
    CAPACITY = 3
};

static void submit_each_way(unsigned index)
{
    EXPECT_EQ(rp_try_submit(pool, count_job, NULL), RP_EFULL);
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "held", .key_mode = RP_KEY_MERGE), RP_EALREADY);
    static struct tally refused;
    if (tally_add(&refused) == CROWD)
        release_workers();
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(rp_submit_batch(pool, count_job, (void *[2]){0}, 2, RP_FOREVER, NULL));
    EXPECT_OK(SUBMIT(.fn = count_job, .key = index % 2 ? "k" : NULL));
}

Test(crowd, every_submit_is_counted_and_runs)
{
    OPEN_POOL(.workers = 2, .capacity = CAPACITY);
    hold_workers(2);
    for (unsigned i = 0; i < CAPACITY; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .key = "held"));
    race(CROWD, submit_each_way);
    drain();
    EXPECT_EQ(tally_count(&ran), CAPACITY + 4 * CROWD);
    EXPECT_EQ(stats().submitted, 2 + CAPACITY + 4 * CROWD);
    EXPECT_EQ(stats().rejected, CROWD);
    EXPECT_EQ(stats().merged, CROWD);
}

static rp_queue *queue;
static struct tally deliveries[CROWD];

static void write_or_read(unsigned index)
{
    for (unsigned i = 0; i < 4; i++) {
        unsigned writer = index;
        if (index % 2) {
            EXPECT_OK(rp_queue_write(queue, &writer, RP_FOREVER));
        } else {
            EXPECT_OK(rp_queue_read(queue, &writer, RP_FOREVER));
            tally_add(&deliveries[writer]);
        }
    }
}

Test(crowd, every_item_is_read_once)
{
    EXPECT_OK(rp_queue_create(&queue, sizeof(unsigned), CAPACITY));
    race(CROWD, write_or_read);
    for (unsigned i = 0; i < CROWD; i++)
        EXPECT_EQ(tally_count(&deliveries[i]), i % 2 * 4);
    rp_queue_destroy(queue);
}

enum {
    THRONG = UNDER_TSAN || UNDER_ASAN ? 200 : 8300, /* enough to make every table grow twice */
    STACK_BYTES = 256 * 1024,
    ASLEEP_NS = 25000000 /* longer than any sleep that a blocked submitter times for itself */
};

static struct {
    pthread_t threads[THRONG];
    int (*call)(unsigned number);
    struct tally arrived, succeeded, refused;
} throng;

static void *call_in_throng(void *unused)
{
    int result = throng.call(tally_add(&throng.arrived) - 1);
    EXPECT(result == RP_OK || result == RP_ECLOSED);
    tally_add(result == RP_OK ? &throng.succeeded : &throng.refused);
    return unused;
}

/* Whether the process made far fewer context switches than it would if its threads were polling. */
static bool process_sleeps(void)
{
    struct rusage before, after;
    EXPECT_OK(getrusage(RUSAGE_SELF, &before));
    sleep_until_ns(now_ns() + ASLEEP_NS);
    EXPECT_OK(getrusage(RUSAGE_SELF, &after));
    return after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw < 5;
}

/* Returns once every thread sleeps in the call. Each is given the number of those that came before it. */
static void block_throng(int (*call)(unsigned number))
{
    pthread_attr_t small;
    EXPECT_OK(pthread_attr_init(&small));
    EXPECT_OK(pthread_attr_setstacksize(&small, STACK_BYTES));
    memset(&throng, 0, sizeof throng);
    throng.call = call;
    for (unsigned i = 0; i < THRONG; i++)
        EXPECT_OK(pthread_create(&throng.threads[i], &small, call_in_throng, NULL));
    EXPECT_OK(pthread_attr_destroy(&small));
    AWAIT(tally_count(&throng.arrived) == THRONG && process_sleeps());
    EXPECT_EQ(tally_count(&throng.succeeded) + tally_count(&throng.refused), 0);
}

/* Returns how many calls succeeded. The others found the pool or queue closed. */
static unsigned join_throng(void)
{
    AWAIT(tally_count(&throng.succeeded) + tally_count(&throng.refused) == THRONG);
    for (unsigned i = 0; i < THRONG; i++)
        EXPECT_OK(pthread_join(throng.threads[i], NULL));
    return tally_count(&throng.succeeded);
}

static int submit_one(unsigned number)
{
    return rp_submit(pool, count_job, AS_ARG(number));
}

static void blocked_submitters_keep_out_no_worker_deadline_or_stop(void)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    hold_workers(1);
    EXPECT_OK(rp_submit(pool, probe_holds, &probes[0]));
    block_throng(submit_one);
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job));
    EXPECT_OK(rp_pool_resize(pool, 2));
    AWAIT_START(0);
    tally_await(&throng.succeeded, 1);
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    EXPECT_EQ(join_throng(), 1);
    gate_open(&probes[0].go);
}

enum {
    CREW = THRONG / 4 /* workers */
};

static struct tally crew_in, crew_refused;
static struct gate crew_is_whole;

static int submit_from_job(rp_ctx *ctx, void *key)
{
    (void)ctx;
    /* If they waited on the tally, each arrival would wake all the others, which makes millions of wakes. */
    if (tally_add(&ran) == 1 + CREW)
        gate_open(&crew_is_whole);
    gate_wait(&crew_is_whole);
    int result = SUBMIT(.fn = count_job, .key = key);
    EXPECT(result == RP_OK || result == RP_ECLOSED);
    tally_add(result == RP_OK ? &crew_in : &crew_refused);
    return 0;
}

/* One worker is held, so the others may all wait for the room that it could make. */
static void blocked_jobs_keep_out_no_worker_deadline_or_stop(const char *key)
{
    rp_token *token = new_token(NULL, RP_FOREVER);
    crew_in = crew_refused = (struct tally){0};
    crew_is_whole = (struct gate){0};
    OPEN_POOL(.workers = 1 + CREW, .capacity = key ? 2 : 1, .key_capacity = 1, .stack_size = STACK_BYTES);
    EXPECT_OK(SUBMIT(PROBE(probe_holds, 0)));
    AWAIT_START(0);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = key, .not_before = FAR, .token = token));
    submit_copies(NEW_CHILD(.capacity = CREW), CREW, submit_from_job, (void *)key);
    AWAIT(tally_count(&ran) == 1 + CREW && process_sleeps());
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .fn = count_job, .key = key));
    EXPECT_EQ(tally_count(&crew_in) + tally_count(&crew_refused), 0);
    if (key) {
        EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
        tally_await(&crew_refused, CREW);
    } else {
        rp_token_cancel(token);
        tally_await(&crew_in, CREW);
    }
    gate_open(&probes[0].go);
    destroy_pool();
}

static int wait_for_idle(unsigned number)
{
    return wait_for_pool(AS_ARG(number));
}

static void pool_waits_keep_out_no_deadline_and_all_end(void)
{
    OPEN_POOL(.workers = 1);
    hold_workers(1);
    block_throng(wait_for_idle);
    EXPECT_TIMES_OUT(rp_pool_shutdown(pool, deadline));
    release_workers();
    EXPECT_EQ(join_throng(), THRONG);
}

static int run_a_job(unsigned number)
{
    (void)number;
    int result;
    while ((result = rp_pool_run(pool, 1, RP_FOREVER)) == 0)
        continue;
    return result == 1 ? RP_OK : result;
}

static void callers_each_run_a_job_that_is_timed(void)
{
    static char page[32768];
    char line[64];
    OPEN_POOL(.name = "p", .caller_driven = true, .timing = true);
    block_throng(run_a_job);
    EXPECT_TIMES_OUT(rp_pool_run(pool, 1, deadline));
    for (unsigned i = 0; i < THRONG; i++)
        EXPECT_OK(submit_one(i));
    EXPECT_EQ(join_throng(), THRONG);
    EXPECT_IN(rp_prometheus(page, sizeof page, &pool, 1), 1, sizeof page - 1);
    snprintf(line, sizeof line, "_run_seconds_count{pool=\"p\"} %d\n", THRONG);
    EXPECT_CONTAINS(page, line);
}

static int write_number(unsigned number)
{
    return rp_queue_write(queue, &number, RP_FOREVER);
}

/* In a random order, a writer would on average be a third of the throng from its place. */
static void writers_get_in_roughly_in_order(void)
{
    unsigned number;
    int64_t displaced = 0;
    EXPECT_OK(rp_queue_create(&queue, sizeof number, 1));
    EXPECT_OK(write_number(0));
    block_throng(write_number);
    EXPECT_OK(rp_queue_read(queue, &number, PATIENTLY));
    for (int64_t place = 0; place < THRONG; place++) {
        EXPECT_OK(rp_queue_read(queue, &number, PATIENTLY));
        displaced += llabs(place - number);
    }
    EXPECT_EQ(join_throng(), THRONG);
    EXPECT_IN(displaced / THRONG, 0, THRONG / 8);
    rp_queue_destroy(queue);
}

static int read_number(unsigned number)
{
    return rp_queue_read(queue, &number, RP_FOREVER);
}

static void readers_get_an_item_or_the_close(void)
{
    EXPECT_OK(rp_queue_create(&queue, sizeof(unsigned), CAPACITY));
    block_throng(read_number);
    EXPECT_TIMES_OUT(rp_queue_read(queue, &(unsigned){0}, deadline));
    for (unsigned i = 0; i < THRONG / 2; i++)
        EXPECT_OK(write_number(i));
    tally_await(&throng.succeeded, THRONG / 2);
    rp_queue_destroy(queue);
    EXPECT_EQ(join_throng(), THRONG / 2);
}

/* They share a test, as several at once could use up the machine's thread ids. */
Test(crowd, thousands_of_threads_sleep_in_any_wait)
{
    blocked_submitters_keep_out_no_worker_deadline_or_stop();
    blocked_jobs_keep_out_no_worker_deadline_or_stop(NULL);
    blocked_jobs_keep_out_no_worker_deadline_or_stop("k");
    pool_waits_keep_out_no_deadline_and_all_end();
    callers_each_run_a_job_that_is_timed();
    writers_get_in_roughly_in_order();
    readers_get_an_item_or_the_close();
}

/*
 * The soak. In each round 32 threads submit to up to 32 takers, while this thread resizes, discards,
 * unregisters and stalls submitters with signals. Rounds alternate between one pool that lives throughout,
 * where a leak would add up, and a new pool of a random shape, which is stopped under load. After each round
 * the books must balance. Rounds are timed, so slow shapes add few jobs and little time.
 */
#include "conditions.h"
#include "traffic.h"

#include "support/sanitizers.h"
#include "support/threads.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    ROUND_MS = 60,    /* the longest; several time slices */
    PAUSE_US = 400,   /* the longest between disturbances */
    STALL_US = 500,   /* in a signal handler: other threads run laps of the ring meanwhile */
    LEAST_ROUNDS = 8, /* however few jobs are asked for */
    QUEUE_CAPACITY = 3,
    /* Records are kept for reuse: up to the capacity, plus what each thread hoards. */
    HEAP_ALLOWANCE_KIB = 2048,
    RESIDENT_ALLOWANCE_KIB = 8192 /* also cached stacks and the allocator's arenas */
};

enum ending {
    BY_DRAINING,
    BY_CLOSE,
    BY_SIGNAL,
    BY_SHUTDOWN,
    BY_STOP,
    BY_CANCEL,
    BY_TOKEN,
    ENDINGS
};

struct subject {
    rp_pool *pool;
    rp_config config;
    rp_stats totals; /* by the books */
    int alive;       /* the data of JOB_NAME */
};

static struct call *submitters[SUBMITTERS];
static uint64_t rounds, stops, resizes;
static atomic_uint_fast64_t stalls;

static void stall(int number)
{
    (void)number;
    atomic_fetch_add_explicit(&stalls, 1, memory_order_relaxed);
    int saved = errno;
    sleep_until_ns(now_ns() + STALL_US * NS_PER_US);
    errno = saved;
}

static void close_pool(int number)
{
    (void)number;
    rp_pool_close(traffic.pool); /* NOLINT(bugprone-signal-handler): it promises to be safe here */
}

static void signal_a_submitter(int number)
{
    int error = pthread_kill(submitters[below(SUBMITTERS)]->thread, number);
    REQUIRE(error == 0 || error == ESRCH);
}

static int run_until_closed(void *pool)
{
    int result;
    while ((result = rp_pool_run(pool, 100, RP_FOREVER)) >= 0)
        continue;
    return result;
}

static void open_subject(struct subject *subject, rp_config config)
{
    config.report = report_ending;
    config.workers = config.caller_driven ? 0 : MOST_WORKERS;
    *subject = (struct subject){.config = config, .alive = 1};
    EXPECT(rp_pool_create(&subject->pool, &config), RP_OK);
    EXPECT(register_job_name(subject->pool, &subject->alive), RP_OK);
}

static rp_config random_config(void)
{
    static const size_t capacities[] = {1, 2, 7, 64, 1000, 1024, 3072, 10000};
    rp_config config = {.handoff = one_in(8), .timing = one_in(8)};
    if (!config.handoff) {
        config.capacity = capacities[below(COUNT_OF(capacities))];
        config.capacity_counts_running = one_in(6);
        config.caller_driven = one_in(6);
    }
    EXPECT(rp_token_create(&config.token, NULL, one_in(8) ? rp_in_ms(below(ROUND_MS)) : RP_FOREVER), RP_OK);
    return config;
}

static void check_gauges(rp_pool *pool, rp_stats *last)
{
    rp_stats stats;
    rp_pool_stats(pool, &stats);
    REQUIRE(stats.submitted >= last->submitted && stats.started >= last->started);
    REQUIRE(stats.completed >= last->completed && stats.failed >= last->failed);
    REQUIRE(stats.completed + stats.active + stats.queued <= stats.submitted);
    *last = stats;
}

static void disturb(struct subject *subject)
{
    rp_pool *pool = subject->pool;
    switch (below(32)) {
    case 0:
        if (!subject->config.caller_driven) {
            int result = rp_pool_resize(pool, one_in(2) ? MOST_WORKERS : 1 + below(MOST_WORKERS));
            REQUIRE(result == RP_OK || (result == RP_ECLOSED && subject->config.token));
            resizes++;
        }
        break;
    case 1:
        rp_pool_discard(pool, below(16));
        break;
    case 2:
        EXPECT(rp_unregister(pool, JOB_NAME, PATIENTLY), RP_OK);
        subject->alive = 0;
        sleep_until_ns(now_ns() + PAUSE_US * NS_PER_US);
        subject->alive = 1;
        EXPECT(register_job_name(pool, &subject->alive), RP_OK);
        break;
    default:
        signal_a_submitter(STALL_SIGNAL);
    }
}

static void stop_under_load(struct subject *subject, enum ending ending)
{
    rp_pool *pool = subject->pool;
    int result = RP_OK;
    if (ending == BY_CLOSE)
        rp_pool_close(pool);
    else if (ending == BY_SIGNAL)
        signal_a_submitter(CLOSE_SIGNAL);
    else if (ending == BY_SHUTDOWN)
        result = rp_pool_shutdown(pool, rp_in_ms(below(3)));
    else if (ending == BY_STOP)
        result = rp_pool_stop(pool, rp_in_ms(below(3)));
    else if (ending == BY_CANCEL)
        rp_pool_cancel(pool);
    else
        rp_token_cancel(subject->config.token);
    REQUIRE(result == RP_OK || result == RP_ETIMEDOUT);
    stops++;
}

/* The stuck detector. It reads only the books, since a call into the pool might wake a worker. */
static void await_endings(rp_pool *pool)
{
    int64_t limit = PATIENTLY.ns;
    for (struct books books = read_books(); books.ended != books.accepted; books = read_books()) {
        if (now_ns() > limit)
            die("%" PRIu64 " jobs were accepted and %" PRIu64 " ended; the pool says that it holds %zu",
                books.accepted, books.ended, rp_pool_size(pool));
        sleep_until_ns(now_ns() + PAUSE_US * NS_PER_US);
    }
}

static void audit(struct subject *subject, const struct books *before)
{
    await_endings(subject->pool);
    EXPECT(rp_pool_wait(subject->pool, PATIENTLY), RP_OK);
    struct books books = read_books();
    EXPECT(books.ended, books.accepted);
    EXPECT(books.ended_sum, books.accepted_sum);
    EXPECT(books.values_balance, 0);
    subject->totals.submitted += books.accepted - before->accepted;
    subject->totals.failed += books.failed - before->failed;
    subject->totals.discarded += books.discarded - before->discarded;
    expect_totals(subject->pool, &subject->totals);
}

static void play_round(struct subject *subject, enum ending ending)
{
    static const unsigned plain_runs[] = {4, 200, 5000, 50000};
    struct books before = read_books();
    traffic.pool = subject->pool;
    traffic.plain_run = plain_runs[below(COUNT_OF(plain_runs))];
    traffic.calm = one_in(4);
    traffic.over = false;
    struct call *runners[MOST_WORKERS];
    size_t runner_count = subject->config.caller_driven ? MOST_WORKERS : 0;
    for (size_t i = 0; i < runner_count; i++)
        runners[i] = call_start(run_until_closed, subject->pool);
    for (uintptr_t i = 0; i < SUBMITTERS; i++)
        submitters[i] = call_start(submit_traffic, (void *)i);

    rp_stats last = {0};
    for (int64_t end = rp_in_ms(below(ROUND_MS)).ns; now_ns() < end;) {
        sleep_until_ns(now_ns() + below(PAUSE_US) * NS_PER_US);
        check_gauges(subject->pool, &last);
        if (!traffic.calm)
            disturb(subject);
    }
    if (ending != BY_DRAINING)
        stop_under_load(subject, ending);
    /* After a stop, the pool's refusals must end the submitters. A signal may have found its thread gone. */
    traffic.over = ending == BY_DRAINING || ending == BY_SIGNAL;
    for (size_t i = 0; i < SUBMITTERS; i++)
        call_join(submitters[i]);
    audit(subject, &before);
    if (runner_count > 0)
        rp_pool_close(subject->pool);
    for (size_t i = 0; i < runner_count; i++)
        EXPECT(call_join(runners[i]), RP_ECLOSED);
}

struct memory {
    uint64_t heap_kib, resident_kib;
};

static void note_peak(struct memory *peak)
{
    struct mallinfo2 heap = mallinfo2();
    uint64_t heap_kib = (heap.uordblks + heap.hblkhd) / 1024;
    uint64_t resident_kib = thread_status(getpid(), "VmRSS", 10);
    peak->heap_kib = heap_kib > peak->heap_kib ? heap_kib : peak->heap_kib;
    peak->resident_kib = resident_kib > peak->resident_kib ? resident_kib : peak->resident_kib;
}

static void check_memory(struct memory early, struct memory late)
{
    printf("  peak KiB between rounds, first quarter -> whole run: heap %" PRIu64 " -> %" PRIu64
           ", resident %" PRIu64 " -> %" PRIu64 "\n",
           early.heap_kib, late.heap_kib, early.resident_kib, late.resident_kib);
    fflush(stdout);
    REQUIRE(late.heap_kib <= early.heap_kib + HEAP_ALLOWANCE_KIB);
    /* An emulator's own memory is in this figure. */
    REQUIRE(EMULATED || late.resident_kib <= early.resident_kib + RESIDENT_ALLOWANCE_KIB);
}

static void print_figures(int64_t took_ns)
{
    struct books books = read_books();
    printf("soak: %" PRIu64 " jobs in %.1f s, none lost, repeated or stuck; checksum %016" PRIx64 "\n",
           books.accepted, (double)took_ns / NS_PER_S, books.ended_sum);
    for (int kind = 0; kind < KINDS; kind++)
        printf("  %12" PRIu64 " %s\n", books.kinds[kind], kind_names[kind]);
    printf("  %" PRIu64 " jobs discarded, %" PRIu64 " values through the queue\n", books.discarded,
           books.values);
    printf("  %" PRIu64 " rounds, %" PRIu64 " stops, %" PRIu64 " resizes, %" PRIu64
           " stalls by signal, %" PRIu64 " membarrier calls made, %" PRIu64 " refused\n",
           rounds, stops, resizes, (uint64_t)stalls, membarriers_made(), membarriers_refused());
}

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "jobs", 10000000);
    REQUIRE(sigaction(STALL_SIGNAL, &(struct sigaction){.sa_handler = stall}, NULL) == 0);
    REQUIRE(sigaction(CLOSE_SIGNAL, &(struct sigaction){.sa_handler = close_pool}, NULL) == 0);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one touch of a stack could otherwise add megabytes */
    begin_case("while starting");
    int64_t start = now_ns();
    struct subject lasting, passing;
    struct memory early = {0}, peak = {0};
    open_subject(&lasting, (rp_config){0});
    EXPECT(rp_queue_create(&traffic.queue, sizeof(uint64_t), QUEUE_CAPACITY), RP_OK);

    for (uint64_t jobs = 0; jobs < options.count || rounds < LEAST_ROUNDS; jobs = read_books().accepted) {
        traffic.seed = options.seed + rounds++;
        begin_case("in the round with seed %" PRIu64, traffic.seed);
        seed_random(traffic.seed);
        if (traffic.seed % 2) {
            play_round(&lasting, BY_DRAINING);
        } else {
            open_subject(&passing, random_config());
            play_round(&passing, below(ENDINGS));
            rp_pool_destroy(passing.pool);
            rp_token_release(passing.config.token);
        }
        note_peak(&peak);
        if (jobs <= options.count / 4 || rounds <= LEAST_ROUNDS / 2)
            early = peak;
    }

    begin_case("while ending");
    rp_pool_destroy(lasting.pool);
    rp_queue_finish(traffic.queue);
    EXPECT(rp_queue_wait(traffic.queue, RP_NO_WAIT), RP_OK);
    rp_queue_destroy(traffic.queue);
    print_figures(now_ns() - start);
    if (UNDER_ASAN + UNDER_TSAN == 0) /* they hold freed memory back */
        check_memory(early, peak);
    return 0;
}

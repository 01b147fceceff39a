/*
 * The soak. In each round up to 32 threads submit to a pool and its children, while this thread resizes,
 * pauses, discards, changes rates, unregisters and stalls submitters with signals, and another watches.
 * Rounds alternate between pools that live throughout, where a leak would add up, and new ones of a random
 * shape, which are stopped under load. After each round the books must balance.
 *
 * Rounds are timed, so slow shapes add few jobs and little time. Most jobs come from flowing rounds, which
 * have few submitters and long runs. The others have a crowd, and are disturbed far more often.
 */
#include "conditions.h"
#include "inject.h"
#include "soak.h"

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
    ROUND_MS = 60,      /* the longest; several time slices */
    FLOWING_TIMES = 12, /* a flowing round is this much longer, and so are the pauses in it */
    PAUSE_US = 400,     /* the longest between disturbances */
    STALL_US = 500,     /* in a signal handler: other threads run laps of the ring meanwhile */
    FEW = 4,            /* submitters or workers, in a flowing round */
    FLOWING_RUN = 50000,
    FLOWING_FROM = 10000000, /* jobs asked for; a shorter soak would be over in one such round */
    LEAST_ROUNDS = 12,       /* however few jobs are asked for */
    CONTEST_EVERY = 6,       /* rounds */
    REFUSAL_ODDS = 8,
    QUEUE_CAPACITY = 3,
    /* Records are kept for reuse: for each lasting pool and size, up to the capacity and what threads hoard.
     */
    HEAP_ALLOWANCE_KIB = 12288,
    RESIDENT_ALLOWANCE_KIB = 24576 /* also cached stacks and the allocator's arenas */
};

enum ending {
    BY_DRAINING,
    BY_CLOSE,
    BY_SIGNAL,
    BY_SHUTDOWN,
    BY_PATIENT_SHUTDOWN,
    BY_STOP,
    BY_CANCEL,
    BY_TOKEN,
    ENDINGS
};

static struct subject lasting[] = {{.name = "the lasting pool"},
                                   {.name = "the lasting unordered pool"},
                                   {.name = "the lasting family"}},
                      passing = {.name = "a passing pool"};
static struct call *submitters[SUBMITTERS];
static uint64_t rounds, stops;
static atomic_uint_fast64_t stalls;
static _Atomic(const char *) phase;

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
    /* NOLINTNEXTLINE(bugprone-signal-handler): it promises to be safe here */
    rp_pool_close(traffic.subject->sites[0].pool);
}

static void signal_a_submitter(int number)
{
    int error = pthread_kill(submitters[below(traffic.submitters)]->thread, number);
    REQUIRE(error == 0 || error == ESRCH);
}

static int run_until_closed(void *pool)
{
    int result;
    while ((result = rp_pool_run(pool, 100, RP_FOREVER)) >= 0)
        continue;
    return result;
}

static void describe(void)
{
    if (!traffic.subject)
        return;
    struct books books = read_books();
    dprintf(STDERR_FILENO, "on %s, while the main thread %s; calm %d, refusing %d, guests %d\n",
            traffic.subject->name, PEEK(phase), traffic.calm, traffic.refusing, traffic.guests);
    for (unsigned site = 0; site < SITES; site++)
        if (books.accepted_at[site] != books.entries[site][ENDED])
            dprintf(STDERR_FILENO, "by the books, pool %u has %" PRId64 " jobs unfinished\n", site,
                    (int64_t)(books.accepted_at[site] - books.entries[site][ENDED]));
    describe_submitters();
    describe_pools(traffic.subject);
}

static void open_lasting_subjects(void)
{
    open_site(&lasting[0], (rp_config){.workers = FEW});
    open_site(&lasting[1], (rp_config){.workers = FEW, .unordered = true});
    struct subject *family = &lasting[2];
    open_site(family, (rp_config){.workers = FEW, .max_workers = MOST_WORKERS, .idle_ns = 2 * NS_PER_MS});
    open_site(family, (rp_config){.priority = 1, .workers = 2, .stuck_ns = 4 * NS_PER_MS});
    open_site(family, (rp_config){.weight = 3, .key_limit = 2, .key_capacity = 16});
    open_site(family, (rp_config){.priority = -1, .unordered = true});
    open_site(family, (rp_config){.rate = 1e6, .burst = 100, .capacity = 256});
}

static void stop_under_load(struct site *site, enum ending ending)
{
    rp_pool *pool = site->pool;
    int result = RP_OK;
    if (ending == BY_CLOSE)
        rp_pool_close(pool);
    else if (ending == BY_SIGNAL)
        signal_a_submitter(CLOSE_SIGNAL);
    else if (ending == BY_SHUTDOWN)
        result = rp_pool_shutdown(pool, rp_in_ms(below(3)));
    else if (ending == BY_PATIENT_SHUTDOWN)
        EXPECT(rp_pool_shutdown(pool, PATIENTLY), RP_OK);
    else if (ending == BY_STOP)
        result = rp_pool_stop(pool, rp_in_ms(below(3)));
    else if (ending == BY_CANCEL)
        rp_pool_cancel(pool);
    else
        rp_token_cancel(site->config.token);
    REQUIRE(result == RP_OK || result == RP_ETIMEDOUT);
    stops++;
}

/* It reads only the books, since a call into the pool might wake a worker. */
static void await_endings(void)
{
    int64_t limit = PATIENTLY.ns;
    for (struct books books = read_books(); books.ended != books.accepted; books = read_books()) {
        if (now_ns() > limit)
            die("%" PRIu64 " jobs were accepted and %" PRIu64 " ended", books.accepted, books.ended);
        sleep_until_ns(now_ns() + PAUSE_US * NS_PER_US);
    }
}

static void audit(struct subject *subject, const struct books *before, int64_t began)
{
    await_endings();
    EXPECT(rp_pool_wait(subject->sites[0].pool, PATIENTLY), RP_OK);
    struct books books = read_books();
    EXPECT(books.ended, books.accepted);
    EXPECT(books.sums[ENDED_SUM], books.sums[ACCEPTED_SUM]);
    EXPECT(books.sums[ATTEMPTS_BALANCE], 0);
    EXPECT(books.sums[VALUES_BALANCE], 0);
    for (unsigned i = 0; i < subject->site_count; i++) {
        struct site *site = &subject->sites[i];
        uint64_t accepted = books.accepted_at[i] - before->accepted_at[i];
        uint64_t discarded = books.entries[i][DISCARDED] - before->entries[i][DISCARDED];
        site->totals.submitted += accepted;
        site->totals.failed += books.entries[i][FAILED] - before->entries[i][FAILED];
        site->totals.discarded += discarded;
        expect_totals(site->pool, &site->totals);
        double allowed = (site->config.burst ? site->config.burst : MAX(site->config.rate / 100, 1)) +
                         site->config.rate * (double)(now_ns() - began) / NS_PER_S;
        REQUIRE(site->config.rate == 0 || (double)(accepted - discarded) <= allowed);
    }
}

static void plan_round(struct subject *subject, bool flowing)
{
    static const unsigned runs[] = {4, 200, 5000};
    const rp_config *config = &subject->sites[0].config;
    traffic.subject = subject;
    traffic.submitters = 1 + below(flowing || one_in(4) ? FEW : SUBMITTERS);
    traffic.longest_run = flowing ? FLOWING_RUN : runs[below(COUNT_OF(runs))];
    traffic.calm = one_in(4);
    traffic.refusing = one_in(4);
    /* The first two lasting pools stay childless, as most pools are. */
    traffic.guests = subject == &lasting[2];
    traffic.guests |= subject == &passing && !config->handoff && !config->caller_driven && one_in(4);
    traffic.over = false;
    if (flowing)
        EXPECT(rp_pool_resize(subject->sites[0].pool, 1 + below(FEW)), RP_OK);
}

static void disturb_for_a_while(struct subject *subject, bool flowing)
{
    unsigned times = flowing ? FLOWING_TIMES : 1;
    for (int64_t end = rp_in_ms((int64_t)below(ROUND_MS) * times).ns; now_ns() < end;) {
        sleep_until_ns(now_ns() + (int64_t)below(PAUSE_US) * times * NS_PER_US);
        if (traffic.calm)
            continue;
        if (one_in(flowing ? 32 : 4))
            disturb(subject);
        else
            signal_a_submitter(STALL_SIGNAL);
    }
}

static void play_round(struct subject *subject, enum ending ending, bool flowing)
{
    struct site *parent = subject->sites;
    struct books before = read_books();
    int64_t began = now_ns();
    plan_round(subject, flowing);
    traffic.drains = ending == BY_DRAINING || ending == BY_PATIENT_SHUTDOWN;
    traffic.draining = false;
    struct call *runners[MOST_WORKERS], *watcher = call_start(watch, subject);
    size_t runner_count = parent->config.caller_driven ? 1 + below(MOST_WORKERS) : 0;
    for (size_t i = 0; i < runner_count; i++)
        runners[i] = call_start(run_until_closed, parent->pool);
    for (uintptr_t i = 0; i < traffic.submitters; i++)
        submitters[i] = call_start(submit_traffic, (void *)i);
    refuse_at_random(traffic.refusing ? REFUSAL_ODDS : 0);

    POKE(phase, "disturbs it");
    disturb_for_a_while(subject, flowing);
    POKE(phase, "stops it");
    if (subject == &passing && subject->site_count > 1 && one_in(2))
        stop_under_load(&subject->sites[1], BY_SHUTDOWN + below(ENDINGS - BY_SHUTDOWN));
    POKE(traffic.draining, ending == BY_PATIENT_SHUTDOWN);
    if (ending != BY_DRAINING)
        stop_under_load(parent, ending);
    /* After a stop, the pool's refusals must end the submitters. A signal may have found its thread gone. */
    POKE(phase, "waits for the submitters");
    traffic.over = ending == BY_DRAINING || ending == BY_SIGNAL;
    for (size_t i = 0; i < traffic.submitters; i++)
        call_join(submitters[i]);
    traffic.over = true;
    call_join(watcher);
    POKE(phase, "waits for the jobs to end");
    audit(subject, &before, began);
    refuse_at_random(0);
    join_detached();

    POKE(phase, "clears up");
    if (runner_count > 0)
        rp_pool_close(parent->pool);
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
    uint64_t discarded = 0;
    for (unsigned site = 0; site < SITES; site++)
        discarded += books.entries[site][DISCARDED];
    printf("soak: %" PRIu64 " jobs in %.1f s, %.1f%% with options, none lost, repeated or stuck\n",
           books.accepted, (double)took_ns / NS_PER_S,
           100.0 * (double)books.with_options / (double)books.accepted);
    for (int kind = 0; kind < KINDS; kind++)
        printf("  %12" PRIu64 " %s\n", books.kinds[kind], kind_names[kind]);
    const struct {
        uint64_t count;
        const char *what;
    } figures[] = {
        {books.accepted - books.accepted_at[0], "jobs in child pools"},
        {discarded, "jobs discarded"},
        {books.sums[BEATS], "beats of periodic jobs"},
        {books.sums[PARTS_STOLEN], "parts run by another thread"},
        {books.sums[DEADLOCKS], "submits refused with RP_EDEADLK"},
        {books.sums[FOLLOW_UPS], "follow-ups accepted by a drain"},
        {books.sums[RUN_BY_WAITERS], "jobs run by a worker that waited for them"},
        {books.sums[WAITS_REFUSED], "waits refused with RP_EDEADLK"},
        {books.sums[SUSPENSIONS], "suspensions"},
        {books.sums[ABORTS], "operations aborted by on_cancel"},
        {books.sums[BATCHES], "calls of a batch function"},
        {books.sums[VALUES], "values through the queue"},
        {rounds, "rounds"},
        {disturbances.contests, "contests of tenants, each with its share"},
        {disturbances.limited, "looks that found a limit below the capacity"},
        {stops, "stops"},
        {disturbances.resizes, "resizes"},
        {disturbances.pauses, "pauses"},
        {disturbances.rates, "changes of rate"},
        {disturbances.unregisters, "names unregistered"},
        {disturbances.guests, "children made and destroyed under load"},
        {disturbances.destroys_inside, "of those destroyed from inside"},
        {disturbances.listed, "running jobs listed"},
        {disturbances.stuck, "jobs reported as stuck"},
        {refusals_at_random(), "allocations, threads and descriptors refused"},
        {stalls, "stalls by signal"},
        {membarriers_made(), "membarrier calls made"},
        {membarriers_refused(), "membarrier calls refused"},
    };
    printf("  and\n");
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        printf("  %12" PRIu64 " %s\n", figures[i].count, figures[i].what);
}

static bool has_done_enough(const struct books *books, const struct options *options, int64_t start)
{
    bool counted = books->accepted >= options->count && books->with_options >= options->count / 3;
    return rounds >= LEAST_ROUNDS && (counted || is_out_of_time(options, start));
}

int main(int argc, char **argv)
{
    struct options options = harness_start(argc, argv, "jobs", 10000000);
    REQUIRE(sigaction(STALL_SIGNAL, &(struct sigaction){.sa_handler = stall}, NULL) == 0);
    REQUIRE(sigaction(CLOSE_SIGNAL, &(struct sigaction){.sa_handler = close_pool}, NULL) == 0);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one touch of a stack could otherwise add megabytes */
    begin_case("while starting");
    int64_t start = now_ns();
    struct memory early = {0}, peak = {0};
    fault_begin((struct fault){0});
    on_failure(describe);
    open_books();
    start_replier();
    open_lasting_subjects();
    EXPECT(rp_queue_create(&traffic.queue, sizeof(uint64_t), QUEUE_CAPACITY), RP_OK);

    for (struct books books = {0}; !has_done_enough(&books, &options, start); books = read_books()) {
        traffic.seed = options.seed + rounds++;
        begin_case("in the round with seed %" PRIu64, traffic.seed);
        seed_random(traffic.seed);
        if (traffic.seed % 2) {
            bool flowing = !one_in(3) && options.count >= FLOWING_FROM;
            play_round(&lasting[traffic.seed / 2 % COUNT_OF(lasting)], BY_DRAINING, flowing);
        } else {
            open_random_subject(&passing, ROUND_MS * NS_PER_MS);
            play_round(&passing, below(ENDINGS), false);
            close_subject(&passing);
        }
        if (traffic.seed % CONTEST_EVERY == 0)
            play_tenants();
        note_peak(&peak);
        if (books.accepted <= options.count / 4 || rounds <= LEAST_ROUNDS / 2)
            early = peak;
    }

    begin_case("while ending");
    on_failure(NULL);
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        close_subject(&lasting[i]);
    stop_replier();
    rp_queue_finish(traffic.queue);
    EXPECT(rp_queue_wait(traffic.queue, RP_NO_WAIT), RP_OK);
    rp_queue_destroy(traffic.queue);
    fault_end();
    print_figures(now_ns() - start);
    if (UNDER_ASAN + UNDER_TSAN == 0) /* they hold freed memory back */
        check_memory(early, peak);
    return 0;
}

/*
 * The job body and the proof that each job ran once.
 *
 * Each thread that runs jobs owns a tally: how many, and the sum of their mixed arguments. No job writes to
 * memory that another worker writes. A lost or repeated job changes the count; a loss and a repeat together
 * change the sum, because mix() is a bijection. Larger coincidences have a chance of about 2^-64.
 */
#include "harness.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>

enum {
    BLOCK_BYTES = 4096,
    MAX_BLOCKS = 64,        /* 256 KiB: more than a first-level cache holds, as with real input */
    AWAIT_POLL_NS = 250000, /* 0.25% of a default run, and too seldom to take time from the workers */
    TIMED_BATCH = 128,      /* jobs between clock reads in measure_job: hides the read, dodges preemption */
};

struct tally {
    alignas(CACHE_PAIR) _Atomic int64_t count;
    uint64_t sum;
    uint64_t state; /* the kernel's last result; it seeds the next, so jobs cannot overlap in the pipeline */
};

static struct tally tallies[MAX_THREADS];
static atomic_int tally_count;
static _Thread_local struct tally *own_tally;

static struct {
    alignas(CACHE_PAIR) int64_t steps;
    int64_t blocks, patience_ns;
    _Atomic int64_t *start_times;
} settings;

static uint32_t crc_table[256];
static unsigned char blocks[MAX_BLOCKS][BLOCK_BYTES];

/* A chain of dependent multiplications, so its speed is the processor's and not the compiler's. With shifts
 * or additions in the chain, the order that a compiler gives them changes the time by 4%. */
static uint64_t spin(uint64_t x, int64_t steps)
{
    uint64_t y = UINT64_C(0x9e3779b97f4a7c15);
    x |= 1; /* products of odd numbers never decay to zero */
    for (int64_t i = 0; i < steps; i++) {
        y *= x;
        x *= y;
    }
    return x;
}

/* The CRC-32 of zlib and Ethernet, a byte at a time. */
static uint32_t crc32(uint32_t crc, const unsigned char *block)
{
    crc = ~crc;
    for (int i = 0; i < BLOCK_BYTES; i++)
        crc = crc_table[(crc ^ block[i]) & 0xff] ^ (crc >> 8);
    return ~crc;
}

void job_configure(const struct run *run, _Atomic int64_t *start_times)
{
    settings.steps = run->steps;
    settings.blocks = run->blocks;
    settings.patience_ns = run->patience_ns;
    settings.start_times = start_times;
    if (!run->blocks)
        return;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
    for (unsigned i = 0; i < sizeof blocks; i++)
        blocks[i / BLOCK_BYTES][i % BLOCK_BYTES] = (unsigned char)mix(i);
}

int claim_thread_index(atomic_int *count)
{
    int index = atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    if (index >= MAX_THREADS)
        bench_fail("more than %d threads ran jobs", MAX_THREADS);
    return index;
}

int threads_in_use(atomic_int *count)
{
    int claimed = atomic_load_explicit(count, memory_order_relaxed);
    return claimed < MAX_THREADS ? claimed : MAX_THREADS;
}

static struct tally *claim_tally(void)
{
    own_tally = &tallies[claim_thread_index(&tally_count)];
    return own_tally;
}

/* Never inlined: measure_job must time the code that the pools call. */
__attribute__((noinline)) void bench_job(void *arg)
{
    uint64_t id = (uintptr_t)arg;
    if (settings.start_times) /* relaxed: the time is the whole message */
        atomic_store_explicit(&settings.start_times[id], now_ns(), memory_order_relaxed);

    struct tally *tally = own_tally ? own_tally : claim_tally();
    if (settings.steps)
        tally->state = spin(tally->state + id, settings.steps);
    for (int64_t i = 0; i < settings.blocks; i++)
        tally->state = crc32((uint32_t)tally->state, blocks[(id + (uint64_t)i) % MAX_BLOCKS]);
    tally->sum += mix(id);
    /* Pairs with the acquire in jobs_run(): the sum and the start time are visible before the count. */
    atomic_store_explicit(&tally->count, atomic_load_explicit(&tally->count, memory_order_relaxed) + 1,
                          memory_order_release);
}

static int64_t jobs_run(void)
{
    int64_t total = 0;
    for (int i = 0; i < threads_in_use(&tally_count); i++) /* pairs with the release in bench_job() */
        total += atomic_load_explicit(&tallies[i].count, memory_order_acquire);
    return total;
}

void job_await(int64_t total)
{
    int64_t seen = -1, give_up = 0;
    for (int64_t run; (run = jobs_run()) < total; seen = run) {
        int64_t now = now_ns();
        if (run != seen)
            give_up = now + settings.patience_ns;
        else if (now > give_up)
            bench_fail("jobs were lost: %" PRId64 " submitted, %" PRId64 " ran", total, run);
        sleep_until(now + AWAIT_POLL_NS);
    }
}

void job_verify(const int64_t *counts, int64_t submitters)
{
    int64_t total = 0, run = jobs_run();
    uint64_t difference = 0;
    for (int64_t submitter = 0; submitter < submitters; submitter++) {
        total += counts[submitter];
        for (int64_t number = 1; number <= counts[submitter]; number++)
            difference += mix((uintptr_t)job_arg(submitter, number));
    }
    for (int i = 0; i < threads_in_use(&tally_count); i++)
        difference -= tallies[i].sum;
    if (run != total)
        bench_fail("jobs were %s: %" PRId64 " submitted, %" PRId64 " ran", run < total ? "lost" : "repeated",
                   total, run);
    if (difference)
        bench_fail("jobs were lost and others repeated: the count of %" PRId64 " is right, the sum is not",
                   total);
}

/* The job with no pool: its best time, and a digest that shows whether two harnesses do the same work. */
void measure_job(const struct run *run)
{
    job_configure(run, NULL);
    int64_t best = INT64_MAX, end = now_ns() + run->duration_ns;
    uint32_t digest = 0;
    do {
        int64_t start = now_ns();
        for (int number = 1; number <= TIMED_BATCH; number++)
            bench_job(job_arg(0, number));
        int64_t took = now_ns() - start;
        if (best == INT64_MAX)
            digest = (uint32_t)(own_tally->state ^ own_tally->sum);
        best = took < best ? took : best;
    } while (now_ns() < end);
    printf("{\"job_ns\": %.3f, \"digest\": %" PRIu32 "}\n", (double)best / TIMED_BATCH, digest);
}

/* What the library allocates. The linker sends its calls of the allocator through the wrappers here. */
#include "scenes.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(memory);

/* Relaxed, so that they order nothing for ThreadSanitizer. */
static atomic_long allocations, reallocations, live_bytes;

static void *count(void *block)
{
    atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&live_bytes, (long)malloc_usable_size(block), memory_order_relaxed);
    return block;
}

static void *uncount(void *block)
{
    atomic_fetch_sub_explicit(&live_bytes, (long)malloc_usable_size(block), memory_order_relaxed);
    return block;
}

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return count(__real_malloc(size));
}

WRAP(void *, calloc, size_t items, size_t size)
{
    return count(__real_calloc(items, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return count(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
    atomic_fetch_add_explicit(&reallocations, 1, memory_order_relaxed);
    return count(__real_realloc(uncount(block), size));
}

WRAP(char *, strdup, const char *text)
{
    return count(__real_strdup(text));
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&live_bytes, (long)size, memory_order_relaxed);
    return __real_mmap(address, size, protection, flags, fd, offset);
}

WRAP(int, munmap, void *address, size_t size)
{
    atomic_fetch_sub_explicit(&live_bytes, (long)size, memory_order_relaxed);
    return __real_munmap(address, size);
}

WRAP(void, free, void *block)
{
    __real_free(uncount(block));
}

Test(memory, the_plain_path_never_allocates)
{
    void *args[50] = {0};
    OPEN_POOL(.workers = 2, .capacity = 200);
    long before = allocations;
    EXPECT_GE(before, 1);
    for (unsigned i = 0; i < 100; i++) {
        EXPECT_OK(rp_submit(pool, count_job, NULL));
        EXPECT_OK(rp_submit_batch(pool, fail_job, args, COUNT_OF(args), RP_FOREVER, NULL));
        rp_try_submit(pool, count_job, NULL);
    }
    drain();
    EXPECT_EQ(allocations, before);
}

Test(memory, a_steady_load_of_jobs_with_options_does_not_allocate)
{
    enum {
        WARM_UP = 10 /* rounds in which records may be made */
    };
    rp_token *token = new_token(NULL, FAR);
    rp_group *group = new_group(token, 0);
    OPEN_POOL(.workers = 1, .timing = true);
    EXPECT_OK(REGISTER("named", .fn = fail_job, .idempotent = true));
    long before = 0;
    for (unsigned round = 0; round < 3 * WARM_UP; round++) {
        if (round == WARM_UP)
            before = allocations;
        hold_workers(1);
        /* The warm-up is the heavier, as the records that are in use at once vary a little. */
        for (unsigned i = 0; i < (round < WARM_UP ? 200 : 100); i++) {
            EXPECT_OK(SUBMIT(.fn = count_job, .token = token, .group = group, .timeout_ns = FAR_NS));
            EXPECT_OK(SUBMIT(.name = "named", .retry = RETRY(.max_attempts = 2)));
        }
        drain();
    }
    EXPECT_EQ(allocations, before);
}

Test(memory, nor_does_a_steady_load_of_short_copied_arguments)
{
    enum {
        WARM_UP = 5
    };
    char bytes[64] = {0};
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1);
        long before = 0;
        for (unsigned round = 0; round < 3 * WARM_UP; round++) {
            if (round == WARM_UP)
                before = allocations;
            hold_workers(1);
            for (unsigned i = 0; i < (round < WARM_UP ? 512 : 128); i++)
                EXPECT_OK(SUBMIT(.fn = count_job, .arg = bytes, .arg_size = 1 + i % sizeof bytes));
            drain();
        }
        EXPECT_EQ(allocations, before);
    }
}

Test(memory, nor_does_the_plain_path_of_any_kind_of_pool)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2, .capacity = 20);
        long before = allocations;
        for (unsigned i = 0; i < 1000; i++)
            EXPECT_OK(submit_plain(NULL));
        drain();
        EXPECT_EQ(allocations, before);
    }
}

static void submit_both_ways(unsigned index)
{
    (void)index;
    EXPECT_OK(submit_plain(NULL));
    EXPECT_OK(SUBMIT(.fn = count_job));
}

Test(memory, submitting_threads_that_come_and_go_leave_it_flat)
{
    enum {
        AT_ONCE = 16,
        ROUNDS = 20
    };
    OPEN_POOL(.workers = 1, .capacity = 4);
    long before = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        race(AT_ONCE, submit_both_ways);
        drain();
        if (round == 0)
            before = live_bytes;
    }
    EXPECT_EQ(stats().submitted, 2 * AT_ONCE * ROUNDS);
    EXPECT_IN(live_bytes, 0, before + (64 << 10));
}

static long resident_bytes(void)
{
    return (long)thread_status(gettid(), "RssAnon", 10) * 1024;
}

Test(memory, a_delayed_job_takes_a_short_record_and_a_timer, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    enum {
        JOBS = 1 << 17,
        BYTES_EACH = 128 + 24
    };
    OPEN_POOL(.workers = 1, .capacity = JOBS);
    long before = resident_bytes();
    for (unsigned i = 0; i < JOBS; i++)
        EXPECT_OK(SUBMIT(.fn = count_job, .not_before = FAR));
    EXPECT_IN((resident_bytes() - before) / JOBS, BYTES_EACH * 9 / 10, BYTES_EACH * 11 / 10);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), JOBS);
}

static void do_nothing_more(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
}

enum {
    SLOTS = 1 << 17,
    SLOT_BYTES = 32 /* and as many for each row */
};

/* Returns by how many bytes a slot the resident memory grows, as such jobs go round the whole ring. */
static long bytes_for_a_lap_of(rp_job job)
{
    long before = resident_bytes();
    for (unsigned i = 0; i < SLOTS; i++)
        EXPECT_OK(submit_job(&job));
    drain();
    return (resident_bytes() - before + SLOTS / 2) / SLOTS;
}

Test(memory, only_the_rows_that_jobs_have_are_resident, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    char bytes[64] = {0};
    const rp_job with_one_more_row[] = {
        {.fn = count_job},
        {.fn = count_job, .done = do_nothing_more},
        {.fn = count_job, .arg = bytes, .arg_size = 32},
        {.fn = count_job, .arg = bytes, .arg_size = 64},
        {.fn = count_job, .expires = FAR},
        {.fn = count_job, .timeout_ns = FAR_NS},
    };
    OPEN_POOL(.workers = 2, .capacity = SLOTS - 1024);
    for (size_t i = 0; i < COUNT_OF(with_one_more_row); i++)
        EXPECT_IN(bytes_for_a_lap_of(with_one_more_row[i]), SLOT_BYTES - 1, SLOT_BYTES + 8);
}

Test(memory, the_plain_jobs_ahead_of_a_cancelled_one_need_none_and_keep_their_order)
{
    const unsigned ahead = UNDER_ASAN || UNDER_TSAN ? 50000 : 500000;
    rp_token *token = new_token(NULL, RP_FOREVER);
    OPEN_POOL(.workers = 1, .capacity = ahead + 1);
    hold_workers(1);
    for (unsigned i = 0; i < ahead; i++)
        EXPECT_OK(rp_submit(pool, in_order_job, AS_ARG(i)));
    EXPECT_OK(SUBMIT(PROBE(probe_succeeds, 0), .token = token));
    long allocated = live_bytes, resident = resident_bytes();
    rp_token_cancel(token);
    EXPECT_DISCARDED(0, RP_ECANCELED);
    EXPECT_IN(live_bytes, 0, allocated + (512 << 10)); /* Records are mapped 256 KiB at a time. */
    if (UNDER_ASAN + UNDER_TSAN == 0)
        EXPECT_IN(resident_bytes(), 0, resident + (1 << 20));
    drain();
    EXPECT_EQ(tally_count(&ran), ahead);
}

static int keep_handle(rp_ctx *ctx, void *handle)
{
    EXPECT((*(rp_pending **)handle = rp_ctx_suspend(ctx, NULL)));
    return 0;
}

Test(memory, suspended_jobs_take_under_500_bytes_each_and_no_thread)
{
    enum {
        JOBS = 100000
    };
    static rp_pending *handles[JOBS];
    memset(handles, 0, sizeof handles);
    OPEN_POOL(.workers = 2, .capacity = JOBS);
    long before = resident_bytes();
    pid_t ids[16];
    size_t threads = threads_named("", ids, COUNT_OF(ids));
    for (unsigned i = 0; i < JOBS; i++)
        EXPECT_OK(rp_submit(pool, keep_handle, &handles[i]));
    AWAIT(stats().suspended == JOBS);
    EXPECT_EQ(rp_pool_running(pool, NULL, 0), JOBS);
    EXPECT_EQ(threads_named("", ids, COUNT_OF(ids)), threads);
    if (UNDER_ASAN + UNDER_TSAN == 0)
        EXPECT_IN((resident_bytes() - before) / JOBS, 2 * 128, 499);
    for (unsigned i = 0; i < JOBS; i++)
        rp_resume(handles[i], count_job);
    drain();
    EXPECT_EQ(tally_count(&ran), JOBS);
}

static void fill_and_be_refused(size_t capacity, rp_job filler)
{
    OPEN_POOL(.caller_driven = true, .capacity = capacity);
    for (size_t i = 0; i < capacity; i++)
        EXPECT_OK(rp_submit_job(pool, &filler, RP_NO_WAIT));
    long before = reallocations;
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .not_before = FAR), RP_EFULL);
    EXPECT_EQ(TRY_SUBMIT(.fn = count_job, .key = "k"), RP_EFULL);
    EXPECT_EQ(reallocations, before);
    EXPECT_EQ(rp_pool_discard(pool, SIZE_MAX), capacity);
    destroy_pool();
}

Test(memory, a_full_pool_grows_no_array_for_a_job_that_it_refuses)
{
    fill_and_be_refused(1024, (rp_job){.fn = count_job, .not_before = FAR}); /* both arrays are full too */
    fill_and_be_refused(10, (rp_job){.fn = count_job, .key = "k"});          /* only the timers lack room */
}

/* The sanitizers keep shadow memory for what is only reserved. */
Test(memory, a_large_capacity_costs_nothing_until_used, .disabled = UNDER_ASAN || UNDER_TSAN)
{
    long before = resident_bytes();
    OPEN_POOL(.workers = 1, .capacity = RP_MAX_CAPACITY);
    EXPECT_OK(SUBMIT(.fn = count_job, .key = "k", .not_before = BRIEFLY));
    drain();
    EXPECT_IN(resident_bytes(), 0, before + (32 << 20));
}

Test(memory, a_million_distinct_keys_leave_it_flat)
{
    /* A leak of one byte a key would exceed the slack; the sanitizers find leaks by themselves. */
    const unsigned keys = UNDER_ASAN || UNDER_TSAN ? 50000 : 1000000;
    const long slack = 512 << 10; /* Records are mapped 256 KiB at a time. */
    OPEN_POOL(.workers = 1, .capacity = 1024);
    long settled = 0;
    hold_workers(1);
    for (unsigned key = 0; key < keys; key++) {
        if (key == 1024) {
            settled = live_bytes;
            release_workers();
        }
        EXPECT_OK(SUBMIT(.fn = count_job, .key_bytes = &key, .key_len = sizeof key));
    }
    drain();
    EXPECT_EQ(tally_count(&ran), keys);
    EXPECT_IN(live_bytes - settled, -settled, slack);
}

static long live_bytes_after_a_name_comes_and_goes(void)
{
    EXPECT_OK(REGISTER("brief", .fn = count_job));
    EXPECT_OK(rp_unregister(pool, "brief", RP_NO_WAIT));
    return live_bytes;
}

Test(memory, names_that_have_gone_are_freed_while_the_pool_lives)
{
    OPEN_POOL(.caller_driven = true);
    long before = live_bytes;
    for (unsigned i = 0; i < 20000; i++)
        live_bytes_after_a_name_comes_and_goes();
    AWAIT(live_bytes_after_a_name_comes_and_goes() < before + (128 << 10));
}

/* Threads that are blocked on room, in a pool or a queue, and threads that lose their CPU in a submit. */
#include "scenes.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(overload);

enum {
    CROWD = 24
};

/* Well beyond the wait after which a freed slot is kept, and well within the time for which it is. */
#define LONG_WAIT_NS (25 * NS_PER_MS)
#define KEPT_NS (4 * NS_PER_MS)

/* Each scenario runs on a queue, if there is one, and otherwise on a caller-driven pool. */
static rp_queue *queue;
static unsigned last_taken;

static int note_number(rp_ctx *ctx, void *number)
{
    (void)ctx;
    last_taken = AS_NUMBER(number);
    return 0;
}

static int put(unsigned number, rp_deadline deadline)
{
    if (queue)
        return rp_queue_write(queue, &number, deadline);
    return rp_submit_batch(pool, note_number, (void *[]){AS_ARG(number)}, 1, deadline, NULL);
}

static int put_forever(void *number)
{
    return put(AS_NUMBER(number), RP_FOREVER);
}

static unsigned take(void)
{
    if (queue)
        EXPECT_OK(rp_queue_read(queue, &last_taken, PATIENTLY));
    else
        EXPECT_EQ(rp_pool_run(pool, 1, PATIENTLY), 1);
    return last_taken;
}

/* The scenario finds one slot, which is taken, and leaves it so. */
static void on_a_pool_and_a_queue(void (*scenario)(void))
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(put(0, RP_NO_WAIT));
    scenario();
    EXPECT_OK(rp_queue_create(&queue, sizeof(unsigned), 1));
    EXPECT_OK(put(0, RP_NO_WAIT));
    scenario();
    rp_queue_destroy(queue);
}

static struct call *crowd[CROWD];

static void block_crowd(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        crowd[i] = call_start_blocked(put_forever, AS_ARG(i));
    sleep_until_ns(now_ns() + LONG_WAIT_NS);
    await_quiet();
}

static void join_crowd(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        EXPECT_OK(call_join(crowd[i]));
}

static void free_one_slot_for_a_crowd(void)
{
    struct census census;
    block_crowd(CROWD);
    await_asleep("", LONG_WAIT_NS, &census);
    take();
    await_quiet();
    EXPECT_IN(threads_woken(&census), 1, CROWD / 4);
    for (unsigned i = 1; i < CROWD; i++)
        take();
    join_crowd(CROWD);
}

Test(overload, blocked_threads_sleep_and_one_freed_slot_wakes_few)
{
    on_a_pool_and_a_queue(free_one_slot_for_a_crowd);
}

/* In a random order, half of all pairs would be the wrong way round. */
static void admit_a_crowd(void)
{
    unsigned order[CROWD], wrong_pairs = 0;
    block_crowd(CROWD);
    take();
    for (unsigned i = 0; i < CROWD; i++) {
        await_quiet();
        order[i] = take();
        for (unsigned j = 0; j < i; j++)
            wrong_pairs += order[j] > order[i];
    }
    join_crowd(CROWD);
    EXPECT_IN(wrong_pairs, 0, CROWD * (CROWD - 1) / 2 / 4);
}

Test(overload, blocked_threads_get_in_roughly_in_order_of_arrival)
{
    on_a_pool_and_a_queue(admit_a_crowd);
}

/* False if this thread was so slow that the slot need no longer be kept. */
static bool race_a_long_waiter(void)
{
    block_crowd(1);
    int64_t freed = now_ns();
    take();
    int result = put(1, RP_NO_WAIT);
    bool in_time = now_ns() - freed < KEPT_NS;
    if (in_time)
        EXPECT_EQ(result, RP_EFULL);
    if (result == RP_OK)
        take();
    join_crowd(1);
    return in_time;
}

static void race_long_waiters(void)
{
    for (unsigned round = 0; round < 3; round++)
        AWAIT(race_a_long_waiter());
}

Test(overload, a_newcomer_cannot_take_the_slot_of_one_who_has_waited_long)
{
    on_a_pool_and_a_queue(race_long_waiters);
}

static void overtake_a_frozen_waiter(void)
{
    block_crowd(1);
    freeze_thread(crowd[0]->id);
    take();
    AWAIT(put(1, RP_NO_WAIT) == RP_OK);
    thaw_threads();
    EXPECT_EQ(take(), 1);
    join_crowd(1);
}

Test(overload, a_slot_is_not_kept_for_ever_for_a_thread_that_never_comes, .disabled = UNDER_TSAN)
{
    on_a_pool_and_a_queue(overtake_a_frozen_waiter);
}

static void wait_behind_a_frozen_waiter(void)
{
    block_crowd(2);
    freeze_thread(crowd[0]->id);
    take();
    gate_wait(&crowd[1]->returned);
    thaw_threads();
    EXPECT_EQ(take(), 1);
    join_crowd(2);
}

Test(overload, a_frozen_thread_at_the_front_does_not_keep_out_those_behind_it, .disabled = UNDER_TSAN)
{
    on_a_pool_and_a_queue(wait_behind_a_frozen_waiter);
}

static void give_up_after_a_long_wait(void)
{
    EXPECT_EQ(put(1, rp_in_ns(LONG_WAIT_NS)), RP_ETIMEDOUT);
    take();
    EXPECT_OK(put(2, RP_NO_WAIT));
}

Test(overload, nothing_is_kept_for_a_thread_that_gave_up)
{
    on_a_pool_and_a_queue(give_up_after_a_long_wait);
}

Test(overload, only_one_slot_is_kept_for_one_waiter, .disabled = UNDER_TSAN)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .capacity = 8);
        hold_workers(1);
        submit_copies(pool, 8, count_job, NULL);
        block_crowd(1);
        freeze_thread(crowd[0]->id);
        EXPECT_EQ(rp_pool_discard(pool, 8), 8);
        submit_copies(pool, 7, count_job, NULL);
        thaw_threads();
        join_crowd(1);
    }
}

Test(overload, slots_that_free_at_once_admit_as_many_waiters)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 1, .capacity = 4);
        hold_workers(1);
        submit_copies(pool, 4, count_job, NULL);
        block_crowd(7);
        EXPECT_EQ(rp_pool_discard(pool, 4), 4);
        AWAIT(stats().queued == 4);
        await_quiet();
        EXPECT_EQ(stats().submitted, 1 + 4 + 4);
        release_workers();
        join_crowd(7);
    }
}

static rp_token *token;

static void cancel_or_free_a_slot(unsigned index)
{
    index ? rp_token_cancel(token) : (void)take();
}

Test(overload, a_waiter_that_is_cancelled_as_its_slot_frees_passes_the_slot_on)
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(put(0, RP_NO_WAIT));
    for (unsigned round = 0; round < 20; round++) {
        token = new_token(NULL, RP_FOREVER);
        rp_job job = {.fn = count_job, .token = token};
        struct call *first = call_start_blocked(submit_job, &job);
        struct call *second = call_start_blocked(put_forever, NULL);
        race(2, cancel_or_free_a_slot);
        if (call_join(first) == RP_OK)
            EXPECT_GE(rp_pool_run(pool, 1, PATIENTLY), 0);
        EXPECT_OK(call_join(second));
        if (rp_pool_size(pool) == 0)
            EXPECT_OK(put(0, RP_NO_WAIT));
    }
}

static void submit_a_few(unsigned index)
{
    for (unsigned i = 0; i < 10; i++)
        EXPECT_OK(index % 2 ? submit_plain(NULL) : SUBMIT(.fn = count_job, .key = index % 4 ? "k" : NULL));
}

Test(overload, far_more_submitters_than_slots_all_get_in)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        OPEN_POOL_AS(kind, .workers = 2, .capacity = 4);
        race(CROWD, submit_a_few);
        drain();
        EXPECT_EQ(tally_count(&ran), CROWD * 10);
    }
}

static void **unreadable;
static struct gate faulted, readable;

static void wait_until_readable(int number)
{
    (void)number;
    gate_open(&faulted);
    gate_wait(&readable);
}

static int submit_unreadable_batch(void *unused)
{
    (void)unused;
    return rp_submit_batch(pool, count_job, unreadable, 2, RP_FOREVER, NULL);
}

static int keep_a_key_busy(rp_ctx *ctx, void *unused)
{
    (void)ctx, (void)unused;
    return tally_count(&probes[0].runs) ? 0 : SUBMIT(.fn = keep_a_key_busy, .key = "k");
}

/* The submitter stops in a page fault as it reads its arguments, which is when it fills its slots. */
Test(overload, a_submitter_frozen_in_a_batch_stalls_no_plain_job_under_keyed_traffic)
{
    size_t page = (size_t)getpagesize();
    unreadable = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(unreadable != MAP_FAILED);
    EXPECT_OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = wait_until_readable}, NULL));
    for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
        faulted = readable = (struct gate){0};
        EXPECT_OK(mprotect(unreadable, page, PROT_NONE));
        OPEN_POOL_AS(kind, .workers = 1);
        EXPECT_OK(SUBMIT(.fn = keep_a_key_busy, .key = "k"));
        EXPECT_OK(SUBMIT(.fn = keep_a_key_busy, .key = "k"));
        struct call *frozen = call_start(submit_unreadable_batch, NULL);
        gate_wait(&faulted);
        EXPECT_OK(rp_submit(pool, probe_succeeds, &probes[0]));
        AWAIT_START(0);
        EXPECT_OK(mprotect(unreadable, page, PROT_READ));
        gate_open(&readable);
        EXPECT_OK(call_join(frozen));
        drain();
        EXPECT_EQ(tally_count(&ran), 3);
    }
}

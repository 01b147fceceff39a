/* The queue of values. */
#include "fixture.h"

static rp_queue *queue;

static void destroy_queue(void)
{
    rp_queue_destroy(queue);
    queue = NULL;
}

TestSuite(queue, .init = fixture_init, .fini = destroy_queue);

static void open_queue(size_t item_size, size_t capacity)
{
    destroy_queue();
    EXPECT_OK(rp_queue_create(&queue, item_size, capacity));
}

static int put(unsigned number, rp_deadline deadline)
{
    return rp_queue_write(queue, &number, deadline);
}

/* The number, or the error. */
static int get(rp_deadline deadline)
{
    int number, result = rp_queue_read(queue, &number, deadline);
    return result == RP_OK ? number : result;
}

static int writer(void *number)
{
    return put(AS_NUMBER(number), RP_FOREVER);
}

static int reader(void *unused)
{
    (void)unused;
    return get(RP_FOREVER);
}

static int waiter(void *unused)
{
    (void)unused;
    return rp_queue_wait(queue, RP_FOREVER);
}

Test(queue, refuses_bad_arguments)
{
    char item;
    EXPECT_EQ(rp_queue_create(NULL, 1, 1), RP_EINVAL);
    EXPECT_EQ(rp_queue_create(&queue, 0, 1), RP_EINVAL);
    EXPECT_EQ(rp_queue_create(&queue, 65537, 1), RP_EINVAL);
    EXPECT_EQ(rp_queue_create(&queue, 1, (1 << 24) + 1), RP_EINVAL);
    EXPECT_EQ(rp_queue_write(NULL, "x", RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_queue_read(NULL, &item, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_queue_wait(NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_queue_fd(NULL), RP_EINVAL);
    rp_queue_ack(NULL);
    rp_queue_finish(NULL);
    rp_queue_close(NULL);
    EXPECT_EQ(rp_queue_get_state(NULL), RP_QUEUE_CLOSED);
    EXPECT_EQ(rp_queue_size(NULL) + rp_queue_clean(NULL, NULL, NULL), 0);
    open_queue(1, 1);
    EXPECT_EQ(rp_queue_write(queue, NULL, RP_FOREVER), RP_EINVAL);
    EXPECT_EQ(rp_queue_read(queue, NULL, RP_FOREVER), RP_EINVAL);
}

Test(queue, holds_exactly_its_capacity_in_order_lap_after_lap)
{
    static const unsigned capacities[] = {0, 1, 2, 3, 64, 100};
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        unsigned capacity = capacities[i] ? capacities[i] : 1024;
        open_queue(sizeof(unsigned), capacities[i]);
        for (unsigned n = 0; n < 5 * capacity; n++) {
            if (n >= capacity) {
                EXPECT_EQ(put(0, RP_NO_WAIT), RP_EFULL);
                EXPECT_EQ(get(PAST), n - capacity);
            }
            EXPECT_OK(put(n, PAST));
            EXPECT_EQ(rp_queue_size(queue), n < capacity ? n + 1 : capacity);
        }
    }
}

Test(queue, copies_exactly_the_item_whatever_its_size)
{
    static unsigned char in[RP_MAX_ITEM_BYTES], out[RP_MAX_ITEM_BYTES + 1];
    static const size_t sizes[] = {1, 3, 8, 17, 1000, RP_MAX_ITEM_BYTES};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        open_queue(sizes[i], 2);
        for (int fill = 1; fill <= 2; fill++)
            EXPECT_OK(rp_queue_write(queue, memset(in, fill, sizeof in), RP_NO_WAIT));
        for (int fill = 1; fill <= 2; fill++) {
            EXPECT_OK(rp_queue_read(queue, out, RP_NO_WAIT));
            EXPECT(memcmp(out, memset(in, fill, sizeof in), sizes[i]) == 0 && out[sizes[i]] == 0);
        }
    }
}

Test(queue, reads_and_writes_block_until_their_deadline_or_their_turn)
{
    open_queue(sizeof(unsigned), 1);
    EXPECT_EQ(get(RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_TIMES_OUT(get(deadline));
    struct call *first = call_start_blocked(reader, NULL), *second = call_start_blocked(reader, NULL);
    for (unsigned i = 1; i <= 3; i++)
        EXPECT_OK(put(i, RP_FOREVER));
    EXPECT_EQ(call_join(first) + call_join(second), 1 + 2);

    EXPECT_EQ(put(0, PAST), RP_ETIMEDOUT);
    EXPECT_TIMES_OUT(put(0, deadline));
    first = call_start_blocked(writer, AS_ARG(10));
    second = call_start_blocked(writer, AS_ARG(20));
    EXPECT_EQ(reader(NULL), 3);
    EXPECT_EQ(reader(NULL) + reader(NULL), 10 + 20);
    EXPECT_OK(call_join(first));
    EXPECT_OK(call_join(second));
}

Test(queue, finish_refuses_writes_at_once_and_reads_once_empty)
{
    open_queue(sizeof(unsigned), 1);
    EXPECT_EQ(rp_queue_get_state(queue), RP_QUEUE_OPEN);
    EXPECT_OK(put(7, RP_NO_WAIT));
    struct call *blocked = call_start_blocked(writer, NULL);
    rp_queue_finish(queue);
    rp_queue_finish(queue);
    EXPECT_EQ(call_join(blocked), RP_EFINISHED);
    EXPECT_EQ(rp_queue_get_state(queue), RP_QUEUE_FINISHED);
    EXPECT_EQ(put(8, RP_NO_WAIT), RP_EFINISHED);
    EXPECT_EQ(reader(NULL), 7);
    EXPECT_EQ(reader(NULL), RP_EFINISHED);

    open_queue(sizeof(unsigned), 1);
    struct call *readers[] = {call_start_blocked(reader, NULL), call_start_blocked(reader, NULL)};
    struct call *waiting = call_start_blocked(waiter, NULL);
    rp_queue_finish(queue);
    EXPECT_EQ(call_join(readers[0]), RP_EFINISHED);
    EXPECT_EQ(call_join(readers[1]), RP_EFINISHED);
    EXPECT_OK(call_join(waiting));
}

Test(queue, wait_needs_the_end_signal_and_an_acknowledgement_of_each_read)
{
    open_queue(sizeof(unsigned), 4);
    EXPECT_EQ(rp_queue_wait(queue, RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_OK(put(1, RP_NO_WAIT));
    EXPECT_OK(put(2, RP_NO_WAIT));
    rp_queue_finish(queue);
    rp_queue_ack(queue); /* ignored, as is the third */
    EXPECT_EQ(reader(NULL), 1);
    rp_queue_ack(queue);
    rp_queue_ack(queue);
    EXPECT_EQ(reader(NULL), 2);
    EXPECT_TIMES_OUT(rp_queue_wait(queue, deadline));
    struct call *waiting = call_start_blocked(waiter, NULL);
    rp_queue_ack(queue);
    EXPECT_OK(call_join(waiting));
    EXPECT_OK(rp_queue_wait(queue, RP_NO_WAIT));
}

Test(queue, close_and_destroy_release_every_blocked_call)
{
    for (unsigned way = 0; way < 4; way++) {
        bool full = way % 2;
        open_queue(sizeof(unsigned), 1);
        if (full)
            EXPECT_OK(put(1, RP_NO_WAIT));
        struct call *calls[] = {call_start_blocked(full ? writer : reader, NULL),
                                call_start_blocked(full ? writer : reader, NULL),
                                call_start_blocked(waiter, NULL)};
        way < 2 ? rp_queue_close(queue) : rp_queue_destroy(queue);
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            EXPECT_EQ(call_join(calls[i]), RP_ECLOSED);
        if (way >= 2)
            queue = NULL;
    }
}

static void expect_next(void *next, void *item)
{
    EXPECT_EQ(*(unsigned *)item, (*(unsigned *)next)++);
}

Test(queue, close_refuses_everything_and_clean_yields_the_leftovers)
{
    unsigned next = 1;
    open_queue(sizeof(unsigned), 8);
    for (unsigned i = 0; i < 5; i++)
        EXPECT_OK(put(i, RP_NO_WAIT));
    EXPECT_EQ(reader(NULL), 0);
    EXPECT_EQ(rp_queue_clean(queue, expect_next, &next), 0);
    rp_queue_finish(queue);
    EXPECT_EQ(rp_queue_clean(queue, expect_next, &next), 0);
    rp_queue_close(queue);
    rp_queue_close(queue);
    rp_queue_finish(queue);
    EXPECT_EQ(rp_queue_get_state(queue), RP_QUEUE_CLOSED);
    EXPECT_EQ(writer(NULL), RP_ECLOSED);
    EXPECT_EQ(reader(NULL), RP_ECLOSED);
    EXPECT_EQ(waiter(NULL), RP_ECLOSED);
    EXPECT_EQ(rp_queue_size(queue), 4);
    EXPECT_EQ(rp_queue_clean(queue, expect_next, &next), 4);
    EXPECT_EQ(next, 5);
    EXPECT_EQ(rp_queue_clean(queue, expect_next, &next), 0);
    EXPECT_EQ(rp_queue_size(queue), 0);
}

Test(queue, the_descriptor_is_readable_exactly_while_a_read_would_not_block)
{
    for (unsigned by_close = 0; by_close < 2; by_close++) {
        open_queue(sizeof(unsigned), 4);
        if (by_close)
            EXPECT(!is_readable(rp_queue_fd(queue)));
        EXPECT_OK(put(1, RP_NO_WAIT));
        int fd = rp_queue_fd(queue);
        EXPECT(is_readable(fd));
        EXPECT_EQ(rp_queue_fd(queue), fd);
        EXPECT_OK(put(2, RP_NO_WAIT));
        EXPECT_EQ(reader(NULL), 1);
        EXPECT(is_readable(fd));
        EXPECT_EQ(reader(NULL), 2);
        EXPECT(!is_readable(fd));
        by_close ? rp_queue_close(queue) : rp_queue_finish(queue);
        EXPECT(is_readable(fd));
        EXPECT_EQ(reader(NULL), by_close ? RP_ECLOSED : RP_EFINISHED);
        EXPECT(is_readable(fd));
    }
}

Test(queue, a_poller_clears_the_descriptor_by_reading_until_it_is_refused)
{
    open_queue(sizeof(unsigned), 4);
    int fd = rp_queue_fd(queue);
    for (unsigned item = 1; item <= 2; item++) {
        EXPECT_OK(put(item, RP_NO_WAIT));
        EXPECT(is_readable(fd));
        EXPECT_EQ(get(RP_NO_WAIT), item);
        EXPECT_EQ(get(RP_NO_WAIT), RP_ETIMEDOUT);
        EXPECT(!is_readable(fd));
    }
}

static struct tally written, read_back;

/* A writer awaits every few items, so no later write can make up for a missed wake-up. */
static void write_or_poll(unsigned index)
{
    enum {
        ITEMS = 1000
    };
    for (unsigned i = 1; index > 0 && i <= ITEMS; i++) {
        EXPECT_OK(writer(NULL));
        unsigned so_far = tally_add(&written);
        if (i % 4 == 0)
            tally_await(&read_back, so_far);
    }
    while (index == 0 && tally_count(&read_back) < 2 * ITEMS) {
        await_readable(AS_ARG(rp_queue_fd(queue)));
        if (get(RP_NO_WAIT) == 0)
            tally_add(&read_back);
    }
}

Test(queue, the_descriptor_misses_no_wake_up_under_racing_writers)
{
    open_queue(sizeof(unsigned), 5);
    race(3, write_or_poll);
    EXPECT_EQ(rp_queue_size(queue), 0);
}

static void fill_up(unsigned index)
{
    while (put(index, RP_NO_WAIT) == RP_OK)
        tally_add(&written);
}

Test(queue, racing_writers_get_exactly_its_capacity)
{
    for (unsigned capacity = 1; capacity < 3000; capacity = 3 * capacity + 1) {
        written = (struct tally){0};
        open_queue(sizeof(unsigned), capacity);
        race(4, fill_up);
        EXPECT_EQ(tally_count(&written), capacity);
        rp_queue_close(queue);
        EXPECT_EQ(rp_queue_clean(queue, NULL, NULL), capacity);
    }
}

enum {
    WRITERS = 3,
    READERS = 3
};

/* An item is one number, repeated: its writer plus WRITERS times its place in that writer's order. */
static size_t item_words;
static unsigned end_after;
static void (*end_queue)(rp_queue *);
static atomic_ullong balance;

static void take_item(void *last, void *item)
{
    unsigned *words = item, *previous = (unsigned *)last + words[0] % WRITERS;
    EXPECT(memcmp(words, words + 1, (item_words - 1) * sizeof *words) == 0);
    EXPECT_GE(words[0], *previous + 1);
    *previous = words[0];
    atomic_fetch_sub_explicit(&balance, words[0], memory_order_relaxed);
    tally_add(&read_back);
}

static void write_read_or_end(unsigned index)
{
    unsigned words[RP_MAX_ITEM_BYTES / sizeof(unsigned)], last[WRITERS] = {0};
    int result = RP_OK;
    if (index == WRITERS + READERS) {
        tally_await(&read_back, end_after);
        end_queue(queue);
        EXPECT_EQ(waiter(NULL), end_queue == rp_queue_close ? RP_ECLOSED : RP_OK);
        return;
    }
    for (unsigned number = WRITERS + index; index < WRITERS && result == RP_OK; number += WRITERS) {
        for (size_t i = 0; i < item_words; i++)
            words[i] = number;
        if ((result = rp_queue_write(queue, words, RP_FOREVER)) == RP_OK) {
            atomic_fetch_add_explicit(&balance, number, memory_order_relaxed);
            tally_add(&written);
        }
    }
    while (index >= WRITERS && (result = rp_queue_read(queue, words, RP_FOREVER)) == RP_OK) {
        take_item(last, words);
        rp_queue_ack(queue);
    }
    EXPECT_EQ(result, end_queue == rp_queue_close ? RP_ECLOSED : RP_EFINISHED);
}

static void race_to_the_end(size_t item_size, size_t capacity, unsigned items)
{
    for (unsigned by_close = 0; by_close < 2; by_close++) {
        unsigned last[WRITERS] = {0};
        open_queue(item_size, capacity);
        item_words = item_size / sizeof(unsigned);
        end_after = items;
        end_queue = by_close ? rp_queue_close : rp_queue_finish;
        written = read_back = (struct tally){0};
        race(WRITERS + READERS + 1, write_read_or_end);
        rp_queue_clean(queue, take_item, last);
        EXPECT_EQ(tally_count(&read_back), tally_count(&written));
        EXPECT_EQ(balance, 0);
    }
}

Test(queue, racing_calls_lose_and_repeat_no_item)
{
    race_to_the_end(sizeof(unsigned), 1, 100);
    race_to_the_end(sizeof(unsigned), 7, 500);
    race_to_the_end(3 * sizeof(unsigned), 1024, 10000);
}

Test(queue, large_items_are_never_torn)
{
    race_to_the_end(RP_MAX_ITEM_BYTES, 2, 100);
}

/* The queue of values. */
#include "explorer/model.h"
#include "sync/room.h"
#include "sys/thread.h"

#include <ringpool/ringpool.h>

struct item {
    unsigned writer, number;
};

static rp_queue *queue;

static struct books {
    unsigned capacity, items_per_writer;
    unsigned offered[MOST_THREADS], written[MOST_THREADS];
    uint32_t seen[MOST_THREADS];                    /* by writer: a bit for each number */
    unsigned last_read[MOST_THREADS][MOST_THREADS]; /* by reader, then writer */
    unsigned writes, reads_begun, reads, acks;
} books;

static void open_queue(unsigned capacity, unsigned items_per_writer)
{
    books = (struct books){.capacity = capacity, .items_per_writer = items_per_writer};
    CHECK(rp_queue_create(&queue, sizeof(struct item), capacity) == RP_OK);
    set_racing(true);
}

static void write_items(void)
{
    unsigned self = this_thread();
    while (books.written[self] < books.items_per_writer) {
        books.offered[self] = books.written[self] + 1;
        int result = rp_queue_write(queue, &(struct item){self, books.offered[self]}, RP_FOREVER);
        if (result == RP_ECLOSED || result == RP_EFINISHED)
            return;
        CHECK(result == RP_OK);
        books.written[self]++;
        CHECK(++books.writes <= books.reads_begun + books.capacity);
    }
}

static void note_item(void *user, void *bytes)
{
    (void)user;
    const struct item *item = bytes;
    CHECK(item->writer < MOST_THREADS && item->number > 0 && item->number <= books.offered[item->writer]);
    CHECK(!(books.seen[item->writer] & 1U << item->number));
    books.seen[item->writer] |= 1U << item->number;
    CHECK(item->number > books.last_read[this_thread()][item->writer]);
    books.last_read[this_thread()][item->writer] = item->number;
    books.reads++;
}

static int read_item(rp_deadline deadline)
{
    struct item item;
    books.reads_begun++;
    int result = rp_queue_read(queue, &item, deadline);
    if (result == RP_OK)
        note_item(NULL, &item);
    else
        books.reads_begun--;
    return result;
}

static void read_one(void)
{
    CHECK(read_item(RP_FOREVER) == RP_OK);
}

/* Returns whether to go on. */
static bool process_item(rp_deadline deadline)
{
    int result = read_item(deadline);
    if (result == RP_OK) {
        books.acks++;
        rp_queue_ack(queue);
    }
    return result == RP_OK || result == RP_ETIMEDOUT;
}

static void read_to_the_end(void)
{
    while (process_item(RP_FOREVER))
        continue;
}

static void poll_to_the_end(void)
{
    int fd = rp_queue_fd(queue);
    do
        await_readable(fd);
    while (process_item(RP_NO_WAIT));
}

static void clean_and_destroy(void)
{
    set_racing(false);
    rp_queue_close(queue);
    rp_queue_clean(queue, note_item, NULL);
    rp_queue_destroy(queue);
    for (unsigned writer = 0; writer < MOST_THREADS; writer++)
        CHECK(books.seen[writer] == (2U << books.written[writer]) - 2);
}

SCENARIO(queue, items_pass_through_one_cell_in_order, SMALL, ONE_CPU | SPINNING | WEAK)
{
    open_queue(1, 2);
    unsigned writer = spawn(write_items);
    read_one();
    read_one();
    join(writer);
    clean_and_destroy();
}

SCENARIO(queue, reader_that_leaves_passes_its_wake_on, SMALL, ONE_CPU | WEAK)
{
    open_queue(2, 2);
    unsigned first = spawn(read_one), second = spawn(read_one);
    await_rest();
    write_items();
    join(first);
    join(second);
    clean_and_destroy();
}

SCENARIO(queue, wait_ends_with_the_last_acknowledgement, SMALL, ONE_CPU | WEAK)
{
    open_queue(2, 2);
    unsigned reader = spawn(read_to_the_end);
    write_items();
    rp_queue_finish(queue);
    CHECK(rp_queue_wait(queue, RP_FOREVER) == RP_OK && books.acks == books.writes);
    join(reader);
    clean_and_destroy();
}

SCENARIO(queue, descriptor_is_readable_while_an_item_waits, SMALL, ONE_CPU | WEAK)
{
    open_queue(2, 2);
    unsigned reader = spawn(poll_to_the_end);
    write_items();
    await_rest();
    CHECK(books.reads == books.writes);
    rp_queue_finish(queue);
    join(reader);
    clean_and_destroy();
}

SCENARIO(queue, close_or_finish_races_a_writer_and_a_reader, SMALL, ONE_CPU | WEAK)
{
    open_queue(1, 2);
    unsigned writer = spawn(write_items), reader = spawn(read_to_the_end);
    bool finishes = pick(2);
    (finishes ? rp_queue_finish : rp_queue_close)(queue);
    join(writer);
    join(reader);
    CHECK(!finishes || books.reads == books.writes);
    clean_and_destroy();
}

SCENARIO(queue, read_that_never_waits_gets_past_a_frozen_front, VAST, ONE_CPU)
{
    open_queue(2, 2);
    set_racing(false);
    write_items();
    books.items_per_writer = 1;
    unsigned victim = spawn_freezable(write_items);
    await_rest();
    unsigned other = spawn(write_items);
    await_rest();
    read_one();
    read_one();
    await_rest();
    rp_sys_nap(ROOM_RECHECK_NS);
    /* Otherwise a writer has got in, and if it froze in its cell it would stall the read. */
    if (rp_queue_size(queue) == 0) {
        read_item(RP_NO_WAIT); /* It finds nothing, unless the other has just woken spuriously. */
        await_rest();
        CHECK(books.written[other] == 1);
    }
    thaw(victim);
    join(victim);
    join(other);
    clean_and_destroy();
}

static void close_queue(void)
{
    rp_queue_close(queue);
}

static bool seems_closed_to(unsigned call)
{
    if (call == 0)
        return rp_queue_get_state(queue) == RP_QUEUE_CLOSED;
    if (call == 1)
        return rp_queue_wait(queue, RP_NO_WAIT) == RP_ECLOSED;
    if (call == 2)
        return read_item(RP_NO_WAIT) == RP_ECLOSED;
    unsigned self = this_thread();
    books.offered[self] = books.written[self] + 1;
    int result = rp_queue_write(queue, &(struct item){self, books.offered[self]}, RP_NO_WAIT);
    books.written[self] += result == RP_OK;
    return result == RP_ECLOSED;
}

SCENARIO(queue, closed_to_one_call_is_closed_to_every_later_one, SMALL, ONE_CPU | WEAK)
{
    open_queue(4, pick(2));
    write_items();
    unsigned closer = spawn(close_queue);
    if (seems_closed_to(pick(4)))
        CHECK(seems_closed_to(pick(4)));
    join(closer);
    clean_and_destroy();
}

static struct tally cleaning;

static void announce_item(void *user, void *item)
{
    note_item(user, item);
    tally_add(&cleaning);
}

static void clean_items(void)
{
    CHECK(rp_queue_clean(queue, announce_item, NULL) == books.writes);
}

SCENARIO(queue, destroy_waits_for_a_clean_still_inside, SMALL, ONE_CPU | WEAK)
{
    cleaning = (struct tally){0};
    open_queue(2, 2);
    write_items();
    rp_queue_close(queue);
    unsigned cleaner = spawn(clean_items);
    tally_await(&cleaning, 1);
    rp_queue_destroy(queue);
    join(cleaner);
}

static void write_and_read_one(void)
{
    write_items();
    read_one();
}

SCENARIO(queue, size_is_never_too_low, SMALL, ONE_CPU | WEAK)
{
    open_queue(2, 1);
    write_items();
    unsigned other = spawn(write_and_read_one);
    size_t size = rp_queue_size(queue);
    CHECK(size == 1 || size == 2);
    join(other);
    clean_and_destroy();
}

SCENARIO(queue, destroy_waits_for_a_write_still_inside, SMALL, ONE_CPU | WEAK)
{
    open_queue(1, 1);
    unsigned writer = spawn(write_items);
    read_one();
    rp_queue_destroy(queue);
    join(writer);
}

SCENARIO(queue, crowd_runs_several_laps, RANDOM_ONLY, ONE_CPU | SPINNING | WEAK)
{
    open_queue(1 + vary(4), 5);
    unsigned first = spawn(read_to_the_end), second = spawn(vary(2) ? poll_to_the_end : read_to_the_end);
    unsigned writer = spawn(write_items), other_writer = spawn(write_items);
    write_items();
    bool closes = vary(4) == 0;
    if (closes)
        rp_queue_close(queue);
    join(writer);
    join(other_writer);
    await_rest();
    CHECK(closes || books.reads == books.writes);
    rp_queue_finish(queue);
    CHECK(rp_queue_wait(queue, RP_FOREVER) == (closes ? RP_ECLOSED : RP_OK));
    join(first);
    join(second);
    clean_and_destroy();
}

/* The value queue: its cells, plus the waiting that it shares with the pool. */
#include "queue/cells.h"
#include "sync/idle.h"
#include "sync/room.h"
#include "sync/slots.h"
#include "sys/clock.h"
#include "sys/fork.h"
#include "sys/memory.h"

#include <ringpool/queue.h>
#include <ringpool/result.h>

#include <stdlib.h>

enum {
    DEFAULT_CAPACITY = 1024
};

struct rp_queue {
    struct cells cells;
    struct idle_set readers;
    struct room room;
    struct slots slots;
    struct fork_mark fork_mark;
    alignas(CACHE_PAIR) word acknowledged;
    struct eventcount waiters;
};

/* One thread's state in a queue. */
struct queue_slot {
    struct slot_header header;
    uint64_t reads; /* since the thread last waited */
    struct backoff writing, reading;
};

/* The first check of every call: RP_OK, RP_EINVAL or RP_EFORKED. An inherited queue is left as it is, since a
 * thread that no longer exists may have been copying an item, and its descriptor is the parent's too. */
static int check(const rp_queue *queue)
{
    if (unlikely(!queue))
        return RP_EINVAL;
    return unlikely(fork_mark_is_inherited(&queue->fork_mark)) ? RP_EFORKED : RP_OK;
}

static void demolish(rp_queue *queue)
{
    rp_slots_destroy(&queue->slots);
    rp_room_destroy(&queue->room);
    rp_idle_destroy(&queue->readers);
    rp_cells_destroy(&queue->cells);
    free(queue);
}

int rp_queue_create(rp_queue **queue, size_t item_size, size_t capacity)
{
    if (!queue)
        return RP_EINVAL;
    *queue = NULL;
    if (item_size < 1 || item_size > RP_MAX_ITEM_BYTES || capacity > RP_MAX_CAPACITY)
        return RP_EINVAL;
    rp_queue *made = rp_sys_alloc_aligned(sizeof *made);
    if (!made)
        return RP_ENOMEM;
    struct cells *cells = &made->cells;
    if (rp_cells_init(cells, item_size, capacity ? capacity : DEFAULT_CAPACITY) != RP_OK ||
        !rp_idle_init(&made->readers, cells->spin_rate) || !rp_room_init(&made->room, cells->spin_rate) ||
        !rp_slots_init(&made->slots) || !rp_sys_fork_mark(&made->fork_mark)) {
        demolish(made);
        return RP_ENOMEM;
    }
    *queue = made;
    return RP_OK;
}

void rp_queue_destroy(rp_queue *queue)
{
    if (check(queue) != RP_OK)
        return;
    rp_queue_close(queue);
    rp_slots_await_empty(&queue->slots);
    demolish(queue);
}

static struct room_view look_for_room(void *arg, bool nearby)
{
    (void)nearby;
    const struct cells *cells = arg;
    /* These acquires are handshake P, with the end of the queue and with a read. */
    uint64_t tail = load_acquire(&cells->tail);
    uint64_t head = load_acquire(&cells->head) & CELLS_TICKET;
    uint64_t used = (tail & ~CELLS_TICKET) || head > tail ? 0 : tail - head;
    return (struct room_view){cells->capacity - used, cells->capacity, head % (UINT64_C(1) << POSITION_BITS),
                              (tail & ~CELLS_TICKET) != 0};
}

static NEVER_INLINE int await_and_write(rp_queue *queue, struct queue_slot *slot, const void *item,
                                        int64_t deadline)
{
    struct room_waiter waiter = {
        .room = &queue->room, .backoff = &slot->writing, .look = look_for_room, .arg = &queue->cells};
    int result;
    while ((result = rp_cells_write(&queue->cells, item, rp_room_kept_from(&waiter))) == RP_EFULL &&
           !has_passed(deadline))
        if (!rp_room_wait_briefly(&waiter))
            rp_room_sleep(&waiter, deadline);
    room_leave(&waiter);
    return result;
}

int rp_queue_write(rp_queue *queue, const void *item, rp_deadline deadline)
{
    int result = item ? check(queue) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct queue_slot *slot = slots_enter(&queue->slots);
    result = room_is_kept(&queue->room) ? RP_EFULL : rp_cells_write(&queue->cells, item, 0);
    if (result == RP_EFULL)
        result = await_and_write(queue, slot, item, time_of(deadline));
    if (result != RP_OK)
        tsan_acquire(&queue->cells.tail);
    else if (unlikely(idle_state(&queue->readers)))
        rp_idle_wake(&queue->readers, 1);
    slot_leave(&slot->header);
    return result == RP_EFULL && !is_no_wait(deadline.ns) ? RP_ETIMEDOUT : result;
}

static bool read_would_not_block(void *arg)
{
    const struct cells *cells = arg;
    uint64_t head = load_acquire(&cells->head); /* Pairs with a read's claim, so the tail is no older. */
    uint64_t tail = load_acquire(&cells->tail); /* Handshake P, with a write's claim and with end(). */
    return (tail & ~CELLS_TICKET) || tail != head;
}

static bool peek(void *cells)
{
    return rp_cells_peek(cells);
}

static NEVER_INLINE int await_and_read(rp_queue *queue, struct queue_slot *slot, void *item, int64_t deadline,
                                       uint64_t *position)
{
    struct cells *cells = &queue->cells;
    struct wait_condition condition = {.peek = peek,
                                       .ready = read_would_not_block,
                                       .arg = cells,
                                       .capacity = cells->capacity,
                                       .burst = slot->reads,
                                       .most_searchers = 1};
    slot->reads = 0;
    int result = RP_ETIMEDOUT;
    for (; result == RP_ETIMEDOUT && !has_passed(deadline); condition.burst = 0) {
        if (!rp_idle_search(&queue->readers, &slot->reading, &condition)) {
            bool woke_writer = room_has_waiters(&queue->room) && rp_room_wake_oldest(&queue->room);
            int64_t until = woke_writer ? rp_sys_now() + ROOM_RECHECK_NS : NEVER;
            rp_idle_sleep(&queue->readers, &slot->reading, &condition, MIN(until, deadline));
        }
        result = rp_cells_read(cells, item, position);
    }
    if (result == RP_ETIMEDOUT && room_has_waiters(&queue->room))
        rp_room_nudge(&queue->room);
    if (idle_state(&queue->readers) && read_would_not_block(cells)) /* This is the wake that it owes. */
        rp_idle_wake(&queue->readers, 1);
    return result;
}

int rp_queue_read(rp_queue *queue, void *item, rp_deadline deadline)
{
    int result = item ? check(queue) : RP_EINVAL;
    if (result != RP_OK)
        return result;
    struct queue_slot *slot = slots_enter(&queue->slots);
    uint64_t position;
    result = rp_cells_read(&queue->cells, item, &position);
    if (result == RP_ETIMEDOUT)
        result = await_and_read(queue, slot, item, time_of(deadline), &position);
    if (result == RP_OK) {
        room_note_freed(&queue->room, position % (UINT64_C(1) << POSITION_BITS));
        slot->reads++;
    } else {
        tsan_acquire(&queue->cells.tail);
    }
    /* A poller reads until it is refused. If it lowered the descriptor whenever it caught up, it and the
     * writers would make two system calls for nearly every item. */
    if (result != RP_OK || !is_no_wait(deadline.ns))
        rp_idle_refresh_fd(&queue->readers, read_would_not_block, &queue->cells);
    slot_leave(&slot->header);
    return result;
}

static bool wait_is_over(void *arg)
{
    const rp_queue *queue = arg;
    uint64_t tail = load_acquire(&queue->cells.tail); /* Handshake P, with end(); the next is with an ack. */
    return (tail & CELLS_CLOSED) || tail == (load_acquire(&queue->acknowledged) | CELLS_FINISHED);
}

void rp_queue_ack(rp_queue *queue)
{
    if (check(queue) != RP_OK)
        return;
    struct queue_slot *slot = slots_enter(&queue->slots);
    tsan_release(&queue->acknowledged);
    uint64_t count;
    do /* These pair with another ack and with a read's claim, so the head is no older than the count. */
        count = load_acquire(&queue->acknowledged);
    while (count < (load_acquire(&queue->cells.head) & CELLS_TICKET) &&
           !compare_swap(&queue->acknowledged, count, count + 1));
    if (eventcount_has_waiters(&queue->waiters) && wait_is_over(queue))
        rp_eventcount_notify(&queue->waiters);
    slot_leave(&slot->header);
}

int rp_queue_wait(rp_queue *queue, rp_deadline deadline)
{
    int result = check(queue);
    if (result != RP_OK)
        return result;
    struct queue_slot *slot = slots_enter(&queue->slots);
    result = RP_ETIMEDOUT;
    if (rp_eventcount_await(&queue->waiters, wait_is_over, queue, time_of(deadline))) {
        result =
            load_relaxed(&queue->cells.tail) & CELLS_CLOSED ? rp_cells_finish_closing(&queue->cells) : RP_OK;
        tsan_acquire(&queue->acknowledged);
        tsan_acquire(&queue->cells.tail);
    }
    slot_leave(&slot->header);
    return result;
}

static void end(rp_queue *queue, uint64_t how)
{
    if (check(queue) != RP_OK)
        return;
    struct queue_slot *slot = slots_enter(&queue->slots);
    tsan_release(&queue->cells.tail);
    /* The tail first: once the head says closed, no more items can arrive. */
    set_bits(&queue->cells.tail, how);
    if (how == CELLS_CLOSED)
        rp_cells_finish_closing(&queue->cells);
    rp_idle_wake_all(&queue->readers);
    rp_room_wake_all(&queue->room);
    rp_eventcount_notify(&queue->waiters);
    slot_leave(&slot->header);
}

void rp_queue_finish(rp_queue *queue)
{
    end(queue, CELLS_FINISHED);
}

void rp_queue_close(rp_queue *queue)
{
    end(queue, CELLS_CLOSED);
}

size_t rp_queue_clean(rp_queue *queue, void (*fn)(void *user, void *item), void *user)
{
    if (check(queue) != RP_OK || rp_queue_get_state(queue) != RP_QUEUE_CLOSED)
        return 0;
    struct queue_slot *slot = slots_enter(&queue->slots);
    size_t count = 0;
    while (rp_cells_clean_one(&queue->cells, fn, user))
        count++;
    slot_leave(&slot->header);
    return count;
}

rp_queue_state rp_queue_get_state(const rp_queue *queue)
{
    if (check(queue) != RP_OK)
        return RP_QUEUE_CLOSED;
    /* Both loads pair with end(). A close that is half done does not count yet. */
    uint64_t tail = load_acquire(&queue->cells.tail);
    bool closed = (tail & CELLS_CLOSED) && (load_acquire(&queue->cells.head) & CELLS_CLOSED);
    tsan_acquire(&queue->cells.tail);
    if (closed)
        return RP_QUEUE_CLOSED;
    return tail & CELLS_FINISHED ? RP_QUEUE_FINISHED : RP_QUEUE_OPEN;
}

size_t rp_queue_size(const rp_queue *queue)
{
    return check(queue) == RP_OK ? rp_cells_size(&queue->cells) : 0;
}

int rp_queue_fd(rp_queue *queue)
{
    int result = check(queue);
    return result == RP_OK ? rp_idle_fd(&queue->readers, read_would_not_block, &queue->cells) : result;
}

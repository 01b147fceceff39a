/* The value queue: its cells, plus the waiting that it shares with the pool. */
#include "core/guests.h"
#include "core/idle.h"
#include "core/room.h"
#include "queue/cells.h"
#include "sys/clock.h"
#include "sys/memory.h"

#include <ringpool/queue.h>
#include <ringpool/result.h>

#include <stdlib.h>

enum {
    DEFAULT_CAPACITY = 1024
};

struct rp_queue {
    struct cells cells;
    struct idlers readers;
    struct room room;
    alignas(CACHE_PAIR) word acknowledged;
    struct parking waiters;
    struct guests guests;
};

int rp_queue_create(rp_queue **queue, size_t item_size, size_t capacity)
{
    if (!queue)
        return RP_EINVAL;
    *queue = NULL;
    if (item_size < 1 || item_size > RP_MAX_ITEM_BYTES || capacity > RP_MAX_CAPACITY)
        return RP_EINVAL;
    rp_queue *made = rp_sys_alloc_aligned(sizeof *made);
    if (!made || rp_cells_init(&made->cells, item_size, capacity ? capacity : DEFAULT_CAPACITY) != RP_OK) {
        free(made);
        return RP_ENOMEM;
    }
    guests_init(&made->guests);
    *queue = made;
    return RP_OK;
}

void rp_queue_destroy(rp_queue *queue)
{
    if (!queue)
        return;
    rp_queue_close(queue);
    rp_guests_wait_gone(&queue->guests);
    rp_idlers_destroy(&queue->readers);
    rp_cells_destroy(&queue->cells);
    free(queue);
}

static struct room_view look_for_room(void *arg)
{
    const struct cells *cells = arg;
    uint64_t tail = load_acquire(&cells->tail);                /* P */
    uint64_t head = load_acquire(&cells->head) & CELLS_TICKET; /* P */
    uint64_t used = (tail & ~CELLS_TICKET) || head > tail ? 0 : tail - head;
    return (struct room_view){cells->capacity - used, cells->capacity, head};
}

int rp_queue_write(rp_queue *queue, const void *item, rp_deadline deadline)
{
    if (!queue || !item)
        return RP_EINVAL;
    struct guest *guest = guest_enter(&queue->guests);
    struct cells *cells = &queue->cells;
    int result;
    while ((result = rp_cells_write(cells, item)) == RP_EFULL && !has_passed(time_of(deadline))) {
        struct habit fresh = {0};
        rp_room_wait(&queue->room, cells->pace, guest->shared ? &fresh : &guest->room_habit, look_for_room,
                     cells, time_of(deadline));
    }
    if (result == RP_OK)
        idlers_notify(&queue->readers);
    else
        tsan_acquire(&cells->tail);
    guest_leave(guest);
    return result == RP_EFULL && !is_no_wait(deadline.ns) ? RP_ETIMEDOUT : result;
}

static bool read_would_not_block(void *arg)
{
    const struct cells *cells = arg;
    uint64_t head = load_acquire(&cells->head);
    uint64_t tail = load_acquire(&cells->tail); /* P */
    return (tail & ~CELLS_TICKET) || tail != head;
}

static bool glimpse(void *cells)
{
    return rp_cells_glimpse(cells);
}

static NEVER_INLINE int await_and_read(rp_queue *queue, struct guest *guest, void *item, int64_t deadline,
                                       uint64_t *position)
{
    struct cells *cells = &queue->cells;
    struct habit fresh = {0};
    struct habit *habit = guest->shared ? &fresh : &guest->idle_habit;
    struct errand errand = {glimpse, read_would_not_block, cells, cells->capacity,
                            guest->shared ? 0 : guest->reads};
    if (!guest->shared)
        guest->reads = 0;
    int result = RP_ETIMEDOUT;
    room_note_empty(&queue->room);
    for (; result == RP_ETIMEDOUT && !has_passed(deadline); errand.burst = 0) {
        if (!rp_idlers_search(&queue->readers, cells->pace, habit, &errand))
            idlers_sleep(&queue->readers, habit, &errand, deadline);
        result = rp_cells_read(cells, item, position);
    }
    if (parking_is_occupied(&queue->readers.parking) &&
        read_would_not_block(cells)) /* the wake that it owes */
        rp_idlers_wake(&queue->readers);
    return result;
}

int rp_queue_read(rp_queue *queue, void *item, rp_deadline deadline)
{
    if (!queue || !item)
        return RP_EINVAL;
    struct guest *guest = guest_enter(&queue->guests);
    uint64_t position;
    int result = rp_cells_read(&queue->cells, item, &position);
    if (result == RP_ETIMEDOUT)
        result = await_and_read(queue, guest, item, time_of(deadline), &position);
    if (result == RP_OK) {
        room_note_freed(&queue->room, position);
        if (!guest->shared)
            guest->reads++;
    } else {
        tsan_acquire(&queue->cells.tail);
    }
    rp_idlers_refresh_fd(&queue->readers, read_would_not_block, &queue->cells);
    guest_leave(guest);
    return result;
}

static bool wait_is_over(void *arg)
{
    const rp_queue *queue = arg;
    uint64_t tail = load_acquire(&queue->cells.tail); /* P, as is the next load */
    return (tail & CELLS_CLOSED) || tail == (load_acquire(&queue->acknowledged) | CELLS_FINISHED);
}

void rp_queue_ack(rp_queue *queue)
{
    if (!queue)
        return;
    struct guest *guest = guest_enter(&queue->guests);
    tsan_release(&queue->acknowledged);
    uint64_t count;
    do
        count = load_acquire(&queue->acknowledged);
    while (count < (load_acquire(&queue->cells.head) & CELLS_TICKET) &&
           !compare_swap(&queue->acknowledged, count, count + 1)); /* P */
    if (parking_is_occupied(&queue->waiters) && wait_is_over(queue))
        rp_wake_all(&queue->waiters);
    guest_leave(guest);
}

int rp_queue_wait(rp_queue *queue, rp_deadline deadline)
{
    if (!queue)
        return RP_EINVAL;
    struct guest *guest = guest_enter(&queue->guests);
    int result = RP_ETIMEDOUT;
    if (rp_park_until(&queue->waiters, wait_is_over, queue, time_of(deadline))) {
        result =
            load_relaxed(&queue->cells.tail) & CELLS_CLOSED ? rp_cells_finish_closing(&queue->cells) : RP_OK;
        tsan_acquire(&queue->acknowledged);
        tsan_acquire(&queue->cells.tail);
    }
    guest_leave(guest);
    return result;
}

static void end(rp_queue *queue, uint64_t how)
{
    if (!queue)
        return;
    struct guest *guest = guest_enter(&queue->guests);
    tsan_release(&queue->cells.tail);
    /* The tail first: once the head says closed, no more items can arrive. */
    set_bits(&queue->cells.tail, how); /* P */
    if (how == CELLS_CLOSED)
        rp_cells_finish_closing(&queue->cells);
    rp_idlers_wake_all(&queue->readers);
    room_wake_all(&queue->room);
    rp_wake_all(&queue->waiters);
    guest_leave(guest);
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
    if (rp_queue_get_state(queue) != RP_QUEUE_CLOSED || !queue)
        return 0;
    struct guest *guest = guest_enter(&queue->guests);
    size_t count = 0;
    while (rp_cells_clean_one(&queue->cells, fn, user))
        count++;
    guest_leave(guest);
    return count;
}

rp_queue_state rp_queue_get_state(const rp_queue *queue)
{
    if (!queue)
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
    return queue ? rp_cells_size(&queue->cells) : 0;
}

int rp_queue_fd(rp_queue *queue)
{
    return queue ? rp_idlers_fd(&queue->readers, read_would_not_block, &queue->cells) : RP_EINVAL;
}

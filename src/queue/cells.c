#include "queue/cells.h"

#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/thread.h"
#include "sys/tsan.h"

#include <ringpool/result.h>

#include <string.h>

enum {
    COPY_SPIN_NS = 4000, /* a running thread copies the largest item in about this time */
    COPY_YIELDS = 4,     /* after that it was probably preempted */
    COPY_NAP_NS = 50000, /* and after that it is not coming back soon */
    PREFETCH_CELLS = 8
};

int rp_cells_init(struct cells *cells, size_t item_size, size_t capacity)
{
    size_t align = alignof(struct cell);
    cells->item_size = item_size;
    cells->cell_size = sizeof(struct cell) + (item_size + align - 1) / align * align;
    cells->capacity = capacity;
    while ((size_t)1 << cells->shift < capacity)
        cells->shift++;
    cells->spin_rate = rp_spin_rate_measure(rp_sys_cpus_allowed());
    cells->memory = rp_sys_map(cells->cell_size << cells->shift);
    return cells->memory ? RP_OK : RP_ENOMEM;
}

void rp_cells_destroy(struct cells *cells)
{
    rp_sys_unmap(cells->memory, cells->cell_size << cells->shift);
}

static struct cell *cell_of(const struct cells *cells, uint64_t ticket)
{
    return (void *)(cells->memory + (ticket & ((UINT64_C(1) << cells->shift) - 1)) * cells->cell_size);
}

static uint64_t writers_turn(const struct cells *cells, uint64_t ticket)
{
    return (ticket >> cells->shift) * 2;
}

static bool has_turn(const struct cell *cell, uint64_t turn)
{
    return load_acquire(&cell->turn) == turn; /* pairs with pass_turn(): the last copy is complete */
}

static NEVER_INLINE void await_turn(const struct cells *cells, const struct cell *cell, uint64_t turn)
{
    for (unsigned spent = 0;
         spinning_helps(cells->spin_rate) && spent < COPY_SPIN_NS && !has_turn(cell, turn);)
        spent += rp_spin_for(cells->spin_rate, 0);
    for (int i = 0; i < COPY_YIELDS && !has_turn(cell, turn); i++)
        rp_sys_yield();
    while (!has_turn(cell, turn))
        rp_sys_nap(COPY_NAP_NS);
}

static struct cell *take_turn(const struct cells *cells, uint64_t ticket, uint64_t turn)
{
    struct cell *cell = cell_of(cells, ticket);
    if (unlikely(!has_turn(cell, turn)))
        await_turn(cells, cell, turn);
    tsan_acquire(cell);
    return cell;
}

static void pass_turn(struct cell *cell, uint64_t turn)
{
    tsan_release(cell);
    store_release(&cell->turn, turn + 1);
}

int rp_cells_finish_closing(struct cells *cells)
{
    set_bits(&cells->head, CELLS_CLOSED);
    return RP_ECLOSED;
}

/* `head_seen` orders nothing, as the turns do that, and any older value is safe. */
static bool is_full(struct cells *cells, uint64_t tail, unsigned kept)
{
    uint64_t capacity = cells->capacity - kept;
    if (tail < load_relaxed(&cells->head_seen) + capacity)
        return false;
    uint64_t head = load_acquire(&cells->head) & CELLS_TICKET; /* Pairs with a reader's claim. */
    store_relaxed(&cells->head_seen, head);
    return tail >= head + capacity;
}

int rp_cells_write(struct cells *cells, const void *item, unsigned kept)
{
    for (unsigned losses = 0;; losses++) {
        uint64_t tail = load_acquire(&cells->tail); /* Pairs with a claim, and with the queue's end. */
        if (unlikely(tail & ~CELLS_TICKET))
            return tail & CELLS_CLOSED ? rp_cells_finish_closing(cells) : RP_EFINISHED;
        if (is_full(cells, tail, kept))
            return RP_EFULL;
        if (compare_swap(&cells->tail, tail, tail + 1)) { /* Handshake P, with idle readers. */
            prefetch_for_write((uintptr_t)cell_of(cells, tail + PREFETCH_CELLS));
            uint64_t turn = writers_turn(cells, tail);
            struct cell *cell = take_turn(cells, tail, turn);
            memcpy(cell->item, item, cells->item_size);
            pass_turn(cell, turn);
            return RP_OK;
        }
        rp_spin_after_loss(cells->spin_rate, losses);
    }
}

int rp_cells_read(struct cells *cells, void *item, uint64_t *position)
{
    for (unsigned losses = 0;; losses++) {
        uint64_t head = load_acquire(&cells->head); /* Pairs with a reader's claim, and with the close. */
        if (unlikely(head & CELLS_CLOSED))
            return RP_ECLOSED;
        uint64_t turn = writers_turn(cells, head) + 1;
        if (!has_turn(cell_of(cells, head), turn)) {
            uint64_t tail = load_acquire(&cells->tail); /* Pairs with the queue's end. */
            if ((tail & CELLS_TICKET) == head && (tail & CELLS_CLOSED))
                return rp_cells_finish_closing(cells);
            if ((tail & CELLS_TICKET) == head)
                return tail & CELLS_FINISHED ? RP_EFINISHED : RP_ETIMEDOUT;
        }
        if (compare_swap(&cells->head, head, head + 1)) { /* Handshake P, with blocked writers. */
            struct cell *cell = take_turn(cells, head, turn);
            memcpy(item, cell->item, cells->item_size);
            pass_turn(cell, turn);
            *position = head + 1;
            return RP_OK;
        }
        rp_spin_after_loss(cells->spin_rate, losses);
    }
}

bool rp_cells_clean_one(struct cells *cells, void (*fn)(void *user, void *item), void *user)
{
    uint64_t head;
    do {
        /* Neither need acquire. The caller has seen the close, after which the tail's ticket never moves. The
         * swap checks the head, and the turn orders the item. */
        head = load_relaxed(&cells->head);
        if ((head & CELLS_TICKET) == (load_relaxed(&cells->tail) & CELLS_TICKET))
            return false;
    } while (!compare_swap(&cells->head, head, head + 1));
    head &= CELLS_TICKET;
    uint64_t turn = writers_turn(cells, head) + 1;
    struct cell *cell = take_turn(cells, head, turn);
    if (fn)
        fn(user, cell->item);
    pass_turn(cell, turn);
    return true;
}

bool rp_cells_peek(const struct cells *cells)
{
    uint64_t head = load_acquire(&cells->head) & CELLS_TICKET; /* Pairs with a reader's claim. */
    return load_relaxed(&cell_of(cells, head)->turn) > writers_turn(cells, head);
}

uint64_t rp_cells_size(const struct cells *cells)
{
    /* Each pairs with a claim, so the head is no newer than the tail. */
    uint64_t head = load_acquire(&cells->head) & CELLS_TICKET;
    uint64_t tail = load_acquire(&cells->tail) & CELLS_TICKET;
    return MIN(tail - head, cells->capacity);
}

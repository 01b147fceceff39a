/*
 * The ring under a value queue. Items can be large, so both sides claim a ticket, copy, and then pass the
 * cell on: the turn-taking of Vyukov's bounded queue. Whoever has claimed a ticket waits for a copy that is
 * still in progress in its cell, which keeps "full" and "empty" true answers.
 */
#ifndef RP_QUEUE_CELLS_H
#define RP_QUEUE_CELLS_H

#include "sync/backoff.h"

/* Above the ticket in both the head and the tail, so that a claim is atomic with closing. */
#define CELLS_CLOSED (UINT64_C(1) << 63)
/* Only in the tail. */
#define CELLS_FINISHED (UINT64_C(1) << 62)
#define CELLS_TICKET (CELLS_FINISHED - 1)

struct cell {
    word turn; /* twice the lap while it waits for a writer, and one more while it waits for a reader */
    alignas(max_align_t) char item[];
};

struct cells {
    char *memory;
    size_t item_size, cell_size;
    uint64_t capacity;
    unsigned shift; /* there are 2^shift cells */
    struct spin_rate spin_rate;

    alignas(CACHE_PAIR) word tail;
    word head_seen; /* an earlier head's ticket */

    alignas(CACHE_PAIR) word head;
};

/* RP_OK or RP_ENOMEM. The struct must be zeroed. */
int rp_cells_init(struct cells *cells, size_t item_size, size_t capacity);
void rp_cells_destroy(struct cells *cells);

/* Closing marks the tail and then the head, and counts once it has marked both. So whoever finds the tail
 * closed calls this before saying so, or a later read could still succeed. Returns RP_ECLOSED. */
int rp_cells_finish_closing(struct cells *cells);

/* Leaves `kept` cells free. RP_OK, RP_EFULL, RP_EFINISHED or RP_ECLOSED. */
int rp_cells_write(struct cells *cells, const void *item, unsigned kept);

/* RP_OK with the head's new ticket in `position`; RP_ETIMEDOUT if empty; RP_EFINISHED or RP_ECLOSED. */
int rp_cells_read(struct cells *cells, void *item, uint64_t *position);

/* Removes the oldest item of closed cells, showing it to `fn`. Returns false if there is none. */
bool rp_cells_clean_one(struct cells *cells, void (*fn)(void *user, void *item), void *user);

/* Whether the oldest item has been copied in. Does not read the tail. */
bool rp_cells_peek(const struct cells *cells);

/* Unread items, erring towards full. */
uint64_t rp_cells_size(const struct cells *cells);

#endif

/* textbook cas|add PAIRS: million items a second through a textbook ring, to hold against published figures.
 */
#include "harness.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CELLS = 131072, /* as in the published benchmark */
    CELLS_PER_LINE = 4,
    WARM_NS = 200000,
    MEASURE_NS = 2000000,
};

enum side {
    WRITERS,
    READERS
};

static struct cell {
    atomic_ulong turn; /* twice the lap, and one more while it is full */
    long value;
} cells[CELLS];

static struct {
    alignas(2 * CACHE_PAIR) atomic_ulong next;
} cursors[2];

static void use_cell(struct cell *cell, unsigned long turn)
{
    cell->value++;
    /* Pairs with the other side's load of the turn: the value is visible once the turn is. */
    atomic_store_explicit(&cell->turn, turn + 1, memory_order_release);
}

static void *claim_by_swapping(void *side)
{
    for (atomic_ulong *cursor = &cursors[(uintptr_t)side].next;;) {
        unsigned long at = *cursor, turn = at / CELLS * 2 + (uintptr_t)side;
        struct cell *cell = &cells[at % CELLS];
        if (cell->turn == turn && atomic_compare_exchange_strong(cursor, &at, at + 1))
            use_cell(cell, turn);
    }
    return NULL;
}

static void *claim_by_adding(void *side)
{
    for (atomic_ulong *cursor = &cursors[(uintptr_t)side].next;;) {
        unsigned long at = atomic_fetch_add(cursor, 1), turn = at / CELLS * 2 + (uintptr_t)side;
        /* Neighbouring tickets get different lines, as in the published ring. */
        struct cell *cell =
            &cells[at % CELLS_PER_LINE * (CELLS / CELLS_PER_LINE) + at % CELLS / CELLS_PER_LINE];
        while (cell->turn != turn) /* the end of the run bounds this */
            __builtin_ia32_pause();
        use_cell(cell, turn);
    }
    return NULL;
}

int main(int count, char **words)
{
    char *end = "";
    long pairs = count == 3 ? strtol(words[2], &end, 10) : 0;
    if (pairs < 1 || *end || (strcmp(words[1], "cas") != 0 && strcmp(words[1], "add") != 0))
        bench_fail("Usage: textbook cas|add PAIRS");
    void *(*claim)(void *) = strcmp(words[1], "cas") == 0 ? claim_by_swapping : claim_by_adding;
    for (long i = 0; i < pairs; i++) {
        start_thread(claim, (void *)WRITERS);
        start_thread(claim, (void *)READERS);
    }
    sleep_until(now_ns() + WARM_NS);
    int64_t begin = now_ns();
    unsigned long before = cursors[READERS].next;
    sleep_until(begin + MEASURE_NS);
    unsigned long items = cursors[READERS].next - before;
    printf("%.1f M items/s, simulated\n", (double)items * 1e3 / (double)(now_ns() - begin));
    _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE); /* the other threads are still at work */
}

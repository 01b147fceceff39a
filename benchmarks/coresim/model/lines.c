/* Cache coherence: lines move between cores, one transaction at a time, and accesses wait for them. */
#include "model.h"

enum {
    TABLE_BITS = 22, /* a table that is kept half empty tracks 128 MiB of the program's memory */
    TABLE_SLOTS = 1 << TABLE_BITS,
    PAGE_LINES = 4096 / LINE_BYTES, /* the hardware prefetcher stops at the end of a page */
    MOST_TRANSFER_NS = 100000,      /* a limit for the settings, far beyond any real machine */
};

typedef unsigned __int128 core_set;

/* One core's copy of a line: when it arrives, and when another core's request takes it away. */
struct copy {
    int64_t ready, readable_until, writable_until;
};

struct line {
    uintptr_t number;
    int64_t free_at; /* the end of the last transaction that excludes others */
    int owner;       /* the last core to get it */
    core_set holders;
    struct copy *copies; /* one for each core; NULL in an unused slot */
};

/* What a core has in flight. */
static struct cache {
    int64_t drained_at; /* when its stores will all have their lines */
    int64_t fills[FILL_BUFFERS];
    uintptr_t streams[STREAMS];
    unsigned next_fill, next_stream;
} caches[MOST_CORES];

static struct line *table;
static struct copy *all_copies;
static size_t line_count;
static int cluster;
static int64_t near, far;

__attribute__((constructor)) static void configure(void)
{
    int near_ns = setting("SIM_NEAR_NS", MOST_TRANSFER_NS, DEFAULT_NEAR_NS);
    near = near_ns * NS;
    far = setting("SIM_FAR_NS", MOST_TRANSFER_NS, near_ns) * NS;
    if (far < near)
        die("SIM_FAR_NS is less than SIM_NEAR_NS");
    cluster = setting("SIM_CLUSTER", MOST_CORES, DEFAULT_CLUSTER);
    table = reserve(TABLE_SLOTS * sizeof *table);
    all_copies = reserve(sizeof *all_copies * MOST_CORES * (TABLE_SLOTS / 2));
}

static uintptr_t number_of(const void *address)
{
    return (uintptr_t)address / LINE_BYTES;
}

static struct line *find_line(uintptr_t number)
{
    size_t i = number * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TABLE_BITS); /* Fibonacci hashing */
    while (table[i].copies && table[i].number != number)
        i = (i + 1) % TABLE_SLOTS;
    struct line *line = &table[i];
    if (line->copies)
        return line;

    /* Main memory is not modelled, so the first core to touch a line has it for nothing. */
    if (line_count == TABLE_SLOTS / 2)
        die("the run touches too much memory");
    line->number = number;
    line->copies = &all_copies[line_count++ * MOST_CORES];
    line->owner = own_index();
    line->holders = (core_set)1 << line->owner;
    line->copies[line->owner] = (struct copy){0, NEVER, NEVER};
    return line;
}

static int first_of(core_set set)
{
    return (uint64_t)set ? __builtin_ctzll((uint64_t)set) : 64 + __builtin_ctzll((uint64_t)(set >> 64));
}

/* Returns when this core will have the line. A holder keeps its copy until the request has travelled to it. A
 * read is served by the nearest holder, and a write waits for the farthest. */
static int64_t request(uintptr_t number, bool to_write)
{
    struct line *line = find_line(number);
    int me = own_index();
    struct copy *mine = &line->copies[me];
    if (self->now <= (to_write ? mine->writable_until : mine->readable_until) && self->now > 0)
        return MAX(mine->ready, self->now);

    int64_t begin = MAX(self->now, line->free_at), latency = to_write ? near : far;
    bool was_exclusive = line->copies[line->owner].writable_until == NEVER;
    for (core_set rest = line->holders & ~((core_set)1 << me); rest; rest &= rest - 1) {
        int other = first_of(rest);
        struct copy *theirs = &line->copies[other];
        int64_t away = me / cluster == other / cluster ? near : far;
        int64_t reached = MAX(begin + away / 2, theirs->ready);
        latency = to_write ? MAX(latency, away) : MIN(latency, away);
        theirs->writable_until = MIN(theirs->writable_until, reached);
        if (to_write)
            theirs->readable_until = MIN(theirs->readable_until, reached);
    }
    *mine = (struct copy){begin + latency, NEVER, to_write ? NEVER : 0};
    line->holders = (to_write ? 0 : line->holders) | (core_set)1 << me;
    line->owner = me;
    if (to_write || was_exclusive)
        line->free_at = mine->ready;
    note_transfer(mine->ready - self->now);
    return mine->ready;
}

/* A request that does not stall the core, unless too many are in flight. */
static int64_t request_ahead(const void *address, bool to_write)
{
    spend(0);
    uint64_t before = counts.transfers;
    int64_t ready = request(number_of(address), to_write);
    if (counts.transfers != before) {
        struct cache *cache = &caches[own_index()];
        int64_t *fill = &cache->fills[cache->next_fill++ % FILL_BUFFERS];
        self->now = MAX(self->now, *fill);
        *fill = ready;
    }
    return ready;
}

/* The hardware prefetcher: reading a run of adjacent lines that had to come from elsewhere pulls in the next.
 */
static void follow_stream(uintptr_t number, bool missed)
{
    struct cache *cache = &caches[own_index()];
    for (int i = 0; i < STREAMS; i++) {
        if (cache->streams[i] == number)
            return;
        if (cache->streams[i] + 1 == number) {
            cache->streams[i] = number;
            for (uintptr_t next = number + 1; next <= number + STREAM_AHEAD && next % PAGE_LINES != 0; next++)
                request(next, false);
            return;
        }
    }
    if (missed)
        cache->streams[cache->next_stream++ % STREAMS] = number;
}

void sim_load(const void *address)
{
    spend(0);
    uint64_t before = counts.transfers;
    int64_t ready = request(number_of(address), false);
    follow_stream(number_of(address), counts.transfers != before);
    spend(ready - self->now);
}

void sim_store(const void *address)
{
    int64_t ready = request_ahead(address, true);
    struct cache *cache = &caches[own_index()];
    cache->drained_at = MAX(cache->drained_at, ready);
}

void sim_fence(void)
{
    spend(0);
    spend(MAX(caches[own_index()].drained_at - self->now, 0) + LOCKED);
}

void sim_locked(const void *address)
{
    sim_fence();
    spend(request(number_of(address), true) - self->now);
}

void sim_prefetch(const void *address)
{
    request_ahead(address, false);
}

void sim_prefetch_write(const void *address)
{
    request_ahead(address, true);
}

void sim_pause(void)
{
    spend(PAUSE);
}

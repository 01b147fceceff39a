#include "lane/timers.h"

#include "sys/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    RUN_SLOTS = 128, /* more would shrink the tree, but slow removing, and adding out of order */
    RUN_BITS = 19,   /* runs are over half full when another is made, so this allows twice RP_MAX_CAPACITY */
    SPARSE = 16,     /* using less than this part of their memory, timers are worth moving */
    MOST_SLACK_NS = 1000000, /* promised by <ringpool/submit.h> */
    SLACK_BITS = 6,
    SLACK_UNIT_NS = 1 << 14, /* so that the most fits in those bits; the kernel's own slack is larger */
    MOST_SHARING = 4096, /* timers; more than this in a millisecond keep a thread busy, and need no wake */
    ROOT = 1,
    FINALISTS = 8 * TIMERS_PER_POP /* the nodes of one level, whose timers are a few pops from the root */
};

struct timer_rank {
    uint64_t due;
    uint64_t tie; /* the order of adding, which wraps after 2^45 timers, above the run's number */
};

/* Later than NEVER, which a timer may be due at. */
static const struct timer_rank NO_TIMER = {UINT64_MAX, 0};

struct timer {
    struct timer_rank rank;
    uint64_t tagged; /* its owner, above its slack */
};

/* Its timers are in the slots from `first` to before `end`. It is open while `end` is below RUN_SLOTS. */
struct timer_run {
    uint16_t first, end;
    uint32_t next_open;
};

static uint32_t run_of(struct timer_rank rank)
{
    return rank.tie % (1U << RUN_BITS);
}

static struct timer *slot_at(const struct timers *timers, uint32_t run, size_t index)
{
    return &timers->slots[(size_t)run * RUN_SLOTS + index];
}

static struct timer *first_of(const struct timers *timers, uint32_t run)
{
    return slot_at(timers, run, timers->runs[run].first);
}

/* As one wide number, which compiles to no branch. A branch would be mispredicted half the time. */
static struct timer_rank earlier(struct timer_rank a, struct timer_rank b)
{
    __uint128_t x = (__uint128_t)a.due << 64 | a.tie, y = (__uint128_t)b.due << 64 | b.tie;
    x = MIN(x, y);
    return (struct timer_rank){(uint64_t)(x >> 64), (uint64_t)x};
}

/* Tells the tree that a run has another first timer, or none. */
static void replay(struct timers *timers, uint32_t run)
{
    struct timer_rank *tree = timers->tree;
    bool is_empty = timers->runs[run].first == timers->runs[run].end;
    struct timer_rank winner = is_empty ? NO_TIMER : first_of(timers, run)->rank;
    for (uint32_t node = timers->room + run; node > ROOT; node /= 2) {
        tree[node] = winner;
        winner = earlier(winner, tree[node ^ 1]);
    }
    tree[ROOT] = winner;
}

static bool double_room(struct timers *timers)
{
    size_t room = MAX(timers->room * 2, 1);
    if (room > 1U << RUN_BITS)
        return false;
    struct timer *slots = realloc(timers->slots, room * RUN_SLOTS * sizeof *slots);
    if (slots)
        timers->slots = slots;
    struct timer_run *runs = realloc(timers->runs, room * sizeof *runs);
    if (runs)
        timers->runs = runs;
    struct timer_rank *tree = slots && runs ? malloc(2 * room * sizeof *tree) : NULL;
    if (!tree)
        return false;
    for (size_t run = 0; run < room; run++)
        tree[room + run] = run < timers->room ? timers->tree[timers->room + run] : NO_TIMER;
    for (size_t node = room - 1; node >= ROOT; node--)
        tree[node] = earlier(tree[2 * node], tree[2 * node + 1]);
    free(timers->tree);
    timers->tree = tree;
    timers->room = (uint32_t)room;
    return true;
}

static void open_run(struct timers *timers, uint32_t run, uint16_t count)
{
    timers->runs[run] = (struct timer_run){.end = count, .next_open = timers->open};
    timers->open = run + 1;
}

/* Waiting until half is free makes the move cheap for each timer. */
static void reopen_if_sparse(struct timers *timers, uint32_t run)
{
    uint16_t count = (uint16_t)(timers->runs[run].end - timers->runs[run].first);
    if (timers->runs[run].end < RUN_SLOTS || count > RUN_SLOTS / 2)
        return;
    memmove(slot_at(timers, run, 0), first_of(timers, run), count * sizeof(struct timer));
    open_run(timers, run, count);
}

bool rp_timers_reserve(struct timers *timers)
{
    if (timers_have_room(timers))
        return true;
    if (timers->run_count == timers->room && !double_room(timers))
        return false;
    open_run(timers, timers->run_count++, 0);
    return true;
}

static uintptr_t owner_of(const struct timer *timer)
{
    return timer->tagged >> SLACK_BITS;
}

static int64_t slack_of(const struct timer *timer)
{
    return (int64_t)(timer->tagged % (1U << SLACK_BITS)) * SLACK_UNIT_NS;
}

static int64_t latest_of(const struct timer *timer)
{
    return time_after((int64_t)timer->rank.due, slack_of(timer));
}

uint32_t rp_timers_add(struct timers *timers, uintptr_t owner, int64_t due, int64_t slack_ns)
{
    uint32_t run = timers->open - 1;
    const struct timer *first = first_of(timers, run);
    struct timer *slot = slot_at(timers, run, timers->runs[run].end++);
    for (; slot > first && slot[-1].rank.due > (uint64_t)due; slot--)
        slot[0] = slot[-1];
    uint64_t slack = (uint64_t)MIN(slack_ns, MOST_SLACK_NS) / SLACK_UNIT_NS;
    *slot = (struct timer){{(uint64_t)due, timers->added++ << RUN_BITS | run},
                           (uint64_t)owner << SLACK_BITS | slack};
    if (latest_of(slot) < timers->wake_at)
        timers->wake_at = due;
    if (slot == first)
        replay(timers, run);
    if (timers->runs[run].end == RUN_SLOTS) {
        timers->open = timers->runs[run].next_open;
        reopen_if_sparse(timers, run);
    }
    return run;
}

static void drop_first(struct timers *timers, uint32_t run)
{
    timers->runs[run].first++;
    reopen_if_sparse(timers, run);
}

bool rp_timers_remove(struct timers *timers, uint32_t run, uintptr_t owner)
{
    struct timer *first = first_of(timers, run);
    size_t index = 0, count = (size_t)(timers->runs[run].end - timers->runs[run].first);
    while (index < count && owner_of(&first[index]) != owner)
        index++;
    if (index == count)
        return false;
    memmove(first + 1, first, index * sizeof *first);
    drop_first(timers, run);
    if (index == 0)
        replay(timers, run);
    return true;
}

/* Asks for what popping a run's first timer reads: its owner, and the rank after it. */
static void prefetch_first(const struct timers *timers, uint32_t run)
{
    uintptr_t owner = (uintptr_t)&first_of(timers, run)->tagged;
    __builtin_prefetch((const void *)owner);
    __builtin_prefetch((const void *)(owner + sizeof(struct timer) - 1));
}

size_t rp_timers_pop(struct timers *timers, int64_t now, uintptr_t *owners, size_t max)
{
    uint32_t runs[TIMERS_PER_POP];
    size_t count = 0;
    for (; count < max && timers->room && timers->tree[ROOT].due <= (uint64_t)now; count++) {
        uint32_t run = runs[count] = run_of(timers->tree[ROOT]);
        owners[count] = owner_of(first_of(timers, run));
        drop_first(timers, run);
        replay(timers, run);
    }
    /* Each pop has made a new finalist. Asking for them together overlaps their cache and TLB misses. */
    for (size_t i = 0; timers->room > FINALISTS && i < count; i++)
        prefetch_first(timers, run_of(timers->tree[FINALISTS + runs[i] / (timers->room / FINALISTS)]));
    return count;
}

int64_t rp_timers_next_due(const struct timers *timers)
{
    return timers->room ? (int64_t)MIN(timers->tree[ROOT].due, NEVER) : NEVER;
}

/* The timers that could share the next wake. */
struct sharing {
    int64_t limit; /* the end of the first of their slacks */
    int64_t last;  /* when the last of them is due */
    unsigned count;
};

static void share_wake(const struct timers *timers, uint32_t node, struct sharing *sharing)
{
    if (timers->tree[node].due > (uint64_t)sharing->limit || sharing->count > MOST_SHARING)
        return;
    if (node < timers->room) {
        share_wake(timers, 2 * node, sharing);
        share_wake(timers, 2 * node + 1, sharing);
        return;
    }
    uint32_t run = node - timers->room;
    const struct timer *timer = first_of(timers, run), *end = slot_at(timers, run, timers->runs[run].end);
    for (; timer < end && timer->rank.due <= (uint64_t)sharing->limit; timer++, sharing->count++) {
        sharing->limit = MIN(sharing->limit, latest_of(timer));
        sharing->last = MAX(sharing->last, (int64_t)timer->rank.due);
    }
}

int64_t rp_timers_next_wake(struct timers *timers)
{
    int64_t due = rp_timers_next_due(timers);
    if (due <= timers->wake_at)
        return timers->wake_at;
    if (due == NEVER)
        return timers->wake_at = NEVER;
    struct sharing sharing = {latest_of(first_of(timers, run_of(timers->tree[ROOT]))), due, 0};
    share_wake(timers, ROOT, &sharing);
    return timers->wake_at = sharing.count > MOST_SHARING ? due : MIN(sharing.last, sharing.limit);
}

void rp_timers_shrink(struct timers *timers, void (*moved)(uintptr_t owner, uint32_t run))
{
    size_t count = 0;
    for (uint32_t run = 0; run < timers->run_count; run++)
        count += (size_t)(timers->runs[run].end - timers->runs[run].first);
    size_t runs = count / RUN_SLOTS + 1;
    if (runs >= timers->room || (count > 0 && runs * SPARSE > timers->room))
        return;
    struct timers small = {0};
    while (small.room < runs)
        if (!double_room(&small)) {
            rp_timers_destroy(&small);
            return;
        }
    for (uintptr_t owner; count-- > 0 && rp_timers_reserve(&small);) { /* With that room, it cannot fail. */
        struct timer first = *first_of(timers, run_of(timers->tree[ROOT]));
        if (rp_timers_pop(timers, NEVER, &owner, 1))
            moved(owner, rp_timers_add(&small, owner, (int64_t)first.rank.due, slack_of(&first)));
    }
    rp_timers_destroy(timers);
    *timers = small;
}

void rp_timers_destroy(struct timers *timers)
{
    /* malloc would keep the pages if anything of the program's lay above them. */
    rp_sys_purge(timers->slots, (size_t)timers->room * RUN_SLOTS * sizeof *timers->slots);
    free(timers->slots);
    free(timers->runs);
    free(timers->tree);
}

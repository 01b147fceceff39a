#include "splits.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

enum {
    DEEPEST = 4,
    MOST_INDEXES = 200,
    MOST_GRAIN = 20,
    SLOW_ODDS = 64, /* among loops; such a one outlasts its forecast, and its neighbours are stolen */
    SLOW_NS = 60000,
    YIELD_ODDS = 32 /* among leaves; it lets a thief in when threads outnumber processors */
};

/* What every part of one tree shares. The first fields are the job's, as its own context gave them. */
struct tree {
    rp_pool *pool;
    rp_group *group;
    rp_token *token;
    void *data;
    unsigned attempt;
    enum split_end end;
    pthread_t thread;
    atomic_uint stolen;
};

/* Its plain fields pass between threads with no ordering but the library's. */
struct part {
    struct tree *tree;
    const struct part *parent;
    uint64_t seed;
    unsigned depth, runs;
    bool will_panic; /* a leaf below it panics */
    int result;
};

struct loop {
    const struct part *part; /* NULL outside a job */
    size_t count, grain;
    size_t failing; /* the index at which a range fails, or `count` */
    size_t slow;    /* the index at which a range naps, or `count` */
    unsigned char visits[MOST_INDEXES];
};

/* The innermost part on this thread's stack. A panic would leave it dangling, so such trees do not set it. */
static _Thread_local const struct part *innermost;

void require_no_split_below(void)
{
    REQUIRE(!innermost);
}

static unsigned draw(uint64_t *seed, unsigned limit)
{
    *seed = scramble(*seed + 1);
    return *seed % limit;
}

/* Checks a part or range that begins below `parent`. */
static void check_start(rp_ctx *ctx, const struct part *parent)
{
    struct tree *tree = parent->tree;
    REQUIRE(rp_ctx_pool(ctx) == tree->pool && rp_ctx_data(ctx) == tree->data);
    REQUIRE(rp_ctx_group(ctx) == tree->group && rp_ctx_token(ctx) == tree->token);
    EXPECT(rp_ctx_attempt(ctx), tree->attempt);
    if (!pthread_equal(pthread_self(), tree->thread))
        ADD(tree->stolen, 1);
    while (parent && parent != innermost)
        parent = parent->parent;
    REQUIRE(parent == innermost);
}

static int run_range(rp_ctx *ctx, void *arg, size_t begin, size_t end)
{
    struct loop *loop = arg;
    if (loop->part)
        check_start(ctx, loop->part);
    REQUIRE(begin < end && end <= loop->count);
    if (loop->grain) {
        EXPECT(begin % loop->grain, 0);
        EXPECT(end, begin + loop->grain < loop->count ? begin + loop->grain : loop->count);
    }
    for (size_t i = begin; i < end; i++)
        EXPECT(loop->visits[i]++, 0);
    if (begin <= loop->slow && loop->slow < end)
        nanosleep(&(struct timespec){.tv_nsec = SLOW_NS}, NULL);
    if (scramble(begin + loop->count) % YIELD_ODDS == 0)
        sched_yield();
    return begin <= loop->failing && loop->failing < end ? JOB_ERROR : 0;
}

static int run_loop(rp_pool *pool, const struct part *part, uint64_t seed, bool fails)
{
    struct loop loop = {.part = part, .count = draw(&seed, MOST_INDEXES + 1)};
    loop.grain = draw(&seed, 2) ? draw(&seed, MOST_GRAIN) : draw(&seed, 2);
    loop.slow = loop.count && draw(&seed, SLOW_ODDS) == 0 ? draw(&seed, loop.count) : loop.count;
    loop.failing = fails && loop.count ? draw(&seed, loop.count) : loop.count;
    int result = rp_parallel_for(pool, loop.count, loop.grain, run_range, &loop);
    REQUIRE(result != JOB_ERROR || loop.failing < loop.count);
    REQUIRE(result != RP_OK || loop.failing == loop.count);
    for (size_t i = 0; i < loop.count && result == RP_OK; i++)
        EXPECT(loop.visits[i], 1);
    return result;
}

int check_loop(rp_pool *pool, uint64_t seed)
{
    return run_loop(pool, NULL, seed, false);
}

static int run_leaf(rp_ctx *ctx, struct part *part)
{
    if (draw(&part->seed, YIELD_ODDS) == 0)
        sched_yield();
    if (part->will_panic)
        rp_ctx_panic(ctx, PART_TEXT);
    bool fails = part->tree->end == SPLIT_MAY_FAIL && draw(&part->seed, 4) == 0;
    if (draw(&part->seed, 4))
        return fails ? 1 + (int)draw(&part->seed, 1000) : 0;
    rp_ctx_note(ctx, PART_TEXT);
    int result = run_loop(part->tree->pool, part, part->seed, fails);
    REQUIRE(result == RP_OK || result == JOB_ERROR || rp_ctx_status(ctx) != RP_OK);
    return result;
}

static int run_part(rp_ctx *ctx, void *arg);

static int run_halves(rp_ctx *ctx, struct part *part)
{
    struct part halves[2];
    for (unsigned i = 0; i < 2; i++)
        halves[i] = (struct part){part->tree, part, scramble(part->seed + i), .depth = part->depth + 1};
    halves[draw(&part->seed, 2)].will_panic = part->will_panic;
    int result = rp_join(ctx, run_part, &halves[0], run_part, &halves[1]);
    REQUIRE(!part->will_panic);
    EXPECT(halves[0].runs, 1);
    EXPECT(halves[1].runs, 1);
    EXPECT(result, halves[0].result ? halves[0].result : halves[1].result);
    return result;
}

static int run_part(rp_ctx *ctx, void *arg)
{
    struct part *part = arg;
    const struct part *outer = innermost;
    check_start(ctx, part);
    if (part->tree->end != SPLIT_PANICS)
        innermost = part;
    bool is_leaf = part->depth > draw(&part->seed, DEEPEST);
    part->result = is_leaf ? run_leaf(ctx, part) : run_halves(ctx, part);
    part->runs++;
    innermost = outer;
    return part->result;
}

unsigned check_split(rp_ctx *ctx, uint64_t seed, enum split_end end)
{
    struct tree tree = {.pool = rp_ctx_pool(ctx),
                        .group = rp_ctx_group(ctx),
                        .token = rp_ctx_token(ctx),
                        .data = rp_ctx_data(ctx),
                        .attempt = rp_ctx_attempt(ctx),
                        .end = end,
                        .thread = pthread_self()};
    run_part(ctx, &(struct part){.tree = &tree, .seed = seed, .will_panic = end == SPLIT_PANICS});
    return PEEK(tree.stolen);
}

#include "costs.h"

enum {
    MOST_COSTS = 32,
    SCALE = 10
};

static struct cost {
    const char *what;
    double ns[2];
} costs[MOST_COSTS];
static int cost_count, size_index;
static struct stopwatch began;

void begin_calls(void)
{
    began = start_stopwatch();
}

void end_calls(const char *what, int64_t calls)
{
    require(cost_count < MOST_COSTS, "there is room for every cost");
    costs[cost_count].what = what;
    costs[cost_count++].ns[size_index] = (double)read_stopwatch(began).cpu_ns / (double)calls;
}

void compare_sizes(const char *things, int count, void (*scene)(int count))
{
    title("%s", things);
    for (size_index = 0; size_index < 2; size_index++) {
        cost_count = 0;
        scene(size_index ? SCALE * count : count);
    }
    for (const struct cost *cost = costs; cost < costs + cost_count; cost++) {
        title("%d %s: %s", count, things, cost->what);
        report("CPU", cost->ns[0], "ns");
        report("with ten times as many", cost->ns[1] / cost->ns[0], "x");
    }
}

rp_token *make_token(rp_token *parent)
{
    rp_token *token;
    check(rp_token_create(&token, parent, RP_FOREVER));
    return token;
}

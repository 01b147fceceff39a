/* A group for each node. Jobs start while the rest of the graph is being submitted. */
#include "graph.h"
#include "pools.h"

static int visit(rp_ctx *ctx, void *node)
{
    (void)ctx;
    visit_node((uintptr_t)node);
    return 0;
}

void run_graph(size_t width)
{
    static rp_pool *pool;
    static rp_group *groups[GRAPH_NODES];
    if (!pool)
        pool = make_pool((rp_config){.workers = 2, .capacity = GRAPH_NODES});
    for (size_t node = 0; node < GRAPH_NODES; node++) {
        size_t needs[MOST_NEEDS], count = needs_of(node, width, needs);
        rp_group *after[MOST_NEEDS];
        for (size_t i = 0; i < count; i++)
            after[i] = groups[needs[i]];
        groups[node] = make_group(0);
        rp_job job = {
            .fn = visit, .arg = (void *)node, .group = groups[node], .after = after, .after_count = count};
        check(rp_submit_job(pool, &job, RP_FOREVER));
        if (node >= 2 * width) /* No later node needs this one. */
            rp_group_release(groups[node - 2 * width]);
    }
    check(rp_pool_wait(pool, PATIENCE));
    for (size_t node = GRAPH_NODES - 2 * width; node < GRAPH_NODES; node++)
        rp_group_release(groups[node]);
}

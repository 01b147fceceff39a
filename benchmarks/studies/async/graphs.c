/* Graphs of empty jobs. Building and freeing a graph are timed with it, since each is run only once. */
#include "graph.h"
#include "study.h"

#define WARM_NS (30 * MS)
#define MEASURE_NS (200 * MS)

enum {
    WIDE = 1000
};

static size_t graph_width;
static unsigned graphs, visits[GRAPH_NODES]; /* Only the graph's edges order the uses of these. */

void visit_node(size_t node)
{
    size_t needs[MOST_NEEDS];
    for (size_t i = needs_of(node, graph_width, needs); i-- > 0;)
        require(visits[needs[i]] == graphs, "a node runs after those that it needs");
    visits[node]++;
}

/* Returns million nodes a second. */
static double run_for(int64_t ns)
{
    int64_t begin = now_ns(), nodes = 0;
    for (; now_ns() < begin + ns; nodes += GRAPH_NODES) {
        graphs++;
        run_graph(graph_width);
    }
    double rate = (double)nodes * US / (double)(now_ns() - begin);
    for (size_t node = 0; node < GRAPH_NODES; node++)
        require(visits[node] == graphs, "each node runs once");
    return rate;
}

static void measure(const char *shape, size_t width)
{
    title("%s", shape);
    graph_width = width;
    run_for(WARM_NS);
    report("built, run and freed", run_for(MEASURE_NS), "M jobs/s");
}

CASE(chain)
{
    measure("a chain of 10,000 jobs", 1);
}

CASE(wide)
{
    measure("10 layers of 1,000 jobs, each after two", WIDE);
}

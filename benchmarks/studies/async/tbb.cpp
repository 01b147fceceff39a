// oneTBB's flow graph, with its nodes in one block. It starts once it is built, and the caller takes part.
#include "graph.h"

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>

#include <vector>

namespace flow = tbb::flow;

static tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism, 2);

// The lightweight policy runs a node with no task of its own, and is the faster for both shapes.
using Node = flow::continue_node<flow::continue_msg, flow::lightweight>;

void run_graph(size_t width)
{
    flow::graph graph;
    std::vector<Node> nodes;
    nodes.reserve(GRAPH_NODES);
    for (size_t node = 0; node < GRAPH_NODES; node++) {
        nodes.emplace_back(graph, [node](flow::continue_msg) noexcept { visit_node(node); });
        size_t needs[MOST_NEEDS];
        for (size_t i = needs_of(node, width, needs); i-- > 0;)
            flow::make_edge(nodes[needs[i]], nodes[node]);
    }
    for (size_t node = 0; node < width; node++)
        nodes[node].try_put(flow::continue_msg());
    graph.wait_for_all();
}

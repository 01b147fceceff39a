/* What a contender gives graphs.c. A graph is layers of `width` nodes, numbered from 0. */
#ifndef STUDY_GRAPH_H
#define STUDY_GRAPH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    GRAPH_NODES = 10000,
    MOST_NEEDS = 2
};

/* Gives the nodes that this one waits for, in the layer before it, and returns how many there are. */
static inline size_t needs_of(size_t node, size_t width, size_t needs[MOST_NEEDS])
{
    if (node < width)
        return 0;
    needs[0] = node - width;
    if (width <= 1)
        return 1;
    needs[1] = node % width == 0 ? node - 1 : node - width - 1;
    return 2;
}

/* The contender builds the graph, has visit_node() called for each node, waits and frees the graph. It may
 * use two threads, beside the caller's. */
void run_graph(size_t width);

void visit_node(size_t node);

#ifdef __cplusplus
}
#endif

#endif

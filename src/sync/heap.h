/* An intrusive binary heap, least first. Not locked. */
#ifndef RP_SYNC_HEAP_H
#define RP_SYNC_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_node {
    int64_t major; /* compared first */
    double minor;
    size_t place; /* one more than its index, or 0 while it is not in the heap */
};

struct heap {
    struct heap_node **nodes; /* the owner supplies room for all */
    size_t count;
};

/* Inserts a node, or moves one whose key has changed. */
void rp_heap_update(struct heap *heap, struct heap_node *node);

/* A node that is not there is fine. */
void rp_heap_remove(struct heap *heap, struct heap_node *node);

static inline struct heap_node *heap_first(const struct heap *heap)
{
    return heap->count ? heap->nodes[0] : NULL;
}

#endif

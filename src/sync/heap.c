#include "sync/heap.h"

static bool is_before(const struct heap_node *a, const struct heap_node *b)
{
    return a->major != b->major ? a->major < b->major : a->minor < b->minor;
}

static struct heap_node *at(const struct heap *heap, size_t place)
{
    return heap->nodes[place - 1];
}

static void put(struct heap *heap, size_t place, struct heap_node *node)
{
    heap->nodes[place - 1] = node;
    node->place = place;
}

void rp_heap_update(struct heap *heap, struct heap_node *node)
{
    size_t place = node->place ? node->place : ++heap->count;
    for (; place > 1 && is_before(node, at(heap, place / 2)); place /= 2)
        put(heap, place, at(heap, place / 2));
    for (size_t child; (child = place * 2) <= heap->count; place = child) {
        child += child < heap->count && is_before(at(heap, child + 1), at(heap, child));
        if (!is_before(at(heap, child), node))
            break;
        put(heap, place, at(heap, child));
    }
    put(heap, place, node);
}

void rp_heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->place)
        return;
    struct heap_node *last = at(heap, heap->count--);
    last->place = node->place;
    if (last != node)
        rp_heap_update(heap, last);
    node->place = 0;
}

/*
 * Taking jobs out of the middle of the ring. The head is locked meanwhile, which keeps takers out and
 * submitters not. The jobs ahead of those that leave then move up, in order, so the ring is left with no
 * holes and the others need no memory. The orderings are named in ring/ring.h.
 */
#ifndef RP_RING_EXTRACT_H
#define RP_RING_EXTRACT_H

#include "ring/ring.h"

enum pick {
    PICK_LEAVE,
    PICK_EXTRACT, /* the job keeps its room */
    PICK_STOP     /* leave this job, and all after it */
};

/* Set the fields above the gap, and zero the rest. */
struct extraction {
    uint64_t end;   /* only tickets before this are looked at; it must not be beyond the tail */
    unsigned flags; /* and only jobs that have one of these */
    bool abandons;  /* it gets past a submitter that is slow to publish, and does not stop there */
    enum pick (*pick)(void *arg, const struct slot *slot, uint64_t ticket);
    void *arg;

    bool met_submitter; /* it stopped at a ticket that is not yet published */
    uint64_t extracted; /* the jobs ahead of them all have moved by this many, and over any voids */
    unsigned voids;     /* whose room it freed, as for rp_ring_pass_voids() */
};

/* Only one thread at a time may call it. */
void rp_ring_extract(struct ring *ring, struct extraction *extraction);

/* Only a hint. */
static inline bool ring_head_is_locked(const struct ring *ring)
{
    return load_relaxed(&ring->head) & CURSOR_LOCKED;
}

#endif

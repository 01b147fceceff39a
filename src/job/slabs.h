/*
 * The memory of a pool's records, below its cache. A slab is a page's worth of records of one size, as in
 * Bonwick's allocator, and a region is one mapping of slabs. None of it comes from malloc, which could give
 * it back to the kernel only by going through the program's whole heap.
 */
#ifndef RP_JOB_SLABS_H
#define RP_JOB_SLABS_H

#include "job/record.h"

enum {
    SLAB_BYTES = 4096, /* the smallest page, so that a record in use keeps little else resident */
    MOST_SLAB_RECORDS = SLAB_BYTES / sizeof(struct record)
};

struct slabs {
    struct lock lock;                  /* guards the lists, and the headers of the slabs and regions */
    struct link partial[RECORD_SIZES]; /* slabs with some records in use and some free */
    /* Each region is in one of these. A dirty one has an empty slab that is still resident. */
    struct link full, roomy, dirty;
    word records;         /* that the slabs in use hold, free or not; it may be read without the lock */
    word *family_records; /* the sum of that over the pools that share a service thread */
};

void rp_slabs_init(struct slabs *slabs, word *family_records);

/* Frees every record. */
void rp_slabs_destroy(struct slabs *slabs);

/* Stores up to MOST_SLAB_RECORDS free records, and returns how many. That is 0 only if memory ran out. */
size_t rp_slabs_take(struct slabs *slabs, enum record_size size, struct record **records);

/* It does not touch the records, and needs no memory. */
void rp_slabs_give(struct slabs *slabs, struct record *const *records, size_t count);

/* Gives the empty slabs of one region back to the kernel. Returns false if no region had any to give. */
bool rp_slabs_purge(struct slabs *slabs);

#endif

/* Hashing for keys and names. Keys often come from clients, so it is seeded. */
#ifndef RP_JOB_HASH_H
#define RP_JOB_HASH_H

#include "sys/seed.h"

#include <stddef.h>

/* SipHash-1-3, by Aumasson and Bernstein, reading words in the machine's byte order. */
uint64_t rp_hash(const struct seed *seed, const void *bytes, size_t length);

/* Several times quicker, but only for a table whose contents no client chooses. */
uint64_t rp_hash_quickly(const struct seed *seed, const void *bytes, size_t length);

#endif

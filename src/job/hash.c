#include "job/hash.h"

#include <string.h>

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[2] += v[1];
    v[0] = rotate(v[0], 32) + v[3];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t block)
{
    v[3] ^= block;
    mix(v);
    v[0] ^= block;
}

uint64_t rp_hash(const struct seed *seed, const void *bytes, size_t length)
{
    uint64_t v[4] = {
        seed->half[0] ^ UINT64_C(0x736f6d6570736575), seed->half[1] ^ UINT64_C(0x646f72616e646f6d),
        seed->half[0] ^ UINT64_C(0x6c7967656e657261), seed->half[1] ^ UINT64_C(0x7465646279746573)};
    const unsigned char *next = bytes;
    uint64_t block;
    for (size_t blocks = length / sizeof block; blocks > 0; blocks--, next += sizeof block) {
        memcpy(&block, next, sizeof block);
        absorb(v, block);
    }
    block = (uint64_t)length << 56;
    for (size_t i = 0; i < length % sizeof block; i++)
        block |= (uint64_t)next[i] << (8 * i);
    absorb(v, block);
    v[2] ^= 0xff;
    for (int round = 0; round < 3; round++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t rp_hash_quickly(const struct seed *seed, const void *bytes, size_t length)
{
    /* FNV-1a, by Fowler, Noll and Vo, with the high half folded into the low bits that pick a slot. */
    uint64_t hash = seed->half[0];
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001B3);
    return hash ^ hash >> 32;
}

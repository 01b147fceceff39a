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

/* The bytes after the last whole block, and the length. */
static uint64_t last_block(const unsigned char *rest, size_t length)
{
    uint64_t block = (uint64_t)length << 56;
    for (size_t i = 0; i < length % sizeof block; i++)
        block |= (uint64_t)rest[i] << (8 * i);
    return block;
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
    absorb(v, last_block(next, length));
    v[2] ^= 0xff;
    for (int round = 0; round < 3; round++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Both halves of a product, so that every bit of `value` reaches the low bits that pick a slot. The idea is
 * from Vladimir Makarov's MUM hash. */
static uint64_t fold(uint64_t value)
{
    __uint128_t product = (__uint128_t)value * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t rp_hash_quickly(const struct seed *seed, const void *bytes, size_t length)
{
    const unsigned char *next = bytes;
    uint64_t hash = seed->half[0], block;
    for (size_t blocks = length / sizeof block; blocks > 0; blocks--, next += sizeof block) {
        memcpy(&block, next, sizeof block);
        hash = fold(hash ^ block);
    }
    return fold(hash ^ last_block(next, length));
}

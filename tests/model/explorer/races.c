/*
 * Data races. The library is compiled with -fsanitize=thread, but linked with the hooks here in place of the
 * sanitizer's. Two accesses to a byte race if one writes, one is plain, and neither happens before the other.
 */
#include "explorer/shadow.h"

#include <errno.h>
#include <string.h>

enum {
    MOST_SHADOWS = 1 << 15,
    PLACES = 2 * MOST_SHADOWS
};

static struct shadow shadows[MOST_SHADOWS];
static unsigned shadow_count;

/* A hash table of indexes. An entry counts only if its shadow points back, so a new run need not clear it. */
static uint16_t index_at[PLACES], place_of[MOST_SHADOWS];

static unsigned *race_count;

void count_races(unsigned *count)
{
    race_count = count;
}

void races_begin_run(void)
{
    shadow_count = 0;
    race_count = NULL;
}

static struct shadow *shadow_of(uintptr_t address)
{
    unsigned place =
        address / sizeof(word) * 7 % PLACES; /* spread out, so that neighbours form no long run */
    for (; index_at[place] < shadow_count && place_of[index_at[place]] == place; place = (place + 1) % PLACES)
        if (shadows[index_at[place]].address == address)
            return &shadows[index_at[place]];
    CHECK(shadow_count < MOST_SHADOWS);
    index_at[place] = (uint16_t)shadow_count;
    place_of[shadow_count] = (uint16_t)place;
    struct shadow *shadow = &shadows[shadow_count++];
    shadow->address = address;
    shadow->store_count = 0;
    /* To allocate is to write every byte. A report gives heap_allocated_at() as the place of that write. */
    struct moment allocated = heap_allocated_at(address);
    shadow->accesses[0] = (struct access){(const char *)heap_allocated_at + 1, allocated.epoch,
                                          (uint8_t)allocated.thread, WRITES, UINT8_MAX};
    shadow->access_count = allocated.epoch > 0;
    return shadow;
}

static void report_race(const struct access *earlier, const struct access *later)
{
    static const char *const kinds[] = {"read", "write", "load", "store"};
    if (race_count) {
        ++*race_count;
        return;
    }
    /* One byte before a return address is in the call itself. */
    fail("data race between thread %u's %s and thread %u's %s; see addr2line -fipe %s %p %p", earlier->thread,
         kinds[earlier->kind], later->thread, kinds[later->kind], program_invocation_name,
         (const void *)((const char *)earlier->code - 1), (const void *)((const char *)later->code - 1));
}

static bool conflict(const struct access *a, const struct access *b)
{
    return (a->bytes & b->bytes) && ((a->kind | b->kind) & WRITES) && !(a->kind & b->kind & ATOMIC);
}

/* Whether everything that conflicts with the earlier access also conflicts with the later. */
static bool stands_in_for(const struct access *later, const struct access *earlier)
{
    return !(earlier->bytes & ~later->bytes) && !(earlier->kind & ~later->kind & WRITES) &&
           !(later->kind & ~earlier->kind & ATOMIC);
}

static void note_access(struct shadow *shadow, uint8_t bytes, unsigned kind, const void *code)
{
    const struct clock *happened = &observers[run.thread].knows.happened;
    struct access access = {code, happened->of[run.thread], (uint8_t)run.thread, (uint8_t)kind, bytes};
    unsigned kept = 0;
    for (unsigned i = 0; i < shadow->access_count; i++) {
        const struct access *earlier = &shadow->accesses[i];
        bool ordered = earlier->epoch <= happened->of[earlier->thread];
        if (!ordered && conflict(earlier, &access))
            report_race(earlier, &access);
        if (!ordered || !stands_in_for(&access, earlier))
            shadow->accesses[kept++] = *earlier;
    }
    kept = MIN(kept, ACCESSES_KEPT - 1);
    shadow->accesses[kept] = access;
    shadow->access_count = kept + 1;
    if (kind == WRITES)
        shadow->store_count = 0;
}

struct shadow *shadow_access(uintptr_t address, uint8_t bytes, unsigned kind, const void *code)
{
    struct shadow *shadow = shadow_of(address);
    note_access(shadow, bytes, kind, code);
    return shadow;
}

void races_note_free(const void *memory, size_t size, const void *code)
{
    for (struct shadow *shadow = shadows; shadow < shadows + shadow_count; shadow++)
        if (shadow->address - (uintptr_t)memory < size)
            note_access(shadow, UINT8_MAX, WRITES, code);
}

static void access_range(const void *memory, size_t size, unsigned kind, const void *code)
{
    run.accesses++;
    if (size > 0 && !heap_may_touch(memory, size))
        fail("use after free; see addr2line -fipe %s %p", program_invocation_name,
             (const void *)((const char *)code - 1));
    if (!machine_is_weak())
        return;
    for (uintptr_t at = (uintptr_t)memory, end = at + size; at < end;) {
        size_t offset = at % sizeof(word), length = MIN(sizeof(word) - offset, end - at);
        shadow_access(at - offset, (uint8_t)((BIT(length) - 1) << offset), kind, code);
        at += length;
    }
}

#define HOOK(name, parameters, size, kind)                             \
    void __tsan_##name parameters;                                     \
    void __tsan_##name parameters                                      \
    {                                                                  \
        access_range(memory, size, kind, __builtin_return_address(0)); \
    }

#define HOOKS(size)                                     \
    HOOK(read##size, (void *memory), size, 0)           \
    HOOK(write##size, (void *memory), size, WRITES)     \
    HOOK(unaligned_read##size, (void *memory), size, 0) \
    HOOK(unaligned_write##size, (void *memory), size, WRITES)

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOK(read_range, (void *memory, size_t size), size, 0)
HOOK(write_range, (void *memory, size_t size), size, WRITES)

void __tsan_init(void);
void __tsan_init(void)
{
}

/* The library's calls of memcpy, memmove and memset are renamed to these. Clang's own use the same names. */
void *__tsan_memcpy(void *to, const void *from, size_t size) __attribute__((alias("__tsan_memmove")));
void *__tsan_memmove(void *to, const void *from, size_t size);
void *__tsan_memset(void *to, int byte, size_t size);

void *__tsan_memmove(void *to, const void *from, size_t size)
{
    access_range(from, size, 0, __builtin_return_address(0));
    access_range(to, size, WRITES, __builtin_return_address(0));
    return memmove(to, from, size);
}

void *__tsan_memset(void *to, int byte, size_t size)
{
    access_range(to, size, WRITES, __builtin_return_address(0));
    return memset(to, byte, size);
}

void touch_plainly(const void *memory, size_t size, bool writes)
{
    access_range(memory, size, writes ? WRITES : 0, __builtin_return_address(0));
}

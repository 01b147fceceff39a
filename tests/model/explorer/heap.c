/*
 * The library's memory; the linker sends malloc and its kin here. Addresses are the same from run to run and
 * are not reused within one, so any touch of a freed word is seen.
 */
#include "explorer/machine.h"
#include "sys/memory.h"

#include <string.h>

enum {
    HEAP_WORDS = 128 * 1024,
    MOST_BLOCKS = 256,
    MOST_POISONED_MAPPING = 4096, /* bytes; a hand-off pool's ring would take most of a run's time */
    POISON = 0xDD                 /* as a pointer, it faults */
};

static alignas(CACHE_PAIR) word heap[HEAP_WORDS];
static bool freed[HEAP_WORDS];
static size_t words_used;

static struct block {
    size_t first, words;
    bool poisoned;
} blocks[MOST_BLOCKS];
static size_t block_count;

static struct use {
    uint32_t run; /* that the next two describe */
    uint8_t users;
    bool written;
    bool contended;
} uses[HEAP_WORDS];
static uint32_t run_number;
static size_t contended_words;

static size_t index_of(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)heap) / sizeof(word);
}

bool heap_is_freed(const void *address)
{
    return index_of(address) < HEAP_WORDS && freed[index_of(address)];
}

bool heap_touch(const word *address, bool writes)
{
    if (index_of(address) >= HEAP_WORDS)
        return true;
    struct use *use = &uses[index_of(address)];
    if (use->contended || !run.racing)
        return use->contended;
    if (use->run != run_number)
        *use = (struct use){.run = run_number};
    use->users |= (uint8_t)BIT(run.thread);
    use->written |= writes;
    use->contended = use->written && (use->users & (use->users - 1));
    contended_words += use->contended;
    return use->contended;
}

void heap_forget_contention(void)
{
    memset(uses, 0, sizeof uses);
    contended_words = 0;
}

size_t heap_contended_words(void)
{
    return contended_words;
}

void *rp_sys_alloc_aligned(size_t size)
{
    size_t words = (size / CACHE_PAIR + 1) * CACHE_PAIR / sizeof(word);
    CHECK(block_count < MOST_BLOCKS && words <= HEAP_WORDS - words_used);
    blocks[block_count++] = (struct block){words_used, words, false};
    words_used += words;
    return memset(&heap[words_used - words], 0, words * sizeof(word));
}

static struct block *live_block_at(const void *address)
{
    for (struct block *block = blocks; block < blocks + block_count; block++)
        if (address == &heap[block->first] && !freed[block->first])
            return block;
    fail("free of memory that is not allocated");
}

/* To free is to write every word, so whoever else has touched one of them contends for it. */
static void release(void *memory, bool poison, const void *code)
{
    if (!memory)
        return;
    struct block *block = live_block_at(memory);
    races_note_free(memory, block->words * sizeof(word), code);
    for (size_t i = block->first; run.racing && i < block->first + block->words; i++)
        if (uses[i].run == run_number)
            heap_touch(&heap[i], true);
    memset(&freed[block->first], true, block->words);
    block->poisoned = poison;
    if (poison)
        memset(memory, POISON, block->words * sizeof(word));
}

void heap_end_run(void)
{
    for (const struct block *block = blocks; block < blocks + block_count; block++) {
        const unsigned char *bytes = (const void *)&heap[block->first];
        size_t size = block->words * sizeof(word);
        if (!freed[block->first])
            fail("a block of about %zu bytes leaked", size);
        if (block->poisoned && (bytes[0] != POISON || memcmp(bytes, bytes + 1, size - 1) != 0))
            fail("a block of about %zu bytes was written after it was freed", size);
    }
    memset(freed, false, words_used);
    words_used = block_count = 0;
    run_number++;
}

void *rp_sys_map(size_t size)
{
    return rp_sys_alloc_aligned(size);
}

void *rp_sys_map_sparse(size_t size)
{
    return rp_sys_alloc_aligned(size);
}

void rp_sys_trim(void)
{
}

void rp_sys_unmap(void *pages, size_t size)
{
    release(pages, size <= MOST_POISONED_MAPPING, __builtin_return_address(0));
}

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);
char *__wrap_strdup(const char *text);
void __wrap_free(void *memory);

void *__wrap_malloc(size_t size)
{
    return rp_sys_alloc_aligned(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return rp_sys_alloc_aligned(count * size);
}

void *__wrap_realloc(void *old, size_t size)
{
    void *memory = rp_sys_alloc_aligned(size);
    if (old)
        memcpy(memory, old, MIN(size, live_block_at(old)->words * sizeof(word)));
    release(old, true, __builtin_return_address(0));
    return memory;
}

char *__wrap_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(rp_sys_alloc_aligned(size), text, size);
}

void __wrap_free(void *memory)
{
    release(memory, true, __builtin_return_address(0));
}

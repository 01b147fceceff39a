/*
 * The library's memory; the linker sends malloc and its kin here. Addresses are the same from run to run and
 * are not reused within one, so any touch of a freed byte is seen.
 */
#include "explorer/machine.h"
#include "sys/memory.h"

#include <string.h>

enum {
    PAGE_BYTES = 256,         /* every block starts a page */
    MAPPING_ALIGNMENT = 4096, /* as the kernel's */
    PAGE_WORDS = PAGE_BYTES / sizeof(word),
    PAGES = 64 * 1024,
    MOST_BLOCKS = 512,
    MOST_POISONED_BYTES = 1024, /* of a freed block, for the sake of code that has no hooks */
    POISON = 0xDD               /* as a pointer, it faults */
};

static alignas(MAPPING_ALIGNMENT) char heap[PAGES][PAGE_BYTES];
static size_t pages_used;
static bool freed[PAGES];

/* Mappings are large and mostly untouched, so only these pages are zeroed for the next run. */
static bool touched[PAGES];
static size_t touched_pages[PAGES], touched_count;

static struct block {
    size_t first, pages;
    struct moment allocated;
} blocks[MOST_BLOCKS];
static size_t block_count;

static struct use {
    uint32_t run; /* that the next two describe */
    uint8_t users;
    bool written;
    uint16_t contended_in; /* the search */
} uses[PAGES][PAGE_WORDS];
static uint32_t run_number = 1;
static uint16_t search_number;
static size_t contended_words;

static size_t page_of(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)heap) / PAGE_BYTES;
}

bool heap_may_touch(const void *address, size_t size)
{
    for (size_t page = page_of(address); page < PAGES && heap[page] < (const char *)address + size; page++) {
        if (freed[page])
            return false;
        if (!touched[page])
            touched_pages[touched_count++] = page;
        touched[page] = true;
    }
    return true;
}

static bool note_use(struct use *use, bool writes)
{
    if (use->contended_in == search_number || !run.racing)
        return use->contended_in == search_number;
    if (use->run != run_number)
        *use = (struct use){.run = run_number};
    use->users |= (uint8_t)BIT(run.thread);
    use->written |= writes;
    if (!use->written || !(use->users & (use->users - 1)))
        return false;
    use->contended_in = search_number;
    contended_words++;
    return true;
}

bool heap_is_contended(const word *address, bool writes)
{
    size_t page = page_of(address);
    return page >= PAGES || note_use(&uses[page][(uintptr_t)address % PAGE_BYTES / sizeof(word)], writes);
}

void heap_forget_contention(void)
{
    search_number++;
    contended_words = 0;
}

size_t heap_contended_words(void)
{
    return contended_words;
}

static void *allocate(size_t size)
{
    size_t pages = size / PAGE_BYTES + 1;
    CHECK(block_count < MOST_BLOCKS && pages <= PAGES - pages_used);
    blocks[block_count++] = (struct block){pages_used, pages, this_moment()};
    pages_used += pages;
    return heap[pages_used - pages];
}

void *rp_sys_map(size_t size)
{
    pages_used += (PAGES - pages_used) % (MAPPING_ALIGNMENT / PAGE_BYTES);
    return allocate(size);
}

void *rp_sys_map_sparse(size_t size)
{
    return rp_sys_map(size);
}

void *rp_sys_alloc_aligned(size_t size)
{
    void *memory = allocate(size);
    heap_may_touch(memory, size);
    return memory;
}

struct moment heap_allocated_at(uintptr_t address)
{
    size_t page = page_of((const void *)address);
    for (size_t i = page < PAGES ? block_count : 0; i-- > 0;)
        if (blocks[i].first <= page)
            return blocks[i].allocated;
    return (struct moment){0};
}

static const struct block *live_block_at(const void *address)
{
    for (const struct block *block = blocks; block < blocks + block_count; block++)
        if (address == heap[block->first] && !freed[block->first])
            return block;
    fail("free of memory that is not allocated");
}

/* To free is to write every word, so whoever else has touched one of them contends for it. */
static void release(void *memory, const void *code)
{
    if (!memory)
        return;
    const struct block *block = live_block_at(memory);
    size_t size = block->pages * PAGE_BYTES;
    races_note_free(memory, size, code);
    for (size_t i = 0; run.racing && i < touched_count; i++) {
        struct use *page = uses[touched_pages[i]];
        for (size_t j = 0; touched_pages[i] - block->first < block->pages && j < PAGE_WORDS; j++)
            if (page[j].run == run_number)
                note_use(&page[j], true);
    }
    heap_may_touch(memory, MIN(size, MOST_POISONED_BYTES));
    memset(memory, POISON, MIN(size, MOST_POISONED_BYTES));
    memset(&freed[block->first], true, block->pages);
}

void heap_end_run(void)
{
    for (const struct block *block = blocks; block < blocks + block_count; block++)
        if (!freed[block->first])
            fail("block %td, of about %zu bytes, leaked", block - blocks, block->pages * PAGE_BYTES);
    for (; touched_count > 0; touched_count--) {
        size_t page = touched_pages[touched_count - 1];
        memset(heap[page], 0, PAGE_BYTES);
        touched[page] = false;
    }
    memset(freed, false, pages_used);
    pages_used = block_count = 0;
    run_number++;
}

void rp_sys_unmap(void *pages, size_t size)
{
    (void)size;
    release(pages, __builtin_return_address(0));
}

void rp_sys_purge(void *memory, size_t size)
{
    (void)memory, (void)size;
}

void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *old, size_t size);
char *__wrap_strdup(const char *text);
void __wrap_free(void *memory);

void *__wrap_malloc(size_t size)
{
    return memset(rp_sys_alloc_aligned(size), POISON, size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return rp_sys_alloc_aligned(count * size);
}

void *__wrap_realloc(void *old, size_t size)
{
    void *memory = __wrap_malloc(size);
    if (old)
        memcpy(memory, old, MIN(size, live_block_at(old)->pages * PAGE_BYTES));
    release(old, __builtin_return_address(0));
    return memory;
}

char *__wrap_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(rp_sys_alloc_aligned(size), text, size);
}

void __wrap_free(void *memory)
{
    release(memory, __builtin_return_address(0));
}

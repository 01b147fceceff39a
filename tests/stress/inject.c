#include "inject.h"

#include "harness.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

enum {
    MOST_DETACHED = 4096 /* threads, between two calls of join_detached() */
};

static struct fault fault;
static atomic_bool is_lifted;
static atomic_uint_fast64_t requests[RESOURCES];
static atomic_int_fast64_t blocks, mapped_bytes, threads;
static atomic_uint random_odds;
static atomic_uint_fast64_t random_refusals;
static int descriptors_before;

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void fault_begin(struct fault planned)
{
    fault = planned;
    is_lifted = false;
    for (int resource = 0; resource < RESOURCES; resource++)
        requests[resource] = 0;
    descriptors_before = count_descriptors();
}

void fault_lift(void)
{
    POKE(is_lifted, fault_has_struck());
}

void fault_end(void)
{
    join_detached();
    EXPECT(blocks, 0);
    EXPECT(mapped_bytes, 0);
    EXPECT(threads, 0);
    EXPECT(count_descriptors(), descriptors_before);
}

bool has_other_threads(void)
{
    return threads > 0;
}

uint64_t requests_for(enum resource resource)
{
    return requests[resource];
}

bool fault_has_struck(void)
{
    return fault.nth > 0 && requests[fault.resource] >= fault.nth;
}

bool has_lacked(enum resource resource)
{
    return fault.resource == resource && fault_has_struck();
}

bool fault_persists(void)
{
    return fault.persistent && fault_has_struck();
}

void refuse_at_random(unsigned odds)
{
    POKE(random_odds, odds);
}

uint64_t refusals_at_random(void)
{
    return PEEK(random_refusals);
}

static bool refuses(enum resource resource)
{
    uint64_t nth = ADD(requests[resource], 1) + 1;
    unsigned odds = PEEK(random_odds);
    if (odds && scramble(nth) % odds == 0)
        ADD(random_refusals, 1);
    else if (resource != fault.resource || !fault.nth || PEEK(is_lifted) ||
             (fault.persistent ? nth < fault.nth : nth != fault.nth))
        return false;
    errno = resource == DESCRIPTORS ? EMFILE : ENOMEM;
    return true;
}

static void *counted(void *block)
{
    ADD(blocks, block != NULL);
    return block;
}

WRAP(void *, malloc, size_t size)
{
    return refuses(MEMORY) ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return refuses(MEMORY) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return refuses(MEMORY) ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(char *, strdup, const char *text)
{
    return refuses(MEMORY) ? NULL : counted(__real_strdup(text));
}

WRAP(void *, realloc, void *block, size_t size)
{
    if (refuses(MEMORY))
        return NULL;
    ADD(blocks, block == NULL);
    return __real_realloc(block, size);
}

/* Optimised builds turn getline() into __getdelim(). */
WRAP(ssize_t, __getdelim, char **line, size_t *size, int delimiter, FILE *file)
{
    bool first = *line == NULL;
    if (first && refuses(MEMORY))
        return -1;
    ssize_t length = __real___getdelim(line, size, delimiter, file);
    ADD(blocks, first && *line);
    return length;
}

WRAP(ssize_t, getline, char **line, size_t *size, FILE *file)
{
    return __wrap___getdelim(line, size, '\n', file);
}

WRAP(void, free, void *block)
{
    ADD(blocks, -(block != NULL));
    __real_free(block);
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (refuses(MEMORY))
        return MAP_FAILED;
    ADD(mapped_bytes, (int64_t)size);
    return __real_mmap(address, size, protection, flags, fd, offset);
}

WRAP(int, munmap, void *address, size_t size)
{
    ADD(mapped_bytes, -(int64_t)size);
    return __real_munmap(address, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *arg)
{
    if (refuses(THREADS))
        return EAGAIN;
    ADD(threads, 1);
    return __real_pthread_create(thread, attributes, run, arg);
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    ADD(threads, -1);
    return __real_pthread_join(thread, result);
}

/* A thread stays joinable, so that a test can know when it has gone. */
static struct {
    pthread_mutex_t lock;
    pthread_t all[MOST_DETACHED];
    size_t count;
} detached = {.lock = PTHREAD_MUTEX_INITIALIZER};

WRAP(int, pthread_detach, pthread_t thread)
{
    pthread_mutex_lock(&detached.lock);
    REQUIRE(detached.count < MOST_DETACHED);
    detached.all[detached.count++] = thread;
    pthread_mutex_unlock(&detached.lock);
    return 0;
}

void join_detached(void)
{
    for (bool has_one = true; has_one;) {
        pthread_mutex_lock(&detached.lock);
        has_one = detached.count > 0;
        pthread_t thread = detached.all[detached.count -= has_one];
        pthread_mutex_unlock(&detached.lock);
        REQUIRE(!has_one || __wrap_pthread_join(thread, NULL) == 0);
    }
}

WRAP(int, eventfd, unsigned count, int flags)
{
    return refuses(DESCRIPTORS) ? -1 : __real_eventfd(count, flags);
}

WRAP(int, timerfd_create, clockid_t clock, int flags)
{
    return refuses(DESCRIPTORS) ? -1 : __real_timerfd_create(clock, flags);
}

WRAP(FILE *, fopen, const char *path, const char *mode)
{
    return refuses(DESCRIPTORS) ? NULL : __real_fopen(path, mode);
}

/*
 * Results through a queue: workers search ranges for primes, and the main thread takes each prime as it is
 * found. The queue is bounded, so a slow reader slows the workers instead of filling memory.
 */
#include <ringpool/ringpool.h>

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    RANGES = 20, /* within the pool's capacity, so that main can submit all before it reads any result */
    RANGE_SIZE = 5000
};

static rp_queue *primes;
static atomic_int unfinished = RANGES;

static bool is_prime(unsigned number)
{
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return number > 1;
}

static int search(rp_ctx *ctx, void *arg)
{
    unsigned first = (unsigned)(uintptr_t)arg;
    int result = RP_OK;
    for (unsigned number = first; number < first + RANGE_SIZE && result == RP_OK; number++)
        if (is_prime(number))
            result = rp_queue_write(primes, &number, rp_ctx_deadline(ctx));
    return result;
}

/* `done` runs once for every accepted job, however it ends, so the reader always gets its end signal. */
static void searched(void *arg, const rp_outcome *outcome)
{
    (void)arg;
    (void)outcome;
    if (--unfinished == 0)
        rp_queue_finish(primes);
}

int main(void)
{
    rp_pool *pool;
    if (rp_pool_create(&pool, &(rp_config){.capacity = RANGES}) != RP_OK ||
        rp_queue_create(&primes, sizeof(unsigned), 64) != RP_OK)
        errx(1, "out of memory or threads");

    for (uintptr_t range = 0; range < RANGES; range++) {
        rp_job job = {.fn = search, .arg = (void *)(range * RANGE_SIZE), .done = searched};
        int result = rp_submit_job(pool, &job, RP_NO_WAIT);
        if (result != RP_OK)
            errx(1, "%s", rp_strerror(result));
    }

    unsigned prime, count = 0;
    unsigned long long sum = 0;
    while (rp_queue_read(primes, &prime, RP_FOREVER) == RP_OK) { /* until RP_EFINISHED */
        count++;
        sum += prime;
    }
    printf("%u primes below %d, with sum %llu\n", count, RANGES * RANGE_SIZE, sum);

    rp_pool_destroy(pool); /* first: its jobs use the queue */
    rp_queue_destroy(primes);
    return 0;
}

/* A loop holds a job for a full pool, and then for a full key. It must sleep, and get the job in later. */
#include <ringpool/ringpool.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

int offer(rp_pool *pool, const rp_job *job, struct pollfd *input, struct pollfd *room, int *timeout_ms);

static void require(bool condition, const char *what)
{
    if (!condition) {
        printf("Expected that %s\n", what);
        exit(1);
    }
}

static int do_nothing(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    (void)arg;
    return 0;
}

static void offer_until_accepted(rp_config config)
{
    rp_pool *pool;
    require(rp_pool_create(&pool, &config) == RP_OK && rp_pool_pause(pool, RP_FOREVER) == RP_OK, "it pauses");
    rp_job job = {.fn = do_nothing, .key = "k"};
    struct pollfd input = {.fd = -1}, room = {.fd = rp_pool_room_fd(pool)};
    int timeout_ms;
    require(offer(pool, &job, &input, &room, &timeout_ms) == RP_OK, "the first job gets in");
    require(offer(pool, &job, &input, &room, &timeout_ms) == RP_EFULL && !input.events, "input must wait");
    require(timeout_ms != 0 && poll(&room, 1, 0) == 0, "the loop sleeps");
    require(config.key_capacity || timeout_ms < 0, "a full pool needs no timer");
    rp_pool_resume(pool);
    do
        poll(&room, 1, timeout_ms);
    while (offer(pool, &job, &input, &room, &timeout_ms) == RP_EFULL);
    require(input.events == POLLIN && !room.events && timeout_ms < 0, "the loop waits only for input again");
    rp_pool_destroy(pool);
}

int main(void)
{
    offer_until_accepted((rp_config){.workers = 1, .capacity = 1});
    offer_until_accepted((rp_config){.workers = 1, .key_capacity = 1});
}

/* The queue's own case. */
#include "overload.h"
#include "pools.h"

static rp_queue *queue;

static int write_item(rp_deadline deadline)
{
    return rp_queue_write(queue, &(char){0}, deadline);
}

static void *read_slowly(void *unused)
{
    for (char item; rp_queue_read(queue, &item, RP_FOREVER) == RP_OK; rp_queue_ack(queue))
        sleep_ns(MS);
    return unused;
}

CASE(overtaking)
{
    check(rp_queue_create(&queue, sizeof(char), CAPACITY));
    struct team readers = start_team(WORKERS, read_slowly, NULL);
    measure_overtaking(write_item);
    rp_queue_finish(queue);
    check(rp_queue_wait(queue, PATIENCE));
    join_team(readers);
    rp_queue_destroy(queue);
}

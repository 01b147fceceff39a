/*
 * A bounded queue of fixed-size values, for any number of readers and writers. It takes no lock. A queue is
 * open, then perhaps finished (no more writes; reads drain it), then perhaps closed (everything is refused).
 *
 * "Full" and "empty" are true answers. To keep them so, a call whose item or room is still being copied by
 * another thread waits for that copy, whatever its deadline.
 *
 *     struct reply reply;
 *     while (rp_queue_read(queue, &reply, RP_FOREVER) == RP_OK) { // until RP_EFINISHED
 *         send_reply(&reply);
 *         rp_queue_ack(queue);
 *     }
 */
#ifndef RINGPOOL_QUEUE_H
#define RINGPOOL_QUEUE_H

#include <ringpool/deadline.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rp_queue rp_queue;

typedef enum {
    RP_QUEUE_OPEN,
    RP_QUEUE_FINISHED,
    RP_QUEUE_CLOSED
} rp_queue_state;

/* `item_size` is 1 to 65,536 bytes. `capacity` counts unread items, exactly; 0 = 1024. */
int rp_queue_create(rp_queue **queue, size_t item_size, size_t capacity);

/* Closes and frees the queue, dropping what is left in it. Calls already blocked on it are released and
 * waited for, as is a clean in progress, but no new call may race with it. NULL is fine. */
void rp_queue_destroy(rp_queue *queue);

/* Copies the item in. With no room: RP_EFULL for RP_NO_WAIT, else RP_ETIMEDOUT at the deadline. RP_EFINISHED
 * or RP_ECLOSED if the queue is not open. */
int rp_queue_write(rp_queue *queue, const void *item, rp_deadline deadline);

/* Copies the oldest item out. If there is none: RP_ETIMEDOUT at the deadline (RP_NO_WAIT too), or
 * RP_EFINISHED after the end signal. RP_ECLOSED once closed, even if items remain. */
int rp_queue_read(rp_queue *queue, void *item, rp_deadline deadline);

/* Says that one item that was read has been processed. An acknowledgement with no read behind it is ignored.
 * Only rp_queue_wait needs these. */
void rp_queue_ack(rp_queue *queue);

/* The end signal: writes get RP_EFINISHED, and so do reads once the queue is empty. */
void rp_queue_finish(rp_queue *queue);

/* RP_OK once the queue is finished and every item has been acknowledged; RP_ETIMEDOUT or RP_ECLOSED.
 * Readers may still be about to call again, so join them before destroying the queue. */
int rp_queue_wait(rp_queue *queue, rp_deadline deadline);

/* Makes reads, writes and waits give RP_ECLOSED, blocked ones too. */
void rp_queue_close(rp_queue *queue);

/* Removes each unread item of a closed queue, oldest first, passes it to `fn` (unless NULL) and returns how
 * many there were. On a queue that is not closed it does nothing. */
size_t rp_queue_clean(rp_queue *queue, void (*fn)(void *user, void *item), void *user);

/* The state now. It only moves forward. A queue inherited through fork looks closed and empty. */
rp_queue_state rp_queue_get_state(const rp_queue *queue);

/* Unread items. While other calls run it can be too high, but never above the capacity. */
size_t rp_queue_size(const rp_queue *queue);

/* A descriptor that is readable while a read would not block; or RP_ENOMEM. It can also be readable with
 * nothing to read, so read with RP_NO_WAIT until that gives RP_ETIMEDOUT, which clears it. */
int rp_queue_fd(rp_queue *queue);

#ifdef __cplusplus
}
#endif

#endif

/* What rp::asio_executor needs of a pool. Nothing here is for programs to use. */
#ifndef RINGPOOL_WORK_H
#define RINGPOOL_WORK_H

#include <ringpool/job.h>
#include <ringpool/result.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A reference keeps the pool's memory, but does not delay rp_pool_destroy. With one, submits and the two
 * calls below may race with that, or follow it. */
void rp_pool_retain(rp_pool *pool);
void rp_pool_release(rp_pool *pool);

/* Outstanding work holds a drain open, and lets continuations in, as an unfinished job does. It takes no
 * room, and rp_pool_wait, stop and cancel ignore it. */
void rp_pool_begin_work(rp_pool *pool);
void rp_pool_end_work(rp_pool *pool);

/* Something that lasts as long as a pool. `on_destroy` is called once the pool's jobs have ended and its
 * threads have gone, and learns whether a stop or a cancel left some work outstanding. */
typedef struct rp_attachment {
    void (*on_destroy)(struct rp_attachment *self, bool has_work);
    struct rp_attachment *(*create)(rp_pool *pool); /* these two are the library's */
    struct rp_attachment *next;
} rp_attachment;

/* Gives what `create` made for this pool, and calls it under a lock if it has made nothing yet. RP_ENOMEM if
 * that returns NULL. */
int rp_pool_attach(rp_pool *pool, rp_attachment *(*create)(rp_pool *pool), rp_attachment **attachment)
    RP_RELEASE_SYMBOL(rp_pool_attach);

#ifdef __cplusplus
}
#endif

#endif

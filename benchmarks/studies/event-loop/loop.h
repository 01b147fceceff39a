/* What a contender gives cases.c, and what it may call in return. */
#ifndef STUDY_LOOP_H
#define STUDY_LOOP_H

#include "study.h"

#include <stdalign.h>
#include <uv.h>

enum {
    WORKERS = 2,
    MOST_IN_FLIGHT = 256
};

struct request {
    alignas(CACHE_PAIR) uv_work_t handle; /* for libuv's own pool */
    int64_t length_ns, sent, served;
};

/* The loop goes on running between these two. */
void open_workers(uv_loop_t *loop);
void close_workers(void);

/* Has a worker call serve(), and the loop's thread then call finish(). */
void send_request(struct request *request);

void serve(struct request *request);
void finish(struct request *request);

#endif

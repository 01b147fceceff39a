/*
 * A whole service. Each request does 2 µs of work, makes an asynchronous call of 1 ms, for which a timer
 * stands in, and is then appended to a log by group commit. An account's next request may start once this one
 * has its place in the log's queue. go/main.go mirrors load.c: change both together.
 */
#ifndef STUDY_SERVICE_H
#define STUDY_SERVICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ACCOUNTS = 2000,
    CALL_NS = 1000000,
    MOST_CALLS = 400,   /* in flight */
    MOST_COMMIT = 4096, /* requests in one append */
    MOST_OPEN = 16384   /* requests sent and not committed; the clients then wait, whoever the contender is */
};

struct request {
    uint32_t account, sequence;
    int64_t due, called_at;
};

/* The contender defines these. Requests come from one thread, and stay valid until they are committed. */
void service_start(void);
void service_accept(struct request *request);
void service_stop(void);

/* It calls these for each request, in this order. They check the rules above. */
void request_work(struct request *request);
void request_begin_call(struct request *request);
void request_end_call(struct request *request);
void requests_commit(void *const *batch, size_t count); /* on one thread at a time */

#ifdef __cplusplus
}
#endif

#endif

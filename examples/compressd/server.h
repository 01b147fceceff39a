/*
 * The pattern: an event loop in front of a pool.
 *
 *     loop:    server_route --submit, never waiting--> pool     (full: 503)
 *     worker:  compress, then hand_back --write--> rp_queue
 *     loop:    the queue's descriptor --> server_collect --> reply
 *
 * Compression has a child pool of low priority, with a bound of its own and one worker fewer than the parent.
 * Health and metrics requests are the parent's own jobs, so they wait neither for room nor for a worker.
 *
 * Only the loop's thread touches libevent's connections, so nothing here takes a lock.
 */
#ifndef COMPRESSD_SERVER_H
#define COMPRESSD_SERVER_H

#include <ringpool/ringpool.h>

#include <event2/event.h>
#include <event2/http.h>

enum {
    MAX_CONTROL = 64 /* health and metrics requests that are accepted even when `max_open` is reached */
};

struct server {
    struct event_base *base;
    rp_pool *control, *bulk; /* parent and child */
    rp_queue *ended;         /* of struct request *; has room for every open one, so a write never waits */
    size_t open, max_open;   /* requests accepted and not yet answered in full */
    unsigned long collected; /* endings of bulk jobs read from the queue */
    int level;
    bool draining;
};

/* libevent callbacks; `arg` is the server. */
void server_route(struct evhttp_request *http, void *arg);
void server_collect(evutil_socket_t fd, short events, void *arg);

#endif

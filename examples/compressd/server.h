/*
 * The pattern: an event loop in front of a pool.
 *
 *     loop:    server_route --submit, never waiting--> pool     (full: 503)
 *     worker:  compress, then hand_back --write--> rp_queue
 *     loop:    the queue's descriptor --> server_collect --> reply
 *
 * Only the loop's thread touches libevent's connections, so nothing here takes a lock.
 */
#ifndef COMPRESSD_SERVER_H
#define COMPRESSD_SERVER_H

#include <ringpool/ringpool.h>

#include <event2/event.h>
#include <event2/http.h>

struct server {
    struct event_base *base;
    rp_pool *pool;
    rp_queue *ended;         /* of struct request *; holds `max_open`, so a write to it never waits */
    size_t open, max_open;   /* requests accepted and not yet answered in full */
    unsigned long collected; /* endings read from the queue */
    int level;
    bool draining; /* the loop stops when `open` reaches 0 */
};

/* libevent callbacks; `arg` is the server. */
void server_route(struct evhttp_request *http, void *arg);
void server_collect(evutil_socket_t fd, short events, void *arg);

#endif

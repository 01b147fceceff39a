/*
 * What libevent's HTTP server leaves out. It calls the program only once a request has arrived whole, so it
 * can neither bound the memory of unfinished uploads nor wait for them in a drain. This file follows each
 * request from its first byte to the end of its reply.
 */
#ifndef COMPRESSD_CONNECTION_H
#define COMPRESSD_CONNECTION_H

#include <event2/http.h>

#include <stdbool.h>

struct connection {
    struct bufferevent *stream;
    size_t
        bytes; /* read since the last reply; they stand for the reply too, which is about as long at most */
    bool awaited; /* its request began before any drain, so a drain waits for the reply */

    void (*on_end)(
        void *arg); /* if set, it is called once, when the reply is sent or the connection closes */
    void *arg;
};

/* Once all connections together hold `max_bytes`, an upload that adds to them gets 503. */
void connections_watch(struct evhttp *http, size_t max_bytes);

/* Call this for each request that has arrived. Nothing more is read from its connection until the reply.
 * Returns NULL if there was no memory to follow the connection. */
struct connection *connection_begin_reply(struct evhttp_request *http);

/* Ends the event loop as soon as every request that has begun by now is over. */
void connections_drain(struct event_base *base);
size_t connections_awaited(void);

#endif

#include "connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SMALL_REQUEST = 4096, /* bytes that any connection may hold, so that a health check always gets in */
    LINGER_S = 5          /* a refused client that is silent for this long has stopped sending */
};

static void *connections; /* a tsearch tree, ordered by `stream` */
static size_t total_bytes, max_total_bytes, awaited;
static bool draining;

static int compare(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const struct connection *)a)->stream;
    uintptr_t right = (uintptr_t)((const struct connection *)b)->stream;
    return (left > right) - (left < right);
}

static struct connection *find(struct bufferevent *stream)
{
    struct connection **found = tfind(&(struct connection){.stream = stream}, &connections, compare);
    return found ? *found : NULL;
}

static void add_bytes(struct connection *connection, size_t count)
{
    if (count > 0 && !connection->awaited && !draining) {
        connection->awaited = true;
        awaited++;
    }
    connection->bytes += count;
    total_bytes += count;
}

static void end_request(struct connection *connection)
{
    if (connection->on_end)
        connection->on_end(connection->arg);
    total_bytes -= connection->bytes;
    if (connection->awaited && --awaited == 0 && draining)
        event_base_loopexit(bufferevent_get_base(connection->stream), NULL);
    *connection = (struct connection){.stream = connection->stream};
}

static void on_sent(struct evhttp_request *http, void *arg)
{
    (void)http;
    struct connection *connection = arg;
    end_request(connection);
    add_bytes(connection, evbuffer_get_length(bufferevent_get_input(connection->stream))); /* if pipelined */
}

/* Closing a socket resets a client that is still sending, which would then miss its 413 or 503. So this drops
 * what it sends until it stops. libevent's own lingering close would hold the answer back until then. */
static void linger(evutil_socket_t fd, short events, void *base)
{
    char dropped[65536];
    bool stopped = (events & EV_TIMEOUT) || ((events & EV_READ) && recv(fd, dropped, sizeof dropped, 0) <= 0);
    if (stopped || event_base_once(base, fd, EV_READ, linger, base, &(struct timeval){.tv_sec = LINGER_S}))
        close(fd);
}

static void on_closed(struct evhttp_connection *http, void *arg)
{
    struct connection *connection = arg;
    int copy = connection->bytes > 0 ? dup(bufferevent_getfd(connection->stream)) : -1;
    if (copy >= 0)
        linger(copy, 0, evhttp_connection_get_base(http));
    end_request(connection);
    tdelete(connection, &connections, compare);
    free(connection);
}

static struct connection *add_connection(struct bufferevent *stream, struct evhttp_connection *http)
{
    struct connection *connection = malloc(sizeof *connection);
    if (connection)
        *connection = (struct connection){.stream = stream};
    if (!connection || !tsearch(connection, &connections, compare)) {
        free(connection);
        return NULL;
    }
    evhttp_connection_set_closecb(http, on_closed, connection);
    return connection;
}

/* This sees the bytes before libevent parses them. There is no request to reply to yet, so a refusal is
 * written straight to the socket. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *stream)
{
    (void)input;
    static const char refusal[] = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n"
                                  "Content-Length: 0\r\nConnection: close\r\n\r\n";
    if (change->n_added == 0)
        return;
    void *http; /* libevent 2.1 gives a stream's evhttp_connection only as the argument of its callbacks. */
    bufferevent_getcb(stream, NULL, NULL, NULL, &http);
    struct connection *connection = find(stream);
    if (connection || (connection = add_connection(stream, http))) {
        add_bytes(connection, change->n_added);
        if (total_bytes <= max_total_bytes || connection->bytes <= SMALL_REQUEST)
            return;
    }
    send(bufferevent_getfd(stream), refusal, sizeof refusal - 1, 0);
    evhttp_connection_free(http);
}

static struct bufferevent *new_stream(struct event_base *base, void *arg)
{
    (void)arg;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (stream)
        evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream);
    return stream;
}

void connections_watch(struct evhttp *http, size_t max_bytes)
{
    max_total_bytes = max_bytes;
    evhttp_set_bevcb(http, new_stream, NULL);
}

struct connection *connection_begin_reply(struct evhttp_request *http)
{
    struct bufferevent *stream = evhttp_connection_get_bufferevent(evhttp_request_get_connection(http));
    struct connection *connection = find(stream);
    bufferevent_disable(stream, EV_READ);
    if (connection)
        evhttp_request_set_on_complete_cb(http, on_sent, connection);
    return connection;
}

void connections_drain(struct event_base *base)
{
    draining = true;
    if (awaited == 0)
        event_base_loopexit(base, NULL);
}

size_t connections_awaited(void)
{
    return awaited;
}

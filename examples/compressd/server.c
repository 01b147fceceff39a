#include "server.h"

#include "gzip.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Lives until its job has ended and its reply is sent or its connection closed. */
struct request {
    struct server *server;
    struct evhttp_request *http;
    struct event *hangup; /* watches the client's socket while the job is out */
    rp_token *token;
    struct evbuffer *input, *output; /* the job's, from the submit until the ending is collected */
    int result;
    bool replying;
};

static int compress(rp_ctx *ctx, void *arg)
{
    struct request *request = arg;
    return gzip(ctx, request->input, request->output, request->server->level);
}

/* Runs once for every accepted job, even one that never started. */
static void hand_back(void *arg, const rp_outcome *outcome)
{
    struct request *request = arg;
    request->result = outcome->result;
    rp_queue_write(request->server->ended, &request, RP_FOREVER);
}

static void release(struct request *request)
{
    struct server *server = request->server;
    if (request->hangup)
        event_free(request->hangup);
    if (request->input)
        evbuffer_free(request->input);
    if (request->output)
        evbuffer_free(request->output);
    rp_token_release(request->token);
    free(request);
    if (--server->open == 0 && server->draining)
        event_base_loopexit(server->base, NULL);
}

/* libevent does not read from a connection that awaits its reply, so it would miss the client leaving. */
static void on_readable(evutil_socket_t fd, short events, void *arg)
{
    (void)events;
    struct request *request = arg;
    char pipelined;
    if (recv(fd, &pipelined, 1, MSG_PEEK) <= 0)
        rp_token_cancel(request->token);
}

static void on_closed(struct evhttp_connection *connection, void *arg)
{
    (void)connection;
    struct request *request = arg;
    event_del(request->hangup);
    rp_token_cancel(request->token);
    if (request->replying)
        release(request);
}

static void on_sent(struct evhttp_request *http, void *request)
{
    evhttp_connection_set_closecb(evhttp_request_get_connection(http), NULL, NULL);
    release(request);
}

static void reply(struct server *server, struct evhttp_request *http, int status, const char *header,
                  const char *value, struct evbuffer *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(http);
    evhttp_add_header(headers, header, value);
    if (server->draining)
        evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(http, status, NULL, body);
}

void server_collect(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    (void)events;
    struct server *server = arg;
    struct request *request;
    while (rp_queue_read(server->ended, &request, RP_NO_WAIT) == RP_OK) {
        server->collected++;
        if (!evhttp_request_get_connection(request->http)) {
            evhttp_request_free(request->http);
            release(request);
            continue;
        }
        event_del(request->hangup);
        request->replying = true;
        evhttp_request_set_on_complete_cb(request->http, on_sent, request);
        if (request->result == RP_OK)
            reply(server, request->http, HTTP_OK, "Content-Type", "application/gzip", request->output);
        else
            reply(server, request->http, HTTP_SERVUNAVAIL, "Retry-After", "1", NULL);
    }
}

/* Returns true if the pool took the request. */
static bool submit(struct server *server, struct evhttp_request *http)
{
    struct request *request = server->open < server->max_open ? malloc(sizeof *request) : NULL;
    if (!request)
        return false;
    server->open++;
    struct evhttp_connection *connection = evhttp_request_get_connection(http);
    struct bufferevent *stream = evhttp_connection_get_bufferevent(connection);
    *request = (struct request){
        .server = server,
        .http = http,
        .hangup = event_new(server->base, bufferevent_getfd(stream), EV_READ, on_readable, request),
        .input = evbuffer_new(),
        .output = evbuffer_new()};
    bool ready = request->hangup && request->input && request->output &&
                 evbuffer_add_buffer(request->input, evhttp_request_get_input_buffer(http)) == 0 &&
                 rp_token_create(&request->token, NULL, RP_FOREVER) == RP_OK;

    rp_job job = {.fn = compress, .arg = request, .done = hand_back, .token = request->token};
    if (!ready || rp_submit_job(server->pool, &job, RP_NO_WAIT) != RP_OK) {
        release(request);
        return false;
    }
    bufferevent_disable(stream, EV_READ);
    event_add(request->hangup, NULL);
    evhttp_connection_set_closecb(connection, on_closed, request);
    return true;
}

static void send_metrics(struct server *server, struct evhttp_request *http)
{
    char text[16384]; /* one pool's metrics, histograms included, take less than half of this */
    size_t length = rp_prometheus(text, sizeof text, &server->pool, 1);
    if (length >= sizeof text || evbuffer_add(evhttp_request_get_output_buffer(http), text, length) != 0)
        evhttp_send_error(http, HTTP_INTERNAL, NULL);
    else
        reply(server, http, HTTP_OK, "Content-Type", "text/plain; version=0.0.4", NULL);
}

void server_route(struct evhttp_request *http, void *arg)
{
    struct server *server = arg;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    bool metrics = path && strcmp(path, "/metrics") == 0;
    if (!metrics && !(path && strcmp(path, "/compress") == 0))
        evhttp_send_error(http, HTTP_NOTFOUND, NULL);
    else if (evhttp_request_get_command(http) != (metrics ? EVHTTP_REQ_GET : EVHTTP_REQ_POST))
        reply(server, http, HTTP_BADMETHOD, "Allow", metrics ? "GET" : "POST", NULL);
    else if (metrics)
        send_metrics(server, http);
    else if (!submit(server, http))
        reply(server, http, HTTP_SERVUNAVAIL, "Retry-After", "1", NULL);
}

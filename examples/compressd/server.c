#include "server.h"

#include "connection.h"
#include "gzip.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct route {
    const char *path, *content_type;
    rp_job_fn job;
    bool bulk; /* a POST for the child pool; otherwise a GET or HEAD for the parent */
};

/* Lives until its job has ended and its reply is sent or its connection closed. */
struct request {
    struct server *server;
    const struct route *route;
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

/* An answer shows that the loop, a worker and the way back are all working. */
static int check_health(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    struct request *request = arg;
    return evbuffer_add_printf(request->output, "ok\n") < 0 ? RP_ENOMEM : RP_OK;
}

static int write_metrics(rp_ctx *ctx, void *arg)
{
    (void)ctx;
    struct request *request = arg;
    rp_pool *pools[] = {request->server->bulk, request->server->control};
    char text[32768]; /* the two pools' metrics, histograms included, take less than half of this */
    size_t length = rp_prometheus(text, sizeof text, pools, 2);
    bool whole = length > 0 && length < sizeof text;
    return whole && evbuffer_add(request->output, text, length) == 0 ? RP_OK : RP_ENOMEM;
}

static const struct route routes[] = {{"/compress", "application/gzip", compress, true},
                                      {"/health", "text/plain", check_health, false},
                                      {"/metrics", "text/plain; version=0.0.4", write_metrics, false}};

/* Runs once for every accepted job, even one that never started. */
static void hand_back(void *arg, const rp_outcome *outcome)
{
    struct request *request = arg;
    request->result = outcome->result;
    rp_queue_write(request->server->ended, &request, RP_FOREVER);
}

static void release(struct request *request)
{
    request->server->open--;
    if (request->hangup)
        event_free(request->hangup);
    if (request->input)
        evbuffer_free(request->input);
    if (request->output)
        evbuffer_free(request->output);
    rp_token_release(request->token);
    free(request);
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

/* The reply has been sent, or the connection has closed. */
static void on_end(void *arg)
{
    struct request *request = arg;
    event_del(request->hangup);
    rp_token_cancel(request->token);
    if (request->replying)
        release(request);
}

static void reply(struct server *server, struct evhttp_request *http, int status, const char *header,
                  const char *value, struct evbuffer *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(http);
    evhttp_add_header(headers, header, value);
    if (server->draining)
        evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(http, status, NULL, evhttp_request_get_command(http) == EVHTTP_REQ_HEAD ? NULL : body);
}

void server_collect(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    (void)events;
    struct server *server = arg;
    struct request *request;
    while (rp_queue_read(server->ended, &request, RP_NO_WAIT) == RP_OK) {
        server->collected += request->route->bulk;
        if (!evhttp_request_get_connection(request->http)) {
            evhttp_request_free(request->http);
            release(request);
            continue;
        }
        event_del(request->hangup);
        request->replying = true;
        if (request->result == RP_OK)
            reply(server, request->http, HTTP_OK, "Content-Type", request->route->content_type,
                  request->output);
        else
            reply(server, request->http, HTTP_SERVUNAVAIL, "Retry-After", "1", NULL);
    }
}

/* A drain takes the uploads that had begun, still gives its metrics, and fails its health check. */
static bool admits(const struct server *server, const struct route *route,
                   const struct connection *connection)
{
    if (server->draining && !(route->bulk ? connection->awaited : route->job == write_metrics))
        return false;
    return server->open < server->max_open + (route->bulk ? 0 : MAX_CONTROL);
}

/* Returns true if a pool took the request. */
static bool submit(struct server *server, const struct route *route, struct evhttp_request *http,
                   struct connection *connection)
{
    struct request *request = admits(server, route, connection) ? malloc(sizeof *request) : NULL;
    if (!request)
        return false;
    server->open++;
    *request = (struct request){.server = server,
                                .route = route,
                                .http = http,
                                .hangup = event_new(server->base, bufferevent_getfd(connection->stream),
                                                    EV_READ, on_readable, request),
                                .input = evbuffer_new(),
                                .output = evbuffer_new()};
    bool ready = request->hangup && request->input && request->output &&
                 evbuffer_add_buffer(request->input, evhttp_request_get_input_buffer(http)) == 0 &&
                 rp_token_create(&request->token, NULL, RP_FOREVER) == RP_OK;

    rp_job job = {.fn = route->job, .arg = request, .done = hand_back, .token = request->token};
    if (!ready || rp_submit_job(route->bulk ? server->bulk : server->control, &job, RP_NO_WAIT) != RP_OK) {
        release(request);
        return false;
    }
    if (route->bulk) /* The others are too short to be worth cancelling. */
        event_add(request->hangup, NULL);
    connection->on_end = on_end;
    connection->arg = request;
    return true;
}

void server_route(struct evhttp_request *http, void *arg)
{
    struct server *server = arg;
    struct connection *connection = connection_begin_reply(http);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    const struct route *route = NULL;
    for (size_t i = 0; path && i < sizeof routes / sizeof *routes; i++)
        if (strcmp(path, routes[i].path) == 0)
            route = &routes[i];
    if (!route)
        reply(server, http, HTTP_NOTFOUND, "Content-Type", "text/plain", NULL);
    else if (!(evhttp_request_get_command(http) &
               (route->bulk ? EVHTTP_REQ_POST : EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)))
        reply(server, http, HTTP_BADMETHOD, "Allow", route->bulk ? "POST" : "GET, HEAD", NULL);
    else if (!connection || !submit(server, route, http, connection))
        reply(server, http, HTTP_SERVUNAVAIL, "Retry-After", "1", NULL);
}

/* compressd: an HTTP server that gzips request bodies on a pool. This file starts and stops it; server.h
 * shows the way of a request. */
#include "common/number.h"
#include "connection.h"
#include "server.h"

#include <event2/listener.h>

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_HEADERS = 16 * 1024,  /* bytes; as common servers allow */
    IDLE_TIMEOUT_S = 30,      /* a silent client cannot hold its connection for longer */
    ACCEPT_PAUSE_MS = 100,    /* after a failed accept: too long to spin, too short for a client to give up */
    WARNING_GAP_MS = 60000,   /* between warnings about that, so that they cannot fill a log */
    MAX_BUFFERED = 256 << 20, /* bytes, by default: 32 of the largest bodies, in a small container's memory */
    MAX_UNSENT = 1024         /* replies that may wait for slow readers beside a full pool */
};

static const char usage[] =
    "Usage: compressd [OPTION]...\n"
    "Serve POST /compress, which answers with the body gzipped, GET /health and GET /metrics.\n"
    "\n"
    "  --address HOST        where to listen (default 127.0.0.1)\n"
    "  --port N              0 picks a free one (default 8080)\n"
    "  --workers N           bodies compressed at once; 0 is one for each usable CPU (default 0)\n"
    "  --capacity N          requests that may wait for a worker; more get 503 (default 64)\n"
    "  --target-wait-ms N    while they wait longer, fewer may wait; 0 is no target (default 100)\n"
    "  --max-body BYTES      larger bodies get 413 (default 8388608)\n"
    "  --max-buffered BYTES  held for all requests together; an upload beyond it gets 503\n"
    "                        (default 268435456, or twice --max-body if that is more)\n"
    "  --level N             1 is fastest and 9 smallest (default 6)\n"
    "  --drain-ms N          time to finish requests after SIGTERM or Ctrl-C (default 5000)\n"
    "  --help                show this help\n"
    "\n"
    "Exit status: 0 drained; 1 the drain ran out of time; 2 could not start.\n";

static const char *address = "127.0.0.1";
static long port = 8080, workers, capacity = 64, max_body = 8 << 20, level = 6, drain_ms = 5000;
static long target_wait_ms = 100;
static size_t max_buffered;

static struct evhttp *http;
static struct evhttp_bound_socket *listener;
static struct event *accept_timer;

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"address", required_argument, NULL, 'a'},
                                          {"port", required_argument, NULL, 'p'},
                                          {"workers", required_argument, NULL, 'w'},
                                          {"capacity", required_argument, NULL, 'c'},
                                          {"max-body", required_argument, NULL, 'm'},
                                          {"max-buffered", required_argument, NULL, 'b'},
                                          {"level", required_argument, NULL, 'l'},
                                          {"drain-ms", required_argument, NULL, 'd'},
                                          {"target-wait-ms", required_argument, NULL, 't'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'a')
            address = optarg;
        else if (option == 'p')
            port = whole_number("--port", 0, UINT16_MAX);
        else if (option == 'w')
            workers = whole_number("--workers", 0, RP_MAX_WORKERS);
        else if (option == 'c')
            capacity = whole_number("--capacity", 1, 1 << 20);
        else if (option == 't')
            target_wait_ms = whole_number("--target-wait-ms", 0, INT32_MAX);
        else if (option == 'm')
            max_body = whole_number("--max-body", 1, INT32_MAX);
        else if (option == 'b')
            max_buffered = whole_number("--max-buffered", 1, LONG_MAX);
        else if (option == 'l')
            level = whole_number("--level", 1, 9);
        else if (option == 'd')
            drain_ms = whole_number("--drain-ms", 0, INT32_MAX);
        else if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else
            errx(2, "try --help");
    }
    if (optind < argc)
        errx(2, "unexpected argument '%s'; try --help", argv[optind]);
    size_t least = 2 * (size_t)max_body; /* The largest body must fit, with its headers and chunk sizes. */
    if (max_buffered == 0)
        max_buffered = least > MAX_BUFFERED ? least : MAX_BUFFERED;
    if (max_buffered < least)
        errx(2, "--max-buffered must be at least twice --max-body, which is %ld", max_body);
}

/* A connection that cannot be accepted keeps the socket readable, so trying again at once would spin. */
static void pause_accepting(struct evconnlistener *acceptor, void *arg)
{
    (void)arg;
    static rp_deadline next_warning;
    if (rp_remaining_ms(next_warning) <= 0) {
        warn("new connections must wait");
        next_warning = rp_in_ms(WARNING_GAP_MS);
    }
    if (evtimer_add(accept_timer, &(struct timeval){.tv_usec = ACCEPT_PAUSE_MS * 1000L}) == 0)
        evconnlistener_disable(acceptor);
}

static void resume_accepting(evutil_socket_t fd, short events, void *acceptor)
{
    (void)fd;
    (void)events;
    evconnlistener_enable(acceptor);
}

static void start_listening(struct server *server)
{
    evhttp_set_gencb(http, server_route, server);
    evhttp_set_max_body_size(http, max_body);
    evhttp_set_max_headers_size(http, MAX_HEADERS);
    evhttp_set_timeout(http, IDLE_TIMEOUT_S);
    connections_watch(http, max_buffered);
    listener = evhttp_bind_socket_with_handle(http, address, port);

    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], service[NI_MAXSERV];
    if (!listener || getsockname(evhttp_bound_socket_get_fd(listener), (struct sockaddr *)&bound, &size) ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, service, sizeof service,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        err(2, "cannot listen on %s port %ld", address, port);
    struct evconnlistener *acceptor = evhttp_bound_socket_get_listener(listener);
    if (!(accept_timer = evtimer_new(server->base, resume_accepting, acceptor)))
        errx(2, "out of memory");
    evconnlistener_set_error_cb(acceptor, pause_accepting);
    warnx("listening on %s port %s", host, service);
}

/* Refuses new requests, and lets the loop run on until the last reply is out or the time is up. */
static void start_draining(evutil_socket_t signal, short events, void *arg)
{
    (void)signal;
    (void)events;
    struct server *server = arg;
    if (server->draining)
        return;
    server->draining = true;
    evtimer_del(accept_timer);
    evhttp_del_accept_socket(http, listener);
    connections_drain(server->base);
    struct timeval limit = {.tv_sec = drain_ms / 1000, .tv_usec = drain_ms % 1000 * 1000};
    event_base_loopexit(server->base, &limit);
    warnx("draining %zu requests", connections_awaited());
}

/* Cancels what the drain left, tells those clients so, and returns the exit status. */
static int finish(struct server *server)
{
    size_t late = connections_awaited();
    if (late)
        warnx("out of time with %zu requests open", late);
    rp_pool_cancel(server->control);           /* and its child */
    rp_pool_wait(server->control, RP_FOREVER); /* a job looks at its status after every step */
    server_collect(-1, 0, server);
    event_base_loop(server->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);

    rp_stats stats;
    rp_pool_stats(server->bulk, &stats);
    warnx("accepted %" PRIu64 ", succeeded %" PRIu64 ", failed %" PRIu64 ", collected %lu, rejected %" PRIu64,
          stats.submitted, stats.succeeded, stats.failed, server->collected, stats.rejected);
    return late != 0;
}

static struct event *watch(struct server *server, int fd, short what, event_callback_fn callback)
{
    struct event *event = event_new(server->base, fd, (short)(what | EV_PERSIST), callback, server);
    if (fd < 0 || !event || event_add(event, NULL) != 0)
        errx(2, "out of memory or descriptors");
    return event;
}

/* A running job is never interrupted, so priority alone would leave a health check behind a long one. The
 * parent therefore has one worker more than the child may use. */
static bool create_pools(struct server *server)
{
    rp_config control = {.name = "compressd-ctl", .workers = workers, .capacity = MAX_CONTROL};
    if (rp_pool_create(&server->control, &control) != RP_OK)
        return false;
    rp_stats stats;
    rp_pool_stats(server->control, &stats);
    unsigned limit = stats.workers < RP_MAX_WORKERS ? stats.workers : RP_MAX_WORKERS - 1;
    rp_config bulk = {.name = "compressd",
                      .parent = server->control,
                      .priority = -1,
                      .workers = limit,
                      .capacity = capacity,
                      .timing = true,
                      .target_wait_ns = (int64_t)target_wait_ms * 1000000};
    server->max_open = limit + capacity + MAX_UNSENT;
    return rp_pool_resize(server->control, limit + 1) == RP_OK &&
           rp_pool_create(&server->bulk, &bulk) == RP_OK;
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    signal(SIGPIPE, SIG_IGN);

    struct server server = {.base = event_base_new(), .level = (int)level};
    if (!server.base || !(http = evhttp_new(server.base)) || !create_pools(&server))
        errx(2, "out of memory or threads");
    if (rp_queue_create(&server.ended, sizeof(struct request *), server.max_open + MAX_CONTROL) != RP_OK)
        errx(2, "out of memory");

    struct event *events[] = {watch(&server, rp_queue_fd(server.ended), EV_READ, server_collect),
                              watch(&server, SIGTERM, EV_SIGNAL, start_draining),
                              watch(&server, SIGINT, EV_SIGNAL, start_draining)};
    start_listening(&server);
    event_base_dispatch(server.base);
    int status = finish(&server);

    evhttp_free(http);
    for (size_t i = 0; i < sizeof events / sizeof(struct event *); i++)
        event_free(events[i]);
    event_free(accept_timer);
    event_base_free(server.base);
    rp_pool_destroy(server.bulk);
    rp_pool_destroy(server.control);
    rp_queue_destroy(server.ended);
    return status;
}

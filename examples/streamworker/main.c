/* streamworker: one of any number of processes that share a Redis or Valkey stream. This file reads the
 * options; consumer.h shows the way of a message. */
#include "common/number.h"
#include "consumer.h"
#include "handler.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: streamworker [OPTION]... COMMAND [ARGUMENT]...\n"
    "Run COMMAND at least once for each message of a Redis or Valkey stream, with the message's body field "
    "on\n"
    "standard input and MESSAGE_ID, MESSAGE_KEY and MESSAGE_ATTEMPT in the environment. Exit status 75, a\n"
    "signal or a timeout is retried. A message that fails for good is added to the stream STREAM:dead.\n"
    "\n"
    "  --host HOST      the broker (default 127.0.0.1); its password, if any, is read from REDISCLI_AUTH\n"
    "  --port N         (default 6379)\n"
    "  --stream NAME    (default jobs)\n"
    "  --group NAME     the consumer group, created if missing (default workers)\n"
    "  --name NAME      this consumer (default HOSTNAME-PID)\n"
    "  --workers N      commands at once; 0 is one for each usable CPU (default 0)\n"
    "  --capacity N     messages held at once, running ones included (default 64)\n"
    "  --attempts N     for each delivery (default 5)\n"
    "  --backoff-ms N   the longest wait before the second attempt; it doubles (default 200)\n"
    "  --timeout-ms N   for each attempt; 0 is none (default 60000)\n"
    "  --lease-ms N     a silent peer's messages are claimed after this long (default 30000)\n"
    "  --deliveries N   a message that this many consumers never acknowledged is dead (default 5)\n"
    "  --drain-ms N     time to finish held messages after SIGTERM or Ctrl-C (default 20000)\n"
    "  --help           show this help\n"
    "\n"
    "Exit status: 0 drained; 1 the drain ran out of time; 2 could not start, or COMMAND cannot.\n";

static volatile sig_atomic_t stop;

static void request_stop(int signal)
{
    (void)signal;
    stop = 1;
}

static void parse_options(int argc, char **argv, struct settings *settings)
{
    static const struct option known[] = {{"host", required_argument, NULL, 'H'},
                                          {"port", required_argument, NULL, 'p'},
                                          {"stream", required_argument, NULL, 's'},
                                          {"group", required_argument, NULL, 'g'},
                                          {"name", required_argument, NULL, 'n'},
                                          {"workers", required_argument, NULL, 'w'},
                                          {"capacity", required_argument, NULL, 'c'},
                                          {"attempts", required_argument, NULL, 'a'},
                                          {"backoff-ms", required_argument, NULL, 'b'},
                                          {"timeout-ms", required_argument, NULL, 't'},
                                          {"lease-ms", required_argument, NULL, 'l'},
                                          {"deliveries", required_argument, NULL, 'D'},
                                          {"drain-ms", required_argument, NULL, 'd'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "+h", known, NULL)) != -1;) {
        if (option == 'H')
            settings->broker.host = optarg;
        else if (option == 'p')
            settings->broker.port = (int)whole_number("--port", 1, UINT16_MAX);
        else if (option == 's')
            settings->broker.stream = optarg;
        else if (option == 'g')
            settings->broker.group = optarg;
        else if (option == 'n')
            settings->name = optarg;
        else if (option == 'w')
            settings->workers = whole_number("--workers", 0, RP_MAX_WORKERS);
        else if (option == 'c')
            settings->capacity = whole_number("--capacity", 1, 1 << 16);
        else if (option == 'a')
            settings->attempts = whole_number("--attempts", 1, 1000);
        else if (option == 'b')
            settings->backoff_ms = whole_number("--backoff-ms", 0, INT32_MAX);
        else if (option == 't')
            settings->timeout_ms = whole_number("--timeout-ms", 0, INT32_MAX);
        else if (option == 'l')
            settings->lease_ms = whole_number("--lease-ms", 100, INT32_MAX);
        else if (option == 'D')
            settings->deliveries = whole_number("--deliveries", 1, INT32_MAX);
        else if (option == 'd')
            settings->drain_ms = whole_number("--drain-ms", 0, INT32_MAX);
        else if (option == 'h')
            exit(fputs(usage, stdout) < 0);
        else
            errx(2, "try --help");
    }
    if (optind == argc)
        errx(2, "give the command to run for each message; try --help");
    if (!handler_exists(argv[optind]))
        errx(2, "%s: no such program", argv[optind]);
    settings->command = argv + optind;
}

int main(int argc, char **argv)
{
    char host[HOST_NAME_MAX + 1] = "", name[sizeof host + 16], *dead_stream;
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%s-%d", host, getpid());
    struct settings settings = {
        .broker = {"127.0.0.1", 6379, getenv("REDISCLI_AUTH"), .stream = "jobs", .group = "workers"},
        .name = name,
        .capacity = 64,
        .attempts = 5,
        .deliveries = 5,
        .backoff_ms = 200,
        .timeout_ms = 60000,
        .lease_ms = 30000,
        .drain_ms = 20000};
    parse_options(argc, argv, &settings);
    if (asprintf(&dead_stream, "%s:dead", settings.broker.stream) < 0)
        errx(2, "out of memory");
    settings.dead_stream = dead_stream;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* If our parent ignored it, no exit status could be read. */
    signal(SIGTERM, request_stop);
    signal(SIGINT, request_stop);
    int status = consume(&settings, &stop);
    free(dead_stream);
    return status;
}

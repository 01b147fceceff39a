/* urlcheck: checks a list of URLs on a pool. The pool's bound paces the reading, so a list of any length
 * takes the same memory; the limits, the timeout, the retries and Ctrl-C are the pool's too. A job holds no
 * thread while its transfer runs, so one worker serves thousands at once. */
#include "check.h"
#include "common/number.h"
#include "interrupt.h"
#include "list.h"
#include "report.h"
#include "transfer.h"

#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FIRST_BACKOFF_MS = 250, /* outlasts a blip without slowing a short list */
    MAX_BACKOFF_MS = 8000,  /* about as long as a server takes to restart */
    SPARE_DESCRIPTORS = 8,  /* for the pool and for what libraries open once */
    READ_AHEAD = 1024,      /* URLs that may wait, among which to find a host that is below its limit */
    NS_PER_MS = 1000000
};

static const char usage[] =
    "Usage: urlcheck [OPTION]... [FILE]\n"
    "Check the http and https URLs in FILE, one a line. With no FILE, or -, read standard input.\n"
    "Each is UP (2xx, after redirects), UNKNOWN (any other status) or DOWN (no answer).\n"
    "\n"
    "  --workers N        most requests at once (default 8)\n"
    "  --per-host N       most requests at once to one host (default: no limit)\n"
    "  --rate N           most requests started each second, retries included (default: no limit)\n"
    "  --timeout SECONDS  limit for each attempt (default 10)\n"
    "  --retries N        more attempts after a transient failure (default 0)\n"
    "  --help             show this help\n"
    "\n"
    "Exit status: 0 all up; 1 some URL not up or malformed; 2 could not run; 130 Ctrl-C.\n";

struct options {
    unsigned workers, per_host, retries;
    double rate, timeout_s;
    const char *path;
};

static rp_pool *pool; /* a child, since only a child limits its jobs in flight apart from the threads */

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"workers", required_argument, NULL, 'w'},
        {"per-host", required_argument, NULL, 'p'},
        {"rate", required_argument, NULL, 'R'},
        {"r", required_argument, NULL, 'r'}, /* an abbreviation that --rate would make ambiguous */
        {"timeout", required_argument, NULL, 't'},
        {"retries", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0}};
    struct options options = {.workers = 8, .timeout_s = 10};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'w':
            options.workers = whole_number("--workers", 1, RP_MAX_WORKERS);
            break;
        case 'p':
            options.per_host = whole_number("--per-host", 1, RP_MAX_WORKERS);
            break;
        case 'R':
            options.rate = decimal_number("--rate", 0.001, 1e6);
            break;
        case 't':
            options.timeout_s = decimal_number("--timeout", 0.001, 86400);
            break;
        case 'r':
            options.retries = whole_number("--retries", 0, 100);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(0);
        default:
            errx(2, "try --help");
        }
    }
    if (argc - optind > 1)
        errx(2, "give one list, not %d", argc - optind);
    if (optind < argc && strcmp(argv[optind], "-") != 0)
        options.path = argv[optind];
    return options;
}

/* Raises the limit on descriptors as far as it goes, and returns how many requests it has room for. */
static unsigned affordable_requests(unsigned wanted)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    unsigned unused = 0, needed = SPARE_DESCRIPTORS + wanted * CHECK_DESCRIPTORS;
    for (int fd = 0; (rlim_t)fd < limit.rlim_cur && unused < needed; fd++)
        unused += fcntl(fd, F_GETFD) < 0;
    if (unused < SPARE_DESCRIPTORS + CHECK_DESCRIPTORS)
        return 1;
    unsigned requests = (unused - SPARE_DESCRIPTORS) / CHECK_DESCRIPTORS;
    if (requests < wanted)
        warnx("the limit on open files allows %u requests at once, not %u; raise it with ulimit -n", requests,
              wanted);
    return requests;
}

static void checked(void *check, const rp_outcome *outcome)
{
    if (!report_outcome(check_name(check), outcome))
        rp_pool_cancel(pool); /* nobody is reading the results */
    free(check);
}

static void submit_all(struct list *list, const char *name, const struct options *options)
{
    rp_job job = {.fn = check_url,
                  .done = checked,
                  .timeout_ns = (int64_t)(options->timeout_s * 1e9),
                  .idempotent = true};
    if (options->per_host)
        job.key = list->host;
    for (enum list_item item; (item = list_next(list)) != LIST_END;) {
        if (item == LIST_UNREADABLE) {
            report_failure(name, list->problem);
            return;
        }
        if (item == LIST_MALFORMED) {
            report_malformed(name, list->line, list->problem);
            continue;
        }
        report_listed();
        job.arg = check_create(list->url);
        int result = job.arg ? rp_submit_job(pool, &job, RP_FOREVER) : RP_ENOMEM;
        if (result != RP_OK) {
            free(job.arg);
            if (result != RP_ECLOSED && result != RP_ECANCELED)
                report_failure(name, rp_strerror(result));
            return;
        }
    }
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct list list = {.fd = options.path ? open(options.path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO};
    const char *name = options.path ? options.path : "standard input";
    if (list.fd < 0 || fcntl(list.fd, F_GETFD) < 0) /* a closed stdin's number would be reused below */
        err(2, "%s", name);
    setlocale(LC_CTYPE, "C.UTF-8");
    signal(SIGPIPE, SIG_IGN);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        errx(2, "cannot start libcurl");

    struct interrupt interrupt;
    interrupt_start(&interrupt);
    list.stop_fd = interrupt.stop_fd;
    transfers_start();
    unsigned at_once = affordable_requests(options.workers);
    transfers_expect(at_once);

    rp_retry retry = {.max_attempts = options.retries + 1,
                      .delay_ns = (int64_t)FIRST_BACKOFF_MS * NS_PER_MS,
                      .max_delay_ns = (int64_t)MAX_BACKOFF_MS * NS_PER_MS,
                      .jitter = true,
                      .should_retry = check_is_transient};
    rp_config config = {.name = "checks",
                        .workers = at_once,
                        .capacity = at_once + READ_AHEAD,
                        .capacity_counts_running = true,
                        .key_limit = options.per_host,
                        .rate = options.rate,
                        .token = interrupt.token,
                        .retry = &retry};
    int result = rp_pool_create(&config.parent, &(rp_config){.name = "urlcheck", .workers = 1});
    if (result == RP_OK)
        result = rp_pool_create(&pool, &config);
    if (result == RP_OK) {
        submit_all(&list, name, &options);
        rp_pool_shutdown(pool, RP_FOREVER);
        rp_pool_destroy(pool);
    } else {
        report_failure("cannot start the workers", rp_strerror(result));
    }
    rp_pool_destroy(config.parent);
    transfers_finish();
    curl_global_cleanup();
    return report_summary(interrupt_finish(&interrupt));
}

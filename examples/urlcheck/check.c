#include "check.h"

#include <curl/curl.h>

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REDIRECTS = 10,      /* more than any sound site needs */
    KEPT_CONNECTIONS = 2,    /* for each worker: a site and the one that it redirects to */
    LOOKUP_DESCRIPTORS = 4,  /* the most that a name lookup opens */
    ENOUGH_BODY = 64 * 1024, /* bytes; a shorter body is read to its end, which keeps the connection usable */
    ENOUGH_STREAM_MS = 1000, /* for a body that may never end; an ordinary page has ended by then */
};

struct client {
    CURL *easy;
    CURLM *multi; /* drives `easy`, so that a transfer can wait on the job's descriptor as well */
    size_t received;
    bool answered;      /* the headers of the last answer, after any redirects, have all arrived */
    rp_deadline enough; /* ENOUGH_STREAM_MS after that */
    int socket_error;   /* why this transfer could not open a socket, or 0 */
    int family;         /* of its last socket */
};

static size_t read_header(char *line, size_t size, size_t count, void *arg)
{
    struct client *client = arg;
    long status = 0;
    curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    if ((line[0] == '\r' || line[0] == '\n') && status >= 200 && status / 100 != 3) {
        client->answered = true;
        client->enough = rp_in_ms(ENOUGH_STREAM_MS);
    }
    return size * count;
}

/* Whether the site has answered, with a body that is long or has no stated length. */
static bool is_streaming(const struct client *client)
{
    curl_off_t length = -1;
    curl_easy_getinfo(client->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return client->answered && (length < 0 || length > ENOUGH_BODY);
}

static size_t skip_body(char *data, size_t size, size_t count, void *arg)
{
    (void)data;
    struct client *client = arg;
    client->received += size * count;
    return client->received > ENOUGH_BODY ? 0 : size * count;
}

/* libcurl would call a socket that it could not open a failure to connect. */
static curl_socket_t open_socket(void *arg, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct client *client = arg;
    int fd = socket(address->family, address->socktype, address->protocol);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM))
        client->socket_error = errno;
    client->family = address->family;
    return fd;
}

/* The limit covers redirects too. */
static CURLcode allow_only_http(CURL *easy)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    return curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

int check_worker_init(void *user, unsigned index, void **local)
{
    struct client *client = malloc(sizeof *client);
    if (!client)
        return RP_ENOMEM;
    *client = (struct client){.easy = curl_easy_init(), .multi = curl_multi_init()};
    if (!client->easy || !client->multi || allow_only_http(client->easy) != CURLE_OK) {
        check_worker_exit(user, index, client);
        return RP_ENOMEM;
    }
    curl_easy_setopt(client->easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(client->easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(client->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->easy, CURLOPT_USERAGENT, "urlcheck");
    curl_easy_setopt(client->easy, CURLOPT_COOKIEFILE, ""); /* keeps cookies, in memory only */
    curl_easy_setopt(client->easy, CURLOPT_HEADERFUNCTION, read_header);
    curl_easy_setopt(client->easy, CURLOPT_HEADERDATA, client);
    curl_easy_setopt(client->easy, CURLOPT_WRITEFUNCTION, skip_body);
    curl_easy_setopt(client->easy, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(client->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(client->easy, CURLOPT_OPENSOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    *local = client;
    return 0;
}

void check_worker_exit(void *user, unsigned index, void *local)
{
    (void)user;
    (void)index;
    struct client *client = local;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    free(client);
}

/* Makes the client forget its last check, cookies included, and gives it the URL, percent-encoded. */
static bool prepare(struct client *client, const char *url)
{
    *client = (struct client){.easy = client->easy, .multi = client->multi};
    curl_easy_setopt(client->easy, CURLOPT_COOKIELIST, "ALL");
    CURLU *parsed = curl_url();
    char *encoded = NULL;
    bool ready = parsed && curl_url_set(parsed, CURLUPART_URL, url, CURLU_URLENCODE) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_URL, &encoded, 0) == CURLUE_OK &&
                 curl_easy_setopt(client->easy, CURLOPT_URL, encoded) == CURLE_OK;
    curl_free(encoded);
    curl_url_cleanup(parsed);
    return ready;
}

/* Runs the transfer until it ends, has streamed for long enough, or the job's status changes, which is how
 * both the timeout and Ctrl-C arrive. Returns 0, a negated CURLcode or an RP_E code. */
static int transfer(rp_ctx *ctx, struct client *client)
{
    struct curl_waitfd status_changed = {.fd = rp_ctx_fd(ctx), .events = CURL_WAIT_POLLIN};
    if (status_changed.fd < 0)
        return status_changed.fd;
    int status, count;
    while ((status = rp_ctx_status(ctx)) == RP_OK) {
        if (curl_multi_perform(client->multi, &count) != CURLM_OK)
            return RP_ENOMEM;
        const CURLMsg *ended = curl_multi_info_read(client->multi, &count);
        if (ended)
            return -(int)ended->data.result;
        int wait_ms = is_streaming(client) ? rp_remaining_ms(client->enough) : INT_MAX;
        if (wait_ms <= 0)
            return 0;
        if (curl_multi_poll(client->multi, &status_changed, 1, wait_ms, NULL) != CURLM_OK)
            return RP_ENOMEM;
    }
    return status == RP_ETIMEDOUT && is_streaming(client) ? 0 : status;
}

static void *do_nothing(void *arg)
{
    return arg;
}

/* A failed lookup does not say why, so this tries for the descriptors and the thread that one needs. Returns
 * an errno, or 0. */
static int lookup_shortage(void)
{
    int fds[LOOKUP_DESCRIPTORS], count = 0;
    while (count < LOOKUP_DESCRIPTORS && (fds[count] = socket(AF_UNIX, SOCK_DGRAM, 0)) >= 0)
        count++;
    pthread_t thread;
    int error = count < LOOKUP_DESCRIPTORS ? errno : pthread_create(&thread, NULL, do_nothing, NULL);
    if (count == LOOKUP_DESCRIPTORS && !error)
        pthread_join(thread, NULL);
    while (count > 0)
        close(fds[--count]);
    return error;
}

/* Returns what this machine lacked, if that is why the transfer failed, or NULL. */
static const char *local_problem(struct client *client, int result)
{
    long error = 0;
    switch (-result) {
    case CURLE_OUT_OF_MEMORY:
    case CURLE_SSL_CACERT_BADFILE:
        return curl_easy_strerror(-result);
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
        error = lookup_shortage();
        return error ? strerror((int)error) : NULL;
    case CURLE_COULDNT_CONNECT:
        if (client->socket_error)
            return strerror(client->socket_error);
        /* For IPv6, the same error usually means that the machine has no such address. */
        curl_easy_getinfo(client->easy, CURLINFO_OS_ERRNO, &error);
        return error == EADDRNOTAVAIL && client->family == AF_INET ? "Out of local ports" : NULL;
    default:
        return NULL;
    }
}

static const char *describe(int result)
{
    if (result == RP_ETIMEDOUT)
        return "Timed out";
    if (result == -CURLE_UNSUPPORTED_PROTOCOL)
        return "Answered or redirected with something other than http or https";
    return -result < CURL_LAST ? curl_easy_strerror(-result) : rp_strerror(result);
}

int check_url(rp_ctx *ctx, void *url)
{
    struct client *client = rp_ctx_local(ctx);
    int result = RP_ENOMEM;
    long status = 0;
    if (prepare(client, url) && curl_multi_add_handle(client->multi, client->easy) == CURLM_OK) {
        result = transfer(ctx, client);
        curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
        curl_multi_remove_handle(client->multi, client->easy);
    }
    if (result == -CURLE_WRITE_ERROR && client->received > ENOUGH_BODY)
        result = 0;
    if (result == 0 && status == 0) /* "HTTP/1.1 000" must not pass for success */
        result = -CURLE_WEIRD_SERVER_REPLY;
    const char *lacked = local_problem(client, result);
    if (lacked)
        return rp_ctx_fail(ctx, RP_ENOMEM, lacked);
    if (result != 0)
        return rp_ctx_fail(ctx, result, describe(result));
    return status / 100 == 2 ? 0 : (int)status;
}

bool check_is_transient(void *user, const rp_outcome *attempt)
{
    (void)user;
    switch (attempt->result) {
    case RP_ETIMEDOUT:
    case RP_ENOMEM:
    case -CURLE_OPERATION_TIMEDOUT:
    case -CURLE_COULDNT_RESOLVE_HOST:
    case -CURLE_COULDNT_RESOLVE_PROXY:
    case -CURLE_COULDNT_CONNECT:
    case -CURLE_SSL_CONNECT_ERROR:
    case -CURLE_HTTP2:
    case -CURLE_HTTP2_STREAM:
    case -CURLE_SEND_ERROR:
    case -CURLE_RECV_ERROR:
    case -CURLE_GOT_NOTHING:
    case -CURLE_PARTIAL_FILE:
    case 408:
    case 429:
    case 500:
    case 502:
    case 503:
    case 504:
        return true;
    default:
        return false;
    }
}

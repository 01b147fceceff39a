#include "check.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REDIRECTS = 10,      /* more than any sound site needs */
    LOOKUP_DESCRIPTORS = 4,  /* the most that a name lookup opens */
    ENOUGH_BODY = 64 * 1024, /* bytes; a shorter body is read to its end, which keeps the connection usable */
};

/* One attempt. */
struct client {
    struct transfer transfer; /* first, so that a pointer to it is one to the client */
    size_t received;
    bool answered;    /* the headers of the last answer, after any redirects, have all arrived */
    int socket_error; /* why this transfer could not open a socket, or 0 */
    int family;       /* of its last socket */
};

struct check {
    struct client client;
    char url[];
};

struct check *check_create(const char *url)
{
    size_t size = strlen(url) + 1;
    struct check *check = malloc(sizeof *check + size);
    if (check)
        memcpy(check->url, url, size);
    return check;
}

const char *check_name(const struct check *check)
{
    return check->url;
}

/* ---- Callbacks, on the thread that drives the transfers ---- */

static size_t read_header(char *line, size_t size, size_t count, void *arg)
{
    struct client *client = arg;
    long status = 0;
    curl_easy_getinfo(client->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    if ((line[0] == '\r' || line[0] == '\n') && status >= 200 && status / 100 != 3) {
        client->answered = true;
        transfer_answered(&client->transfer);
    }
    return size * count;
}

/* Whether the site has answered, with a body that is long or has no stated length. */
static bool is_streaming(struct transfer *transfer)
{
    curl_off_t length = -1;
    curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    return ((struct client *)transfer)->answered && (length < 0 || length > ENOUGH_BODY);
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

/* ---- After the transfer ---- */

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
        curl_easy_getinfo(client->transfer.easy, CURLINFO_OS_ERRNO, &error);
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

static int judge(rp_ctx *ctx, void *arg)
{
    struct client *client = &((struct check *)arg)->client;
    int result = client->transfer.result;
    long status = 0;
    curl_easy_getinfo(client->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    if (result == RP_ECANCELED)
        result = rp_ctx_status(ctx);
    if (result == RP_ETIMEDOUT && is_streaming(&client->transfer))
        result = 0;
    if (result == -CURLE_WRITE_ERROR && client->received > ENOUGH_BODY)
        result = 0;
    if (result == 0 && status == 0) /* "HTTP/1.1 000" must not pass for success */
        result = -CURLE_WEIRD_SERVER_REPLY;
    const char *lacked = local_problem(client, result);
    curl_easy_cleanup(client->transfer.easy);
    if (lacked)
        return rp_ctx_fail(ctx, RP_ENOMEM, lacked);
    if (result != 0)
        return rp_ctx_fail(ctx, result, describe(result));
    return status / 100 == 2 ? 0 : (int)status;
}

/* ---- Before the transfer ---- */

/* The limit covers redirects too. */
static CURLcode allow_only_http(CURL *easy)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    return curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

/* Whatever one transfer makes the thread wait for, all the others wait for too. */
static void avoid_stalls(CURL *easy)
{
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* An aborted transfer leaves its name lookup to end alone. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    /* With a folder of certificates beside the file, libcurl would parse the file for each connection. */
    if (curl_version_info(CURLVERSION_NOW)->cainfo)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
#else
    (void)easy;
#endif
}

static bool set_encoded_url(CURL *easy, const char *url)
{
    CURLU *parsed = curl_url();
    char *encoded = NULL;
    bool ready = parsed && curl_url_set(parsed, CURLUPART_URL, url, CURLU_URLENCODE) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_URL, &encoded, 0) == CURLUE_OK &&
                 curl_easy_setopt(easy, CURLOPT_URL, encoded) == CURLE_OK;
    curl_free(encoded);
    curl_url_cleanup(parsed);
    return ready;
}

static bool prepare(CURL *easy, struct check *check)
{
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "urlcheck");
    curl_easy_setopt(easy, CURLOPT_COOKIEFILE, ""); /* keeps cookies, in this handle only */
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, read_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, &check->client);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, skip_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &check->client);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, &check->client);
    avoid_stalls(easy);
    return allow_only_http(easy) == CURLE_OK && set_encoded_url(easy, check->url);
}

/* This is how both the timeout and Ctrl-C arrive. */
static void abort_check(void *check)
{
    transfer_abort(&((struct check *)check)->client.transfer);
}

int check_url(rp_ctx *ctx, void *arg)
{
    struct check *check = arg;
    CURL *easy = curl_easy_init();
    rp_pending *job = easy && prepare(easy, check) ? rp_ctx_suspend(ctx, abort_check) : NULL;
    if (!job) {
        curl_easy_cleanup(easy);
        return RP_ENOMEM;
    }
    check->client =
        (struct client){.transfer = {.easy = easy, .job = job, .next = judge, .is_endless = is_streaming}};
    transfer_begin(&check->client.transfer);
    return 0;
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

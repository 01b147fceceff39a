#include "check.h"

#include <curl/curl.h>

#include <limits.h>
#include <stdlib.h>

enum {
    MAX_REDIRECTS = 10,      /* more than any sound site needs */
    ENOUGH_BODY = 64 * 1024, /* bytes; a shorter body is read to its end, which keeps the connection usable */
};

struct client {
    CURL *easy;
    CURLM *multi; /* drives `easy`, so that a transfer can wait on the job's descriptor as well */
    size_t received;
};

static size_t skip_body(char *data, size_t size, size_t count, void *arg)
{
    (void)data;
    struct client *client = arg;
    client->received += size * count;
    return client->received > ENOUGH_BODY ? 0 : size * count;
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
    curl_easy_setopt(client->easy, CURLOPT_WRITEFUNCTION, skip_body);
    curl_easy_setopt(client->easy, CURLOPT_WRITEDATA, client);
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

/* Runs the transfer until it ends or the job's status changes, which is how both the timeout and Ctrl-C
 * arrive. Returns 0, a negated CURLcode or an RP_E code. */
static int transfer(rp_ctx *ctx, CURLM *multi)
{
    struct curl_waitfd status_changed = {.fd = rp_ctx_fd(ctx), .events = CURL_WAIT_POLLIN};
    if (status_changed.fd < 0)
        return status_changed.fd;
    int status, count;
    while ((status = rp_ctx_status(ctx)) == RP_OK) {
        if (curl_multi_perform(multi, &count) != CURLM_OK)
            return RP_ENOMEM;
        const CURLMsg *ended = curl_multi_info_read(multi, &count);
        if (ended)
            return -(int)ended->data.result;
        if (curl_multi_poll(multi, &status_changed, 1, INT_MAX, NULL) != CURLM_OK)
            return RP_ENOMEM;
    }
    return status;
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
    client->received = 0;
    int result = RP_ENOMEM;
    long status = 0;
    if (curl_easy_setopt(client->easy, CURLOPT_URL, url) == CURLE_OK &&
        curl_multi_add_handle(client->multi, client->easy) == CURLM_OK) {
        result = transfer(ctx, client->multi);
        curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
        curl_multi_remove_handle(client->multi, client->easy);
    }
    if (result == -CURLE_WRITE_ERROR && client->received > ENOUGH_BODY)
        result = 0;
    if (result == 0 && status == 0) /* "HTTP/1.1 000" must not pass for success */
        result = -CURLE_WEIRD_SERVER_REPLY;
    if (result != 0)
        return rp_ctx_fail(ctx, result, describe(result));
    return status / 100 == 2 ? 0 : (int)status;
}

bool check_is_transient(void *user, const rp_outcome *attempt)
{
    (void)user;
    switch (attempt->result) {
    case RP_ETIMEDOUT:
    case -CURLE_OPERATION_TIMEDOUT:
    case -CURLE_COULDNT_RESOLVE_HOST:
    case -CURLE_COULDNT_CONNECT:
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

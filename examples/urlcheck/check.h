/* The job: one request for one URL, on the worker's own libcurl handle. */
#ifndef URLCHECK_CHECK_H
#define URLCHECK_CHECK_H

#include <ringpool/ringpool.h>

enum {
    /* The most descriptors that a worker has open: two each for libcurl's wake-up, the job's context, kept
     * connections, a connect that tries both IPv6 and IPv4, libcurl's resolver thread and the lookup itself.
     */
    CHECK_DESCRIPTORS = 12
};

/* For rp_config. The handle lives as long as its worker, and with it the open connections. */
int check_worker_init(void *user, unsigned index, void **local);
void check_worker_exit(void *user, unsigned index, void *local);

/* Returns 0 for a 2xx answer, any other HTTP status as it is, a negated CURLcode, or an RP_E code. Every
 * negative result of a transfer comes with a message. RP_ENOMEM means that this machine lacked something, and
 * says nothing about the site. */
int check_url(rp_ctx *ctx, void *url);

/* For rp_retry: could another attempt end differently? */
bool check_is_transient(void *user, const rp_outcome *attempt);

#endif

/* The job: one request for one URL, on the worker's own libcurl handle. */
#ifndef URLCHECK_CHECK_H
#define URLCHECK_CHECK_H

#include <ringpool/ringpool.h>

/* For rp_config. The handle lives as long as its worker, and with it the open connections. */
int check_worker_init(void *user, unsigned index, void **local);
void check_worker_exit(void *user, unsigned index, void *local);

/* Returns 0 for a 2xx answer, any other HTTP status as it is, a negated CURLcode, or an RP_E code. Every
 * negative result of a transfer comes with a message. */
int check_url(rp_ctx *ctx, void *url);

/* For rp_retry: could another attempt end differently? */
bool check_is_transient(void *user, const rp_outcome *attempt);

#endif

/* The job: one request for one URL, which is suspended while its transfer runs. */
#ifndef URLCHECK_CHECK_H
#define URLCHECK_CHECK_H

#include "transfer.h"

enum {
    /* The most descriptors that a check accounts for: its kept connections, and two each for a connect that
     * tries both IPv6 and IPv4, libcurl's resolver thread and the lookup itself. */
    CHECK_DESCRIPTORS = TRANSFER_KEPT_CONNECTIONS + 6
};

/* The job's argument, or NULL. Free it with free(). */
struct check *check_create(const char *url);
const char *check_name(const struct check *check);

/* Ends with 0 for a 2xx answer, any other HTTP status as it is, a negated CURLcode, or an RP_E code. Every
 * negative result of a transfer comes with a message. RP_ENOMEM means that this machine lacked something, and
 * says nothing about the site. */
int check_url(rp_ctx *ctx, void *arg);

/* For rp_retry: could another attempt end differently? */
bool check_is_transient(void *user, const rp_outcome *attempt);

#endif

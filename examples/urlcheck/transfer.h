/*
 * One thread that drives every transfer, on libcurl's multi interface. It alone spends the handles of the
 * suspended jobs, so a transfer that ends just as its job is cancelled is still resumed once.
 */
#ifndef URLCHECK_TRANSFER_H
#define URLCHECK_TRANSFER_H

#include <curl/curl.h>
#include <ringpool/ringpool.h>

#include <sys/queue.h>

enum {
    TRANSFER_KEPT_CONNECTIONS = 2 /* for each transfer at once: a site and the one that it redirects to */
};

/* Set the first four fields and zero the rest. */
struct transfer {
    CURL *easy;
    rp_pending *job;
    rp_job_fn next; /* resumes the job, once `easy` and `result` are its own again */
    bool (*is_endless)(struct transfer *arg); /* asked a second after transfer_answered */

    int result; /* 0, a negated CURLcode, RP_ENOMEM, or RP_ECANCELED after transfer_abort */

    /* Under the inbox's lock. */
    TAILQ_ENTRY(transfer) inbox_link;
    bool in_inbox, is_over;
    int abort_with;

    /* Only the thread uses these. */
    TAILQ_ENTRY(transfer) link;
    struct transfer_list *list; /* NULL until it has begun */
    rp_deadline enough;
};

/* Starts the thread, or exits. */
void transfers_start(void);

/* Keeps enough connections open for this many transfers at once. Call it before the first transfer. */
void transfers_expect(unsigned at_once);

/* Call it once no transfer is left. */
void transfers_finish(void);

/* Any thread may call these two. An abort does nothing to a transfer that is over. */
void transfer_begin(struct transfer *transfer);
void transfer_abort(struct transfer *transfer);

/* For libcurl's callbacks, once the headers are in. If the body proves endless, the result is 0. */
void transfer_answered(struct transfer *transfer);

#endif

/* The work for one message: running a command. Replace this file to do your own work in the process. */
#ifndef STREAMWORKER_HANDLER_H
#define STREAMWORKER_HANDLER_H

#include <ringpool/ringpool.h>

struct message {
    const char *id;
    const char *key; /* empty if it has none */
    const char *body;
    size_t body_size;
};

/* Whether the command can be found. If it could not, every message would fail. */
bool handler_exists(const char *program);

/* Runs the command with the body on its standard input, and kills it if the job's status changes. Returns 0,
 * its exit status, 128 plus the signal that ended it, a negated errno or that status. Each failure has a
 * message. */
int handle(rp_ctx *ctx, char *const *command, const struct message *message);

/* For rp_retry: could another attempt end differently? */
bool handler_is_transient(void *user, const rp_outcome *attempt);

/* Whether this result of `handle` means that no message can be handled until somebody mends the command. */
bool handler_is_broken(int result);

#endif

/* One connection to Redis or Valkey, opened again whenever it has broken. One thread uses it at a time. */
#ifndef STREAMWORKER_BROKER_H
#define STREAMWORKER_BROKER_H

#include <hiredis.h>
#include <ringpool/ringpool.h>

enum {
    BROKER_RETRY_MS = 250 /* between tries to connect: a restart is noticed soon, and a fleet is no flood */
};

/* Set the first five fields and zero the rest. */
struct broker {
    const char *host;
    int port;
    const char *password; /* NULL or empty if there is none */
    const char *stream, *group;

    redisContext *connection;
    rp_deadline next_try; /* until then, commands fail at once */
    bool refused;         /* the last problem was an answer that waiting will not change */
    char problem[256];    /* the last one printed, so that an outage is not a line for each command */
};

/* Connects unless it is connected. The commands call it when needed. Both it and they create the stream and
 * the group if the broker says that those are missing. */
bool broker_connect(struct broker *broker);
void broker_disconnect(struct broker *broker);

/* These return the reply, which the caller frees, or NULL after printing what went wrong. The format is
 * hiredis's, in which each word is one argument whatever bytes it holds. */
redisReply *broker_command(struct broker *broker, const char *format, ...);
redisReply *broker_command_words(struct broker *broker, size_t count, const char **words,
                                 const size_t *sizes);

/* Frees the reply, and returns whether there was one. */
bool broker_succeeded(redisReply *reply);

#endif

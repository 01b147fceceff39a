#include "broker.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

enum {
    TIMEOUT_S = 3 /* a broker that is silent for this long is taken for gone; far above any blocking read */
};

static bool is_error(const redisReply *reply, const char *code)
{
    return reply && reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

/* Passes a good reply on. An error reply leaves the connection open, since other commands may still work: a
 * broker that is out of memory refuses a dead letter, and takes an acknowledgement. */
static redisReply *checked(struct broker *broker, redisReply *reply)
{
    if (reply && reply->type != REDIS_REPLY_ERROR)
        return reply;
    const char *problem = reply ? reply->str : broker->connection ? broker->connection->errstr : "no memory";
    if (strncmp(problem, broker->problem, sizeof broker->problem - 1) != 0)
        warnx("%s port %d: %s", broker->host, broker->port, problem);
    snprintf(broker->problem, sizeof broker->problem, "%s", problem);
    broker->refused = is_error(reply, "WRONG") || is_error(reply, "NOAUTH") || is_error(reply, "NOPERM") ||
                      is_error(reply, "DENIED") ||
                      (is_error(reply, "ERR") && !is_error(reply, "ERR max number of clients"));
    if (!reply || is_error(reply, "READONLY")) /* After a failover, the host's name leads elsewhere. */
        broker_disconnect(broker);
    freeReplyObject(reply);
    return NULL;
}

/* Only a missing group is created, because a broker that is out of memory refuses even to try. */
static bool create_group(struct broker *broker)
{
    redisReply *reply =
        redisCommand(broker->connection, "XGROUP CREATE %s %s 0 MKSTREAM", broker->stream, broker->group);
    return broker_succeeded(is_error(reply, "BUSYGROUP") ? reply : checked(broker, reply));
}

static bool open_connection(struct broker *broker)
{
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    redisContext *connection = redisConnectWithTimeout(broker->host, broker->port, timeout);
    broker->connection = connection;
    if (!connection || connection->err || redisSetTimeout(connection, timeout) != REDIS_OK)
        return broker_succeeded(checked(broker, NULL));
    if (broker->password && broker->password[0] &&
        !broker_succeeded(checked(broker, redisCommand(connection, "AUTH %s", broker->password))))
        return false;
    /* The answer shows whether the broker admits this client, and whether it has the group. */
    redisReply *reply = redisCommand(connection, "XPENDING %s %s - + 1", broker->stream, broker->group);
    if (!is_error(reply, "NOGROUP"))
        return broker_succeeded(checked(broker, reply));
    freeReplyObject(reply);
    return create_group(broker);
}

bool broker_connect(struct broker *broker)
{
    if (!broker->connection && rp_remaining_ms(broker->next_try) <= 0 && !open_connection(broker)) {
        broker_disconnect(broker);
        broker->next_try = rp_in_ms(BROKER_RETRY_MS);
    }
    return broker->connection != NULL;
}

void broker_disconnect(struct broker *broker)
{
    redisFree(broker->connection);
    broker->connection = NULL;
}

static redisReply *answered(struct broker *broker, redisReply *reply)
{
    if (is_error(reply, "NOGROUP")) { /* This command has failed, but the next one can work. */
        freeReplyObject(reply);
        create_group(broker);
        return NULL;
    }
    reply = checked(broker, reply);
    if (reply && broker->problem[0]) {
        warnx("%s port %d: working again", broker->host, broker->port);
        broker->problem[0] = '\0';
    }
    return reply;
}

redisReply *broker_command(struct broker *broker, const char *format, ...)
{
    if (!broker_connect(broker))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = redisvCommand(broker->connection, format, arguments);
    va_end(arguments);
    return answered(broker, reply);
}

redisReply *broker_command_words(struct broker *broker, size_t count, const char **words, const size_t *sizes)
{
    if (!broker_connect(broker))
        return NULL;
    return answered(broker, redisCommandArgv(broker->connection, (int)count, words, sizes));
}

bool broker_succeeded(redisReply *reply)
{
    bool succeeded = reply != NULL;
    freeReplyObject(reply);
    return succeeded;
}

#include "handler.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

enum {
    KILLED = 128, /* plus the signal's number, as in the shell */
    OWN_VARIABLES = 3
};

bool handler_exists(const char *program)
{
    if (strchr(program, '/'))
        return access(program, X_OK) == 0;
    const char *folders = getenv("PATH");
    for (const char *folder = folders ? folders : "/bin:/usr/bin";; folder++) {
        char path[PATH_MAX];
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", program);
        if (access(path, X_OK) == 0)
            return true;
        folder += length;
        if (!*folder)
            return false;
    }
}

/* Returns 0 or an errno. The command gets a process group of its own, so that Ctrl-C drains it instead of
 * killing it, and so that a timeout reaches its children too. */
static int spawn(pid_t *child, char *const *command, int input, char *const *environment)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int error = posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    if (!error) /* The sockets of hiredis are not close-on-exec. */
        error = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (!error)
        error = posix_spawnp(child, command[0], &files, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* The command inherits every variable but the three that describe its message, and the broker's password. */
static bool is_inherited(const char *variable)
{
    static const char *const withheld[] = {
        "MESSAGE_ID=", "MESSAGE_KEY=", "MESSAGE_ATTEMPT=", "REDISCLI_AUTH="};
    for (size_t i = 0; i < sizeof withheld / sizeof *withheld; i++)
        if (strncmp(variable, withheld[i], strlen(withheld[i])) == 0)
            return false;
    return true;
}

/* Returns 0 or an errno. The body is in a file and not a pipe, so the command need not read it. */
static int start(pid_t *child, char *const *command, const struct message *message, unsigned attempt)
{
    char id[64], key[RP_MAX_KEY_BYTES + 16], number[32];
    snprintf(id, sizeof id, "MESSAGE_ID=%s", message->id);
    snprintf(key, sizeof key, "MESSAGE_KEY=%s", message->key);
    snprintf(number, sizeof number, "MESSAGE_ATTEMPT=%u", attempt);
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(OWN_VARIABLES + count + 1, sizeof *environment);
    if (!environment)
        return ENOMEM;
    memcpy(environment, (char *[OWN_VARIABLES]){id, key, number}, OWN_VARIABLES * sizeof *environment);
    for (size_t from = 0, to = OWN_VARIABLES; from < count; from++)
        if (is_inherited(environ[from]))
            environment[to++] = environ[from];

    int input = memfd_create("body", MFD_CLOEXEC), error = input < 0 ? errno : ENOSPC;
    if (input >= 0 && pwrite(input, message->body, message->body_size, 0) == (ssize_t)message->body_size)
        error = spawn(child, command, input, environment);
    if (input >= 0)
        close(input);
    free(environment);
    return error;
}

/* Returns 0 once the child has ended, or the job's status once that changes, or another error. */
static int await_exit(rp_ctx *ctx, pid_t child)
{
    int changed = rp_ctx_fd(ctx);
    if (changed < 0)
        return changed;
    int ended = (int)syscall(SYS_pidfd_open, child, 0);
    if (ended < 0)
        return -errno;
    struct pollfd fds[] = {{.fd = ended, .events = POLLIN}, {.fd = changed, .events = POLLIN}};
    int result = TEMP_FAILURE_RETRY(poll(fds, 2, -1)) < 0 ? -errno : fds[0].revents ? 0 : rp_ctx_status(ctx);
    close(ended);
    return result;
}

int handle(rp_ctx *ctx, char *const *command, const struct message *message)
{
    pid_t child = 0;
    int status = 0, result = -start(&child, command, message, rp_ctx_attempt(ctx));
    if (result == 0) {
        result = await_exit(ctx, child);
        if (result != 0)
            kill(-child, SIGKILL);
        if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
            result = -errno;
    }
    if (result != 0)
        return rp_ctx_fail(ctx, result, result > RP_EFULL ? strerror(-result) : rp_strerror(result));
    if (status == 0)
        return 0;
    char reason[32];
    bool exited = WIFEXITED(status);
    int number = exited ? WEXITSTATUS(status) : WTERMSIG(status);
    snprintf(reason, sizeof reason, exited ? "exit status %d" : "killed by signal %d", number);
    return rp_ctx_fail(ctx, exited ? number : KILLED + number, reason);
}

bool handler_is_transient(void *user, const rp_outcome *attempt)
{
    (void)user;
    return attempt->result < 0 || attempt->result == EX_TEMPFAIL || attempt->result > KILLED;
}

bool handler_is_broken(int result)
{
    bool is_errno = result < 0 && result > RP_EFULL;
    bool is_shortage =
        result == -EAGAIN || result == -ENOMEM || result == -EMFILE || result == -ENFILE || result == -ENOSPC;
    return is_errno && !is_shortage;
}

/* Lines on a stderr that is read, not read, or gone. */
#include "fixture.h"

#include "sys/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

SUITE(sys_stderr);

enum {
    WRITERS = 4,
    LINES_EACH = 1000, /* together, more than any of the descriptors holds */
    LINE_BYTES = 300
};

static struct stderr_log errors;
static char line[LINE_BYTES];
static int reader, real_stderr;

static void redirect(const int ends[2])
{
    memset(line, 'x', LINE_BYTES - 1);
    line[LINE_BYTES - 1] = '\n';
    reader = ends[0];
    EXPECT_OK(fcntl(reader, F_SETFL, O_NONBLOCK));
    real_stderr = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
}

static void write_lines(unsigned writer)
{
    (void)writer;
    for (int i = 0; i < LINES_EACH; i++)
        rp_sys_stderr_line(&errors, line, LINE_BYTES);
}

static char text[2 * WRITERS * LINES_EACH * LINE_BYTES];
static size_t text_length;

/* Reads what is there, and returns whether the text so far accounts for every line. */
static bool every_line_is_read_or_counted(void)
{
    for (ssize_t got; (got = read(reader, text + text_length, sizeof text - 1 - text_length)) > 0;)
        text_length += (size_t)got;
    long lines = 0;
    for (char *start = text, *end; (end = strchr(start, '\n')); start = end + 1) {
        size_t length = strspn(start, "x");
        if (length == LINE_BYTES - 1 && start[length] != 'r')
            lines++;
        else if (strncmp(start + length, "ringpool: ", strlen("ringpool: ")) == 0)
            lines += strtol(start + length + strlen("ringpool: "), NULL, 10);
    }
    return lines == (long)WRITERS * LINES_EACH;
}

static void expect_lines_to_be_counted(const int ends[2])
{
    redirect(ends);
    int flags = fcntl(STDERR_FILENO, F_GETFL);
    race(WRITERS, write_lines);
    EXPECT(!every_line_is_read_or_counted());
    AWAIT(rp_sys_stderr_flush(&errors), every_line_is_read_or_counted());
    EXPECT_EQ(fcntl(STDERR_FILENO, F_GETFL), flags);
    dup2(real_stderr, STDERR_FILENO);
    EXPECT_CONTAINS(text, " lines left out");
}

Test(sys_stderr, an_unread_pipe_holds_nobody_up)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    expect_lines_to_be_counted(ends);
}

Test(sys_stderr, an_unread_socket_holds_nobody_up)
{
    int ends[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    expect_lines_to_be_counted(ends);
}

Test(sys_stderr, an_unread_terminal_holds_nobody_up)
{
    int ends[2];
    EXPECT_OK(openpty(&ends[0], &ends[1], NULL, NULL, NULL));
    expect_lines_to_be_counted(ends);
}

static long times_slept(void)
{
    struct rusage usage;
    EXPECT_OK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

Test(sys_stderr, a_line_that_is_left_out_costs_no_sleep)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    redirect(ends);
    write_lines(0);
    long before = times_slept();
    write_lines(0);
    dup2(real_stderr, STDERR_FILENO);
    EXPECT_GE(load_relaxed(&errors.left_out), LINES_EACH);
    EXPECT_IN(times_slept() - before, 0, LINES_EACH / 100); /* A page fault may sleep too. */
}

Test(sys_stderr, the_count_comes_before_the_next_line)
{
    int ends[2];
    EXPECT_OK(pipe2(ends, O_NONBLOCK));
    redirect(ends);
    write_lines(0);
    every_line_is_read_or_counted();
    rp_sys_stderr_line(&errors, "next\n", strlen("next\n"));
    every_line_is_read_or_counted();
    dup2(real_stderr, STDERR_FILENO);
    EXPECT_CONTAINS(text, "left out while stderr was full\nnext\n");
}

Test(sys_stderr, a_closed_pipe_raises_no_signal_and_keeps_errno)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    redirect(ends);
    close(reader);
    signal(SIGPIPE, SIG_DFL);
    errno = EDOM;
    write_lines(0);
    rp_sys_stderr_flush(&errors);
    EXPECT_EQ(errno, EDOM);
    dup2(real_stderr, STDERR_FILENO);
}

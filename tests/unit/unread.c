/* A stderr that nobody reads. While it is redirected nothing is asserted, as the failure could not be shown.
 */
#include "kinds.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

KINDS_SUITE(unread);

enum {
    FAILURES = 6000 /* their lines are more than a pipe or a socket holds */
};

static int real_stderr, reader;

static void redirect(const int ends[2], rp_config config)
{
    config.capacity = FAILURES;
    EXPECT_OK(rp_pool_create(&pool, &config));
    real_stderr = dup(STDERR_FILENO);
    reader = ends[0];
    fcntl(reader, F_SETPIPE_SZ, 64 << 10); /* With large pages a pipe would hold every line. */
    EXPECT_OK(fcntl(reader, F_SETFL, O_NONBLOCK));
    EXPECT_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
}

static void restore(void)
{
    EXPECT_EQ(dup2(real_stderr, STDERR_FILENO), STDERR_FILENO);
}

static int fail_unseen(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        rp_try_submit(pool, fail_job, NULL);
    return rp_pool_wait(pool, PATIENTLY);
}

static char text[FAILURES * 100];

static void read_what_waits(void)
{
    for (size_t used = strlen(text); read(reader, text + used, sizeof text - 1 - used) > 0;)
        used += strlen(text + used);
}

static void expect_every_failure_printed_or_counted(void)
{
    unsigned printed = 0, counts = 0;
    unsigned long left_out = 0;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        if (strstr(line, "failed with result -42")) {
            printed++;
        } else {
            counts++;
            left_out = strtoul(line + strcspn(line, "0123456789"), NULL, 10);
        }
    }
    EXPECT_EQ(counts, 1);
    EXPECT_IN(left_out, 1, FAILURES - 1);
    EXPECT_EQ(printed + left_out, tally_count(&ran));
}

static void stall_then_read(const int ends[2], unsigned later_failures)
{
    redirect(ends, (rp_config){.workers = 2});
    int stalled = fail_unseen(FAILURES);
    read_what_waits();
    fail_unseen(later_failures);
    destroy_pool();
    read_what_waits();
    restore();
    EXPECT_OK(stalled);
    EXPECT_EQ(tally_count(&ran), FAILURES + later_failures);
    expect_every_failure_printed_or_counted();
}

Test(unread, the_pool_carries_on_and_then_says_how_many_lines_a_pipe_missed)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    stall_then_read(ends, 3);
}

Test(unread, the_count_for_a_socket_is_given_even_if_no_other_job_fails)
{
    int ends[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    stall_then_read(ends, 0);
}

Test(unread, a_stuck_jobs_line_holds_up_neither_timers_nor_destroy)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    redirect(ends, (rp_config){.workers = 1, .stuck_ns = NS_PER_MS});
    int stalled = fail_unseen(FAILURES);
    SUBMIT(PROBE(probe_sleeps, 0), .timeout_ns = 20 * NS_PER_MS);
    SUBMIT(PROBE(probe_succeeds, 1), .not_before = rp_in_ms(30));
    int drained = rp_pool_shutdown(pool, PATIENTLY);
    destroy_pool();
    restore();
    EXPECT(stalled == RP_OK && drained == RP_OK);
    EXPECT_SUCCEEDED(1);
}

Test(unread, a_thread_that_is_blocked_in_stdio_does_not_stop_the_pool)
{
    int ends[2];
    EXPECT_OK(pipe(ends));
    redirect(ends, (rp_config){.workers = 1});
    flockfile(stderr);
    int result = fail_unseen(2);
    funlockfile(stderr);
    restore();
    EXPECT_OK(result);
}

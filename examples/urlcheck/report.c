#include "report.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* covers the variables below and the terminal */
static unsigned long listed, up, down, unknown, malformed;
static bool progress_shown, failed;
static int write_error;

/* Takes the lock and clears the progress line. */
static void begin_output(void)
{
    pthread_mutex_lock(&lock);
    if (progress_shown)
        fputs("\r\033[K", stderr);
}

/* Draws the progress line and drops the lock. */
static void end_output(void)
{
    progress_shown = isatty(STDERR_FILENO);
    if (progress_shown)
        fprintf(stderr, "checked %lu of %lu, %lu up", up + down + unknown, listed, up);
    pthread_mutex_unlock(&lock);
}

void report_listed(void)
{
    begin_output();
    listed++;
    end_output();
}

bool report_outcome(const char *url, const rp_outcome *outcome)
{
    if (outcome->result == RP_ECANCELED)
        return true;
    begin_output();
    int printed = 0;
    if (outcome->result == RP_ENOMEM) {
        failed = true;
        warnx("%s: not checked: %s", url, outcome->message ? outcome->message : "Out of memory");
    } else if (outcome->result == 0) {
        up++;
        printed = printf("%s UP\n", url);
    } else if (outcome->result > 0) {
        unknown++;
        printed = printf("%s UNKNOWN (%d)\n", url, outcome->result);
    } else {
        down++;
        printed = printf("%s DOWN (%s)\n", url, outcome->message ? outcome->message : "Out of memory");
    }
    if (printed < 0 || fflush(stdout) != 0)
        write_error = errno;
    bool written = !write_error;
    end_output();
    return written;
}

void report_malformed(const char *file, unsigned long line, const char *problem)
{
    begin_output();
    malformed++;
    warnx("%s: line %lu: %s", file, line, problem);
    end_output();
}

void report_failure(const char *subject, const char *problem)
{
    begin_output();
    failed = true;
    warnx("%s: %s", subject, problem);
    end_output();
}

int report_summary(int signal)
{
    begin_output();
    int status = up == listed && !malformed ? 0 : 1;
    if (write_error)
        warnx("cannot write the results: %s", strerror(write_error));
    if (listed || malformed || signal) {
        fprintf(stderr, "%s%lu up, %lu down, %lu unknown", signal ? "interrupted: " : "", up, down, unknown);
        if (malformed)
            fprintf(stderr, ", %lu malformed", malformed);
        if (listed > up + down + unknown)
            fprintf(stderr, ", %lu not checked", listed - up - down - unknown);
        fputc('\n', stderr);
    } else if (!failed) {
        warnx("the list holds no URLs");
        failed = true;
    }
    if (failed || write_error)
        status = 2;
    pthread_mutex_unlock(&lock);
    return signal ? 128 + signal : status;
}

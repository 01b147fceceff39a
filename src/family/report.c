#include "family/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    LINE_BYTES = 1024 /* a longer message is cut; this much reaches a pipe in one piece */
};

/* The length of the control character or line separator at `text`, in ASCII or UTF-8; or 0. */
static size_t control_length(const unsigned char *text)
{
    if (text[0] == 0xC2)
        return text[1] >= 0x80 && text[1] <= 0x9F ? 2 : 0;
    if (text[0] == 0xE2)
        return text[1] == 0x80 && (text[2] == 0xA8 || text[2] == 0xA9) ? 3 : 0;
    return text[0] < ' ' || text[0] == 0x7F;
}

__attribute__((format(printf, 2, 3))) static void print_line(struct member *member, const char *format, ...)
{
    char line[LINE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line - 1, format, values);
    va_end(values);
    /* Names, messages and notes may come from anywhere. They must not forge lines or drive a terminal. */
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        memset(&line[i], ' ', control_length((const unsigned char *)&line[i]));
    line[length] = '\n';
    rp_sys_stderr_line(&member->log, line, length + 1);
}

void rp_report(struct member *member, const rp_outcome *outcome, bool has_listener)
{
    const rp_config *config = &member->config;
    if (config->report)
        config->report(config->user, outcome);
    else if (!has_listener && outcome->end != RP_END_DISCARDED)
        print_line(member, "ringpool: pool %s: job%s%s %s with result %d%s%s", config->name,
                   outcome->name ? " " : "", outcome->name ? outcome->name : "",
                   outcome->end == RP_END_PANICKED ? "panicked" : "failed", outcome->result,
                   outcome->message ? ": " : "", outcome->message ? outcome->message : "");
}

void rp_report_stuck(struct member *member, const rp_running *job)
{
    const rp_config *config = &member->config;
    if (config->stuck)
        config->stuck(config->user, job);
    else
        print_line(member,
                   "ringpool: pool %s: job%s%s is stuck after %" PRId64
                   " ms on thread %d, in function %#" PRIxPTR "%s%s",
                   config->name, *job->name ? " " : "", job->name, job->ran_ns / NS_PER_MS, job->thread_id,
                   (uintptr_t)job->fn, *job->note ? ": " : "", job->note);
}

void rp_report_endless_drain(struct member *member)
{
    print_line(member,
               "ringpool: pool %s: still accepting follow-up jobs 10 s after rp_pool_destroy; "
               "a job can end them with rp_pool_close",
               member->config.name);
}

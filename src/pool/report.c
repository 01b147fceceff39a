#include "pool/report.h"

#include <stdio.h>
#include <string.h>

enum {
    LINE_BYTES = 1024 /* a longer message is cut; this much reaches a pipe in one piece */
};

void rp_report(const rp_config *config, const rp_outcome *outcome, bool has_listener)
{
    if (config->report) {
        config->report(config->user, outcome);
        return;
    }
    if (has_listener || outcome->end == RP_END_DISCARDED)
        return;
    char line[LINE_BYTES];
    snprintf(line, sizeof line - 1, "ringpool: pool %s: job%s%s %s with result %d%s%s", config->name,
             outcome->name ? " " : "", outcome->name ? outcome->name : "",
             outcome->end == RP_END_PANICKED ? "panicked" : "failed", outcome->result,
             outcome->message ? ": " : "", outcome->message ? outcome->message : "");
    /* Names and messages may come from anywhere. They must not forge lines or drive a terminal. */
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
            line[i] = ' ';
    line[length] = '\n';
    fwrite(line, 1, length + 1, stderr);
}

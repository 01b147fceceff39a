/* All output: a line per URL on stdout; problems, progress and the summary on stderr. Any thread may call. */
#ifndef URLCHECK_REPORT_H
#define URLCHECK_REPORT_H

#include <ringpool/ringpool.h>

/* A URL was read. Each is followed by at most one report_outcome; one without counts as not checked. */
void report_listed(void);

/* Takes an outcome of check_url. Returns false once stdout cannot be written. */
bool report_outcome(const char *url, const rp_outcome *outcome);

void report_malformed(const char *file, unsigned long line, const char *problem);

/* The run could not start or go on. */
void report_failure(const char *subject, const char *problem);

/* Prints the summary and returns the exit status. `signal` is what interrupted the run, or 0. */
int report_summary(int signal);

#endif

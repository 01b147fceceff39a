/* A log file for the studies that pay for fdatasync. */
#ifndef STUDY_LOG_H
#define STUDY_LOG_H

#include <stddef.h>
#include <stdint.h>

struct log_record {
    uint32_t account, sequence; /* an account's sequence counts from 0 */
    uint64_t payload[7];
};

/* Starts an empty log, with no name, in the current folder. /tmp could be in memory. */
void log_open(void);

/* Returns once the records are on the disk. One thread may call it at a time. */
void log_append(const struct log_record *records, size_t count);

/* Reads the log back, and fails the run unless it holds just that many records of each account, in order. */
void log_close(const uint32_t *counts, size_t accounts);

#endif

#include "log.h"

#include "study.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int fd;

void log_open(void)
{
    char name[] = "study-log-XXXXXX";
    fd = mkstemp(name);
    require(fd >= 0 && unlink(name) == 0, "a log can be made in the current folder");
}

void log_append(const struct log_record *records, size_t count)
{
    size_t size = count * sizeof *records;
    require(write(fd, records, size) == (ssize_t)size && fdatasync(fd) == 0, "the log can be written");
}

void log_close(const uint32_t *counts, size_t accounts)
{
    uint32_t *found = bench_allocate(accounts, sizeof *found);
    FILE *file = lseek(fd, 0, SEEK_SET) == 0 ? fdopen(fd, "r") : NULL;
    if (!file)
        bench_fail("cannot read the log");
    for (struct log_record record; fread(&record, sizeof record, 1, file) == 1;)
        require(record.account < accounts && record.sequence == found[record.account]++,
                "the log is in order");
    for (size_t account = 0; account < accounts; account++)
        require(found[account] == counts[account], "the log holds each record once");
    fclose(file);
    free(found);
}

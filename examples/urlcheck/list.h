/* Reads a UTF-8 list of URLs, one a line, as it arrives. LC_CTYPE must be a UTF-8 locale. */
#ifndef URLCHECK_LIST_H
#define URLCHECK_LIST_H

#include <stdbool.h>
#include <stdio.h>

enum {
    LIST_MAX_LINE = 16384, /* bytes; twice what common servers accept in a request line */
    LIST_MAX_HOST = 255    /* bytes; the longest name that DNS has */
};

/* Set the two descriptors and zero the rest. */
struct list {
    int fd;
    int stop_fd;         /* the list ends as soon as this is readable */
    unsigned long line;  /* number of the line last read */
    const char *problem; /* why, after LIST_MALFORMED or LIST_UNREADABLE */
    char url[LIST_MAX_LINE + 1];
    char host[LIST_MAX_HOST + 1]; /* of `url`, in lower case and with no final dot */

    char buffer[BUFSIZ];
    size_t next, filled;
    bool after_cr, ended;
};

enum list_item {
    LIST_URL, /* `url` is http or https, and holds no control characters, so it is safe to print */
    LIST_MALFORMED,
    LIST_UNREADABLE,
    LIST_END
};

/* Skips blank lines and comments. */
enum list_item list_next(struct list *list);

#endif

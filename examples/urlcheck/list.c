#include "list.h"

#include <curl/curl.h>

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

/* What next_byte and read_line return when they have no data. */
enum {
    END_OF_INPUT = -1,
    STOPPED = -2,
    READ_FAILED = -3
};

static int next_byte(struct list *list)
{
    if (list->ended)
        return END_OF_INPUT;
    if (list->next == list->filled) {
        struct pollfd fds[] = {{.fd = list->stop_fd, .events = POLLIN}, {.fd = list->fd, .events = POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(fds, 2, -1)) < 0)
            return READ_FAILED;
        if (fds[0].revents)
            return STOPPED;
        ssize_t size = read(list->fd, list->buffer, sizeof list->buffer);
        list->ended = size == 0;
        if (size <= 0)
            return list->ended ? END_OF_INPUT : READ_FAILED;
        list->next = 0;
        list->filled = size;
    }
    return (unsigned char)list->buffer[list->next++];
}

/* Reads up to LF, CRLF or CR into `url`. Returns the line's length, which may be more than was stored. */
static ssize_t read_line(struct list *list)
{
    int byte = next_byte(list);
    if (list->after_cr && byte == '\n')
        byte = next_byte(list);
    ssize_t length = 0;
    for (; byte >= 0 && byte != '\n' && byte != '\r'; byte = next_byte(list), length++)
        if (length < LIST_MAX_LINE)
            list->url[length] = (char)byte;
    if (byte < 0 && !(byte == END_OF_INPUT && length > 0))
        return byte;
    list->url[length < LIST_MAX_LINE ? length : LIST_MAX_LINE] = '\0';
    list->after_cr = byte == '\r';
    list->line++;
    return length;
}

/* Spaces, no-break ones included, and the byte-order mark that starts each of several joined files. */
static bool is_blank(wchar_t c)
{
    return iswspace(c) || c == 0xA0 || c == 0x2007 || c == 0x202F || c == 0xFEFF;
}

/* Zero-width characters and direction marks. Pasting leaves them around a URL, but inside one they are part
 * of the spelling, as in Persian and in emoji. */
static bool is_invisible(wchar_t c)
{
    return (c >= 0x200B && c <= 0x200F) || (c >= 0x2060 && c <= 0x2065);
}

/* These come from pasting too. Inside a URL they would reorder the line that is printed for it. */
static bool is_direction_control(wchar_t c)
{
    return (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

/* Cuts the line down to its one word, or to nothing. Returns what is wrong with it, or NULL. A comment is
 * never decoded, so its encoding does not matter. */
static const char *keep_word(char *line)
{
    char *word = NULL, *word_end = NULL;
    bool after_blank = false, after_control = false; /* since the word began */
    int size;
    for (char *at = line; *at && !(*at == '#' && (!word || after_blank)); at += size) {
        wchar_t c;
        size = mbtowc(&c, at, strnlen(at, MB_CUR_MAX) + 1);
        if (size < 0)
            return "not UTF-8; save the list as UTF-8";
        after_blank |= word && is_blank(c);
        after_control |= word && is_direction_control(c);
        if (is_blank(c) || is_invisible(c) || is_direction_control(c))
            continue;
        if (after_blank)
            return "more than one word; give one URL a line, and write a space in it as %20";
        if (iswcntrl(c) || after_control) /* iswprint would refuse characters newer than the C library. */
            return "holds a control character";
        if (!word)
            word = at;
        word_end = at + size;
    }
    size_t length = word ? (size_t)(word_end - word) : 0;
    memmove(line, word ? word : line, length);
    line[length] = '\0';
    return NULL;
}

static void copy_host(char *to, const char *host)
{
    size_t length = strnlen(host, LIST_MAX_HOST);
    length -= length > 0 && host[length - 1] == '.';
    for (size_t i = 0; i < length; i++)
        to[i] = (char)tolower((unsigned char)host[i]);
    to[length] = '\0';
}

/* Finds the host, and returns what is wrong with the URL, or NULL. libcurl would take "http:/x" and
 * "http:///x" as host x. */
static const char *parse_url(const char *url, char *host)
{
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return "does not start with http:// or https://";
    if (strstr(url, "//")[2] == '/')
        return "has no host";
    CURLU *parsed = curl_url();
    CURLUcode code = parsed ? curl_url_set(parsed, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY;
    char *part = NULL;
    if (code == CURLUE_OK && (code = curl_url_get(parsed, CURLUPART_HOST, &part, 0)) == CURLUE_OK)
        copy_host(host, part);
    curl_free(part);
    curl_url_cleanup(parsed);
    return code == CURLUE_OK ? NULL : curl_url_strerror(code);
}

enum list_item list_next(struct list *list)
{
    do {
        ssize_t length = read_line(list);
        if (length == READ_FAILED) {
            list->problem = strerror(errno);
            return LIST_UNREADABLE;
        }
        if (length < 0)
            return LIST_END;
        if (length > LIST_MAX_LINE) {
            list->problem = "too long for a URL";
        } else if (memchr(list->url, '\0', length)) {
            list->problem = "holds a zero byte, as UTF-16 does; save the list as UTF-8";
            if (list->line == 1)
                return LIST_UNREADABLE; /* one message, not one for every line */
        } else {
            list->problem = keep_word(list->url);
        }
    } while (!list->problem && !list->url[0]);

    if (!list->problem)
        list->problem = parse_url(list->url, list->host);
    return list->problem ? LIST_MALFORMED : LIST_URL;
}

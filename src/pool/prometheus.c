/* The Prometheus text format. Numbers are written from integers, so the locale cannot alter them. */
#include "pool/stats.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct page {
    char *buffer;
    size_t size, length;
};

enum {
    LABEL_BYTES =
        RP_MAX_NAME_BYTES * (sizeof "\\\\xFF" - 1) + 1 /* for a name of which every byte is escaped */
};

struct source {
    const rp_pool *pool;
    struct snapshot snapshot;
    size_t repeat; /* 0, or the number that follows its label because an earlier pool has the same */
    char label[LABEL_BYTES];
};

struct family {
    const char *name, *type, *help;
    size_t offset; /* in struct snapshot */
};

#define FIELD(member) offsetof(struct snapshot, member)

static const struct family numbers[] = {
    {"jobs_submitted_total", "counter", "Jobs accepted.", FIELD(stats.submitted)},
    {"jobs_started_total", "counter", "Jobs whose function was entered.", FIELD(stats.started)},
    {"jobs_completed_total", "counter", "Jobs that have ended.", FIELD(stats.completed)},
    {"jobs_succeeded_total", "counter", "Jobs that returned 0.", FIELD(stats.succeeded)},
    {"jobs_failed_total", "counter", "Jobs that failed, panicked or were discarded.", FIELD(stats.failed)},
    {"jobs_discarded_total", "counter", "Jobs that never ran.", FIELD(stats.discarded)},
    {"jobs_panics_total", "counter", "Attempts that panicked.", FIELD(stats.panics)},
    {"jobs_retries_total", "counter", "Attempts after a job's first.", FIELD(stats.retries)},
    {"jobs_rejected_total", "counter", "Calls refused for lack of room.", FIELD(stats.rejected)},
    {"jobs_merged_total", "counter", "Submits merged into a waiting job.", FIELD(stats.merged)},
    {"jobs_active", "gauge", "Jobs running now.", FIELD(stats.active)},
    {"jobs_queued", "gauge", "Jobs waiting now.", FIELD(stats.queued)},
    {"jobs_suspended", "gauge", "Active jobs that hold no worker now.", FIELD(stats.suspended)},
    {"workers", "gauge", "Configured worker threads.", FIELD(workers)},
    {"capacity", "gauge", "The bound on jobs.", FIELD(stats.capacity)},
    {"limit", "gauge", "The bound in force, which a target wait may lower.", FIELD(stats.limit)},
    {"threads", "gauge", "Worker threads alive now.", FIELD(threads)},
    {"paused", "gauge", "1 while the pool is paused.", FIELD(paused)},
    {"job_longest_running_seconds", "gauge", "How long the oldest attempt in progress has run, at least.",
     FIELD(longest_ns)},
};

static const struct family histograms[] = {
    {"job_wait_seconds", "histogram", "Time that an attempt waited to start, once it was due.",
     FIELD(waited)},
    {"job_run_seconds", "histogram", "Time that an attempt ran.", FIELD(ran)},
};

__attribute__((format(printf, 2, 3))) static void put(struct page *page, const char *format, ...)
{
    size_t room = page->length < page->size ? page->size - page->length : 0;
    va_list values;
    va_start(values, format);
    page->length += (size_t)vsnprintf(room ? page->buffer + page->length : NULL, room, format, values);
    va_end(values);
}

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    int length = __builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t code = text[0] & (0x7Fu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3Fu);
    }
    return code >= smallest[length] && code <= 0x10FFFF && code >> 11 != 0x1B /* surrogates */ ? length : 0;
}

/* One label that is not UTF-8 would spoil a whole scrape, so such bytes are shown. */
static void put_label(struct page *page, const char *name)
{
    for (const char *next = name; *next;) {
        int length = character_length((const unsigned char *)next);
        if (length == 0)
            put(page, "\\\\x%02X", (unsigned char)*next);
        else if (strchr("\\\"\n", *next))
            put(page, "\\%c", *next == '\n' ? 'n' : *next);
        else
            put(page, "%.*s", length, next);
        next += MAX(length, 1);
    }
}

static int compare_with_label(const void *label, const void *source)
{
    return strcmp(label, (*(struct source *const *)source)->label);
}

/* Pools with the same label keep the caller's order. */
static int compare_sources(const void *left, const void *right)
{
    const struct source *first = *(struct source *const *)left, *second = *(struct source *const *)right;
    int order = strcmp(first->label, second->label);
    return order ? order : (first > second) - (first < second);
}

/* Prometheus would keep only one of two series with the same label. A numbered label can clash with a pool's
 * own, but not with one that is numbered from another. Returns false if memory ran out. */
static bool number_repeats(struct source *sources, size_t count)
{
    if (count < 2)
        return true;
    struct source **sorted = calloc(count, sizeof(struct source *));
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &sources[i];
    qsort(sorted, count, sizeof(struct source *), compare_sources);
    for (size_t i = 1; i < count; i++) {
        if (strcmp(sorted[i]->label, sorted[i - 1]->label) != 0)
            continue;
        char numbered[LABEL_BYTES + sizeof "-18446744073709551615"];
        sorted[i]->repeat = MAX(sorted[i - 1]->repeat, 1);
        do
            snprintf(numbered, sizeof numbered, "%s-%zu", sorted[i]->label, ++sorted[i]->repeat);
        while (bsearch(numbered, sorted, count, sizeof(struct source *), compare_with_label));
    }
    free(sorted);
    return true;
}

/* Leaves the braces open. */
static void put_series(struct page *page, const struct family *family, const char *suffix,
                       const struct source *source)
{
    put(page, "ringpool_%s%s{pool=\"%s", family->name, suffix, source->label);
    if (source->repeat)
        put(page, "-%zu", source->repeat);
    put(page, "\"");
}

static void put_seconds(struct page *page, uint64_t us, uint64_t spare_ns)
{
    us += spare_ns / 1000;
    uint64_t fraction = us % 1000000 * 1000 + spare_ns % 1000;
    int digits = 9;
    for (; fraction && fraction % 10 == 0; digits--)
        fraction /= 10;
    put(page, "%" PRIu64, us / 1000000);
    if (fraction)
        put(page, ".%0*" PRIu64, digits, fraction);
}

static const void *field_of(const struct source *source, const struct family *family)
{
    return (const char *)&source->snapshot + family->offset;
}

static void put_number(struct page *page, const struct family *family, const struct source *source)
{
    uint64_t value = *(const uint64_t *)field_of(source, family);
    put_series(page, family, "", source);
    put(page, "} ");
    if (family->offset == FIELD(longest_ns))
        put_seconds(page, 0, value);
    else
        put(page, "%" PRIu64, value);
    put(page, "\n");
}

static void put_histogram(struct page *page, const struct family *family, const struct source *source)
{
    const struct distribution *distribution = field_of(source, family);
    uint64_t count = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += distribution->buckets[i];
        put_series(page, family, "_bucket", source);
        put(page, ",le=\"");
        if (i < HISTOGRAM_BUCKETS - 1)
            put_seconds(page, 0, (uint64_t)histogram_bound_ns(i));
        else
            put(page, "+Inf");
        put(page, "\"} %" PRIu64 "\n", count);
    }
    put_series(page, family, "_sum", source);
    put(page, "} ");
    put_seconds(page, distribution->sum_us, distribution->sum_spare_ns);
    put(page, "\n");
    put_series(page, family, "_count", source);
    put(page, "} %" PRIu64 "\n", count);
}

static void put_family(struct page *page, const struct family *family, const struct source *sources,
                       size_t count, bool is_histogram)
{
    bool introduced = false;
    for (const struct source *source = sources; source < sources + count; source++) {
        if (is_histogram && !source->pool->member.config.timing)
            continue;
        if (!introduced)
            put(page, "# HELP ringpool_%s %s\n# TYPE ringpool_%s %s\n", family->name, family->help,
                family->name, family->type);
        introduced = true;
        (is_histogram ? put_histogram : put_number)(page, family, source);
    }
}

size_t rp_prometheus(char *buffer, size_t size, rp_pool *const *pools, size_t count)
{
    struct page page = {buffer, buffer ? size : 0, 0};
    if (page.size > 0)
        *buffer = '\0';
    /* One snapshot a pool, so that its metrics agree with each other. */
    struct source *sources = pools && count ? calloc(count, sizeof *sources) : NULL;
    if (!sources)
        return 0;
    size_t usable = 0;
    for (size_t i = 0; i < count; i++) {
        if (pool_check(pools[i]) != RP_OK)
            continue;
        sources[usable].pool = pools[i];
        put_label(&(struct page){sources[usable].label, LABEL_BYTES, 0}, pools[i]->name);
        rp_pool_snapshot(pools[i], &sources[usable++].snapshot);
    }
    if (!number_repeats(sources, usable))
        usable = 0;
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++)
        put_family(&page, &numbers[i], sources, usable, false);
    for (size_t i = 0; i < sizeof histograms / sizeof histograms[0]; i++)
        put_family(&page, &histograms[i], sources, usable, true);
    free(sources);
    return page.length;
}

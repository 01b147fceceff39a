/*
 * Ready jobs in order: a double-ended queue in one array. Not locked.
 *
 * A list through the records would touch a job's neighbours whenever it came or went. In a long line each is
 * a cache miss, and one that cannot be foreseen.
 */
#ifndef RP_JOB_LINEUP_H
#define RP_JOB_LINEUP_H

#include "job/record.h"

enum {
    LINEUP_PREVIEW = 16 /* jobs; about as many cache misses as a processor overlaps */
};

/* Says enough that taking a job without a key need not touch its record. */
struct ready_job {
    struct record *record;
    uint64_t turn : 63; /* the low bits of the ring's tail when it became ready */
    uint64_t keyed : 1;
};

/* Zero is empty. The positions wrap. */
struct lineup {
    struct ready_job *jobs;
    uint32_t room; /* 0 or a power of two */
    uint32_t front, back;
    uint32_t previewed; /* how many jobs at the front */
};

bool rp_lineup_grow(struct lineup *lineup);
void rp_lineup_destroy(struct lineup *lineup);

/* For one more job than `count`. */
static inline bool lineup_has_room(const struct lineup *lineup, size_t count)
{
    return count < lineup->room;
}

/* Makes that room. Returns false if memory ran out. */
static inline bool lineup_reserve(struct lineup *lineup, size_t count)
{
    return lineup_has_room(lineup, count) || rp_lineup_grow(lineup);
}

static inline uint32_t lineup_length(const struct lineup *lineup)
{
    return lineup->back - lineup->front;
}

/* Index 0 is the front. */
static inline struct ready_job *lineup_at(const struct lineup *lineup, uint32_t index)
{
    return &lineup->jobs[(lineup->front + index) & (lineup->room - 1)];
}

static inline struct ready_job ready_job_of(struct record *record, uint64_t turn, bool keyed)
{
    return (struct ready_job){record, turn & INT64_MAX, keyed};
}

static inline void lineup_append(struct lineup *lineup, struct ready_job job)
{
    *lineup_at(lineup, lineup_length(lineup)) = job;
    lineup->back++;
}

static inline void lineup_prepend(struct lineup *lineup, struct ready_job job)
{
    lineup->front--;
    lineup->previewed++;
    *lineup_at(lineup, 0) = job;
}

/* Not for an empty one. */
static inline struct ready_job lineup_pop(struct lineup *lineup)
{
    struct ready_job job = *lineup_at(lineup, 0);
    lineup->front++;
    lineup->previewed -= lineup->previewed > 0;
    return job;
}

/* Copies jobs that will soon be popped, each once, for the caller to prefetch. Returns how many. */
static inline size_t lineup_preview(struct lineup *lineup, struct ready_job *soon, size_t max)
{
    size_t count = 0;
    if (lineup->previewed <= max / 2)
        while (count < max && lineup->previewed < lineup_length(lineup))
            soon[count++] = *lineup_at(lineup, lineup->previewed++);
    return count;
}

#endif

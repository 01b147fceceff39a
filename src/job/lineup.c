#include "job/lineup.h"

#include <stdlib.h>

enum {
    FIRST_ROOM = 16
};

bool rp_lineup_grow(struct lineup *lineup)
{
    uint32_t room = MAX(lineup->room * 2, FIRST_ROOM);
    struct ready_job *jobs = realloc(lineup->jobs, room * sizeof *jobs);
    if (!jobs)
        return false;
    /* A job either stays where it is or moves into the new half. */
    for (uint32_t position = lineup->front; position != lineup->back; position++)
        jobs[position & (room - 1)] = jobs[position & (lineup->room - 1)];
    lineup->jobs = jobs;
    lineup->room = room;
    return true;
}

void rp_lineup_destroy(struct lineup *lineup)
{
    free(lineup->jobs);
}

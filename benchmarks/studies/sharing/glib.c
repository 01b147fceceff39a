/* GLib: a GThreadPool with a sort function. Bulk jobs compare as equal, so adding one takes constant time. */
#include "contender.h"
#include "priority.h"

#include <glib.h>

static GThreadPool *pool;
static char bulk; /* its address stands for a bulk job, since GLib refuses NULL */

static void run(gpointer job, gpointer unused)
{
    (void)unused;
    if (job == &bulk)
        run_bulk();
    else
        run_urgent(job);
}

static gint urgent_first(gconstpointer a, gconstpointer b, gpointer unused)
{
    (void)unused;
    return (a == &bulk) - (b == &bulk);
}

void priority_start(unsigned workers, size_t capacity)
{
    (void)capacity;
    pool = g_thread_pool_new(run, NULL, (gint)workers, TRUE, NULL);
    if (g_thread_pool_get_num_threads(pool) != workers)
        bench_fail("GLib cannot start its threads");
    g_thread_pool_set_sort_function(pool, urgent_first, NULL);
}

void priority_submit_bulk(void)
{
    g_thread_pool_push(pool, &bulk, NULL);
}

void priority_submit_urgent(void *sample)
{
    g_thread_pool_push(pool, sample, NULL);
}

void priority_stop(void)
{
    g_thread_pool_free(pool, FALSE, TRUE);
}

/* GLib's GThreadPool, with exclusive threads so that they are started once and stay. */
#include "contender.h"

#include <glib.h>

static GThreadPool *pool;

static void run_job(gpointer arg, gpointer unused)
{
    (void)unused;
    bench_job(arg);
}

void contender_start(unsigned workers, size_t capacity, const char *variant)
{
    (void)capacity;
    (void)variant;
    GError *error = NULL;
    pool = g_thread_pool_new(run_job, NULL, (gint)workers, TRUE, &error);
    if (error)
        bench_fail("GLib: %s", error->message);
}

void contender_submit(void *arg)
{
    g_thread_pool_push(pool, arg, NULL);
}

void contender_stop(void)
{
    g_thread_pool_free(pool, FALSE, TRUE);
}

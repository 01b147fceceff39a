/* Loads, uses and unloads the named shared objects, which contain ringpool. The host links none of it. */
#include "tour.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_PLUGINS = 2,
    WATCHDOG_S = 120
};

static void *plugins[MOST_PLUGINS];
static int plugin_count;

static void run_plugins(void)
{
    for (int i = 0; i < plugin_count; i++) {
        void (*run)(void) = (void (*)(void))dlsym(plugins[i], "tour");
        CHECK(run != NULL);
        run();
    }
}

/* The watchdog is a thread, since a fork that hangs in liburcu has blocked every signal. */
static void *watch(void *unused)
{
    sleep(WATCHDOG_S);
    CHECK(!"finished in time");
    return unused;
}

static void start_watchdog(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, watch, NULL) == 0);
}

/* Runs the fork handlers of the plugins, and any that unloaded ones left behind. */
static void fork_and_run_plugins(void)
{
    pid_t child = fork();
    if (child == 0) {
        start_watchdog();
        run_plugins();
        _exit(0);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    run_plugins();
}

/* The thread ends after dlclose, which is when the destructors of its pthread keys run. */
static void *use_plugins(void *paths)
{
    for (char **path = paths; *path; path++) {
        plugins[plugin_count] = dlopen(*path, RTLD_NOW);
        if (!plugins[plugin_count++]) {
            fprintf(stderr, "%s\n", dlerror());
            abort();
        }
    }
    run_plugins();
    fork_and_run_plugins();
    while (plugin_count > 0)
        CHECK(dlclose(plugins[--plugin_count]) == 0);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc > 1 && argc <= 1 + MOST_PLUGINS);
    start_watchdog();
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use_plugins, argv + 1) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
        fork_and_run_plugins();
    }
    return 0;
}

/* Loads, uses and unloads a shared object that contains ringpool. The host itself links none of it. */
#include "tour.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* The thread ends after dlclose, which is when liburcu's thread destructor runs. */
static void *use_plugin(void *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        abort();
    }
    void (*run)(void) = (void (*)(void))dlsym(plugin, "tour");
    CHECK(run != NULL);
    run();
    CHECK(dlclose(plugin) == 0);
    return NULL;
}

/* Runs any fork handlers that the plugin left behind. */
static void fork_once(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, use_plugin, argv[1]) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
        fork_once();
    }
    return 0;
}

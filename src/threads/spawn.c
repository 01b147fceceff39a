#include "threads/spawn.h"

#include "family/wake.h"

enum {
    /* How long a request to start a thread waits for one of the pool's, before it makes do with its own
     * traits. */
    BUSY_PATIENCE_NS = 20000000,
    FREE_PATIENCE_NS = 1000000000
};

struct spawn_request {
    pthread_t *thread;
    void *(*main)(void *);
    void *arg;
    struct thread_options options;
    int result;
    word answered;
};

static int start(const struct spawn_request *request)
{
    return rp_sys_thread_start(request->thread, request->main, request->arg, &request->options);
}

void rp_spawn_answer(struct sched *sched)
{
    clear_bits(&sched->state, STATE_SPAWN);
    struct spawn_request *request = (void *)(uintptr_t)exchange(&sched->service.request, 0);
    if (!request)
        return;
    tsan_acquire(request);
    request->result = start(request);
    tsan_release(request);
    exchange(&request->answered, 1);
    rp_eventcount_notify(&sched->watchers);
}

static bool is_answered(void *arg)
{
    const struct spawn_request *request = arg;
    return load_acquire(&request->answered); /* Handshake P, with the answer; and the result is visible. */
}

/* Returns false if no thread of the pool came. */
static bool delegate(struct sched *sched, struct spawn_request *request)
{
    struct service *service = &sched->service;
    bool one_is_free =
        eventcount_has_waiters(&service->wakeups) ||
        rp_statuses_count(&sched->statuses, NULL, NULL) + load_relaxed(&sched->workers.starting) <
            load_relaxed(&sched->workers.serving);
    lock_acquire(&service->spawning);
    tsan_release(request);
    exchange(&service->request, (uintptr_t)request);
    set_bits(&sched->state, STATE_SPAWN);
    wake_service(sched);
    if (!sched->caller_driven)
        rp_wake_any(sched);
    int64_t deadline = rp_sys_now() + (one_is_free ? FREE_PATIENCE_NS : BUSY_PATIENCE_NS);
    bool is_taken = rp_eventcount_await(&sched->watchers, is_answered, request, deadline) ||
                    !compare_swap(&service->request, (uintptr_t)request, 0);
    if (is_taken)
        rp_eventcount_await(&sched->watchers, is_answered, request, NEVER);
    tsan_acquire(request);
    lock_release(&service->spawning);
    return is_taken;
}

int rp_spawn(struct sched *sched, pthread_t *thread, void *(*main)(void *), void *arg, int cpu,
             bool is_worker)
{
    const rp_config *config = &sched->root->config;
    struct spawn_request request = {
        .thread = thread,
        .main = main,
        .arg = arg,
        .options = {&sched->traits, config->stack_size, cpu, is_worker && config->unblock_signals},
    };
    bool has_threads = service_has_started(sched) || load_relaxed(&sched->workers.serving) > is_worker;
    bool delegates = has_threads && !rp_sys_traits_are_reachable(&sched->traits);
    return delegates && delegate(sched, &request) ? request.result : start(&request);
}

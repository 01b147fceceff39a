#include "sched/service.h"

#include "sched/monitor.h"
#include "sched/wake.h"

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

void rp_service_answer_spawn(struct sched *sched)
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
    bool one_is_free = eventcount_has_waiters(&service->wakeups) ||
                       rp_statuses_count(&sched->statuses, NULL) + load_relaxed(&sched->workers.starting) <
                           load_relaxed(&sched->workers.serving);
    lock_acquire(&service->spawning);
    tsan_release(request);
    exchange(&service->request, (uintptr_t)request);
    set_bits(&sched->state, STATE_SPAWN);
    rp_service_wake(sched);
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

int rp_service_spawn(struct sched *sched, pthread_t *thread, void *(*main)(void *), void *arg, int cpu,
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

static bool should_quit(struct runner *runner, bool out_of_work)
{
    (void)out_of_work;
    return load_acquire(&runner->sched->service.quit); /* Handshake P, with rp_service_stop(). */
}

static int64_t next_time(const struct sched *sched)
{
    int64_t chore = load_time(&sched->next_chore), poll = monitor_next_poll(sched);
    return MIN(chore, poll);
}

static bool has_news(void *arg)
{
    struct runner *runner = arg;
    struct sched *sched = runner->sched;

    return should_quit(runner, true) || next_time(sched) < runner->deadline || service_must_rescan(sched) ||
           (sched_state(sched) & STATE_SPAWN);
}

void rp_service_wait(struct runner *runner)
{
    struct sched *sched = runner->sched;
    if (sched_state(sched) & STATE_AWAY)
        clear_bits(&sched->state, STATE_AWAY);
    runner->deadline = next_time(sched);
    if (!has_passed(runner->deadline))
        rp_eventcount_wait(&sched->service.wakeups, has_news, runner, runner->deadline);
}

void rp_service_wake(struct sched *sched)
{
    rp_eventcount_notify(&sched->service.wakeups);
}

void rp_service_go_away(struct sched *sched)
{
    if (sched->caller_driven || (sched_state(sched) & STATE_AWAY))
        return;
    set_bits(&sched->state, STATE_AWAY);
    if (load_time(&sched->next_chore) != NEVER || service_must_rescan(sched))
        rp_wake_any(sched);
}

void rp_service_ask_rescan(struct sched *sched)
{
    exchange(&sched->service.rescan, 1);
    rp_service_wake(sched);
    if (sched_state(sched) & STATE_AWAY)
        rp_wake_any(sched);
}

bool rp_service_take_rescan(struct sched *sched)
{
    return load_relaxed(&sched->service.rescan) && exchange(&sched->service.rescan, 0);
}

static void *service_main(void *arg)
{
    struct sched *sched = arg;
    struct runner runner;
    rp_sys_thread_name(sched->root->config.name, "svc");
    rp_runner_open(&runner, sched, NULL, DUTY_SERVICE | DUTY_DEAD);
    rp_run_until(&runner, should_quit);
    rp_runner_close(&runner);
    return NULL;
}

int rp_service_need(struct sched *sched)
{
    struct service *service = &sched->service;
    if (service_has_started(sched))
        return RP_OK;
    lock_acquire(&service->lock);
    /* Once it has been stopped the family is drained, and no chore matters. */
    bool is_fine = service_has_started(sched) || load_relaxed(&service->quit);
    if (!is_fine &&
        (is_fine = rp_service_spawn(sched, &service->thread, service_main, sched, ANY_CPU, false) == RP_OK))
        store_relaxed(&service->started, 1);
    lock_release(&service->lock);
    return is_fine ? RP_OK : RP_ENOMEM;
}

void rp_service_stop(struct sched *sched)
{
    struct service *service = &sched->service;
    lock_acquire(&service->lock);
    exchange(&service->quit, 1);
    lock_release(&service->lock);
    rp_service_wake(sched);
    if (service_has_started(sched))
        rp_sys_thread_join(service->thread);
}

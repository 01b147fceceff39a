#include "threads/service.h"

#include "family/polls.h"
#include "family/timetable.h"
#include "family/wake.h"
#include "sched/run.h"
#include "threads/monitor.h"
#include "threads/spawn.h"

static bool should_quit(const struct sched *sched)
{
    return load_acquire(&sched->service.quit); /* Handshake P, with rp_service_stop(). */
}

static int64_t next_time(const struct sched *sched)
{
    int64_t due = load_time(&sched->next_due), poll = monitor_next_poll(sched);
    return MIN(due, poll);
}

static bool has_earlier_work(void *arg)
{
    const struct runner *runner = arg;
    const struct sched *sched = runner->sched;
    return should_quit(sched) || next_time(sched) < runner->deadline || timetable_must_rescan(sched) ||
           (sched_state(sched) & STATE_SPAWN);
}

static bool has_other_duty(struct runner *runner, bool out_of_work)
{
    const struct sched *sched = runner->sched;
    /* One job is ended between polls, however often those are due. */
    return out_of_work || should_quit(sched) ||
           (runner->drops > 0 &&
            ((sched_state(sched) & STATE_SPAWN) || has_passed(monitor_next_poll(sched))));
}

static void *service_main(void *arg)
{
    struct sched *sched = arg;
    struct runner runner;
    rp_sys_thread_name(sched->root->config.name, "svc");
    rp_runner_open(&runner, sched, NULL, DUTY_SERVICE | DUTY_DEAD);
    while (!should_quit(sched)) {
        if (sched_state(sched) & STATE_SPAWN)
            rp_spawn_answer(sched);
        rp_monitor_poll(&runner);
        runner.drops = 0;
        rp_run_until(&runner, has_other_duty);
        runner.deadline = next_time(sched);
        if (has_passed(runner.deadline))
            continue;
        if (sched_state(sched) & STATE_AWAY)
            clear_bits(&sched->state, STATE_AWAY);
        rp_eventcount_wait(&sched->service.wakeups, has_earlier_work, &runner, runner.deadline);
    }
    rp_runner_close(&runner);
    return NULL;
}

int rp_service_need(struct sched *sched)
{
    struct service *service = &sched->service;
    if (service_has_started(sched))
        return RP_OK;
    lock_acquire(&service->lock);
    /* Once it has been stopped the family is drained, and no maintenance matters. */
    bool is_fine = service_has_started(sched) || load_relaxed(&service->quit);
    if (!is_fine &&
        (is_fine = rp_spawn(sched, &service->thread, service_main, sched, ANY_CPU, false) == RP_OK))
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
    wake_service(sched);
    if (service_has_started(sched))
        rp_sys_thread_join(service->thread);
}

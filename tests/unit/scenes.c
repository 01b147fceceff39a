#include "scenes.h"

#include <unistd.h>

/* Long enough for another worker to get a CPU, so that jobs overlap if they may. */
#define NAP_NS 100000

rp_stats stats_of(rp_pool *target)
{
    rp_stats now;
    rp_pool_stats(target, &now);
    return now;
}

void submit_copies(rp_pool *target, unsigned count, rp_job_fn fn, void *arg)
{
    while (count-- > 0)
        EXPECT_OK(rp_try_submit(target, fn, arg));
}

void start_holder(rp_pool *target, unsigned index, const char *key)
{
    EXPECT_OK(SUBMIT_TO(target, PROBE(probe_holds, index), .key = key));
    AWAIT_START(index);
}

void release_probes(void)
{
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        gate_open(&probes[i].go);
}

static char letters[1024];
static atomic_uint letter_count;

int trace_job(rp_ctx *ctx, void *letter)
{
    unsigned place = atomic_fetch_add(&letter_count, 1);
    EXPECT(place < sizeof letters - 1);
    letters[place] = (char)AS_NUMBER(letter);
    return count_job(ctx, NULL);
}

const char *trace(void)
{
    letters[atomic_exchange(&letter_count, 0)] = '\0';
    return letters;
}

unsigned count_letter(const char *text, size_t length, char letter)
{
    unsigned count = 0;
    for (size_t i = 0; i < length && text[i]; i++)
        count += text[i] == letter;
    return count;
}

int gauge_job(rp_ctx *ctx, void *gauge)
{
    struct gauge *self = gauge;
    unsigned now = atomic_fetch_add(&self->now, 1) + 1, peak = atomic_load(&self->peak);
    while (peak < now && !atomic_compare_exchange_strong(&self->peak, &peak, now))
        continue;
    sleep_until_ns(now_ns() + NAP_NS);
    atomic_fetch_sub(&self->now, 1);
    return count_job(ctx, NULL);
}

static struct follow_up {
    rp_pool *target;
    rp_job job;
    pid_t thread; /* set once `began` is open */
    int result;   /* set once `returned` is open */
    struct gate began, returned;
} follow_ups[COUNT_OF(probes)];

void set_follow_up(unsigned index, rp_pool *target, rp_job job)
{
    follow_ups[index] = (struct follow_up){.target = target, .job = job};
}

static void submit_follow_up(struct probe *probe)
{
    struct follow_up *self = &follow_ups[probe - probes];
    gate_wait(&probe->go);
    self->thread = gettid();
    gate_open(&self->began);
    self->result = rp_submit_job(self->target, &self->job, RP_FOREVER);
    gate_open(&self->returned);
}

int probe_submits(rp_ctx *ctx, void *probe)
{
    probe_succeeds(ctx, probe);
    submit_follow_up(probe);
    return 0;
}

void probe_done_and_submit(void *probe, const rp_outcome *outcome)
{
    probe_done(probe, outcome);
    submit_follow_up(probe);
}

int follow_up_result(unsigned index)
{
    gate_open(&probes[index].go);
    gate_wait(&follow_ups[index].returned);
    return follow_ups[index].result;
}

bool follow_up_blocks(unsigned index)
{
    struct follow_up *self = &follow_ups[index];
    gate_open(&probes[index].go);
    gate_wait(&self->began);
    AWAIT(gate_is_open(&self->returned) || thread_stays_asleep(self->thread));
    return !gate_is_open(&self->returned);
}

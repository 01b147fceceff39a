/* Named jobs: registering, unregistering while others submit, and unloading their code. */
#include "fixture.h"

#include <dlfcn.h>

SUITE(registry);

Test(registry, refuses_bad_names_and_definitions)
{
    char name[RP_MAX_NAME_BYTES + 2] = {0};
    memset(name, 'n', RP_MAX_NAME_BYTES + 1);
    OPEN_POOL(.workers = 1);
    const char *bad_names[] = {NULL, "", name};
    for (size_t i = 0; i < COUNT_OF(bad_names); i++) {
        EXPECT_EQ(REGISTER(bad_names[i], .fn = count_job), RP_EINVAL);
        EXPECT_EQ(rp_unregister(pool, bad_names[i], RP_FOREVER), RP_EINVAL);
    }
    EXPECT_EQ(rp_register(pool, "name", NULL), RP_EINVAL);
    EXPECT_EQ(REGISTER("name", .data = name), RP_EINVAL);
    EXPECT_EQ(rp_register(NULL, "name", &(rp_definition){.fn = count_job}), RP_EINVAL);
    EXPECT_EQ(rp_unregister(NULL, "name", RP_FOREVER), RP_EINVAL);

    EXPECT_OK(REGISTER(name + 1, .fn = probe_succeeds, .done = probe_done));
    EXPECT_OK(rp_submit_named(pool, name + 1, &probes[0]));
    EXPECT_SUCCEEDED(0);
    EXPECT_STR(probes[0].outcome.name, name + 1);
}

Test(registry, names_are_exact_unique_and_copied)
{
    char name[] = "send";
    rp_definition definition = {.fn = count_job};
    OPEN_POOL(.workers = 1);
    EXPECT_EQ(rp_submit_named(pool, "send", NULL), RP_ENOENT);
    EXPECT_EQ(rp_unregister(pool, "send", RP_FOREVER), RP_ENOENT);
    EXPECT_OK(rp_register(pool, name, &definition));
    name[0] = 'S';
    definition.fn = fail_job;
    EXPECT_EQ(rp_register(pool, "send", &definition), RP_EEXIST);
    EXPECT_EQ(rp_submit_named(pool, name, NULL), RP_ENOENT);
    EXPECT_EQ(rp_submit_named(pool, "sen", NULL), RP_ENOENT);
    EXPECT_EQ(rp_submit_named(pool, "sends", NULL), RP_ENOENT);
    EXPECT_OK(rp_submit_named(pool, "send", NULL));
    drain();
    EXPECT_EQ(stats().succeeded, 1);
}

static void never_called(void *arg, const rp_outcome *outcome)
{
    (void)arg, (void)outcome;
    EXPECT(false);
}

Test(registry, a_jobs_done_replaces_its_definitions)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = probe_succeeds, .done = never_called));
    EXPECT_OK(SUBMIT(.name = "named", .arg = &probes[0], .done = probe_done));
    EXPECT_SUCCEEDED(0);
}

static int match_data(rp_ctx *ctx, void *arg)
{
    EXPECT(rp_ctx_data(ctx) == arg);
    return count_job(ctx, arg);
}

static void use_many_names(unsigned index)
{
    enum {
        NAMES = 400
    };
    char name[32];
    for (unsigned step = 0; step < 2 * NAMES; step++) {
        unsigned number = index * NAMES + step % NAMES;
        snprintf(name, sizeof name, "job %u", number);
        if (step < NAMES)
            EXPECT_OK(REGISTER(name, .fn = match_data, .data = AS_ARG(number)));
        EXPECT_OK(rp_submit_named(pool, name, AS_ARG(number)));
        if (step >= NAMES && step % 50 == 0) {
            EXPECT_OK(rp_unregister(pool, name, RP_FOREVER));
            EXPECT_EQ(rp_submit_named(pool, name, NULL), RP_ENOENT);
        }
    }
}

Test(registry, finds_every_name_while_the_table_grows)
{
    OPEN_POOL(.workers = 2);
    race(3, use_many_names);
    drain();
    EXPECT_EQ(tally_count(&ran), 3 * 800);
}

static int submit_by_name(void *name)
{
    return rp_submit_named(pool, name, NULL);
}

Test(registry, registering_never_waits_behind_a_full_pool)
{
    OPEN_POOL(.workers = 1, .capacity = 1);
    EXPECT_OK(REGISTER("first", .fn = count_job));
    hold_workers(1);
    EXPECT_OK(submit_by_name("first"));
    struct call *blocked = call_start_blocked(submit_by_name, "first");
    EXPECT_OK(REGISTER("second", .fn = count_job));
    EXPECT_OK(rp_unregister(pool, "second", RP_FOREVER));
    release_workers();
    EXPECT_OK(call_join(blocked));
}

static int unregister(void *name)
{
    return rp_unregister(pool, name, RP_FOREVER);
}

Test(registry, unregister_refuses_the_name_at_once_and_waits_for_callbacks)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("named", .fn = probe_succeeds, .done = probe_done_and_hold));
    hold_workers(1);
    EXPECT_OK(rp_submit_named(pool, "named", &probes[0]));
    EXPECT_EQ(rp_unregister(pool, "named", RP_NO_WAIT), RP_ETIMEDOUT);
    EXPECT_EQ(submit_by_name("named"), RP_ENOENT);
    EXPECT_EQ(REGISTER("named", .fn = count_job), RP_EEXIST);
    release_workers();
    EXPECT_SUCCEEDED(0);
    EXPECT_TIMES_OUT(rp_unregister(pool, "named", deadline));

    struct call *first = call_start_blocked(unregister, "named");
    struct call *second = call_start_blocked(unregister, "named");
    gate_open(&probes[0].go);
    EXPECT_OK(call_join(first));
    EXPECT_OK(call_join(second));
    EXPECT_EQ(unregister("named"), RP_ENOENT);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    EXPECT_OK(submit_by_name("named"));
    tally_await(&ran, 2);
}

Test(registry, unregister_refuses_a_submit_that_waits_for_room)
{
    OPEN_POOL(.caller_driven = true, .capacity = 1);
    EXPECT_OK(REGISTER("named", .fn = count_job));
    EXPECT_OK(submit_plain(NULL));
    struct call *blocked = call_start_blocked(submit_by_name, "named");
    EXPECT_OK(rp_unregister(pool, "named", PATIENTLY));
    EXPECT_EQ(call_join(blocked), RP_ENOENT);
}

Test(registry, one_running_and_two_waiting_jobs_all_fail_on_cancel)
{
    OPEN_POOL(.workers = 1, .capacity = 2);
    EXPECT_OK(REGISTER("sleep", .fn = probe_sleeps, .done = probe_done));
    for (unsigned i = 0; i < 3; i++) {
        EXPECT_OK(rp_submit_named(pool, "sleep", &probes[i]));
        AWAIT_START(0);
    }
    EXPECT_TIMES_OUT(SUBMIT_BY(deadline, .name = "sleep", .arg = &probes[3]));
    rp_pool_cancel(pool);
    EXPECT_OK(rp_pool_shutdown(pool, PATIENTLY));
    EXPECT_EQ(stats().submitted, 3);
    EXPECT_EQ(stats().completed, 3);
    EXPECT_EQ(stats().failed, 3);
    EXPECT_EQ(tally_count(&reports), 3);
    EXPECT_DISCARDED(1, RP_ECANCELED);
    EXPECT_DISCARDED(2, RP_ECANCELED);
    EXPECT_STR(probes[2].outcome.name, "sleep");
}

enum {
    RELOADS = 8
};

static struct tally accepted;
static struct gate enough;

static void reload_plugin(void)
{
    void *plugin = dlopen(PLUGIN_PATH, RTLD_NOW);
    EXPECT(plugin);
    const rp_definition *exported = dlsym(plugin, "plugin_definition");
    EXPECT(exported);
    unsigned before = tally_count(&accepted);
    EXPECT_OK(rp_register(pool, "plugin", exported));
    tally_await(&accepted, before + 50);
    if (rp_unregister(pool, "plugin", RP_NO_WAIT) != RP_OK)
        EXPECT_OK(unregister("plugin"));
    EXPECT_OK(dlclose(plugin));
    EXPECT(dlopen(PLUGIN_PATH, RTLD_NOW | RTLD_NOLOAD) == NULL);
}

/* The plugin's job and its `done` each add one. */
static atomic_uint plugin_calls;

static void reload_or_submit(unsigned index)
{
    if (index == 0) {
        for (unsigned i = 0; i < RELOADS; i++)
            reload_plugin();
        gate_open(&enough);
    }
    while (!gate_is_open(&enough)) {
        int result = SUBMIT(.name = "plugin", .arg = &plugin_calls, .key = index == 1 ? "k" : NULL);
        if (result == RP_OK)
            tally_add(&accepted);
        else
            EXPECT_EQ(result, RP_ENOENT);
    }
}

Test(registry, a_plugin_may_be_unloaded_once_unregister_returns_though_submits_race_it)
{
    OPEN_POOL(.workers = 2, .capacity = 64);
    race(3, reload_or_submit);
    EXPECT_EQ(atomic_load(&plugin_calls), 2 * tally_count(&accepted));
    drain();
    EXPECT_EQ(stats().succeeded, tally_count(&accepted));
}

static void churn_or_look_up(unsigned index)
{
    for (unsigned i = 0; index == 0 && i < 1000; i++) {
        EXPECT_OK(REGISTER("brief", .fn = count_job));
        EXPECT_OK(unregister("brief"));
    }
    if (index == 0)
        gate_open(&enough);
    while (!gate_is_open(&enough)) {
        int result = TRY_SUBMIT(.name = "brief", .expires = PAST);
        EXPECT(result == RP_ENOENT || result == RP_ETIMEDOUT);
        EXPECT_EQ(TRY_SUBMIT(.name = "lasting", .expires = PAST), RP_ETIMEDOUT);
    }
}

Test(registry, lookups_are_safe_while_removed_names_are_freed)
{
    OPEN_POOL(.workers = 1);
    EXPECT_OK(REGISTER("lasting", .fn = count_job));
    race(2, churn_or_look_up);
    EXPECT_EQ(unregister("brief"), RP_ENOENT);
}

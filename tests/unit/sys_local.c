/* Thread indexes, the per-thread pointer and fork marks. */
#include "fixture.h"

#include "sys/fork.h"
#include "sys/local.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(sys_local);

enum {
    /* A sanitizer's threads are too heavy to use up every index. */
    CROWD = UNDER_TSAN || UNDER_ASAN ? 100 : THREAD_INDEXES + 8,
    SMALL_STACK_BYTES = 1 << 18
};

static int claim(void *unused)
{
    (void)unused;
    EXPECT_EQ(thread_index_peek(), THREAD_INDEXES);
    unsigned index = rp_sys_thread_index();
    EXPECT_EQ(thread_index_peek(), index);
    EXPECT_EQ(rp_sys_thread_index(), index);
    return (int)index;
}

Test(sys_local, a_thread_gets_the_lowest_index_and_gives_it_back)
{
    EXPECT_EQ(rp_sys_thread_indexes_used(), 0);
    EXPECT_EQ(claim(NULL), 0);
    for (int i = 0; i < 10; i++)
        EXPECT_EQ(call_join(call_start(claim, NULL)), 1);
    EXPECT_EQ(rp_sys_thread_indexes_used(), 2);
}

static struct tally claimed, owners[THREAD_INDEXES + 1];
static struct gate dismissed;

static void *claim_and_stay(void *unused)
{
    tally_add(&owners[claim(NULL)]);
    tally_add(&claimed);
    gate_wait(&dismissed);
    return unused;
}

Test(sys_local, live_threads_have_different_indexes_until_none_is_left)
{
    static pthread_t threads[CROWD];
    pthread_attr_t small;
    pthread_attr_init(&small);
    if ((int)CROWD > THREAD_INDEXES)
        pthread_attr_setstacksize(&small, SMALL_STACK_BYTES);
    for (int i = 0; i < CROWD; i++)
        EXPECT_OK(pthread_create(&threads[i], &small, claim_and_stay, NULL));
    pthread_attr_destroy(&small);
    tally_await(&claimed, CROWD);
    unsigned used = rp_sys_thread_indexes_used();
    EXPECT_EQ(used, MIN((int)CROWD, (int)THREAD_INDEXES));
    for (unsigned index = 0; index < used; index++)
        EXPECT_EQ(tally_count(&owners[index]), 1);
    EXPECT_EQ(tally_count(&owners[THREAD_INDEXES]), CROWD - used);
    gate_open(&dismissed);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    EXPECT_EQ(claim(NULL), 0);
}

static pthread_key_t late_key;

static void claim_late(void *index)
{
    *(int *)index = (int)rp_sys_thread_index();
}

static int claim_again_while_exiting(void *index)
{
    pthread_setspecific(late_key, index);
    return claim(NULL);
}

Test(sys_local, an_index_claimed_in_a_destructor_is_given_back)
{
    EXPECT(rp_sys_local_prepare());
    EXPECT_OK(pthread_key_create(&late_key, claim_late));
    int late = -1;
    EXPECT_EQ(call_join(call_start(claim_again_while_exiting, &late)), 0);
    EXPECT_EQ(late, 0);
    EXPECT_EQ(claim(NULL), 0);
}

static int keep_pointer(void *pointer)
{
    EXPECT(rp_sys_local_get() == NULL);
    rp_sys_local_set(pointer);
    return rp_sys_local_get() == pointer;
}

Test(sys_local, each_thread_has_its_own_pointer)
{
    int mine, theirs;
    EXPECT(rp_sys_local_get() == NULL);
    EXPECT(rp_sys_local_prepare());
    EXPECT(keep_pointer(&mine));
    EXPECT(call_join(call_start(keep_pointer, &theirs)));
    EXPECT(rp_sys_local_get() == &mine);
}

static void expect_clean_exit(pid_t child)
{
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

static struct fork_mark parents, childs;

static void mark_in_child(void)
{
    EXPECT(rp_sys_fork_mark(&childs));
}

Test(sys_local, a_mark_made_in_an_earlier_fork_handler_is_the_childs_own)
{
    EXPECT_OK(pthread_atfork(NULL, NULL, mark_in_child));
    EXPECT(rp_sys_fork_mark(&parents));
    unsigned index = rp_sys_thread_index();
    pid_t child = fork();
    if (child == 0)
        _exit(!fork_mark_is_inherited(&parents) || fork_mark_is_inherited(&childs) ||
              thread_index_peek() != index);
    expect_clean_exit(child);
    EXPECT(!fork_mark_is_inherited(&parents));
}

Test(sys_local, a_fork_that_runs_no_handlers_is_noticed)
{
    EXPECT(rp_sys_fork_mark(&parents));
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_exit_group, !fork_mark_is_inherited(&parents));
    expect_clean_exit(child);
}

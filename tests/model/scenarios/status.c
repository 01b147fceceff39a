/* A thread's status by itself: a reader gets all of one attempt, or nothing. */
#include "family/status.h"

#include "explorer/model.h"
#include "sys/thread.h"

#include <string.h>

enum {
    ATTEMPTS = 2,
    NOW = 100
};

static struct board {
    struct status all[2];
    struct statuses statuses;
    struct registry registry;
    char members[2]; /* only their addresses matter */
    struct attempt {
        bool is_detailed;
        int thread_id;
        alignas(struct entry) char entry[sizeof(struct entry) + sizeof "0"];
    } attempts[ATTEMPTS + 1];
} board;

static void open_board(void)
{
    memset(&board, 0, sizeof board);
    board.statuses.table =
        (struct table){.first = (char *)board.all, .shape = {sizeof board.all[0], 2, false}};
    store_relaxed(&board.registry.table, 1); /* so that names are read */
    set_racing(true);
}

/* Every field of attempt n is made from n. */
static void begin(struct status *status, unsigned number)
{
    struct attempt *attempt = &board.attempts[number];
    attempt->thread_id = rp_sys_thread_id();
    attempt->is_detailed = !vary(2);
    struct entry *entry = (void *)attempt->entry;
    entry->name[0] = (char)('0' + number);
    if (attempt->is_detailed)
        status_detail(status,
                      &(struct record){.options = JOB_HAS_LINKS | JOB_HAS_TIMES,
                                       .entry = entry,
                                       .attempts = number + 1,
                                       .tag = number},
                      number, 0);
    status_begin(status, (rp_job_fn)(uintptr_t)number, attempt);
}

static struct status *claim(unsigned worker, const void *member)
{
    struct status *status = rp_status_claim(&board.statuses, 0, (int)worker);
    exchange(&status->engaged, (uintptr_t)member);
    return status;
}

static bool read_status(rp_running *job)
{
    return rp_status_read(&board.statuses, board.all, board.members, &board.registry, NOW, job);
}

/* Returns its number, or 0. */
static unsigned read_an_attempt(rp_running *job)
{
    if (!read_status(job))
        return 0;
    unsigned number = (unsigned)(uintptr_t)job->fn;
    CHECK(number > 0 && job->arg == &board.attempts[number]);
    const struct attempt *attempt = job->arg;
    CHECK(job->thread_id == attempt->thread_id);
    if (attempt->is_detailed)
        CHECK(job->attempt == number + 1 && job->ran_ns == NOW - number && job->tag == number &&
              job->name[0] == (char)('0' + number));
    else
        CHECK(job->attempt == 1 && !job->name[0]);
    return number;
}

static void run_two_attempts(void)
{
    claim(0, board.members);
    for (unsigned number = 1; number <= ATTEMPTS; number++) {
        begin(board.all, number);
        status_end(board.all);
    }
}

SCENARIO(status, reader_never_mixes_two_attempts, SMALL, WEAK)
{
    open_board();
    unsigned writer = spawn(run_two_attempts);
    dawdle();
    SOMETIMES(read_an_attempt(&(rp_running){0}) == ATTEMPTS);
    join(writer);
}

static void read_either_attempt(void)
{
    rp_running job;
    unsigned number = read_an_attempt(&job);
    CHECK(!number || job.note[0] == (char)('0' + number) || (number == 2 && !job.note[0]));
}

/* The reader begins with the first attempt in plain sight, so any one field of the second can reach it alone.
 */
SCENARIO(status, no_field_of_the_next_attempt_comes_early, SMALL, WEAK)
{
    open_board();
    begin(claim(0, board.members), 1);
    rp_status_note(board.all, "1");
    unsigned reader = spawn(read_either_attempt);
    status_end(board.all);
    begin(board.all, 2);
    if (pick(2))
        rp_status_note(board.all, "2");
    join(reader);
}

static void take_over(void)
{
    dawdle();
    if (!board.attempts[1].thread_id || board.all->claimed.bits) /* These looks order nothing. */
        return;
    struct status *status = claim(2, board.members);
    begin(status, 2);
    CHECK(status != board.all || load_relaxed(&status->sequence) == 3);
}

static void hand_over(void)
{
    struct status *status = claim(1, board.members);
    begin(status, 1);
    status_end(status);
    rp_status_release(status);
}

SCENARIO(status, entry_passes_to_another_thread_whole, SMALL, WEAK)
{
    open_board();
    unsigned first = spawn(hand_over), second = spawn(take_over);
    rp_running job;
    dawdle();
    unsigned number = read_an_attempt(&job);
    CHECK(!number || job.worker == (int)number);
    join(first);
    join(second);
}

static void end_and_claim_again(void)
{
    status_end(board.all);
    rp_status_release(board.all);
    claim(2, board.members);
}

SCENARIO(status, attempt_is_not_put_down_to_the_next_thread, SMALL, WEAK)
{
    open_board();
    begin(claim(1, board.members), 1);
    unsigned next = spawn(end_and_claim_again);
    rp_running job;
    dawdle();
    CHECK(!read_an_attempt(&job) || job.worker == 1);
    join(next);
}

static void write_notes(void)
{
    struct status *status = claim(0, board.members);
    begin(status, 1);
    rp_status_note(status, "1 is the first");
    if (pick(2)) {
        rp_status_note(status, "1 has a second");
    } else {
        status_end(status);
        begin(status, 2);
        rp_status_note(status, "2 is the next");
    }
}

SCENARIO(status, note_is_whole_and_the_attempts_own, SMALL, WEAK)
{
    open_board();
    unsigned writer = spawn(write_notes);
    rp_running job;
    dawdle();
    unsigned number = read_an_attempt(&job);
    if (number && job.note[0])
        CHECK(number == 2 ? !strcmp(job.note, "2 is the next")
                          : !strcmp(job.note, "1 is the first") || !strcmp(job.note, "1 has a second"));
    join(writer);
}

static void move_to_another_member(void)
{
    struct status *status = claim(0, &board.members[0]);
    exchange(&status->engaged, (uintptr_t)&board.members[1]);
    begin(status, 1);
}

SCENARIO(status, attempt_is_counted_only_in_its_own_pool, SMALL, WEAK)
{
    open_board();
    unsigned writer = spawn(move_to_another_member);
    dawdle();
    CHECK(pick(2) ? rp_statuses_count(&board.statuses, board.members, NULL) == 0
                  : !read_status(&(rp_running){0}));
    join(writer);
}

static void leave_and_come_back(void)
{
    exchange(&board.all->engaged, (uintptr_t)&board.members[1]);
    begin(board.all, 1);
    dawdle();
    status_end(board.all);
    exchange(&board.all->engaged, (uintptr_t)&board.members[0]);
}

SCENARIO(status, attempt_is_not_put_down_to_a_pool_that_its_thread_comes_back_to, SMALL, WEAK)
{
    open_board();
    claim(0, &board.members[0]);
    unsigned writer = spawn(leave_and_come_back);
    dawdle();
    CHECK(!read_status(&(rp_running){0}));
    join(writer);
}

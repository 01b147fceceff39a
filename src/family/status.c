#include "family/status.h"

#include "sys/thread.h"

#include <stdlib.h>
#include <string.h>

enum {
    READS = 4 /* an attempt that keeps ending under the reader is too short to matter */
};

struct status *rp_status_claim(struct statuses *statuses, size_t from, int worker)
{
    size_t index;
    do
        index = rp_table_claim(&statuses->table, from, 1);
    while (index == NO_ITEM);
    struct status *status = table_at(&statuses->table, index);
    /* The claim was a fence, so a reader that acquires these sees that the last attempt has ended. */
    store_relaxed(&status->worker, (uint64_t)worker);
    store_relaxed(&status->thread_id, (uint64_t)rp_sys_thread_id());
    return status;
}

void rp_status_release(struct status *status)
{
    store_release(&status->claimed, 0); /* Pairs with the swap of the next claim. */
}

void rp_status_note(struct status *status, const char *text)
{
    uint64_t words[NOTE_WORDS] = {0};
    size_t length = text ? strnlen(text, sizeof words - 1) : 0;
    for (int i = 0; i < 3 && length > 0 && (text[length] & 0xC0) == 0x80; i++) /* inside a UTF-8 character */
        length--;
    if (length > 0)
        memcpy(words, text, length);
    /* If another part is writing a note just now, that one counts as the later. */
    uint64_t version = load_relaxed(&status->note_version);
    if (version % 2 || !compare_swap(&status->note_version, version, version + 1))
        return;
    store_relaxed(&status->noted, load_relaxed(&status->sequence));
    for (size_t i = 0; i < NOTE_WORDS; i++)
        store_relaxed(&status->note[i], words[i]);
    store_release(&status->note_version, version + 2); /* Pairs with the first acquire in read_note(). */
}

/* In both readers, each acquire keeps the last look at the version or sequence after it. */

static void read_note(const struct status *status, uint64_t sequence, rp_running *job)
{
    uint64_t words[NOTE_WORDS];
    for (int i = 0; i < READS; i++) {
        uint64_t version = load_acquire(&status->note_version);
        bool is_ours = load_acquire(&status->noted) == sequence;
        for (size_t j = 0; j < NOTE_WORDS; j++)
            words[j] = is_ours ? load_acquire(&status->note[j]) : 0;
        if (version % 2 == 0 && load_relaxed(&status->note_version) == version) {
            memcpy(job->note, words, sizeof words);
            return;
        }
    }
}

/* Returns the sequence if the attempt lasted through the reading, or else 0. */
static uint64_t read_once(const struct status *status, const void *member, bool may_name, rp_running *job)
{
    uint64_t sequence = load_acquire(&status->sequence);
    if (sequence % 2 == 0 || status_engaged(status) != member)
        return 0;
    bool is_detailed = load_acquire(&status->detailed) == sequence;
    const struct entry *entry = is_detailed ? load_pointer_acquire(&status->entry) : NULL;
    *job = (rp_running){
        .worker = (int)load_acquire(&status->worker),
        .thread_id = (int)load_acquire(&status->thread_id),
        .fn = (rp_job_fn)(uintptr_t)load_acquire(&status->fn),
        .arg = load_pointer_acquire(&status->arg),
        .attempt = is_detailed ? (unsigned)load_acquire(&status->attempt) : 1,
        .ran_ns = is_detailed ? (int64_t)load_acquire(&status->started_at) : 0, /* for now, its start */
        .tag = is_detailed ? load_acquire(&status->tag) : 0,
    };
    read_note(status, sequence, job);
    if (load_relaxed(&status->sequence) != sequence || (entry && !may_name))
        return 0;
    if (entry) {
        tsan_acquire(entry->name);
        memcpy(job->name, entry->name, strlen(entry->name));
    }
    return sequence;
}

uint64_t rp_status_read(struct statuses *statuses, struct status *status, const void *member,
                        struct registry *registry, int64_t now, rp_running *job)
{
    uint64_t sequence = 0;
    for (int i = 0; i < READS && !sequence && status_engaged(status) == member; i++) {
        bool peeks = rp_registry_begin_peek(registry);
        sequence = read_once(status, member, peeks, job);
        if (peeks)
            rp_registry_end_peek(registry);
    }
    if (!sequence)
        return 0;
    lock_acquire(&statuses->looking);
    if (load_relaxed(&status->seen) < sequence) {
        store_relaxed(&status->seen, sequence);
        status->seen_at = rp_sys_now(); /* `now` may be from before it began. */
    }
    int64_t started_at = job->ran_ns ? job->ran_ns : status->seen_at;
    lock_release(&statuses->looking);
    job->ran_ns = MAX(now - started_at, 0);
    return sequence;
}

int64_t rp_status_first_seen(struct statuses *statuses, const struct status *status)
{
    if (load_relaxed(&status->seen) != load_relaxed(&status->sequence))
        return 0;
    lock_acquire(&statuses->looking);
    int64_t seen_at = status->seen_at;
    lock_release(&statuses->looking);
    return seen_at;
}

char *rp_status_copy_note(const struct status *status)
{
    uint64_t *words =
        load_relaxed(&status->noted) == load_relaxed(&status->sequence) ? malloc(sizeof status->note) : NULL;
    for (size_t i = 0; words && i < NOTE_WORDS; i++)
        words[i] = load_relaxed(&status->note[i]);
    return (char *)words;
}

size_t rp_statuses_count(const struct statuses *statuses, const void *member, uint64_t *others)
{
    size_t count = 0;
    EACH_STATUS (status, statuses) {
        uint64_t sequence = load_acquire(&status->sequence); /* As above. */
        if (sequence % 2 == 0 || (member && status_engaged(status) != member))
            continue;
        count++;
        if (others && load_relaxed(&status->detailed) == sequence)
            *others += load_relaxed(&status->others);
    }
    return count;
}

"""The acquires and releases that can be made relaxed without the schedule explorer noticing, and why.

The reasons are arguments from the code, and no test checks them. All of these orderings stay in the source.
"""

BEYOND = "beyond the model"  # needed for something that the simulated machine cannot get wrong
COVERED = "covered"  # a neighbouring acquire or read-modify-write does the same work
UNREACHED = "not reached"  # needed, or possibly so, in a race that no scenario produces or checks
SPARE = "no known need"  # nothing is known to depend on it, but that is not shown for every caller

HANDSHAKE = SPARE, "It is the test of handshake P. The fences keep it fresh, and only its value is used."
MARK = SPARE, "The table is older than the mark, and its entries are atomic and read after the same fence."
QUEUE_STATE = SPARE, "It orders the looks at the lane and the sleepers, which come after the same fence."
CONTROL = SPARE, "It orders one control against another. Whoever changes one reviews and wakes afterwards."
VERDICT = UNREACHED, "It keeps a deadlock verdict from mixing this count with older ones."
RETRIED = SPARE, "A stale cursor beside this one can only make the caller try again, which checks both."
AFTER_THE_CUT = COVERED, "What a search must see, the count of refills, came before the exchange in cut()."

UNCAUGHT: dict[str, tuple[str, str]] = {
    # src/ring
    "refresh_head_seen: load_acquire(&ring->head)":
        (COVERED, "A head that differs from head_seen is followed by a swap; an equal one was acquired."),
    "find_head: load_acquire(&ring->tail)":
        (UNREACHED, "It keeps the look at the gate after the claim. A stale gate would cost one more try."),

    # src/sync
    "stripes_of: load_acquire(&count->stripes)":
        (COVERED, "The stripes are touched only after a read-modify-write on their lock, or to free them."),
    "eventcount_has_waiters: load_acquire(&event->waiters)":
        (SPARE, "A wake begins with a fence. Other callers go on to a test that follows their own fence."),
    "raise_fd: load_acquire(&idle->fd_epoch)":
        (BEYOND, "It puts the raising after the lowering, and the model's kernel runs calls in order."),
    "idle_searchers: load_acquire(&idle->searching)":
        (UNREACHED, "It shows the entry of a searcher that has since gone to sleep."),
    "room_wanted: load_acquire(&room->wanted)":
        (UNREACHED, "It shows the waiter that goes with the request. An answer begins with a swap."),
    "room_has_waiters: load_acquire(&room->sleepers)":
        (UNREACHED, "It shows the waiter in the list. One that joined after the caller's fence will look."),
    "best_of_siblings: load_acquire(&entry_at(list, i)->bound)":
        (UNREACHED, "It shows the sleeper below the bound. Without it, a search would mend the bound again."),
    "lower_time: load_acquire(time)":
        (SPARE, "A later time gets a swap. An earlier one leaves the work to whoever resets the word."),

    # src/job
    "group_expect_dependents: store_release(&group->has_dependents)":
        (COVERED, "Watching the count has just ended with a read-modify-write."),
    "add_to_table: load_acquire(set)":
        (COVERED, "The caller saw the set occupied before the read-modify-write that took the lock."),
    "rp_listeners_add: store_release(&listener->joined[serial % LISTENER_MEMORY])":
        (COVERED, "It follows the exchange that releases the lock."),
    "rp_listeners_fire: load_acquire(&set->first)":
        (COVERED, "A table was written under the token's lock, and a lone listener is locked first."),
    "place: store_release(&table->slots[i & table->mask].entry)":
        (COVERED, "The entry was filled in before the lock was taken. A stale hash only misses a new name."),

    # src/lane
    "leave_groups: load_acquire(&dependencies->state)":
        (COVERED, "Dropping the groups is a read-modify-write, and comes before the edges are freed."),
    "visit_keys: load_acquire(&table->stripes[index].behind)":
        (COVERED, "A stripe that is not passed over is locked."),
    "rp_lane_note_retired: load_acquire(&entry->blocked)": HANDSHAKE,
    "rp_lane_next_maintenance: load_acquire(&lane->reaper.busy)": HANDSHAKE,

    # src/queue
    "is_full: load_acquire(&cells->head)": (SPARE, "Only the number is used, as the turns order the cells."),
    "rp_cells_peek: load_acquire(&cells->head)": RETRIED,
    "look_for_room: load_acquire(&cells->tail)": RETRIED,
    "look_for_room: load_acquire(&cells->head)": HANDSHAKE,
    "read_would_not_block: load_acquire(&cells->head)": RETRIED,
    "read_would_not_block: load_acquire(&cells->tail)": HANDSHAKE,
    "rp_queue_ack: load_acquire(&queue->cells.head)": (COVERED, "An ack that counts goes on to a swap."),
    "rp_queue_get_state: load_acquire(&queue->cells.head)":
        (COVERED, "The close has just been acquired through the tail."),

    # src/family
    "member_is_unpausable: load_acquire(&member->unpausable)": CONTROL,
    "member_is_unpausable: load_acquire(&member->sched->unpausable)": CONTROL,
    "member_may_be_helped: load_acquire(&sched->tables->held_back[number])":
        (SPARE, "It is a hint, which a helper checks as it enters the pool."),
    "workers_serving: load_acquire(&sched->workers.serving)": VERDICT,
    "members_used: load_acquire(&sched->members_used)": MARK,
    "timetable_must_rescan: load_acquire(&sched->service.rescan)":
        (COVERED, "The rescan begins with the read-modify-write that takes the request."),
    "set_if_clear: load_acquire(bits)":
        (UNREACHED, "It keeps the levels in order when another announcer froze between them in a harvest."),
    "rp_wake_for_job: load_acquire(&member->queue_state)": QUEUE_STATE,
    "rp_wake_for_resumed: load_acquire(&member->queue_state)": QUEUE_STATE,
    "rp_root_may_have_job: load_acquire(&root->queue_state)": QUEUE_STATE,
    "rp_wake_for_the_rest: load_acquire(&member->queue_state)": QUEUE_STATE,
    "wake_is_owed: load_acquire(&member->queue_state)": QUEUE_STATE,
    "has_queued_members: load_acquire(&sched->queued)": HANDSHAKE,

    # src/split
    "rp_join: load_acquire(pins_of(slot))":
        (UNREACHED, "It puts a failed thief's reads of the context before the owner's next write to it."),
    "deques_used: load_acquire(&sched->deques_used)": MARK,
    "parts_are_used: load_acquire(&sched->deques_used)": MARK,
    "rp_parts_are_surely_offered: load_acquire(&sched->deques[i].claims)":
        (COVERED, "A look that finds nothing is repeated after a membarrier, or the offer has a fence."),
    "rp_spans_leave: store_release(&claimer->home->is_home)":
        (COVERED, "Each change to the span was a read-modify-write, or came before one."),
    "cut: load_acquire(&span->next)": HANDSHAKE,
    "cut: store_release(&span->end)": AFTER_THE_CUT,
    "steal_locked: store_release(&home->next)": AFTER_THE_CUT,
    "steal_locked: store_release(&home->end)": AFTER_THE_CUT,
    "spans_claim: load_acquire(&claimer->home->end)": HANDSHAKE,

    # src/sched, src/blocking and src/threads
    "is_awaited_by_pause: load_acquire(&runner->sched->pausers)":
        (SPARE, "It shows the pause's flag. One that began after the caller's fence sees the slice ended."),
    "has_free_caller: load_acquire(&review->sched->callers)": VERDICT,
    "rp_deadlock_begin_sleep: load_acquire(&sched->pausers)": HANDSHAKE,
    "is_quiet: load_acquire(&status->excused)":
        (COVERED, "It shows what an excused job wrote, as does the subtraction that ends rp_pause()."),
    "pause_is_over: load_acquire(&member->resumes)": CONTROL,
    "should_quit: load_acquire(&sched->service.quit)": (SPARE, "The thread only leaves, and is joined."),
    "is_answered: load_acquire(&request->answered)":
        (COVERED, "It publishes the result, which is read after the exchange that releases a lock."),
    "has_started: load_acquire(&worker->init_result)":
        (COVERED, "It shows what worker_init wrote, as does the exchange that then releases a lock."),
}

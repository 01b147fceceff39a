/* What src/sys/atomic.h includes in this build: each operation is a step of the simulated machine. */
#ifndef MODEL_SEAM_H
#define MODEL_SEAM_H

enum change {
    CHANGE_SET,
    CHANGE_ADD,
    CHANGE_OR,
    CHANGE_AND
};

/* One operation in the source. An inline function has a copy in each file that uses it. */
struct site {
    const char *operation, *word, *function, *file;
    int line;
    bool ordered; /* a load that acquires or a store that releases, unless it has been weakened */
    bool reached; /* since sites_print_reached() */
};

/* The linker gathers the sites' addresses in one section. */
#define SITE(operation, word, ordered)                                                               \
    __extension__({                                                                                  \
        static struct site here = {#operation, #word, __func__, __FILE__, __LINE__, ordered, false}; \
        static struct site *listed __attribute__((section("sites"), used)) = &here;                  \
        &here;                                                                                       \
    })

uint64_t model_load(const word *from, struct site *site);
void model_store(word *to, uint64_t value, struct site *site);
bool model_compare_swap(word *target, uint64_t expected, uint64_t desired, struct site *site);
uint64_t model_change(word *target, enum change change, uint64_t operand, struct site *site);
void cpu_pause(void);

#define load_relaxed(from) model_load(from, SITE(load_relaxed, from, false))
#define load_acquire(from) model_load(from, SITE(load_acquire, from, true))
#define store_relaxed(to, value) model_store(to, value, SITE(store_relaxed, to, false))
#define store_release(to, value) model_store(to, value, SITE(store_release, to, true))
#define compare_swap(target, expected, desired) \
    model_compare_swap(target, expected, desired, SITE(compare_swap, target, false))
#define exchange(target, value) model_change(target, CHANGE_SET, value, SITE(exchange, target, false))
#define fetch_add(target, value) model_change(target, CHANGE_ADD, value, SITE(fetch_add, target, false))
#define set_bits(target, bits) model_change(target, CHANGE_OR, bits, SITE(set_bits, target, false))
#define clear_bits(target, bits) \
    model_change(target, CHANGE_AND, ~(uint64_t)(bits), SITE(clear_bits, target, false))
#define compiler_barrier() ((void)0)

/* The ring's build knobs, as variables that each schedule sets. */
extern struct ring_knobs {
    uint64_t spare_slots, first_ticket, first_count;
} ring_knobs;

#define RP_RING_SPARE_SLOTS ring_knobs.spare_slots
#define RP_RING_FIRST_TICKET(slots) MAX(ring_knobs.first_ticket, slots)
#define RP_RING_FIRST_COUNT ring_knobs.first_count
#define RP_LOCK_LOOKS 1
#define RP_TABLE_FIRST_ITEMS 2
#define RP_WAITLIST_FAN_OUT 2

#endif

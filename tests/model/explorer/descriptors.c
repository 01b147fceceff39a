/* The descriptors of src/sys/pollfd.h. */
#include "explorer/machine.h"
#include "sys/pollfd.h"

#include <limits.h>

enum {
    MOST_DESCRIPTORS = 16
};

static struct descriptor {
    bool open;
    int64_t readable_from;
    struct knowledge released; /* by every call on it, as the kernel locks it */
} descriptors[MOST_DESCRIPTORS];
static int descriptor_count;

static struct descriptor *use_descriptor(int fd, const char *call)
{
    system_call(call);
    if (fd < 0 || fd >= descriptor_count || !descriptors[fd].open)
        fail("%s of descriptor %d, which is not open", call, fd);
    acquire_from(&descriptors[fd].released);
    release_to(&descriptors[fd].released);
    return &descriptors[fd];
}

int rp_sys_alarm_open(void)
{
    CHECK(descriptor_count < MOST_DESCRIPTORS);
    descriptors[descriptor_count] = (struct descriptor){.open = true, .readable_from = NEVER};
    return descriptor_count++;
}

void rp_sys_alarm_set(int fd, int64_t time)
{
    struct descriptor *descriptor = use_descriptor(fd, time == NEVER ? "lowering" : "raising");
    descriptor->readable_from = time;
    wake(descriptor, INT_MAX);
}

int rp_sys_flag_open(void)
{
    return rp_sys_alarm_open();
}

void rp_sys_flag_raise(int fd)
{
    rp_sys_alarm_set(fd, 0);
}

void rp_sys_flag_lower(int fd)
{
    rp_sys_alarm_set(fd, NEVER);
}

void rp_sys_close(int fd)
{
    use_descriptor(fd, "closing")->open = false;
}

bool is_readable(int fd)
{
    return use_descriptor(fd, "polling")->readable_from <= run.now;
}

void await_readable(int fd)
{
    const struct descriptor *descriptor = use_descriptor(fd, "polling");
    while (descriptor->readable_from > run.now)
        sleep_on(descriptor, descriptor->readable_from, false, "poll");
    acquire_from(&descriptor->released);
}

void descriptors_end_run(void)
{
    for (; descriptor_count > 0; descriptor_count--)
        if (descriptors[descriptor_count - 1].open)
            fail("a descriptor leaked");
}

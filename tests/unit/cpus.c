/* The machine's CPUs, and the quotas of cgroup v1 and v2, read from fixture trees. */
#include "fixture.h"

#include "sys/cpus.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#define ROOT_MOUNT "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS                                                            \
    "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"      \
    "32 22 0:28 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n" \
    "33 22 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
#define V2 "sys/fs/cgroup"
#define V1 "sys/fs/cgroup/cpu,cpuacct"

static char root[] = "/tmp/ringpool-cgroup-XXXXXX";

static void make_root(void)
{
    fixture_init();
    EXPECT(mkdtemp(root));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_root(void)
{
    EXPECT_OK(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

TestSuite(cpus, .init = make_root, .fini = remove_root);

static void put(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    EXPECT(file);
    fputs(text, file);
    EXPECT_OK(fclose(file));
}

static void put_process(const char *cgroup, const char *mountinfo)
{
    put("proc/self", "cgroup", cgroup);
    put("proc/self", "mountinfo", mountinfo);
}

static void put_v1_quota(const char *folder, const char *quota, const char *period)
{
    put(folder, "cpu.cfs_quota_us", quota);
    put(folder, "cpu.cfs_period_us", period);
}

Test(cpus, no_files_mean_no_quota)
{
    EXPECT_EQ(rp_sys_cpu_quota(root), 0);
    put("proc/self", "cgroup", "0::/app\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 0);
    put("proc/self", "mountinfo", ROOT_MOUNT V2_MOUNT);
    EXPECT_EQ(rp_sys_cpu_quota(root), 0);
}

Test(cpus, v2_quota_is_rounded_up)
{
    static const struct {
        const char *text;
        unsigned cpus;
    } cases[] = {{"max 100000\n", 0},    {"1000 100000\n", 1},  {"100000 100000\n", 1},
                 {"100001 100000\n", 2}, {"250000 50000\n", 5}, {"6400000000 100000000\n", 64}};
    put_process("0::/app\n", ROOT_MOUNT V2_MOUNT);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put(V2 "/app", "cpu.max", cases[i].text);
        EXPECT_EQ(rp_sys_cpu_quota(root), cases[i].cpus);
    }
}

Test(cpus, v2_takes_the_smallest_quota_among_the_ancestors)
{
    put_process("0::/a/b/c\n", ROOT_MOUNT V2_MOUNT);
    put(V2 "/a/b/c", "cpu.max", "max 100000\n");
    put(V2 "/a/b", "cpu.max", "800000 100000\n");
    put(V2 "/a", "cpu.max", "300000 100000\n");
    put(V2 "/a/sibling", "cpu.max", "100000 100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 3);
    put(V2 "/a/b/c", "cpu.max", "200000 100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 2);
}

Test(cpus, v2_in_a_cgroup_namespace_reads_the_mount_point)
{
    put_process("0::/\n", ROOT_MOUNT V2_MOUNT);
    put(V2, "cpu.max", "150000 100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 2);
}

Test(cpus, v1_beside_v2_uses_the_cpu_controller_and_not_cpuset)
{
    put_process("5:cpuset:/other\n4:cpu,cpuacct:/a/b\n0::/a/b\n", ROOT_MOUNT V1_MOUNTS);
    put_v1_quota("sys/fs/cgroup/cpuset/other", "100000\n", "100000\n");
    put_v1_quota(V1 "/other", "100000\n", "100000\n");
    put_v1_quota(V1 "/a/b", "-1\n", "100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 0);
    put_v1_quota(V1 "/a/b", "450000\n", "100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 5);
    put_v1_quota(V1 "/a", "150000\n", "50000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 3);
}

Test(cpus, v1_in_a_container_that_mounts_only_its_own_cgroup)
{
    put_process("4:cpuacct,cpu:/docker/abc/job\n",
                ROOT_MOUNT "33 22 0:29 /docker/abc /" V1 " ro master:9 - cgroup cgroup rw,cpuacct,cpu\n");
    put_v1_quota(V1, "400000\n", "100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 4);
    put_v1_quota(V1 "/job", "200000\n", "100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 2);
}

Test(cpus, a_mount_of_another_cgroup_does_not_count)
{
    put(V2, "cpu.max", "100000 100000\n");
    put_process("0::/docker/abc\n", "30 22 0:26 /docker/xyz /" V2 " rw - cgroup2 cgroup2 rw\n"
                                    "31 22 0:26 /docker/ab /" V2 " rw - cgroup2 cgroup2 rw\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 0);
    put("proc/self", "cgroup", "0::/docker/ab\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 1);
}

Test(cpus, a_mount_point_may_hold_a_space)
{
    put_process("0::/app\n", "30 22 0:26 / /control\\040groups rw - cgroup2 cgroup2 rw\n");
    put("control groups/app", "cpu.max", "700000 100000\n");
    EXPECT_EQ(rp_sys_cpu_quota(root), 7);
}

Test(cpus, malformed_files_mean_no_quota)
{
    static const char *const texts[] = {"", "\n", "junk\n", "100000\n", "100000 0\n", "-5 100000\n"};
    put_process("junk\n\n0:\n0::/app\n", "junk\n\n1 2 3 - \n" V2_MOUNT);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        put(V2 "/app", "cpu.max", texts[i]);
        EXPECT_EQ(rp_sys_cpu_quota(root), 0);
    }
    put(V2 "/app", "cpu.max", "300000 100000");
    EXPECT_EQ(rp_sys_cpu_quota(root), 3);
}

Test(cpus, the_machines_are_those_that_the_kernel_lists_whatever_the_affinity_mask)
{
    static const struct {
        const char *list;
        unsigned possible;
    } cases[] = {{"0\n", 1},   {"0-63\n", 64},   {"0-3,8-11\n", 12},
                 {"0,2\n", 3}, {"\n", MAX_CPUS}, {"0-1", MAX_CPUS}};
    EXPECT_EQ(rp_sys_cpus_possible(root), MAX_CPUS);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put("sys/devices/system/cpu", "possible", cases[i].list);
        EXPECT_EQ(rp_sys_cpus_possible(root), cases[i].possible);
    }
}

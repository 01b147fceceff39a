/* Finds the CPU quota. A host may mount v1's cpu controller beside v2, so both are read. */
#include "sys/cpus.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* Reads up to `count` numbers. What is missing or not a number, such as "max", reads as 0. */
static void read_numbers(const char *folder, const char *name, long long *numbers, int count)
{
    char line[64] = "";
    FILE *file = open_in(folder, name);
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    char *next = line;
    for (int i = 0; i < count; i++)
        numbers[i] = strtoll(next, &next, 10);
}

static unsigned tighter(unsigned a, unsigned b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static unsigned quota_in(const char *folder, bool v2)
{
    long long limit[2]; /* the quota and its period */
    if (v2) {
        read_numbers(folder, "cpu.max", limit, 2);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &limit[0], 1);
        read_numbers(folder, "cpu.cfs_period_us", &limit[1], 1);
    }
    if (limit[0] <= 0 || limit[1] <= 0)
        return 0;
    long long cpus = (limit[0] - 1) / limit[1] + 1;
    return cpus < MAX_CPUS ? (unsigned)cpus : MAX_CPUS;
}

/* The tightest quota from `cgroup` up to the top of a mount, which shows the tree from `top` down. */
static unsigned quota_under(const char *root, const char *mount_point, const char *top, const char *cgroup,
                            bool v2)
{
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(cgroup, top, hidden) != 0 || (cgroup[hidden] != '/' && cgroup[hidden] != '\0'))
        return 0;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount_point, cgroup + hidden) >= PATH_MAX)
        return 0;
    char *below_mount = folder + strlen(root) + strlen(mount_point);
    unsigned quota = quota_in(folder, v2);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_in(folder, v2));
    }
    return quota;
}

static bool lists_cpu(char *list)
{
    while (list)
        if (strcmp(strsep(&list, ",\n"), "cpu") == 0)
            return true;
    return false;
}

/* mountinfo writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return path;
}

static unsigned quota_of(const char *root, const char *cgroup, bool v2)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return 0;
    unsigned quota = 0;
    char *line = NULL;
    /* id parent device top mount-point options... - type source controllers */
    for (size_t size = 0; getline(&line, &size, mounts) > 0;) {
        char *type = strstr(line, " - ");
        const char *wanted = v2 ? " - cgroup2 " : " - cgroup ";
        if (!type || strncmp(type, wanted, strlen(wanted)) != 0 ||
            (!v2 && !lists_cpu(strrchr(type, ' ') + 1)))
            continue;
        char *fields[5], *rest = line;
        for (int i = 0; i < 5; i++)
            fields[i] = strsep(&rest, " ");
        if (rest)
            quota = tighter(quota, quota_under(root, unescape(fields[4]), unescape(fields[3]), cgroup, v2));
    }
    free(line);
    fclose(mounts);
    return quota;
}

unsigned rp_sys_cpu_quota(const char *root)
{
    FILE *cgroups = open_in(root, "proc/self/cgroup");
    if (!cgroups)
        return 0;
    unsigned quota = 0;
    char *line = NULL;
    /* id:controllers:path, with no controllers for v2 */
    for (size_t size = 0; getline(&line, &size, cgroups) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool v2 = *controllers == '\0';
        if (v2 || lists_cpu(controllers))
            quota = tighter(quota, quota_of(root, strsep(&rest, "\n"), v2));
    }
    free(line);
    fclose(cgroups);
    return quota;
}

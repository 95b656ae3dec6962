/* Preloaded into a process: each sync takes SYNC_DELAY microseconds longer, and adds a line to the file SYNC_LOG. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The line has the time, and the path of what is synced. */
static void record(const char *log, int descriptor) {
    char link[32], path[4096] = "everything";
    struct timespec now;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length > 0) path[length] = 0;
    clock_gettime(CLOCK_REALTIME, &now);
    int file = open(log, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    dprintf(file, "%ld.%09ld %s\n", (long)now.tv_sec, now.tv_nsec, path);
    close(file);
}

static int slowly(long call, int descriptor) {
    const char *log = getenv("SYNC_LOG"), *delay = getenv("SYNC_DELAY");
    long microseconds = delay ? atol(delay) : 0;
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (log) record(log, descriptor);
    while (microseconds && nanosleep(&left, &left) && errno == EINTR) {}
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
int syncfs(int descriptor) { return slowly(SYS_syncfs, descriptor); }
void sync(void) { slowly(SYS_sync, -1); }

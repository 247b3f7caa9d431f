/* Preloaded into nvidia-container-cli. The kernel module puts driver/nvidia into every procfs, and
 * the tool mounts a tmpfs there. With no module the folder is made when that mount fails. */
#define _GNU_SOURCE
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER "/proc/driver/nvidia"

int mount(const char *source, const char *target, const char *type, unsigned long flags,
          const void *data)
{
    const char *ending = strstr(target, FOLDER);
    int result = syscall(SYS_mount, source, target, type, flags, data);
    if (result == 0 || errno != ENOENT || !ending || strcmp(ending, FOLDER))
        return result;
    if (syscall(SYS_mount, "tmpfs", dirname(strdupa(target)), "tmpfs", 0, "mode=0755")
        || mkdir(target, 0555))
        return -1;
    return syscall(SYS_mount, source, target, type, flags, data);
}

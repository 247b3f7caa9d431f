/* A library that probes as Open MPI 5 does, under a filter that refuses kcmp as podman's does. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/kcmp.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NO_SUCH_PID = 1 << 30, PAGE = 4096 };

static void refuse_kcmp(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_kcmp, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}

void report(void) {
  refuse_kcmp();
  printf("%ld ", syscall(SYS_kcmp, getpid(), getppid(), KCMP_VM, 0, 0));
  printf("%ld ", syscall(SYS_kcmp, getpid(), NO_SUCH_PID, KCMP_VM, 0, 0));
  errno = 0;
  long files = syscall(SYS_kcmp, getpid(), getppid(), KCMP_FILE, 0, 0);
  printf("%ld ", errno == EPERM ? files : 0);
  /* All six arguments reach the kernel. */
  long page = syscall(SYS_mmap, 0L, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1L, 0L);
  long odd = syscall(SYS_mmap, 0L, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1L, 1L);
  puts(page != -1 && odd == -1 ? "mapped" : "not mapped");
}

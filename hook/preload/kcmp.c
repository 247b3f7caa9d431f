/* Open MPI 5 asks `kcmp` whether it may trace a peer, and copies twice if the call fails. podman's
 * seccomp profile refuses that call but allows the copy. The call stays refused: Open MPI alone gets
 * its answer from /proc, where the kernel makes the same check. It calls through `syscall`, which
 * this build therefore replaces. */
#ifdef WITH_KCMP
#include "preload.h"

enum { COMPARE_MEMORY = 1, UNEQUAL = 3, LAST_ERRNO = 4095 };

static inline long enter_kernel(long call, long a, long b, long c, long d, long e, long f) {
#if defined __x86_64__
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(call)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return call;
#elif defined __aarch64__
  register long x8 __asm__("x8") = call, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                   x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                   x5 __asm__("x5") = f;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
#else
  return -ENOSYS; /* The hook preloads nothing on other architectures. */
#endif
}

/* The component, or the library that it is built into. */
static bool is_open_mpi_file(const char *name) {
  return after(name, "mca_smsc_cma") || after(name, "libopen-pal");
}

static bool may_trace(int pid) {
  char path[PATH_SIZE], target;
  proc_path(path, pid, "/exe");
  return enter_kernel(SYS_readlinkat, AT_FDCWD, (long)path, (long)&target, 1, 0, 0) > 0;
}

static long failed(long error, bool is_probe, int peer, void *caller) {
  int saved = errno;
  bool answers = is_probe && (error == EPERM || error == ENOSYS) && peer > 0 &&
                 has_mapping((size_t)caller, is_open_mpi_file) == true && may_trace(peer);
  errno = answers ? saved : error;
  return answers ? UNEQUAL : -1;
}

/* Both architectures pass the integers of a variadic call as they pass any others. */
EXPORTED long any_call(long, long, long, long, long, long, long) __asm__("syscall");
long any_call(long call, long a, long b, long c, long d, long e, long f) {
  long result = enter_kernel(call, a, b, c, d, e, f);
  if (result >= 0 || result < -LAST_ERRNO) return result;
  bool is_probe = call == SYS_kcmp && (int)c == COMPARE_MEMORY;
  return failed(-result, is_probe, b, __builtin_return_address(0));
}
#endif

/* workers fork|exec   one worker reaches into its sibling, which was forked, or forked and exec'd
 * workers launch      the same as exec, with each worker in a session of its own, as torchrun has it
 * workers orphan      the same as exec, below a process whose parent has ended, as after `nohup &`
 * workers wait        prints its pid and waits
 * workers reach PID   reaches into that process
 * Prints ALLOWED if pidfd_getfd and process_vm_readv are both let through, REFUSED if neither. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438 };

static int reach(pid_t target) {
  char byte;
  struct iovec ours = {&byte, 1}, nowhere = {NULL, 1};
  int taking = syscall(PIDFD_GETFD, syscall(PIDFD_OPEN, target, 0), 1, 0) < 0 ? errno : 0;
  /* The permission is checked before the address. */
  int reading = process_vm_readv(target, &ours, 1, &nowhere, 1, 0) < 0 ? errno : 0;
  if (taking == 0 && reading == EFAULT) return puts("ALLOWED") < 0;
  if (taking == EPERM && reading == EPERM) return puts("REFUSED") < 0;
  return printf("pidfd_getfd: errno %d, process_vm_readv: errno %d\n", taking, reading) < 0;
}

static int wait_for_ever(void) {
  printf("%d\n", getpid());
  fflush(stdout);
  return pause();
}

static int siblings(char *program, int with_exec, int in_sessions) {
  int ready[2];
  char line[16];
  if (pipe(ready)) return 2;
  pid_t target = fork();
  if (target == 0) {
    dup2(ready[1], 1);
    if (in_sessions) setsid();
    return with_exec ? execlp(program, program, "wait", NULL) : wait_for_ever();
  }
  close(ready[1]);
  if (read(ready[0], line, sizeof line) < 1) return 2;
  pid_t caller = fork();
  if (caller == 0 && in_sessions) setsid();
  if (caller == 0) return reach(target);
  waitpid(caller, NULL, 0);
  return kill(target, SIGKILL);
}

/* The session's leader lives on meanwhile, so that it could be mistaken for the root. */
static int orphaned_siblings(char *program) {
  int done[2];
  char byte;
  if (pipe(done)) return 2;
  if (fork() == 0) {
    pid_t parent = getpid();
    if (fork()) return 0;
    while (getppid() == parent) usleep(1000);
    return siblings(program, 1, 0);
  }
  close(done[1]);
  return read(done[0], &byte, 1);
}

int main(int argc, char **argv) {
  if (argc == 3) return reach(atoi(argv[2]));
  if (argc != 2) return 2;
  if (!strcmp(argv[1], "wait")) return wait_for_ever();
  if (!strcmp(argv[1], "orphan")) return orphaned_siblings(argv[0]);
  return siblings(argv[0], strcmp(argv[1], "fork"), !strcmp(argv[1], "launch"));
}

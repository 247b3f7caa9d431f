/* What happens when a program starts. */
#include "preload.h"

__attribute__((constructor)) static void start(void) {
  if (!syscall || !__errno_location) return; /* The program has no C library. */
  int saved = errno;
  if (settings()->ptracer != PTRACER_NONE) grant_in_every_process();
  if (*settings()->gpus) renumber_gpus(settings()->gpus);
  errno = saved;
}

/* AddressSanitizer ends a program in which any library is loaded before its own. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

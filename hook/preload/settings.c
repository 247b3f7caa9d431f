/* The file `settings` beside the library: lines of NAME=VALUE. Unlike a variable, it survives
 * `env -i` and reaches the sessions that an engine's `exec` starts. */
#include "preload.h"

#include <link.h>
#include <sys/auxv.h>

#pragma weak dl_iterate_phdr
#pragma weak getauxval

#define FILE_NAME "settings"
enum { LONGEST_FILE = 2048 };

static struct settings current = {.uid = UNSET, .gid = UNSET, .pid = UNSET, .pmi_descriptor = UNSET};

static bool is_this_library(const struct dl_phdr_info *object) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    size_t offset = (size_t)&current - object->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return true;
  }
  return false;
}

static int find_file(struct dl_phdr_info *object, size_t size, void *result) {
  (void)size;
  if (!is_this_library(object)) return 0;
  char *path = result, *name = path;
  for (int i = 0; object->dlpi_name[i]; i++) {
    if (i == LONGEST_PATH - sizeof FILE_NAME) return -1;
    if ((path[i] = object->dlpi_name[i]) == '/') name = path + i + 1;
  }
  append(name, FILE_NAME);
  return 1;
}

static void take(const char *line, size_t length) {
  const char *value;
  if (after(line, "ptracer=any")) current.ptracer = PTRACER_ANY;
  if (after(line, "ptracer=tree")) current.ptracer = PTRACER_TREE;
  if (after(line, "ptracer=mounts")) current.ptracer = PTRACER_MOUNTS;
  if ((value = after(line, "uid="))) current.uid = number(value);
  if ((value = after(line, "gid="))) current.gid = number(value);
  if ((value = after(line, "pid="))) current.pid = number(value);
  if (after(line, "segments=sysv")) current.uses_sysv = true;
  if ((value = after(line, "ban=")) && length < sizeof current.ban) append(current.ban, value);
  if ((value = after(line, "pmi="))) current.pmi_descriptor = number(value);
  if ((value = after(line, "namespace=")) && length < sizeof current.pmix_namespace)
    append(current.pmix_namespace, value);
  static char *refusal_end = current.refusal;
  size_t room = current.refusal + sizeof current.refusal - refusal_end;
  if ((value = after(line, "refusal=")) && length < room)
    refusal_end = append(append(refusal_end, value), "\n");
  if ((value = after(line, "gpus=")) && length < sizeof current.gpus) append(current.gpus, value);
}

static void load(void) {
  char text[LONGEST_FILE];
  if (dl_iterate_phdr(find_file, current.path) != 1) return;
  read_start(current.path, text, sizeof text);
  for (char *line = text, *end = text; *end; end++) {
    if (*end != '\n') continue;
    *end = '\0';
    take(line, end - line);
    line = end + 1;
  }
}

/* The constructor calls this, unless another library's has asked for an id before it. */
const struct settings *settings(void) {
  static bool loaded;
  if (!loaded) {
    /* /etc/ld.so.preload applies to setuid programs too, and they are to stay as they are. */
    if (dl_iterate_phdr && getauxval && !getauxval(AT_SECURE)) load();
    loaded = true;
  }
  return &current;
}

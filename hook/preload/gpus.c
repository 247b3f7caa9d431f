/* pyxis makes one container for all of a node's tasks, and each brings Slurm's list of its GPUs in
 * the node's numbering. CUDA and ROCm count only the GPUs that open, so where the container has
 * fewer than the node, each index becomes its position among the container's. */
#include "preload.h"

static const char *const LISTS[] = {"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=",
                                    "HIP_VISIBLE_DEVICES=", "GPU_DEVICE_ORDINAL=",
                                    "ZE_AFFINITY_MASK="};

static const char *next_item(const char *list) {
  while (*list && *list++ != ',') continue;
  return list;
}

static long position(long index, const char *gpus) {
  for (long place = 0; *gpus; gpus = next_item(gpus), place++)
    if (number(gpus) == index) return place;
  return UNSET;
}

static char *put_number(char *place, long value) {
  if (value >= 10) place = put_number(place, value / 10);
  *place++ = (char)('0' + value % 10);
  return place;
}

/* In place: `gpus` ascends, so no position is longer than its index. A GPU that the container
 * lacks is left out, because its index would now name another job's. */
static void rewrite(char *list, const char *gpus) {
  char *end = list;
  for (const char *item = list, *next; *item; item = next) {
    long place = position(number(item), gpus);
    next = next_item(item);
    if (place == UNSET) continue;
    if (end != list) *end++ = ',';
    end = put_number(end, place);
  }
  *end = '\0';
}

void renumber_gpus(const char *gpus, char **variables) {
  const char *slurms = value_of("SLURM_STEP_GPUS=", variables);
  if (!slurms) slurms = value_of("SLURM_JOB_GPUS=", variables);
  if (!slurms || number(slurms) == UNSET) return;
  for (size_t i = 0; i < sizeof LISTS / sizeof *LISTS; i++) {
    /* A list that differs from Slurm's is renumbered already, or is the program's own choice. */
    char *list = value_of(LISTS[i], variables);
    const char *rest = list ? after(list, slurms) : NULL;
    if (rest && !*rest) rewrite(list, gpus);
  }
}

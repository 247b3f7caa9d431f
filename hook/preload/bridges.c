/* The hook keeps Open MPI off the node's bridges with a list of interfaces to exclude. Open MPI
 * turns TCP off if it also finds a list to include, so where a script or `mpirun --mca` has set
 * one, the hook's variable gets a name that Open MPI does not read. */
#include "preload.h"

#define EXCLUDE "OMPI_MCA_btl_tcp_if_exclude=127.0.0.1/8,sppp,"

void prefer_chosen_interfaces(char **variables) {
  if (!value_of("OMPI_MCA_btl_tcp_if_include=", variables)) return;
  char *bridges = value_of(EXCLUDE, variables);
  if (bridges) *(bridges - (sizeof EXCLUDE - 1)) = '_';
}

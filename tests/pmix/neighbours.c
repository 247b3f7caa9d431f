/* Every rank exchanges a large message with every other. With an argument, the ranks of a node then
 * read each other's values in a shared window, which only works where they share memory. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { NUMBERS = 1 << 16 };

static int exchange(void) {
  int rank, size, ok = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int *sent = calloc(size, NUMBERS * sizeof(int)), *got = calloc(size, NUMBERS * sizeof(int));
  for (int i = 0; i < size * NUMBERS; i++) sent[i] = rank;
  MPI_Alltoall(sent, NUMBERS, MPI_INT, got, NUMBERS, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < size * NUMBERS; i++) ok &= got[i] == i / NUMBERS;
  return ok && size > 1;
}

static int share_window(void) {
  int rank, size, unit, *mine, *theirs;
  MPI_Aint bytes;
  MPI_Comm node;
  MPI_Win window;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &rank);
  MPI_Comm_size(node, &size);
  MPI_Win_allocate_shared(1 << 20, sizeof(int), MPI_INFO_NULL, node, &mine, &window);
  *mine = 100 + rank;
  MPI_Win_fence(0, window);
  MPI_Win_shared_query(window, (rank + 1) % size, &bytes, &unit, &theirs);
  int ok = size > 1 && *theirs == 100 + (rank + 1) % size;
  MPI_Win_free(&window);
  return ok;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int ok = exchange() && (argc == 1 || share_window());
  puts(ok ? "PASS" : "FAIL");
  fflush(stdout);
  MPI_Finalize();
  return !ok;
}

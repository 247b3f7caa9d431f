/* The first and the last rank bounce an 8-byte and a 4 MiB message, each pinned to a core. Rank 0
 * prints the best of several batches, in microseconds and in GB/s. Other ranks sleep. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SMALL = 8, LARGE = 4 << 20, LEAST_BATCHES = 20 };
/* On a virtual machine latency changes in spells, so the batches have to span some time. */
static const double LEAST_SECONDS = 0.15;

static double one_way(int rank, int peer, char *data, int bytes, int trips) {
  double best = 1e9, end = MPI_Wtime() + LEAST_SECONDS;
  data[0] = 1; /* Whether another batch follows, which rank 0 decides. */
  for (int batch = 1; data[0]; batch++) {
    double began = MPI_Wtime();
    if (rank == 0) data[0] = batch < LEAST_BATCHES || began < end;
    for (int trip = 0; trip < trips; trip++) {
      if (rank == 0) MPI_Send(data, bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD);
      MPI_Recv(data, bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank != 0) MPI_Send(data, bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD);
    }
    double took = (MPI_Wtime() - began) / trips / 2;
    if (took < best) best = took;
  }
  return best;
}

static void pin(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  if (sched_setaffinity(0, sizeof cores, &cores)) MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
  int rank, size, done = 0;
  MPI_Request end;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size < 2) return 1;
  if (rank == 0 || rank == size - 1) {
    pin(rank != 0);
    char *data = memset(malloc(LARGE), 1, LARGE);
    int peer = size - 1 - rank;
    double small = one_way(rank, peer, data, SMALL, 200);
    double large = one_way(rank, peer, data, LARGE, 2);
    if (rank == 0) printf("PINGPONG %.4f %.3f\n", small * 1e6, LARGE / large / 1e9);
  }
  MPI_Ibarrier(MPI_COMM_WORLD, &end);
  while (MPI_Test(&end, &done, MPI_STATUS_IGNORE), !done) usleep(10000);
  return MPI_Finalize();
}

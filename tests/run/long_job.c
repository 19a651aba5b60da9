// Jobs that go on for longer than the size cap can hold. The first argument names one; the second is a folder.
// Each phase ends when rank 0 finds the file FOLDER/N, after it has made FOLDER/N.reached.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { phases = 12, rounds_per_phase = 400 };
static int rank, value, result;

static void pause_after(const char* folder, int phase) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.reached", folder, phase);
    close(creat(path, 0600));
    snprintf(path, sizeof path, "%s/%d", folder, phase);
    while (access(path, F_OK) != 0) usleep(2000);
}

static void loop(MPI_Comm comm, int rounds) {
    for (int round = 0; round < rounds; ++round) {
        MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, comm);
        MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_MAX, comm);
    }
}

static void early_error(const char* folder) {
    loop(MPI_COMM_WORLD, 10);
    MPI_Allreduce(&value, &result, 1, rank == 2 ? MPI_FLOAT : MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // the wrong type
    for (int phase = 0; phase < phases; ++phase) {
        loop(MPI_COMM_WORLD, rounds_per_phase);
        if (rank == 0) pause_after(folder, phase);
    }
}

static void skip(void) {
    if (rank != 2) MPI_Bcast(&value, 0, MPI_INT, 0, MPI_COMM_WORLD);
    loop(MPI_COMM_WORLD, phases * rounds_per_phase);
}

// Only rank 0 makes many calls, so only its history goes.
static void one_busy_rank(void) {
    MPI_Comm team;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, rank, &team);
    loop(team, rank == 0 ? 10 * phases * rounds_per_phase : 5);
    MPI_Comm_free(&team);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "early_error") == 0) early_error(argv[2]);
    if (strcmp(argv[1], "skip") == 0) skip();
    if (strcmp(argv[1], "one_busy_rank") == 0) one_busy_rank();
    return MPI_Finalize();
}

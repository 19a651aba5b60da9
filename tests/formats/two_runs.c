// A small job for export and diff. Its argument names the one way in which it differs from the usual run.
#include <lockstep/annotate.h>
#include <mpi.h>
#include <string.h>

static const char* change = "";

static int changed(const char* name) { return strcmp(change, name) == 0; }

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1) change = argv[1];
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_name(copy, "=cmd|\"a,b\"\n%s \xc3\xa9");

    int values[4] = {1, 2, 3, 4};
    int sums[12] = {0};
    MPI_Request request;
    MPI_Ibcast(values, 4, MPI_INT, changed("root") ? 1 : 0, copy, &request);
    MPI_Barrier(changed("comm") ? copy : MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int step = 0; step < 5; ++step) {
        lockstep_step();
        lockstep_label("@loss");
        if (changed("data") && step == 3 && rank == 2) ++values[1];
        const int count = changed("count") && step == 2 ? 3 : 4;
        MPI_Allreduce(values, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // the sum
    }
    if (changed("extra")) MPI_Barrier(copy);  // the extra call
    const int counts[3] = {1, changed("counts") ? 3 : 2, 1};
    const int places[3] = {0, 4, 8};
    MPI_Gatherv(values, counts[rank], MPI_INT, sums, counts, places, MPI_INT, 0, MPI_COMM_WORLD);
    if (changed("exit")) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Allreduce(values, sums, -1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Comm_free(&copy);
    MPI_Finalize();
    return 0;
}

// A job for the page's tests: page_job ENDING [TEXT]. It goes wrong on rank 1 in step 5, and TEXT names what can be.
#include <lockstep/annotate.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>

static const char* ending;
static int rank;

static int strays(const char* how, int step) { return strcmp(ending, how) == 0 && rank == 1 && step == 5; }

static void sum_up(MPI_Comm comm, int step) {
    int values[4] = {0};
    int sums[4];
    // </td></table><script>document.title = "&amp;"</script>
    MPI_Allreduce(values, sums, 4, strays("mismatch", step) ? MPI_FLOAT : MPI_INT, MPI_SUM, comm);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ending = argv[1];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, argc > 2 ? argv[2] : "solver");
    for (int step = 0; step < 8; ++step) {
        int word;
        if (strays("hang", step)) MPI_Recv(&word, 1, MPI_INT, 0, 7, comm, MPI_STATUS_IGNORE);
        if (strays("crash", step)) raise(SIGSEGV);
        if (argc > 2) lockstep_label(argv[2]);
        sum_up(comm, step);
    }
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}

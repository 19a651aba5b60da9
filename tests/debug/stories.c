/* For 3 ranks. The first argument chooses what goes wrong, and a second one stands for a change to the program. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int me;
static const char *story, *change;

static int is(const char* name) { return strcmp(story, name) == 0; }
static int has(const char* name) { return strcmp(change, name) == 0; }

static void use_what_is_not_fed(void) {
    MPI_File file;
    MPI_Win window;
    if (is("file") || has("file")) {
        MPI_File_open(MPI_COMM_WORLD, "story.out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_close(&file);
    }
    if (is("unseen")) PMPI_Bcast(&me, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (is("window")) {
        MPI_Win_create(&me, sizeof me, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_free(&window);
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    story = argv[1];
    change = argc > 2 ? argv[2] : "";

    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, has("color") ? 0 : me % 2, 0, &half);
    int secret = me == 0 ? 4711 : 0, found = 0;
    MPI_Bcast(&secret, 1, MPI_INT, 0, MPI_COMM_WORLD);
    printf("rank %d has %d\n", me, secret);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    if (has("shorter")) return 0;

    if (me == 1 && is("crash") && !has("mended")) *(volatile int*)(size_t)(secret - 4711) = 1; /* the crash */
    if (me == 1 && is("exit")) exit(secret % 10 + 2);                                          /* the exit */
    while (me == 1 && is("stall")) sleep(1);
    while (me == 1 && is("poll") && !found) MPI_Iprobe(0, 8, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (is("tag") && me == 0) MPI_Ssend(&secret, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    const int tag = has("mended") ? 7 : has("other tag") ? 9 : 8;
    if (is("tag") && me == 1) MPI_Recv(&found, 1, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the receive */

    for (int round = 0; is("skip") && round < 6; round++) {
        MPI_Sendrecv(&round, 1, MPI_INT, (me + 1) % 3, 0, &found, 1, MPI_INT, (me + 2) % 3, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        if (me != 1 || round != 3) MPI_Reduce(&round, &found, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        MPI_Bcast(&found, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }

    double grid[6] = {0, me == 1 && (is("nan") || has("early nan")) ? NAN : 0};
    if (has("data")) grid[4] = 2.5;
    const int count = me == 1 && is("count") && !has("mended") ? 4 : has("longer") ? 5 : 6;
    MPI_Allreduce(MPI_IN_PLACE, grid, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* the sum */
    if (is("nan")) MPI_Barrier(MPI_COMM_WORLD);
    if (me == 2 && is("nan")) abort();
    use_what_is_not_fed();
    for (int round = 0; is("long") && round < 3000; round++) {
        if (round == 2500 && has("late")) _exit(0);
        MPI_Bcast(&round, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    if (me == 2 && has("then abort")) abort();
    if (has("then abort")) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    printf("rank %d is done\n", me);
}

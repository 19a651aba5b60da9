/* Correct, on 4 ranks: constructors on an intercommunicator that leave some ranks out, or all of them. */
#include <mpi.h>

static MPI_Comm bridge;

static void use(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) return;
    MPI_Allreduce((int[]){1, 2}, (int[]){0, 0}, 2, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
}

/* Of the last so many ranks of this side. */
static void create(int count) {
    MPI_Group side, some;
    MPI_Comm made;
    MPI_Comm_group(bridge, &side);
    MPI_Group_incl(side, count, (int[]){0, 1} + 2 - count, &some);
    MPI_Comm_create(bridge, some, &made);
    use(made);
}

static void split(int colour, int key) {
    MPI_Comm made;
    MPI_Comm_split(bridge, colour, key, &made);
    use(made);
}

int main(int argc, char** argv) {
    int me;
    MPI_Comm side, made;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - me % 2, 0, &bridge);
    create(1);
    create(1 + me % 2);
    create(me % 2);
    create(2 - me % 2 * 2);
    create(0);
    split(me / 2, 0);
    split(me == 2 ? MPI_UNDEFINED : 0, -me);
    split(me == 3, 0);
    split(me % 2, 0);
    split(me % 2 ? MPI_UNDEFINED : 0, 0);
    MPI_Comm_dup(bridge, &made);
    use(made);
    MPI_Intercomm_merge(bridge, 1 - me % 2, &made);
    use(made);
    return MPI_Finalize();
}

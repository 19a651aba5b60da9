/* Preloaded, it stands for a fault of the replay's own: ranks that a group leaves out pass an empty one. */
#include <mpi.h>

int MPI_Group_incl(MPI_Group group, int count, const int ranks[], MPI_Group* made) {
    int own;
    const int status = PMPI_Group_incl(group, count, ranks, made);
    PMPI_Group_rank(*made, &own);
    if (own == MPI_UNDEFINED) *made = MPI_GROUP_EMPTY;
    return status;
}

// A program that never calls MPI_Init.
#include <mpi.h>

int main(void) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Session session;
    MPI_Group world;
    MPI_Comm comm;
    int value = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    MPI_Group_free(&world);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
#else
    return 77;
#endif
}

/* What the generated programs with messages share. */
#include "program.h"

static MPI_Comm comms[3], spare;
static MPI_Message matched;
static MPI_Status status;
static int flag, which, indexes[slots];

/* The world, a copy of it, and its ranks in reverse. Errors return unless they are to end the job. */
static void set_up_messages(int fatal) {
    static char room[1 << 20];
    set_up();
    start_program();
    if (!fatal) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(room, sizeof room);
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &comms[2]);
    MPI_Comm_dup(MPI_COMM_WORLD, &spare);
}

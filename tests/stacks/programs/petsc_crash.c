// PETSc's handler of the crash ends in MPI_Abort.
#include <petscsys.h>

int main(int argc, char** argv) {
    PetscInitialize(&argc, &argv, NULL, NULL);
    int* volatile nowhere = NULL;
    *nowhere = 1;  // crashes
    return PetscFinalize();
}

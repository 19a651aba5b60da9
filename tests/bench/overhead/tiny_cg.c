// PETSc's conjugate gradients on a tridiagonal matrix with ROWS rows on each rank, again and again. Prints the median
// time of an iteration, in nanoseconds, and how many iterations there were.
#include <petscksp.h>

enum { solves = 301, iterations = 30 };

int main(int argc, char** argv) {
    Mat matrix;
    Vec solution, right_side;
    KSP solver;
    PC preconditioner;
    PetscInt first = 0, end = 0, size = 0, done = 0;
    PetscReal times[solves];
    const PetscInt rows = atoi(argv[1]);
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, 3, NULL, 1, NULL, &matrix));
    PetscCall(MatGetOwnershipRange(matrix, &first, &end));
    PetscCall(MatGetSize(matrix, &size, NULL));
    for (PetscInt row = first; row < end; ++row) {
        // PETSc passes over negative columns.
        const PetscInt columns[] = {row - 1, row, row + 1 < size ? row + 1 : -1};
        const PetscScalar values[] = {-1, 2, -1};
        PetscCall(MatSetValues(matrix, 1, &row, 3, columns, values, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatCreateVecs(matrix, &solution, &right_side));
    PetscCall(VecSet(right_side, 1));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPGetPC(solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, PCJACOBI));
    PetscCall(KSPSetTolerances(solver, 0, 0, PETSC_DEFAULT, iterations));
    for (int solve = 0; solve < solves; ++solve) {
        const double start = MPI_Wtime();
        PetscCall(KSPSolve(solver, right_side, solution));
        PetscCall(KSPGetIterationNumber(solver, &done));
        times[solve] = (MPI_Wtime() - start) * 1e9 / done;
    }
    PetscCall(PetscSortReal(solves, times));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "timed %.1f %d\n", times[solves / 2], (int)(solves * done)));
    return PetscFinalize();
}

/* Implicit time steps of the heat equation on a line, with PETSc. An argument makes rank 0 go wrong. */
#include <petscksp.h>

static PetscErrorCode assemble(Mat matrix, PetscInt size) {
    PetscInt first, end;
    PetscCall(MatGetOwnershipRange(matrix, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        PetscCall(MatSetValue(matrix, row, row, 3, INSERT_VALUES));
        if (row > 0) PetscCall(MatSetValue(matrix, row, row - 1, -1, INSERT_VALUES));
        if (row + 1 < size) PetscCall(MatSetValue(matrix, row, row + 1, -1, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

int main(int argc, char** argv) {
    const PetscInt size = 40;
    PetscCall(PetscInitialize(NULL, NULL, NULL, NULL));
    int rank;
    MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
    const char* fault = argc > 1 && rank == 0 ? argv[1] : "";
    Mat matrix;
    Vec now, before;
    KSP solver;
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, size, size, 3, NULL, 2, NULL, &matrix));
    PetscCall(assemble(matrix, size));
    PetscCall(MatCreateVecs(matrix, &now, &before));
    PetscCall(VecSet(now, 1));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    for (int step = 0; step < 5; step++) {
        PetscReal heat, peak;
        PetscCall(VecCopy(now, before));
        PetscCall(KSPSolve(solver, before, now));
        if (step == 2 && strcmp(fault, "sum") == 0) PetscCall(VecSum(before, &heat));     // a sum too many
        if (step == 2 && strcmp(fault, "max") == 0) PetscCall(VecMax(now, NULL, &peak));  // a maximum too many
        if (step == 2 && strcmp(fault, "crash") == 0) *(volatile int*)0 = step;           // a crash
        PetscCall(VecSum(now, &heat));
        PetscCall(PetscPrintf(PETSC_COMM_WORLD, "result %.17g\n", heat));
    }
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&now));
    PetscCall(VecDestroy(&before));
    PetscCall(MatDestroy(&matrix));
    return PetscFinalize();
}

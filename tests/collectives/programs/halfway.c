// Rank 1 meets trouble in the middle of a large all-reduce with rank 0: a page of its tensor faults.
// usage: halfway dies|stops|waits FILE
#define _GNU_SOURCE
#include <lockstep/collectives.h>

#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "expect.h"

enum { length = 4 << 20 };
static char* trap;
static const char* trouble;
static char stalled[4096], released[4096];

static void create(const char* path) { close(open(path, O_CREAT | O_WRONLY, 0600)); }

static void wait_for(const char* path) {
    while (access(path, F_OK) != 0) usleep(1000);
}

static void on_fault(int number) {
    (void)number;
    if (strcmp(trouble, "dies") == 0) raise(SIGKILL);
    if (strcmp(trouble, "stops") == 0) raise(SIGSTOP);
    create(stalled);
    wait_for(released);
    mprotect(trap, getpagesize(), PROT_READ | PROT_WRITE);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    trouble = argv[1];
    snprintf(stalled, sizeof stalled, "%s.stalled", argv[2]);
    snprintf(released, sizeof released, "%s", argv[2]);
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : MPI_UNDEFINED, rank, &pair);

    // Rank 1 goes on only once rank 0, which is in the call by then, has acknowledged this message.
    if (rank == 2) {
        wait_for(stalled);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        create(released);
        return MPI_Finalize();
    }
    MPI_Request pending = MPI_REQUEST_NULL;
    if (rank == 0 && strcmp(trouble, "waits") == 0) MPI_Irecv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, &pending);

    int32_t* const data = mmap(NULL, length * sizeof *data, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int index = 0; index < length; ++index) data[index] = index + rank;
    trap = (char*)(data + length / 2);
    if (rank == 1) {
        signal(SIGSEGV, on_fault);
        mprotect(trap, getpagesize(), PROT_NONE);
    }
    int64_t shape[] = {length};
    const DLTensor tensor = {data, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, shape, NULL, 0};
    lockstep_group* group = NULL;
    EXPECT(lockstep_group_of(pair, &group) == LOCKSTEP_OK);
    const lockstep_status status = lockstep_all_reduce(group, &tensor, NULL, LOCKSTEP_SUM, NULL);  // the call
    if (status != LOCKSTEP_OK) {
        FILE* const file = fopen(released, "w");
        fprintf(file, "%s: %s\n", status == LOCKSTEP_TRANSPORT_FAILED ? "transport" : "other", lockstep_last_error());
        fclose(file);
        return 1;
    }
    for (int index = 0; index < length; ++index) EXPECT(data[index] == 2 * index + 1);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    printf("right on rank %d\n", rank);
    lockstep_group_free(group);
    MPI_Comm_free(&pair);
    return MPI_Finalize();
}

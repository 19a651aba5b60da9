// The job that the tests of whole runs start: rounds of Allreduce, whose sum rank 0 prints. Options are NAME=VALUE:
//   rounds=N      how many (default 20)
//   wrong=RANK    that rank passes floats in round 7, and the job still succeeds
//   absent=RANK   in round 7 that rank waits for a message that never comes
//   gate=FILE     in round 7 rank 1 waits until the file exists, having made FILE.reached
//   filler=N      after round 7, N barriers on MPI_COMM_SELF, which fill a trace quickly
//   late=N        before round 0, N barriers on MPI_COMM_WORLD
//   label=TEXT    labels round 7
//   ledger=PATH   each rank keeps a struct Ledger in PATH.RANK
#include <fcntl.h>
#include <lockstep/annotate.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { special_round = 7 };

struct Ledger {
    int64_t pid, begun, returned;
};

static const char* option(char** words, const char* name, const char* otherwise) {
    const size_t length = strlen(name);
    for (; *words; ++words) {
        if (strncmp(*words, name, length) == 0 && (*words)[length] == '=') return *words + length + 1;
    }
    return otherwise;
}

static volatile struct Ledger* open_ledger(const char* prefix, int rank) {
    static struct Ledger unseen;
    if (!prefix) return &unseen;
    char path[4096];
    snprintf(path, sizeof path, "%s.%d", prefix, rank);
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof unseen) != 0) abort();
    return mmap(NULL, sizeof unseen, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void wait_at(const char* gate) {
    char path[4096];
    snprintf(path, sizeof path, "%s.reached", gate);
    close(creat(path, 0600));
    while (access(gate, F_OK) != 0) usleep(5000);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const long rounds = atol(option(argv, "rounds", "20"));
    const long filler = atol(option(argv, "filler", "0"));
    volatile struct Ledger* ledger = open_ledger(option(argv, "ledger", NULL), rank);
    ledger->pid = getpid();

    for (long left = atol(option(argv, "late", "0")); left > 0; --left) MPI_Barrier(MPI_COMM_WORLD);
    long total = 0;
    for (long round = 0; round < rounds; ++round) {
        int mine = rank + (int)(round % 1000), sum = 0;
        MPI_Datatype type = MPI_INT;
        if (round == special_round) {
            if (rank == atoi(option(argv, "wrong", "-1"))) type = MPI_FLOAT;
            if (rank == atoi(option(argv, "absent", "-1"))) {
                MPI_Recv(&sum, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
            if (rank == 1 && option(argv, "gate", NULL)) wait_at(option(argv, "gate", NULL));
            if (option(argv, "label", NULL)) lockstep_label(option(argv, "label", NULL));
        }
        ledger->begun = round + 1;
        MPI_Allreduce(&mine, &sum, 1, type, MPI_SUM, MPI_COMM_WORLD);
        ledger->returned = round + 1;
        total += sum;
        for (long left = round == special_round ? filler : 0; left > 0; --left) MPI_Barrier(MPI_COMM_SELF);
    }
    if (rank == 0) printf("total %ld\n", total);
    MPI_Finalize();
    return 0;
}

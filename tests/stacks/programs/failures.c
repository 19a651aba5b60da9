// Ways for a rank to fail, and to get over a fault.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "scenario.h"

static int* volatile nowhere;

static void crashes(void) {
    *nowhere = 1;  // crashes
}

static void* crash_aside(void* unused) {
    crashes();
    return unused;
}

static void crashes_aside(void) {
    pthread_t other;
    pthread_create(&other, NULL, crash_aside, NULL);
    pthread_join(other, NULL);  // joins
}

static void calls_nothing(void) {
    ((void (*)(void))(intptr_t)nowhere)();  // calls_nothing
}

static int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; }  // overflows

static void overflows(void) { descend(0); }

static void asserts(void) {
    assert(size == 1000);  // asserts
}

// The C library aborts with the heap's lock held.
static void frees_twice(void) {
    void* volatile block = malloc(5000);
    void* volatile behind = malloc(5000);
    free(block);
    free(block);  // frees_twice
    free(behind);
}

static void has_no_descriptors(void) {
    while (dup(0) >= 0) continue;
    crashes();
}

static void abort_job(int signal) { MPI_Abort(WORLD, signal); }
static void leave_quietly(int signal) { _exit(signal - SIGSEGV); }
static void abort_process(int signal) { abort(); }

static void handler_aborts_job(void) {
    signal(SIGSEGV, abort_job);
    crashes();
}

static void handler_exits(void) {
    signal(SIGSEGV, leave_quietly);
    crashes();
}

static void handler_aborts(void) {
    signal(SIGSEGV, abort_process);
    crashes();
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, 1); }

static void recovers_and_exits(void) {
    signal(SIGSEGV, recover);
    if (sigsetjmp(recovery, 1) == 0) crashes();
    exit(3);  // recovers_and_exits
}

// As a run-time system does that was there before MPI.
static void allow_access(int signal) { mprotect(nowhere, 1, PROT_WRITE); }
__attribute__((constructor)) static void handle_faults_early(void) {
    if (getenv("EARLY_HANDLER")) signal(SIGSEGV, allow_access);
}

static void recovers_often(void) {
    nowhere = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 10; ++round) {
        mprotect(nowhere, 1, PROT_NONE);
        crashes();
    }
}

static void aborts(void) {
    MPI_Abort(WORLD, 3);  // aborts the job
}

static void sends_to_nobody(void) {
    MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD);  // sends_to_nobody
}

static void shifts_without_a_grid(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Cart_shift(copy, 0, 1, &rank, &size);  // shifts_without_a_grid
}

static void locks_nobodys_window(void) {
    MPI_Win window;
    int* memory = NULL;
    MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    if (arguments[2] != NULL) {
        MPI_Errhandler handler;
        MPI_Win_set_errhandler(window, MPI_ERRORS_ARE_FATAL);
        MPI_Win_get_errhandler(window, &handler);
        EXPECT(handler == MPI_ERRORS_ARE_FATAL);
    }
    MPI_Win_lock(MPI_LOCK_SHARED, size, 0, window);  // locks_nobodys_window
}

static void seeks_wrongly(void) {
    MPI_File file;
    MPI_Errhandler handler;
    MPI_File_open(WORLD, arguments[2], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    EXPECT(MPI_File_seek(file, -1, MPI_SEEK_SET) != MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_get_errhandler(file, &handler);
    EXPECT(handler == MPI_ERRORS_ARE_FATAL);
    MPI_File_seek(file, -1, MPI_SEEK_SET);  // seeks_wrongly
}

SCENARIOS(SCENARIO(crashes), SCENARIO(crashes_aside), SCENARIO(calls_nothing), SCENARIO(overflows), SCENARIO(asserts),
          SCENARIO(frees_twice), SCENARIO(has_no_descriptors), SCENARIO(handler_aborts_job), SCENARIO(handler_exits),
          SCENARIO(handler_aborts), SCENARIO(recovers_and_exits), SCENARIO(recovers_often), SCENARIO(aborts),
          SCENARIO(sends_to_nobody), SCENARIO(shifts_without_a_grid), SCENARIO(locks_nobodys_window),
          SCENARIO(seeks_wrongly))

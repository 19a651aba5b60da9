// Calls that fail, ranks that end badly, and mismatches for the guard to stop.
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

#include "scenario.h"

static int values[4];

static void null_communicator(void) { MPI_Allreduce(values, values + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL); }

static void sum_of_derived_type(void) {
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    // Setting the default again must not hide the error.
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    EXPECT(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Allreduce(MPI_IN_PLACE, values, 1, pair, MPI_SUM, WORLD);
}

static void returned_errors(void) {
    int kind = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    lockstep_label("root");
    const int code = MPI_Bcast(values, 1, MPI_INT, 99, WORLD);
    MPI_Error_class(code, &kind);
    EXPECT(kind == MPI_ERR_ROOT);
    printf("%d\n", code);
    lockstep_label("type");
    EXPECT(MPI_Bcast(values, 1, MPI_DATATYPE_NULL, 0, WORLD) != MPI_SUCCESS);
    lockstep_label("count");
    EXPECT(MPI_Bcast(values, -1, MPI_INT, 0, WORLD) != MPI_SUCCESS);
    lockstep_label("fine");
    MPI_Barrier(WORLD);
}

static int recurse(int depth) {
    volatile char frame[1024] = {0};
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void end_inside_call(void* in, void* out, int* count, MPI_Datatype* type) {
    const char* how = arguments[2];
    if (strcmp(how, "MPI_Abort") == 0) MPI_Abort(WORLD, 7);
    if (strcmp(how, "exit") == 0) exit(3);
    if (strcmp(how, "_exit") == 0) _exit(4);
    if (strcmp(how, "fault") == 0) *(volatile int*)8 = 0;
    if (strcmp(how, "overflow") == 0) recurse(0);
    raise(atoi(how));
}

// Rank 0 ends inside the call.
static void ending(void) {
    MPI_Op op;
    MPI_Op_create(end_inside_call, 1, &op);
    values[0] = 0x5eed;
    MPI_Barrier(WORLD);
    MPI_Reduce(values, values + 1, 1, MPI_INT, op, 0, WORLD);
    sleep(600);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, 1); }
__attribute__((constructor)) static void handle_faults_early(void) {
    if (getenv("RECOVER")) signal(SIGSEGV, recover);
}

static void survived_fault(void) {
    if (sigsetjmp(recovery, 1) == 0) raise(SIGSEGV);
    MPI_Barrier(WORLD);
}

static void forked_child(void) {
    int status = 0;
    if (fork() == 0) lockstep_step(), _exit(5);
    wait(&status);
    EXPECT(WEXITSTATUS(status) == 5);
    MPI_Barrier(WORLD);
}

static void wrong_count(void) {
    MPI_Barrier(WORLD);
    MPI_Allreduce(MPI_IN_PLACE, values, rank == 1 ? 3 : 4, MPI_INT, MPI_SUM, WORLD);
    puts("the call ran");
}

static void wrong_pair(void) {
    const int sent[] = {1, 1, 1}, received[] = {1, 1, rank == 1 ? 0 : 1}, places[] = {0, 1, 2};
    int inbox[3];
    MPI_Alltoallv(values, sent, places, MPI_INT, inbox, received, places, MPI_INT, WORLD);
    puts("the call ran");
}

static void wrong_operation(void) {
    MPI_Comm copy;
    if (rank == 1) MPI_Comm_dup(WORLD, &copy);
    if (rank != 1) MPI_Bcast(values, 1, MPI_INT, 0, WORLD);
    puts("the call ran");
}

static void early_finalize(void) {
    if (rank == 1) return;
    MPI_Bcast(values, 1, MPI_INT, 0, WORLD);
    puts("the call ran");
}

static void stays_away(void) {
    if (rank == 1) sleep(600);
    MPI_Barrier(WORLD);
}

static void late_to_finalize(void) {
    if (rank == 1) sleep(2);
}

SCENARIOS(SCENARIO(null_communicator), SCENARIO(sum_of_derived_type), SCENARIO(returned_errors), SCENARIO(ending),
          SCENARIO(survived_fault), SCENARIO(forked_child), SCENARIO(wrong_count), SCENARIO(wrong_pair),
          SCENARIO(wrong_operation), SCENARIO(early_finalize), SCENARIO(stays_away), SCENARIO(late_to_finalize))

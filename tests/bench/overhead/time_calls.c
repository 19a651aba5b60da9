// Times a call through its MPI_ name and through the library's own function, in alternating batches, because launches
// differ by more than a tracer costs. Prints the medians in nanoseconds: NAME, the library's time, and what is added.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A batch of small calls is long enough to include what a tracer does only now and then, such as growing its file.
enum { most_rounds = 101, small_calls = 1 << 14, large_count = (1 << 20) / sizeof(double) };

typedef int Allreduce(const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm);
typedef int Bcast(void*, int, MPI_Datatype, int, MPI_Comm);
typedef int Waitany(int, MPI_Request*, int*, MPI_Status*);
typedef int Testany(int, MPI_Request*, int*, int*, MPI_Status*);
typedef int Some(int, MPI_Request*, int*, int*, MPI_Status*);
typedef int Irecv(void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
typedef int Isend(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);
typedef int Waitall(int, MPI_Request*, MPI_Status*);
typedef int Sendrecv(const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, MPI_Comm,
                     MPI_Status*);
static Irecv* own_irecv;
static Isend* own_isend;
static Waitall* own_waitall;
static Sendrecv* own_sendrecv;
static int peer;
static Waitany* own_waitany;
static Testany* own_testany;
static Some* own_waitsome;
static Some* own_testsome;
static Allreduce* own_allreduce;
static Bcast* own_bcast;
static double input[large_count];
static double output[large_count];

static void small(int hooked) {
    (hooked ? MPI_Allreduce : own_allreduce)(input, output, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void large(int hooked) {
    (hooked ? MPI_Allreduce : own_allreduce)(input, output, large_count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

// The empty statement keeps the call from becoming a jump.
#define FRAME(name, callee)                                  \
    __attribute__((noinline)) static void name(int hooked) { \
        callee(hooked);                                      \
        __asm__ volatile("");                                \
    }
FRAME(frame_1, small)
FRAME(frame_2, frame_1)
FRAME(frame_3, frame_2)
FRAME(frame_4, frame_3)
FRAME(frame_5, frame_4)
FRAME(frame_6, frame_5)
FRAME(frame_7, frame_6)
FRAME(frame_8, frame_7)
FRAME(frame_9, frame_8)
FRAME(frame_10, frame_9)

// Two lines take turns, as VecNorm and VecDot would, so the stacks differ only beyond the tenth frame.
static void deep(int hooked) {
    static int turn;
    if (++turn % 2 == 0) {
        frame_10(hooked);
        __asm__ volatile("# even");
    } else {
        frame_10(hooked);
        __asm__ volatile("# odd");
    }
}

// What the guard may cost.
static void extra(int with_extra) {
    uint64_t share = 0;
    uint64_t sum = 0;
    if (with_extra) own_allreduce(&share, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    small(0);
}

// On one rank a broadcast moves nothing, so all that is added is reading the data.
static void checksum(int hooked) { (hooked ? MPI_Bcast : own_bcast)(input, large_count, MPI_DOUBLE, 0, MPI_COMM_SELF); }

// MPICH's is the address 1, which GCC would take for an array without room.
static MPI_Status* volatile no_statuses = MPI_STATUSES_IGNORE;

static void exchange_of(int hooked, int count, int tag) {
    MPI_Request pair[2];
    (hooked ? MPI_Irecv : own_irecv)(output, count, MPI_DOUBLE, peer, tag, MPI_COMM_WORLD, &pair[0]);
    (hooked ? MPI_Isend : own_isend)(input, count, MPI_DOUBLE, peer, tag, MPI_COMM_WORLD, &pair[1]);
    (hooked ? MPI_Waitall : own_waitall)(2, pair, no_statuses);
}

static void exchange(int hooked) { exchange_of(hooked, 1, 0); }

// Particle codes pass another count each time, and many programs use the step as the tag.
static void varying(int hooked) {
    static int step;
    ++step;
    exchange_of(hooked, 1 + step % 7, step % 30000);
}

static void sendrecv(int hooked) {
    (hooked ? MPI_Sendrecv : own_sendrecv)(input, 1, MPI_DOUBLE, peer, 0, output, 1, MPI_DOUBLE, peer, 0,
                                           MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The first request is complete at once, and the others never are.
enum { most_requests = 1000 };
static MPI_Request requests[most_requests];
static int request_count;
static int done;
static int indexes[most_requests];
static MPI_Status statuses[most_requests];

static void post_first(int hooked) {
    (hooked ? MPI_Irecv : own_irecv)(output, 0, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF, requests);
}

static void waitany(int hooked) {
    post_first(hooked);
    (hooked ? MPI_Waitany : own_waitany)(request_count, requests, indexes, statuses);
}

static void testany(int hooked) {
    post_first(hooked);
    (hooked ? MPI_Testany : own_testany)(request_count, requests, indexes, &done, statuses);
}

static void waitsome(int hooked) {
    post_first(hooked);
    (hooked ? MPI_Waitsome : own_waitsome)(request_count, requests, &done, indexes, statuses);
}

static void testsome(int hooked) {
    post_first(hooked);
    (hooked ? MPI_Testsome : own_testsome)(request_count, requests, &done, indexes, statuses);
}

static int ascending(const void* left, const void* right) {
    return (*(const double*)left > *(const double*)right) - (*(const double*)left < *(const double*)right);
}

static double median(double* values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static double time_batch(void (*call)(int), int variant, int calls) {
    small(0);
    const double start = MPI_Wtime();
    for (int index = 0; index < calls; ++index) call(variant);
    return (MPI_Wtime() - start) * 1e9 / calls;
}

static void measure(const char* name, void (*call)(int), int rounds, int calls, int rank) {
    double plain[most_rounds];
    double added[most_rounds];
    for (int round = 0; round < rounds; ++round) {
        plain[round] = time_batch(call, 0, calls);
        added[round] = time_batch(call, 1, calls) - plain[round];
    }
    if (rank == 0) printf("timed %s %.1f %.1f\n", name, median(plain, rounds), median(added, rounds));
}

static void measure_completions(int count, int rank) {
    const struct {
        const char* name;
        void (*call)(int);
    } calls[] = {{"Waitany", waitany}, {"Testany", testany}, {"Waitsome", waitsome}, {"Testsome", testsome}};
    request_count = count;
    for (int index = 1; index < count; ++index) MPI_Irecv(output, 0, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[index]);
    for (size_t index = 0; index < sizeof calls / sizeof *calls; ++index) {
        char name[32];
        snprintf(name, sizeof name, "%s/%d", calls[index].name, count);
        measure(name, calls[index].call, 41, 200, rank);
    }
    for (int index = 1; index < count; ++index) MPI_Send(input, 0, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    MPI_Waitall(count, requests, statuses);
}

// In the place of times, the bytes that each send of a second million leaves behind.
static void measure_unwaited_sends(int rank) {
    enum { sends = 1000000 };
    size_t before = 0;
    for (int index = 0; index < 2 * sends; ++index) {
        if (index == sends) before = mallinfo2().uordblks;
        MPI_Isend(input, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &requests[index % most_requests]);
    }
    if (rank == 0) printf("timed unwaited 0 %.3f\n", ((double)mallinfo2().uordblks - before) / sends);
}

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    // Lockstep exports the PMPI_ names too, and passing through those would count as the library's time.
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Initialized"), &library);
    void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    *(void**)&own_allreduce = dlsym(handle, "PMPI_Allreduce");
    *(void**)&own_bcast = dlsym(handle, "PMPI_Bcast");
    *(void**)&own_irecv = dlsym(handle, "PMPI_Irecv");
    *(void**)&own_isend = dlsym(handle, "PMPI_Isend");
    *(void**)&own_waitall = dlsym(handle, "PMPI_Waitall");
    *(void**)&own_sendrecv = dlsym(handle, "PMPI_Sendrecv");
    *(void**)&own_waitany = dlsym(handle, "PMPI_Waitany");
    *(void**)&own_testany = dlsym(handle, "PMPI_Testany");
    *(void**)&own_waitsome = dlsym(handle, "PMPI_Waitsome");
    *(void**)&own_testsome = dlsym(handle, "PMPI_Testsome");
    MPI_Comm_size(MPI_COMM_WORLD, &peer);
    peer -= 1 + rank;
    for (int index = 0; index < large_count; ++index) input[index] = index + rank;

    for (int word = 1; word < argc; ++word) {
        if (strcmp(argv[word], "small") == 0) measure("small", small, 41, small_calls, rank);
        if (strcmp(argv[word], "deep") == 0) measure("deep", deep, 41, small_calls, rank);
        if (strcmp(argv[word], "extra") == 0) measure("extra", extra, 41, small_calls, rank);
        if (strcmp(argv[word], "exchange") == 0) measure("exchange", exchange, 41, small_calls, rank);
        if (strcmp(argv[word], "varying") == 0) measure("varying", varying, 41, small_calls, rank);
        if (strcmp(argv[word], "sendrecv") == 0) measure("sendrecv", sendrecv, 41, small_calls, rank);
        if (strcmp(argv[word], "large") == 0) measure("large", large, most_rounds, 5, rank);
        if (strcmp(argv[word], "checksum") == 0) measure("checksum", checksum, most_rounds, 20, rank);
        if (strcmp(argv[word], "requests") != 0) continue;
        for (int count = 10; count <= most_requests; count *= 10) measure_completions(count, rank);
        measure_unwaited_sends(rank);
    }
    MPI_Finalize();
    return 0;
}

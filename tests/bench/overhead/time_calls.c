// Times a call through its MPI_ name and through the library's own function, in alternating batches, because launches
// differ by more than a tracer costs. Prints the medians in nanoseconds: NAME, the library's time, and what is added.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

// A batch of small calls is long enough to include what a tracer does only now and then, such as growing its file.
enum { most_rounds = 101, small_rounds = 15, small_calls = 1 << 14 };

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

static void measure(const char* name, void (*call)(int), int rounds, int calls) {
    double plain[most_rounds];
    double added[most_rounds];
    for (int round = 0; round < rounds; ++round) {
        plain[round] = time_batch(call, 0, calls);
        added[round] = time_batch(call, 1, calls) - plain[round];
    }
    if (rank == 0) printf("timed %s %.1f %.1f\n", name, median(plain, rounds), median(added, rounds));
}

static void measure_completions(int count) {
    const struct {
        const char* name;
        void (*call)(int);
    } calls[] = {{"Waitany", waitany}, {"Testany", testany}, {"Waitsome", waitsome}, {"Testsome", testsome}};
    request_count = count;
    for (int index = 1; index < count; ++index) MPI_Irecv(output, 0, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[index]);
    for (size_t index = 0; index < sizeof calls / sizeof *calls; ++index) {
        char name[32];
        snprintf(name, sizeof name, "%s/%d", calls[index].name, count);
        measure(name, calls[index].call, 41, 200);
    }
    for (int index = 1; index < count; ++index) MPI_Send(input, 0, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    MPI_Waitall(count, requests, statuses);
}

// In the place of times, the bytes that each send of a second million leaves behind.
static void measure_unwaited_sends(void) {
    enum { sends = 1000000 };
    size_t before = 0;
    for (int index = 0; index < 2 * sends; ++index) {
        if (index == sends) before = mallinfo2().uordblks;
        MPI_Isend(input, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &requests[index % most_requests]);
    }
    if (rank == 0) printf("timed unwaited 0 %.3f\n", ((double)mallinfo2().uordblks - before) / sends);
}

// Lockstep asks these two who a new communicator's members are.
static int pretends_many_peers;

int PMPI_Group_size(MPI_Group group, int* size) {
    if (!pretends_many_peers) return own_Group_size(group, size);
    *size = many_peers;
    return MPI_SUCCESS;
}

int PMPI_Group_translate_ranks(MPI_Group from, int count, const int ranks[], MPI_Group to, int translated[]) {
    if (!pretends_many_peers) return own_Group_translate_ranks(from, count, ranks, to, translated);
    memcpy(translated, ranks, count * sizeof *ranks);
    return MPI_SUCCESS;
}

static void make_wide_comm(void) {
    pretends_many_peers = 1;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &wide_comm);
    pretends_many_peers = 0;
    for (int index = 0; index < many_peers; ++index) {
        out.counts[index] = index < 2 ? 1 : 1 + index % 5;
        out.places[index] = 64 * index;
        out.types[index] = MPI_DOUBLE;
    }
    in = out;
}

// Lockstep exports the PMPI_ names too, and passing through those would count as the library's time.
static void find_own_functions(void) {
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Initialized"), &library);
    void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name) *(void**)&own_##name = dlsym(handle, "PMPI_" #name);
    EACH_FUNCTION(FIND)
}

static void load_cuda(const char* path) {
    int (*initialise)(unsigned) = NULL;
    void* driver = dlopen(path, RTLD_NOW);
    if (driver != NULL) *(void**)&initialise = dlsym(driver, "cuInit");
    if (initialise == NULL || initialise(0) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
}

static const struct {
    const char* name;
    void (*call)(int);
    int rounds;
    int calls;
} timed_calls[] = {
#define SMALL(call) \
    { #call, call, small_rounds, small_calls }
    SMALL(small),
    SMALL(moving),
    SMALL(deep),
    SMALL(iallreduce),
    SMALL(allgatherv),
    SMALL(counts_in_turn),
    SMALL(iallgatherv),
    SMALL(wide_v),
    SMALL(wide_w),
    SMALL(extra),
    SMALL(exchange),
    SMALL(varying),
    SMALL(sendrecv),
    {"new_vectors", new_vectors, 5, small_calls},
    {"large", large, most_rounds, 5},
    {"checksum", checksum, most_rounds, 20},
};

int main(int argc, char** argv) {
    int provided = 0;
    find_own_functions();
    MPI_Init_thread(&argc, &argv, getenv("ASK_FOR_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &peer);
    peer -= 1 + rank;
    if (getenv("CUDA_DRIVER")) load_cuda(getenv("CUDA_DRIVER"));
    for (int index = 0; index < large_count; ++index) input[index] = index + rank;

    for (int word = 1; word < argc; ++word) {
        if (strncmp(argv[word], "wide", 4) == 0) make_wide_comm();
        for (size_t index = 0; index < sizeof timed_calls / sizeof *timed_calls; ++index) {
            if (strcmp(argv[word], timed_calls[index].name) == 0)
                measure(argv[word], timed_calls[index].call, timed_calls[index].rounds, timed_calls[index].calls);
        }
        if (strcmp(argv[word], "requests") != 0) continue;
        for (int count = 10; count <= most_requests; count *= 10) measure_completions(count);
        measure_unwaited_sends();
    }
    MPI_Finalize();
    return 0;
}

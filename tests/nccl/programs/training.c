// A training loop over NCCL, with one fault or one legal oddity on rank 1 in step 3.
//
// usage: training SCENARIO PERIOD...
//
// It starts one rank for each PERIOD, all on device 0, and each synchronises after that many steps. The scenarios are
// those that `is` asks for. Files in the working folder take the place of time: a slow rank goes on when `go` appears,
// and a watchdog thread aborts the process on `expire`, or its communicators on `abort`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu_api.h"

#ifdef FETCH_NCCL
static void* library;
#define NCCL(name) (__extension__(__typeof__(&nccl##name)) dlsym(library, "nccl" #name))
#else
#define NCCL(name) nccl##name
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__))
#define CU(call) REQUIRE((call) == CUDA_SUCCESS)

enum { STEPS = 8, ODD_STEP = 3, ODD_RANK = 1, MOST_RANKS = 8, GRADIENTS = 1000, SHARD = 50, DELAY_US = 400000 };

void cut_network(void);

static struct {
    ncclUniqueId id;
    pthread_barrier_t hosts;
} * shared;
static const char* scenario;
static int rank, size;
static ncclComm_t world, model;
static CUstream stream, side_stream;
static sem_t all_have_queued;
static float *ones, *gradients, *weights, *loss, *statistics;

static void fail(int line) {
    fprintf(stderr, "rank %d failed on line %d\n", rank, line);
    exit(3);
}

static int is(const char* name) { return strcmp(scenario, name) == 0; }

static int has_pipeline(void) { return strncmp(scenario, "pipe", 4) == 0; }

static void await_file(const char* name) {
    while (access(name, F_OK) != 0) usleep(50000);
}

static void done(ncclComm_t comm, ncclResult_t state) {
    while (state == ncclInProgress && usleep(100) == 0) REQUIRE(NCCL(CommGetAsyncError)(comm, &state) == ncclSuccess);
    REQUIRE(state == ncclSuccess);
}

static void ok(ncclResult_t state) { done(world, state); }

// Only a rank with work outstanding times out.
static void* watch(void* context) {
    CU(cuCtxSetCurrent(context));
    for (;; usleep(50000)) {
        const int expired = access("expire", F_OK) == 0, aborts = access("abort", F_OK) == 0;
        if (!(expired || aborts) || cuStreamQuery(stream) == CUDA_SUCCESS) continue;
        if (expired) abort();
        NCCL(GroupStart)();
        NCCL(CommAbort)(world);
        NCCL(CommAbort)(model);
        NCCL(GroupEnd)();
        _exit(1);
    }
}

static void synchronise(void) {
    CU(cuStreamSynchronize(side_stream));
    CU(cuStreamSynchronize(stream));
    while (access("abort", F_OK) == 0) pause();
}

static void compute(void* unused) {
    (void)unused;
    while (sem_wait(&all_have_queued) != 0) continue;
    usleep(DELAY_US);
}

static void load_batch(void) {
    int ends[2];
    char byte;
    REQUIRE(pipe(ends) == 0 && read(ends[0], &byte, 1) == 1);  // stalled line
}

static void reduce_loss(void) {
    ok(NCCL(AllReduce)(ones, loss, 1, ncclFloat32, ncclSum, world, stream));  // loss line
}

static void reduce_statistics(void) {
    CUstream used = is("two_streams") ? side_stream : stream;
    done(model, NCCL(AllReduce)(ones, statistics, 2, ncclFloat32, ncclSum, model, used));  // statistics line
}

static void exchange_messages(void) {
    ok(NCCL(GroupStart)());
    ok(NCCL(Send)(ones, SHARD, ncclFloat32, (rank + 1) % size, world, stream));
    ok(NCCL(Recv)(weights, SHARD, ncclFloat32, (rank + size - 1) % size, world, stream));
    ok(NCCL(GroupEnd)());
    ok(NCCL(AlltoAll)(ones, weights, SHARD, ncclFloat32, world, stream));
    ok(NCCL(Gather)(ones, weights, SHARD, ncclFloat32, 0, world, stream));
}

// With a pipeline, `model` has the ranks in reverse.
static int stage_of(int world_rank) { return size - 1 - world_rank; }

static void send_to(int peer, size_t count) {
    done(model, NCCL(Send)(ones, count, ncclFloat32, stage_of(peer), model, stream));  // stage sends
}

static void receive_from(int peer, size_t count, ncclDataType_t type) {
    done(model, NCCL(Recv)(weights, count, type, stage_of(peer), model, stream));  // stage receives
}

// NCCL drops the whole group.
static void send_to_nobody(void) {
    ok(NCCL(GroupStart)());
    send_to(0, 7);
    REQUIRE(NCCL(Send)(ones, SHARD, ncclFloat32, size, model, stream) == ncclInvalidArgument);  // bad peer line
    REQUIRE(NCCL(GroupEnd)() == ncclInvalidArgument);
}

static void compute_until_told(void* unused) {
    (void)unused;
    await_file("go");
}

static void run_pipeline(int odd) {
    const size_t count = odd && is("pipe_count") ? SHARD - 1 : SHARD;
    if (rank > 0) receive_from(rank - 1, count, odd && is("pipe_type") ? ncclInt32 : ncclFloat32);
    if (odd && is("pipe_deadlock")) receive_from(rank - 1, 9, ncclFloat32);
    if (odd && is("pipe_bad_peer")) send_to_nobody();
    if (odd && is("pipe_empty")) send_to(0, 0);
    if (odd && is("pipe_to_oneself")) {
        ok(NCCL(GroupStart)());
        send_to(rank, 5);
        receive_from(rank, 5, ncclFloat32);
        done(model, NCCL(GroupEnd)());
    }
    if (rank < size - 1) {
        send_to(rank + 1, SHARD);
        receive_from(rank + 1, 3, ncclFloat32);
    }
    if (odd && is("pipe_slow_kernel")) CU(cuLaunchHostFunc(stream, compute_until_told, NULL));
    if (rank > 0) send_to(rank - 1, 3);
}

static void put_nan_into(float* place) {
    static const float value = NAN;
    CU(cuMemcpyAsync((CUdeviceptr)place, (CUdeviceptr)&value, sizeof value, stream));
}

static void queue_step(int odd) {
    const size_t count = odd && (is("count") || is("graph_count")) ? 777 : GRADIENTS;
    if (odd && (is("slow_kernel") || is("gone_early"))) CU(cuLaunchHostFunc(stream, compute, NULL));
    const int grouped = is("grouped") || is("late_nan") || is("overwritten");
    if (odd && is("nan")) put_nan_into(ones + 700);
    if (grouped) ok(NCCL(GroupStart)());
    if (!(odd && is("skip"))) {
        ok(NCCL(AllGather)(ones, weights, SHARD, ncclFloat32, world, stream));  // weights line
    }
    if (odd && is("extra")) ok(NCCL(Broadcast)(ones, loss, 3, ncclFloat32, 0, world, stream));  // extra line
    if (odd && is("count_zero")) ok(NCCL(AllReduce)(ones, loss, 0, ncclFloat32, ncclSum, world, stream));
    if (odd && is("lone_receive")) ok(NCCL(Recv)(loss, 1, ncclFloat32, 0, world, stream));  // receive line
    if (is("grouped")) ok(NCCL(GroupStart)());
    ok(NCCL(AllReduce)(ones, gradients, count, ncclFloat32, ncclSum, world, stream));  // gradients line
    if (is("grouped")) ok(NCCL(GroupEnd)());
    if (odd && is("late_nan")) put_nan_into(ones + 700);
    // The smaller call of a group runs later, and here into another's result.
    if (is("overwritten")) ok(NCCL(AllReduce)(ones, odd ? weights : loss, 3, ncclFloat32, ncclSum, world, stream));
    if (grouped) ok(NCCL(GroupEnd)());
    if (is("messages")) exchange_messages();
    if (has_pipeline()) run_pipeline(odd);
    if (odd && (is("crossed") || is("two_streams"))) {
        reduce_statistics();
        reduce_loss();
    } else {
        reduce_loss();
        reduce_statistics();
    }
}

static CUgraphExec capture_step(int odd) {
    CUgraph graph;
    CUgraphExec runnable;
    CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    queue_step(odd);
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    CU(cuGraphDestroy(graph));
    return runnable;
}

// NCCL connects in a call's first use, which blocks the host. So step 0 is always plain, and waited for.
static void train(int period) {
    CUgraphExec graph = NULL;
    for (int step = 0; step < STEPS; ++step) {
        const int odd = step == ODD_STEP && rank == ODD_RANK;
        if (odd && is("absent")) load_batch();
        if (odd && is("gone")) synchronise();
        if (odd && is("gone")) exit(0);
        if (odd && is("slow")) await_file("go");
        if (step == ODD_STEP && (is("stuck") || is("graph_stuck"))) {
            synchronise();
            pthread_barrier_wait(&shared->hosts);
            cut_network();
        }
        const int captures = is("graph") || is("graph_count") || is("graph_stuck") || is("pipe_graph");
        if (step == ODD_STEP && captures) graph = capture_step(odd);
        // Only rank 1 captures, and never replays.
        if (odd && (is("unused_graph") || is("pipe_unused_graph"))) CU(cuGraphExecDestroy(capture_step(0)));
        if (graph && step < STEPS - 1) {
            CU(cuGraphLaunch(graph, stream));
        } else {
            queue_step(odd);
        }
        if (odd && is("gone_early")) exit(0);
        if (step == ODD_STEP && is("slow_kernel")) {
            pthread_barrier_wait(&shared->hosts);
            sem_post(&all_have_queued);
        }
        if (step % period == 0) synchronise();
    }
    synchronise();
    if (graph) CU(cuGraphExecDestroy(graph));
}

static float* on_device(void) {
    CUdeviceptr address;
    CU(cuMemAlloc_v2(&address, GRADIENTS * sizeof(float)));
    return (float*)address;
}

static void copy(float* to, const float* from) {
    CU(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, GRADIENTS * sizeof(float), stream));
    CU(cuStreamSynchronize(stream));
}

// With a host id of its own, a rank may share its GPU.
static void set_launcher_variables(void) {
    const struct {
        const char* name;
        int value;
    } variables[] = {{"RANK", rank}, {"WORLD_SIZE", size}, {"LOCAL_WORLD_SIZE", size}, {"NCCL_HOSTID", rank}};
    for (size_t index = 0; index < sizeof variables / sizeof *variables; ++index) {
        char text[16];
        snprintf(text, sizeof text, "%d", variables[index].value);
        setenv(variables[index].name, text, 1);
    }
}

static void run_rank(int period) {
    CUcontext context;
    void* pinned;
    pthread_t watchdog;
    set_launcher_variables();
    sem_init(&all_have_queued, 0, 0);
#ifdef FETCH_NCCL
    REQUIRE(library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL));
#endif
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&side_stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemAllocHost_v2(&pinned, GRADIENTS * sizeof(float)));
    float* const host = pinned;
    for (int index = 0; index < GRADIENTS; ++index) host[index] = 1;
    ones = on_device(), gradients = on_device(), weights = on_device(), loss = on_device(), statistics = on_device();
    copy(ones, host);

    if (rank == 0) ok(NCCL(GetUniqueId)(&shared->id));
    pthread_barrier_wait(&shared->hosts);
    ncclConfig_t config = NCCL_CONFIG_WITH_BLOCKING(!is("nonblocking"));
    ok(NCCL(CommInitRankConfig)(&world, size, shared->id, rank, &config));
    ok(NCCL(CommSplit)(world, 0, has_pipeline() ? stage_of(rank) : rank, &model, NULL));
    while (!__atomic_load_n(&model, __ATOMIC_ACQUIRE)) ok(ncclInProgress);
    REQUIRE(pthread_create(&watchdog, NULL, watch, context) == 0);

    train(period);
    copy(host, gradients);
    printf("rank %d: sum %g\n", rank, host[GRADIENTS - 1]);
    if (is("no_destroy")) return;
    if (rank == ODD_RANK && (is("pipe_leftover") || is("pipe_aborted"))) {
        // The stand-in's sockets take a small send at once, and never a large one.
        const size_t count = is("pipe_aborted") ? 1 << 22 : 1;
        CU(cuMemAlloc_v2((CUdeviceptr*)&ones, count * sizeof(float)));
        send_to(0, count);
        if (is("pipe_leftover")) synchronise();
    }
    if (is("pipe_aborted")) NCCL(CommAbort)(model);
    if (has_pipeline()) pthread_barrier_wait(&shared->hosts);
    if (!is("pipe_aborted")) NCCL(CommDestroy)(model);
    NCCL(CommDestroy)(world);
}

// Like torchrun, it ends the other ranks when one fails.
static int await_ranks(pid_t* ranks) {
    int status, failed = 0;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        for (int other = 0; other < size; ++other) {
            if (ranks[other] == ended) ranks[other] = 0;
            if (ranks[other] && status != 0 && !failed) kill(ranks[other], SIGTERM);
        }
        failed |= status != 0;
    }
    return failed;
}

int main(int argc, char** argv) {
    pid_t ranks[MOST_RANKS];
    pthread_barrierattr_t between_processes;
    size = argc - 2;
    REQUIRE(size >= 1 && size <= MOST_RANKS);
    scenario = argv[1];
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&between_processes);
    pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->hosts, &between_processes, size);
    for (rank = 0; rank < size; ++rank) {
        if ((ranks[rank] = fork()) != 0) continue;
        run_rank(atoi(argv[2 + rank]));
        return 0;
    }
    return await_ranks(ranks);
}

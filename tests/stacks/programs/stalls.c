// Ways to stand still. The last rank does so, and the others wait for it in MPI_Finalize.
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>

#include "scenario.h"

static volatile int forever = 1;
static int ends[2];

static int stalls(void) {
    MPI_Barrier(WORLD);
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    return rank == size - 1;
}

static void compute(void) {
    while (forever) continue;  // computes
}

static void computes(void) {
    if (stalls()) compute();
}

static void blocks_all_signals(void) {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    computes();
}

static void naps(void) {
    if (!stalls()) return;
    while (forever) usleep(1000);  // naps
}

static void sleeps(void) {
    if (stalls()) sleep(3600);  // sleeps
}

static void lock_twice(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex);  // locks
}

static void locks(void) {
    if (stalls()) lock_twice();  // calls lock_twice
}

// The frame's size is not in its code, and earlier calls have left their frames inside it.
static void read_into(size_t bytes) {
    char* const buffer = alloca(bytes);
    EXPECT(read(ends[0], buffer, bytes) > 0);  // reads_a_socket
}

static void reads_a_socket(void) {
    if (stalls()) read_into(20000);  // calls read_into
}

static void reads_a_pipe(void) {
    if (stalls() && pipe(ends) == 0) read_into(100);
}

static void polls_a_socket(void) {
    if (stalls()) poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);  // polls_a_socket
}

static void awaits_events(void) {
    if (!stalls()) return;
    const int events = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(events, EPOLL_CTL_ADD, ends[0], &event);
    epoll_wait(events, &event, 1, -1);  // awaits_events
}

static void polls_mpi(void) {
    if (!stalls()) return;
    for (int came = 0; !came;) MPI_Iprobe(0, 0, WORLD, &came, MPI_STATUS_IGNORE);  // polls_mpi
}

static void leave(int signal) { exit(signal); }

static void handles_sigterm(void) {
    signal(SIGTERM, leave);
    locks();
}

static void* descend(void* depth) {
    if (depth != NULL) return descend((char*)depth - 1);
    while (forever) pause();  // pauses
    return NULL;
}

static void has_many_deep_stacks(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 18);
    pthread_t thread;
    for (intptr_t count = 0; count < 1000; ++count) EXPECT(!pthread_create(&thread, &small, descend, (void*)count));
    locks();
}

// Calls go on, so only a request brings samples.
static void keeps_calling(void) {
    while (forever) MPI_Barrier(WORLD), usleep(1000);  // keeps_calling
}

static void work_briefly(void) {
    for (volatile int step = 0; step < 20000; ++step) continue;
}

static pthread_barrier_t all_are_ready;

// Every call here ends early if a signal comes while it blocks, whatever its handler's flags.
static void* block_briefly(void* done) {
    const int events = epoll_create1(0);
    const struct timeval limit = {0, 1000};
    int pair[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    EXPECT(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    pthread_barrier_wait(&all_are_ready);
    for (int round = 0; !*(volatile int*)done; ++round) {
        work_briefly();
        EXPECT(nanosleep(&(struct timespec){0, 1}, NULL) == 0);
        work_briefly();
        EXPECT(select(0, NULL, NULL, NULL, &(struct timeval){0, 1}) == 0);
        if (round % 50 != 0) continue;
        EXPECT(poll(NULL, 0, 1) == 0);
        EXPECT(epoll_wait(events, &(struct epoll_event){0}, 1, 1) == 0);
        EXPECT(read(pair[0], &round, 1) < 0 && errno == EAGAIN);
    }
    return NULL;
}

static void is_undisturbed(void) {
    static int done;
    pthread_t threads[3];
    pthread_barrier_init(&all_are_ready, NULL, LENGTH(threads) + 1);
    for (int index = 0; index < LENGTH(threads); ++index) pthread_create(&threads[index], NULL, block_briefly, &done);
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; ++number) sigaction(number, NULL, &before[number]);
    pthread_barrier_wait(&all_are_ready);
    const int lowest = dup(0);
    close(lowest);
    while (access(arguments[2], F_OK) != 0) {
        work_briefly();
        EXPECT(dup(0) == lowest && close(lowest) == 0);
    }
    done = 1;
    for (int index = 0; index < LENGTH(threads); ++index) pthread_join(threads[index], NULL);
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        EXPECT(now.sa_handler == before[number].sa_handler);
    }
    // The C library passes this on to every thread with the signal that takes stacks.
    EXPECT(setuid(getuid()) == 0);
}

SCENARIOS(SCENARIO(computes), SCENARIO(blocks_all_signals), SCENARIO(naps), SCENARIO(sleeps), SCENARIO(locks),
          SCENARIO(reads_a_socket), SCENARIO(reads_a_pipe), SCENARIO(polls_a_socket), SCENARIO(awaits_events),
          SCENARIO(polls_mpi), SCENARIO(handles_sigterm), SCENARIO(has_many_deep_stacks), SCENARIO(keeps_calling),
          SCENARIO(is_undisturbed))

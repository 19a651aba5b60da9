// What programs do to their signals, descriptors and requests, which the tracer must put up with.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scenario.h"

static void say(const char* text) { EXPECT(write(STDOUT_FILENO, text, strlen(text)) > 0); }

static void barriers(int count) {
    while (count-- > 0) MPI_Barrier(MPI_COMM_SELF);
}

static void do_nothing(int number) {}

static void restored_handler(void) {
    const int number = atoi(arguments[2]);
    signal(number, SIG_DFL);
    signal(number, signal(number, do_nothing));
    raise(number);
    say("survived\n");
}

static struct sigaction earlier;
static void pass_on(int number, siginfo_t* details, void* context) {
    if (earlier.sa_handler == SIG_DFL) {
        sigaction(number, &earlier, NULL);
        raise(number);
    } else if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(number, details, context);
    }
}

static void chained_handler(void) {
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &earlier);
    raise(SIGTERM);
    say("survived\n");
}

static void one_time_handler(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESETHAND}, NULL);
    *(volatile int*)8 = 0;
}

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, 1); }

static void take_own_bus_error(void) {
    volatile char* beyond_the_end = mmap(NULL, 1, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    if (sigsetjmp(recovery, 1) == 0) EXPECT(*beyond_the_end == 'x');
}

static void recovered_fault(void) {
    signal(SIGBUS, recover);
    take_own_bus_error();
    _exit(3);
}

static void use_much_stack(int number) {
    volatile char room[2 << 20];
    for (int index = LENGTH(room) - 1; index >= 0; index -= 256) room[index] = 1;
    say("handled\n");
    siglongjmp(recovery, 1);
}

// Like a program that sets its handlers before MPI_Init. Its own alternate stack is not meant for them.
__attribute__((constructor)) static void set_early_handlers(void) {
    static char small_stack[64 << 10];
    if (getenv("OWN_STACK")) sigaltstack(&(stack_t){.ss_sp = small_stack, .ss_size = sizeof small_stack}, NULL);
    if (!getenv("HANDLER_FLAGS")) return;
    const struct sigaction action = {.sa_handler = use_much_stack, .sa_flags = atoi(getenv("HANDLER_FLAGS"))};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGFPE, &action, NULL);
}

static void early_handlers(void) {
    if (sigsetjmp(recovery, 1) == 0) *(volatile int*)8 = 0;
    if (sigsetjmp(recovery, 1) == 0) raise(SIGSEGV);
    if (sigsetjmp(recovery, 1) == 0) raise(SIGFPE);
}

static void overflowed_stack(void) {
    struct rlimit limit = {4 << 20, 4 << 20};
    setrlimit(RLIMIT_STACK, &limit);
    if (sigsetjmp(recovery, 1) != 0) exit(1);
    for (;;) *(volatile char*)alloca(1024) = 1;
}

static void quick_ending(void) { quick_exit(5); }

static volatile sig_atomic_t in_handler;
void* __libc_malloc(size_t bytes);
void* malloc(size_t bytes) {
    if (in_handler) say("allocated in a handler\n");
    return __libc_malloc(bytes);
}

static void leave(int number) {
    in_handler = 1;
    _exit(6);
}

static void exit_from_handler(void) {
    MPI_Finalize();
    signal(SIGUSR1, leave);
    raise(SIGUSR1);
}

static void provoke_warning(void) { lockstep_buffer(&rank, "bad", -1, NULL, NULL); }

// Standard error becomes a full pipe, in which a warning gets stuck.
static int error_pipe[2];
__attribute__((constructor)) static void clog_standard_error(void) {
    if (!getenv("CLOG")) return;
    EXPECT(pipe2(error_pipe, O_NONBLOCK) == 0);
    while (write(error_pipe[1], "x", 1) == 1) continue;
    fcntl(error_pipe[1], F_SETFL, 0);
    dup2(error_pipe[1], STDERR_FILENO);
}

static atomic_long warner;
static void* warn(void* unused) {
    warner = syscall(SYS_gettid);
    provoke_warning();
    return NULL;
}

static void fork_while_a_thread_warns(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, warn, NULL);
    for (long call = -1; call != SYS_writev; usleep(1000)) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", (long)warner);
        FILE* file = fopen(path, "r");
        if (file && fscanf(file, "%ld", &call) != 1) call = -1;
        if (file) fclose(file);
    }
    if (fork() == 0) close(STDERR_FILENO), provoke_warning(), _exit(0);
    wait(NULL);
    // With no reader left, the warning must not raise SIGPIPE either.
    close(error_pipe[0]);
    pthread_join(thread, NULL);
}

static void wait_for_file(const char* name) {
    close(creat("reached", 0600));
    while (access(name, F_OK) != 0) usleep(5000);
}

// All the numbers that were in use, standard error's too, come to mean one file of results.
static void closed_descriptors(void) {
    MPI_Finalize();
    int used[256], count = 0;
    for (int number = STDERR_FILENO; number < 8192 && count < LENGTH(used); ++number) {
        if (close(number) == 0) used[count++] = number;
    }
    const int results = open("results", O_RDWR | O_CREAT, 0600);
    for (int index = 0; index < count; ++index) dup2(results, used[index]);
    wait_for_file("go");
    provoke_warning();
    lockstep_step();
    exit(0);
}

static void truncated_spool(void) {
    char pattern[4096];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s.spool/0-*.calls", getenv("LOCKSTEP_TRACE"));
    EXPECT(rank != 0 || glob(pattern, 0, NULL, &files) == 0);
    if (strcmp(arguments[4], "handles") == 0) signal(SIGBUS, recover);
    if (sigsetjmp(recovery, 1) != 0) say("the handler got the tracer's fault\n"), exit(1);
    struct stat before, now;
    EXPECT(rank != 0 || stat(files.gl_pathv[0], &before) == 0);
    barriers(5000);
    // A copier may not have brought them to the file yet.
    while (rank == 0 && stat(files.gl_pathv[0], &now) == 0 && now.st_size < before.st_size + 100000) usleep(1000);
    EXPECT(rank != 0 || truncate(files.gl_pathv[0], atol(arguments[2])) == 0);
    if (strcmp(arguments[3], "idle") == 0) wait_for_file("go");
    barriers(30000);
    if (strcmp(arguments[4], "handles") == 0) take_own_bus_error();
    say("done\n");
}

static size_t memory_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

// Both libraries give all sends that are complete at once one handle, and lose nothing if nobody waits for it.
static void unwaited_sends(void) {
    enum { sends = 100000 };
    static MPI_Request requests[sends];
    const size_t before = memory_in_use();
    for (int index = 0; index < sends; ++index) {
        MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[index % 2 ? index : 0]);
    }
    printf("%ld\n", (long)(memory_in_use() - before) / sends);
    MPI_Ibarrier(MPI_COMM_SELF, &requests[2]);
    MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
}

// Each rank waits for the other, with a few requests among many that are over.
static void wait_for_any(void) {
    enum { count = 1000 };
    static MPI_Request requests[count];
    static int values[count], indexes[count];
    static MPI_Status statuses[count];
    for (int index = 0; index < count; ++index) requests[index] = MPI_REQUEST_NULL;
    MPI_Irecv(values, 1, MPI_INT, 1 - rank, 41, WORLD, &requests[500]);
    MPI_Irecv(values + 1, 1, MPI_INT, 1 - rank, 42, WORLD, &requests[999]);
    int done = 0;
    if (rank == 0) MPI_Waitany(count, requests, &done, statuses);
    if (rank == 1) MPI_Waitsome(count, requests, &done, indexes, statuses);
}

static void main_thread_leaves(void) {
    MPI_Finalize();
    printf("still in the buffer\n");
    pthread_exit(NULL);
}

static void wrong_count(void) {
    int values[4] = {0};
    MPI_Allreduce(MPI_IN_PLACE, values, rank == 1 ? 3 : 4, MPI_INT, MPI_SUM, WORLD);
}

SCENARIOS(SCENARIO(restored_handler), SCENARIO(chained_handler), SCENARIO(one_time_handler), SCENARIO(recovered_fault),
          SCENARIO(exit_from_handler), SCENARIO(fork_while_a_thread_warns), SCENARIO(closed_descriptors),
          SCENARIO(truncated_spool), SCENARIO(unwaited_sends), SCENARIO(wait_for_any), SCENARIO(main_thread_leaves),
          SCENARIO(wrong_count), SCENARIO(quick_ending), SCENARIO(early_handlers), SCENARIO(overflowed_stack))

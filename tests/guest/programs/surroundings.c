// Prints what a program can find out about its surroundings, a line for each thing. Its argument is a file of symbols
// to look up.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <lockstep/annotate.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU};
enum { signal_count = sizeof signals / sizeof *signals };

static const char* owner_of(void (*handler)(int)) {
    Dl_info module;
    if (handler == SIG_DFL || handler == SIG_IGN) return handler == SIG_DFL ? "default" : "ignored";
    return dladdr((void*)handler, &module) ? basename(module.dli_fname) : "unknown";
}

static unsigned long bits_of(const sigset_t* set) {
    unsigned long bits = 0;
    for (int number = 1; number < 32; ++number) bits |= (unsigned long)sigismember(set, number) << number;
    return bits;
}

static void show_action(const char* when, int number) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    printf("signal %d %s: %s, flags %x, mask %lx\n", number, when, owner_of(action.sa_handler), action.sa_flags,
           bits_of(&action.sa_mask));
}

static volatile sig_atomic_t handled;
static sigset_t blocked_in_handler;
static void count(int number) {
    ++handled;
    sigprocmask(SIG_BLOCK, NULL, &blocked_in_handler);
}

static void probe_signals(void) {
    for (int number = 1; number < 32; ++number) show_action("at first", number);
    for (int index = 0; index < signal_count; ++index) {
        const int number = signals[index];
        struct sigaction first, once = {.sa_handler = count, .sa_flags = SA_RESETHAND | SA_NODEFER | SA_RESTART};
        sigaddset(&once.sa_mask, SIGUSR2);
        sigaction(number, &once, &first);
        show_action("when set", number);
        raise(number);
        printf("signal %d handled: %d, with mask %lx\n", number, handled, bits_of(&blocked_in_handler));
        show_action("after its one time", number);
        printf("signal %d before signal(): %s\n", number, owner_of(signal(number, count)));
        printf("signal %d before sysv_signal(): %s\n", number, owner_of(sysv_signal(number, SIG_IGN)));
        raise(number);
        sigaction(number, &first, NULL);
        show_action("when put back", number);
    }
    stack_t stack;
    sigset_t blocked;
    sigaltstack(NULL, &stack);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("signal stack: flags %d, size %zu\nblocked: %lx\n", stack.ss_flags, stack.ss_size, bits_of(&blocked));
}

static void probe_symbols(const char* path) {
    FILE* names = fopen(path, "r");
    for (char name[128]; fscanf(names, "%127s", name) == 1;) {
        dlerror();
        const int found = dlsym(RTLD_DEFAULT, name) != NULL;
        printf("symbol %s: %d, error %d\n", name, found, dlerror() != NULL);
    }
    fclose(names);
}

static void probe_descriptors(void) {
    int opened[32];
    printf("next descriptors:");
    for (int index = 0; index < 32; ++index) printf(" %d", opened[index] = open("/dev/null", O_RDONLY));
    for (int index = 0; index < 32; ++index) close(opened[index]);
    puts("");
    DIR* folder = opendir("/proc/self/fd");
    for (const struct dirent* entry; (entry = readdir(folder));) {
        char target[4096] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0) continue;
        printf("descriptor %s%s\n", entry->d_name, strstr(target, ".calls") ? ": the spool" : "");
    }
    closedir(folder);
}

static void probe_threads(void) {
    DIR* folder = opendir("/proc/self/task");
    for (const struct dirent* entry; (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') puts("thread");
    }
    closedir(folder);
}

#define WITH_ERRNO(call) (errno = EDOM, call, printf("errno after %s: %d\n", #call, errno))

// MPI answers these without a system call, so that what changes errno is the tracer.
static void probe_errno(void) {
    int value = 0;
    MPI_Request request;
    for (int round = 0; round < 2; ++round) {
        WITH_ERRNO(lockstep_label("label"));
        WITH_ERRNO(MPI_Barrier(MPI_COMM_SELF));
        WITH_ERRNO(MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD));
        WITH_ERRNO(MPI_Isend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, &request));
        WITH_ERRNO(MPI_Wait(&request, MPI_STATUS_IGNORE));
        WITH_ERRNO(lockstep_step());
        WITH_ERRNO(signal(SIGTERM, SIG_DFL));
    }
}

// Long enough for a few heartbeats.
static void probe_sleep(void) {
    const struct timespec time = {0, 600000000};
    printf("sleep: %d\n", nanosleep(&time, NULL));
}

static void probe_children(void) {
    printf("wait without a child: %d\n", waitpid(-1, NULL, WNOHANG | __WALL));
    for (int index = 0; index < signal_count; ++index) {
        const int number = signals[index];
        int status = 0;
        void (*const first)(int) = signal(number, index % 2 ? SIG_IGN : count);
        fflush(stdout);
        if (fork() == 0) {
            show_action("in a child", number);
            fflush(stdout);
            execlp("grep", "grep", "-E", "SigIgn|SigBlk", "/proc/self/status", NULL);
            _exit(1);
        }
        wait(&status);
        // This child shares the memory, but not the actions.
        if (vfork() == 0) signal(number, SIG_DFL), _exit(0);
        wait(NULL);
        printf("child's status: %d\n", status);
        show_action("after the children", number);
        signal(number, first);
    }
}

static void tell_of_child(int number) {
    if (write(STDOUT_FILENO, "a child ended\n", 14) < 0) _exit(1);
}

int main(int argc, char** argv) {
    for (char** entry = environ; *entry; ++entry) printf("variable %.*s\n", (int)strcspn(*entry, "="), *entry);
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    probe_errno();
    probe_symbols(argv[1]);
    probe_signals();
    probe_descriptors();
    probe_threads();
    probe_sleep();
    probe_children();
    MPI_Finalize();
    fflush(stdout);
    signal(SIGCHLD, tell_of_child);
    return 0;
}

// A test program is a list of scenarios, of which its first argument names one.
#pragma once

#include <lockstep/annotate.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define SCENARIO(function) \
    { #function, function }
#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), exit(99)))

static int rank;
static int size;
static char** arguments;

struct Scenario {
    const char* name;
    void (*run)(void);
};

static inline int run_scenario(int argc, char** argv, const struct Scenario* scenarios, int count) {
    int level = 0;
    MPI_Init_thread(&argc, &argv, strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    arguments = argv;
    int index = 0;
    while (index < count && strcmp(scenarios[index].name, argv[1]) != 0) ++index;
    EXPECT(index < count);
    scenarios[index].run();
    MPI_Finalize();
    return 0;
}

#define SCENARIOS(...)                                                 \
    int main(int argc, char** argv) {                                  \
        const struct Scenario scenarios[] = {__VA_ARGS__};             \
        return run_scenario(argc, argv, scenarios, LENGTH(scenarios)); \
    }

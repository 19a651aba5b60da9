/* A library of two layers between the program and MPI. It is linked statically, without debug information. */
#include <sys/socket.h>

#include "signatures.h"

#define LAYERS(...) WRAPPERS(inner, MPI, __VA_ARGS__) WRAPPERS(library, inner, __VA_ARGS__)

EACH_COLLECTIVE(LAYERS)

static volatile int* nowhere;

void library_crash(void) { *nowhere = 1; }

void library_block(void) {
    int ends[2];
    char letter;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0) recv(ends[0], &letter, 1, 0);
}

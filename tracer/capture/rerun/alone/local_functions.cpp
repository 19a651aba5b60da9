#include "capture/rerun/alone/local_functions.hpp"

#include <unistd.h>

#include <cstdio>

using lockstep::capture::AnyFunction;
using lockstep::capture::Word;

#pragma GCC visibility push(default)
extern "C" {
constinit lockstep::capture::LocalFunctions lockstep_local_functions;
}
#pragma GCC visibility pop

namespace {

int call(AnyFunction function, const char* name, const lockstep::capture::Words& words) {
    if (function != nullptr) return lockstep::capture::call_with(function, words);
    std::fprintf(stderr, "lockstep: the program called %s, but has not started an MPI that Lockstep can feed\n", name);
    _exit(2);
}

}  // namespace

#define LOCKSTEP_EXPORT(symbol, name)                                                                            \
    extern "C" __attribute__((visibility("default"))) int symbol(Word a, Word b, Word c, Word d, Word e, Word f, \
                                                                 Word g) {                                       \
        return call(lockstep_local_functions.name, #symbol, {a, b, c, d, e, f, g});                              \
    }
#define LOCKSTEP_BOTH_NAMES(name) LOCKSTEP_EXPORT(MPI_##name, name) LOCKSTEP_EXPORT(PMPI_##name, name)
LOCKSTEP_LOCAL_FUNCTIONS(LOCKSTEP_BOTH_NAMES)

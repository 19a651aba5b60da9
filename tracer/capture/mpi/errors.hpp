#pragma once

#include <mpi.h>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

[[nodiscard, gnu::cold]] CallError describe_error(int code);

// Puts a handler in the place of MPI_ERRORS_ARE_FATAL that records the error before MPI ends the job.
void watch_fatal_errors();
void watch_fatal_errors_of(MPI_Win window);
// The program goes on setting and seeing MPI_ERRORS_ARE_FATAL.
void attach_error_hooks();

// While one exists, errors in this thread's MPI calls return instead of ending the job. The tracer asks about the
// program's handles before MPI has checked them, and a bad one must fail in the program's own call.
class ErrorsReturn {
public:
    ErrorsReturn();
    ~ErrorsReturn();
    ErrorsReturn(const ErrorsReturn&) = delete;
    ErrorsReturn& operator=(const ErrorsReturn&) = delete;
};

// Fails a call as MPI would.
int raise_error(MPI_Comm comm, int code);

}  // namespace lockstep::capture

#include "capture/mpi/errors.hpp"

#include <array>
#include <cstdarg>

#include "capture/mpi/mpi_thread.hpp"

namespace lockstep::capture {
namespace {

bool watching = false;
MPI_Errhandler recording_handler{};
thread_local int errors_return = 0;

ErrorClass class_of(int error_class) {
    switch (error_class) {
        case MPI_ERR_TRUNCATE: return ErrorClass::truncated;
        case MPI_ERR_OP: return ErrorClass::op;
        case MPI_ERR_COMM: return ErrorClass::comm;
        case MPI_ERR_ARG:
        case MPI_ERR_BUFFER:
        case MPI_ERR_COUNT:
        case MPI_ERR_DIMS:
        case MPI_ERR_GROUP:
        case MPI_ERR_RANK:
        case MPI_ERR_ROOT:
        case MPI_ERR_TOPOLOGY:
        case MPI_ERR_TYPE: return ErrorClass::argument;
        default: return ErrorClass::other;
    }
}

void record_fatal_error(MPI_Comm* comm, int* code, ...) {
    if (errors_return > 0) return;
    try {
        if (const MpiThread* thread = host->thread().mpi) host->fail({thread->current_call}, describe_error(*code));
    } catch (const std::exception& error) {
        host->give_up(error);
    }
    host->note_ending({EndKind::aborted, *code});
#ifdef OPEN_MPI
    // Open MPI passes the failed function's name on, and its own handler prints it.
    if (auto* fatal = optional_function<MPI_Comm_errhandler_function>("ompi_mpi_errors_are_fatal_comm_handler")) {
        va_list rest;
        va_start(rest, code);
        const char* function = va_arg(rest, const char*);
        va_end(rest);
        fatal(comm, code, function, nullptr);
    }
#endif
    PMPI_Comm_set_errhandler(*comm, MPI_ERRORS_ARE_FATAL);
    PMPI_Comm_call_errhandler(*comm, *code);
}

}  // namespace

CallError describe_error(int code) {
    const ErrorsReturn tolerant;
    int error_class = MPI_ERR_OTHER;
    PMPI_Error_class(code, &error_class);
    std::array<char, 4 * MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    // MPICH's text for the code itself is a stack of lines with addresses in them.
    PMPI_Error_string(error_class, text.data(), &length);
    return {class_of(error_class), code, text.data()};
}

void watch_fatal_errors() {
    watching = PMPI_Comm_create_errhandler(record_fatal_error, &recording_handler) == MPI_SUCCESS;
    if (!watching) return;
    for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) {
#ifndef OPEN_MPI
        // Up to MPICH 4.0, a communicator with no handler of its own follows the world's.
        if (comm == MPI_COMM_SELF && host->mpi_name() < "MPICH 4.1") continue;
#endif
        MPI_Errhandler handler{};
        PMPI_Comm_get_errhandler(comm, &handler);
        if (handler == MPI_ERRORS_ARE_FATAL) PMPI_Comm_set_errhandler(comm, recording_handler);
        PMPI_Errhandler_free(&handler);
    }
}

int set_error_handler(Invocation& invocation, MPI_Comm /*comm*/, MPI_Errhandler handler) {
    if (watching && handler == MPI_ERRORS_ARE_FATAL) invocation.words[1] = to_word(recording_handler);
    return invocation.forward();
}

int get_error_handler(Invocation& invocation, MPI_Comm comm, MPI_Errhandler* handler) {
    const int code = invocation.forward();
    if (code != MPI_SUCCESS || !watching || *handler != recording_handler) return code;
    // Only MPI can hand out a reference that the program may free.
    PMPI_Errhandler_free(handler);
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    PMPI_Comm_get_errhandler(comm, handler);
    return PMPI_Comm_set_errhandler(comm, recording_handler);
}

ErrorsReturn::ErrorsReturn() { ++errors_return; }
ErrorsReturn::~ErrorsReturn() { --errors_return; }

int raise_error(MPI_Comm comm, int code) {
    PMPI_Comm_call_errhandler(comm == MPI_COMM_NULL ? MPI_COMM_WORLD : comm, code);
    return code;
}

}  // namespace lockstep::capture

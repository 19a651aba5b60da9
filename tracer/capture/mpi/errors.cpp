#include "capture/mpi/errors.hpp"

#include <array>
#include <cstdarg>
#include <string>

#include "capture/mpi/mpi_thread.hpp"
#include "capture/stacks/failures.hpp"

namespace lockstep::capture {
namespace {

// MPI has the same functions for three kinds of object.
#define LOCKSTEP_HANDLERS_OF(Name, lower)                                                                          \
    struct Name##Handlers {                                                                                        \
        using Handle = MPI_##Name;                                                                                 \
        using Function = MPI_##Name##_errhandler_function;                                                         \
        static constexpr const char* open_mpis_fatal = "ompi_mpi_errors_are_fatal_" #lower "_handler";             \
        static inline MPI_Errhandler recording = MPI_Errhandler{};                                                 \
        static int create(Function* function) { return PMPI_##Name##_create_errhandler(function, &recording); }    \
        static int set(Handle object, MPI_Errhandler to) { return PMPI_##Name##_set_errhandler(object, to); }      \
        static int get(Handle object, MPI_Errhandler* into) { return PMPI_##Name##_get_errhandler(object, into); } \
        static int call(Handle object, int code) { return PMPI_##Name##_call_errhandler(object, code); }           \
    }
LOCKSTEP_HANDLERS_OF(Comm, comm);
LOCKSTEP_HANDLERS_OF(Win, win);
LOCKSTEP_HANDLERS_OF(File, file);
#undef LOCKSTEP_HANDLERS_OF

bool watching = false;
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

std::string text_of(int code) {
    std::array<char, 4 * MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    PMPI_Error_string(code, text.data(), &length);
    return text.data();
}

// MPICH's text for a code is a stack of lines. The first that is like "inner(12): MPI_Send(...) failed" names the
// function.
std::string function_in(const std::string& stack) {
    const size_t start = stack.find(": MPI");
    const size_t end = stack.find_first_of("( \n", start + 2);
    return start != stack.npos && end != stack.npos && stack[end] == '(' ? stack.substr(start + 2, end - start - 2)
                                                                         : "";
}

// The last line says most. This keeps the colon before it.
std::string cause_in(const std::string& stack) {
    const size_t cause = stack.find(": ", stack.rfind('\n'));
    return cause != stack.npos && !stack.ends_with(" failed") ? stack.substr(cause) : "";
}

void record_error(const char* function, int code) try {
    const CallError error = describe_error(code);
    if (const MpiThread* thread = host->thread().mpi) host->fail({thread->current_call}, error);
    const ErrorsReturn tolerant;
    const std::string stack = text_of(code);
    lockstep_note_mpi_error(function != nullptr ? function : function_in(stack), error.text + cause_in(stack));
} catch (const std::exception& error) {
    host->give_up(error);
}

template <typename Handlers>
void record_fatal_error(typename Handlers::Handle* object, int* code, ...) {
    if (errors_return > 0) return;
    const char* function = nullptr;
#ifdef OPEN_MPI
    // Open MPI passes the failed function's name on, and its own handler prints it.
    va_list rest;
    va_start(rest, code);
    function = va_arg(rest, const char*);
    va_end(rest);
#endif
    record_error(function, *code);
    host->note_ending({EndKind::aborted, *code});
    if (auto* fatal = optional_function<typename Handlers::Function>(Handlers::open_mpis_fatal))
        fatal(object, code, function, nullptr);
    Handlers::set(*object, MPI_ERRORS_ARE_FATAL);
    Handlers::call(*object, *code);
}

template <typename Handlers>
bool create_handler() {
    return Handlers::create(record_fatal_error<Handlers>) == MPI_SUCCESS;
}

template <typename Handlers>
void replace_fatal_handler(typename Handlers::Handle object) {
    MPI_Errhandler handler{};
    if (!watching || Handlers::get(object, &handler) != MPI_SUCCESS) return;
    if (handler == MPI_ERRORS_ARE_FATAL) Handlers::set(object, Handlers::recording);
    PMPI_Errhandler_free(&handler);
}

// In MPICH and its descendants, the world's handler also gets the errors of windows without one of their own, and those
// that belong to no object while MPI_COMM_SELF has none. A handler of the tracer's there would take them away from it.
bool has_no_fallback() { return host->mpi_name().starts_with("Open MPI"); }

template <typename Handlers>
int set_handler(Invocation& invocation, typename Handlers::Handle /*object*/, MPI_Errhandler handler) {
    if (watching && handler == MPI_ERRORS_ARE_FATAL) invocation.words[1] = to_word(Handlers::recording);
    return invocation.forward();
}

template <typename Handlers>
int get_handler(Invocation& invocation, typename Handlers::Handle object, MPI_Errhandler* handler) {
    const int code = invocation.forward();
    if (code != MPI_SUCCESS || !watching || *handler != Handlers::recording) return code;
    // Only MPI can hand out a reference that the program may free.
    PMPI_Errhandler_free(handler);
    Handlers::set(object, MPI_ERRORS_ARE_FATAL);
    Handlers::get(object, handler);
    return Handlers::set(object, Handlers::recording);
}

constexpr HookRow rows[] = {
    {.handler = handle<set_handler<CommHandlers>>, .name = "Comm_set_errhandler"},
    {.handler = handle<get_handler<CommHandlers>>, .name = "Comm_get_errhandler"},
    {.handler = handle<set_handler<WinHandlers>>, .name = "Win_set_errhandler"},
    {.handler = handle<get_handler<WinHandlers>>, .name = "Win_get_errhandler"},
    {.handler = handle<set_handler<FileHandlers>>, .name = "File_set_errhandler"},
    {.handler = handle<get_handler<FileHandlers>>, .name = "File_get_errhandler"},
};

}  // namespace

CallError describe_error(int code) {
    const ErrorsReturn tolerant;
    int error_class = MPI_ERR_OTHER;
    PMPI_Error_class(code, &error_class);
    // MPICH's text for the code itself is a stack of lines with addresses in them.
    return {class_of(error_class), code, text_of(error_class)};
}

void attach_error_hooks() { attach(rows); }

void watch_fatal_errors() {
    watching = create_handler<CommHandlers>() && create_handler<WinHandlers>() && create_handler<FileHandlers>();
    replace_fatal_handler<CommHandlers>(MPI_COMM_WORLD);
    if (has_no_fallback()) replace_fatal_handler<CommHandlers>(MPI_COMM_SELF);
}

void watch_fatal_errors_of(MPI_Win window) {
    if (has_no_fallback()) replace_fatal_handler<WinHandlers>(window);
}

ErrorsReturn::ErrorsReturn() { ++errors_return; }
ErrorsReturn::~ErrorsReturn() { --errors_return; }

int raise_error(MPI_Comm comm, int code) {
    PMPI_Comm_call_errhandler(comm == MPI_COMM_NULL ? MPI_COMM_WORLD : comm, code);
    return code;
}

}  // namespace lockstep::capture

// The collective calls on files and windows, each of which has an order of its own.
#include <string>

#include "capture/mpi/lasting.hpp"
#include "capture/mpi/requests.hpp"
#include "capture/mpi/traced_call.hpp"

namespace lockstep::capture {
namespace {

using Objects = HandleMap<MpiCommPtr>;
Lasting<Objects> lasting_files;
auto& files = lasting_files.value;
Lasting<Objects> lasting_windows;
auto& windows = lasting_windows.value;

// Libraries build these calls from other MPI calls, which are not the program's.
int forward_unrecorded(const Invocation& invocation) {
    const Unrecorded unrecorded{invocation};
    return invocation.forward();
}

template <typename Handle>
int open(Invocation& invocation, MPI_Comm comm, Objects& objects, CommKind kind, const Handle* made,
         ControlArguments given) {
    if (is_suppressed(invocation)) return invocation.forward();
    const TracedCall traced{invocation, known_call_on(invocation, comm, std::move(given))};
    traced.guard();
    const int code = forward_unrecorded(invocation);
    if (code == MPI_SUCCESS && traced.known_call().comm) {
        objects.insert(*made, open_copy(kind, {traced.known_call().comm.get(), traced.call().seq, &invocation}));
    }
    return traced.finish(code);
}

// A call on an unknown handle is left out: the handle is null or stale, or its opening was not recorded.
int use(Invocation& invocation, MpiCommPtr object, std::string settings = {}, const MPI_Request* request = nullptr) {
    if (is_suppressed(invocation) || !object) return invocation.forward();
    const TracedCall traced{invocation, known_control_call(invocation, std::move(object), {std::move(settings)})};
    const int code = forward_unrecorded(invocation);
    if (code != MPI_SUCCESS || request == nullptr) return traced.finish(code);
    RequestPtr pending = new_request(invocation, &traced.known_call(), traced.call());
    add_request(request, pending);
    return code;
}

template <typename Handle>
int close(Invocation& invocation, Objects& objects, const Handle* handle) {
    if (handle == nullptr) return invocation.forward();
    MpiCommPtr object = objects.find(*handle);
    // Beforehand, since another thread may get the same handle as soon as it is free.
    const Handle closed = *handle;
    objects.erase(closed);
    const int code = use(invocation, object);
    if (code != MPI_SUCCESS && *handle == closed && object) objects.insert(closed, std::move(object));
    return code;
}

int file_open(Invocation& invocation, MPI_Comm comm, const char* /*name*/, int mode, MPI_Info /*info*/,
              const MPI_File* made) {
    // Names are not compared: different ones may lead to the same file.
    return open(invocation, comm, files, CommKind::file, made, {"amode=" + std::to_string(mode)});
}

int file_close(Invocation& invocation, const MPI_File* file) { return close(invocation, files, file); }

int file_control(Invocation& invocation, MPI_File file) { return use(invocation, files.find(file)); }

int file_resize(Invocation& invocation, MPI_File file, MPI_Offset size) {
    return use(invocation, files.find(file), "size=" + std::to_string(size));
}

int file_set_atomicity(Invocation& invocation, MPI_File file, int flag) {
    return use(invocation, files.find(file), flag != 0 ? "flag=1" : "flag=0");
}

int file_seek_shared(Invocation& invocation, MPI_File file, MPI_Offset offset, int whence) {
    return use(invocation, files.find(file), "offset=" + std::to_string(offset) + " whence=" + std::to_string(whence));
}

// The count is followed by the datatype, and then by the request if there is one.
template <size_t count_word>
int file_access(Invocation& invocation, MPI_File file) {
    const Word request = invocation.hook->form == Form::nonblocking ? invocation.words[count_word + 2] : 0;
    return use(invocation, files.find(file), {}, from_word<const MPI_Request*>(request));
}

template <size_t comm_word, size_t result_word>
int window_open(Invocation& invocation, std::string flaw = {}) {
    const auto* const made = from_word<const MPI_Win*>(invocation.words[result_word]);
    const int code = open(invocation, from_word<MPI_Comm>(invocation.words[comm_word]), windows, CommKind::window, made,
                          {.flaw = std::move(flaw)});
    if (code == MPI_SUCCESS) watch_fatal_errors_of(*made);
    return code;
}

int window_create_dynamic(Invocation& invocation) { return window_open<1, 2>(invocation); }

// The size is followed by the displacement unit, an info and the communicator.
template <size_t size_word, typename Unit>
int window_create(Invocation& invocation) {
    const auto unit = from_word<Unit>(invocation.words[size_word + 1]);
    return window_open<size_word + 3, 5>(
        invocation, unit <= 0 ? "the displacement unit " + std::to_string(unit) + ", which must be positive"
                              : flaw_if_negative("size", from_word<MPI_Aint>(invocation.words[size_word])));
}

template <size_t size_word>
constexpr HookRow window_row(Op op) {
    return {window_create<size_word, int>, op, Form::blocking, window_create<size_word, MPI_Aint>};
}

int window_control(Invocation& invocation, MPI_Win window) { return use(invocation, windows.find(window)); }

int window_fence(Invocation& invocation, int /*assertion*/, MPI_Win window) {
    return window_control(invocation, window);
}

int window_free(Invocation& invocation, const MPI_Win* window) { return close(invocation, windows, window); }

constexpr HookRow counted(Handler handler, Op op, Form form = Form::blocking) { return {handler, op, form, handler}; }

constexpr Handler at_pointer = handle<file_access<2>>;
constexpr Handler at_offset = handle<file_access<3>>;

constexpr HookRow rows[] = {
    {handle<file_open>, Op::file_open},
    {handle<file_close>, Op::file_close},
    {handle<file_resize>, Op::file_set_size},
    {handle<file_resize>, Op::file_preallocate},
    {handle<file_set_atomicity>, Op::file_set_atomicity},
    {handle<file_seek_shared>, Op::file_seek_shared},
    {handle<file_control>, Op::file_set_info},
    {handle<file_control>, Op::file_set_view},
    {handle<file_control>, Op::file_sync},
    {handle<file_control>, Op::file_read_all_end},
    {handle<file_control>, Op::file_read_at_all_end},
    {handle<file_control>, Op::file_read_ordered_end},
    {handle<file_control>, Op::file_write_all_end},
    {handle<file_control>, Op::file_write_at_all_end},
    {handle<file_control>, Op::file_write_ordered_end},
    counted(at_pointer, Op::file_read_all),
    counted(at_pointer, Op::file_read_all, Form::nonblocking),
    counted(at_pointer, Op::file_read_all_begin),
    counted(at_pointer, Op::file_read_ordered),
    counted(at_pointer, Op::file_read_ordered_begin),
    counted(at_pointer, Op::file_write_all),
    counted(at_pointer, Op::file_write_all, Form::nonblocking),
    counted(at_pointer, Op::file_write_all_begin),
    counted(at_pointer, Op::file_write_ordered),
    counted(at_pointer, Op::file_write_ordered_begin),
    counted(at_offset, Op::file_read_at_all),
    counted(at_offset, Op::file_read_at_all, Form::nonblocking),
    counted(at_offset, Op::file_read_at_all_begin),
    counted(at_offset, Op::file_write_at_all),
    counted(at_offset, Op::file_write_at_all, Form::nonblocking),
    counted(at_offset, Op::file_write_at_all_begin),
    window_row<1>(Op::win_create),
    window_row<0>(Op::win_allocate),
    window_row<0>(Op::win_allocate_shared),
    {window_create_dynamic, Op::win_create_dynamic},
    {handle<window_fence>, Op::win_fence},
    {handle<window_control>, Op::win_set_info},
    {handle<window_free>, Op::win_free},
};

}  // namespace

void attach_file_and_window_hooks() { attach(rows); }

}  // namespace lockstep::capture

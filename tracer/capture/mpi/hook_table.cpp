#include "capture/mpi/hook_table.hpp"

#include <string>

#include "capture/mpi/communicators.hpp"
#include "capture/mpi/errors.hpp"

namespace lockstep::capture {
namespace {

void attach_one(const std::string& name, const HookRow& row, Handler handler) {
    Hook* hook = host->hook_named(name);
    if (hook == nullptr) return;
    hook->op = row.op;
    hook->form = row.form;
    hook->needs_path = row.op != Op::unknown || row.needs_path;
    if (hook->next != nullptr) hook->handler = handler;
}

CommEndPtr comm_end_for(MPI_Comm comm) {
    const MpiCommPtr found = find_communicator(comm);
    return found ? found->comm_end : nullptr;
}

}  // namespace

void attach(std::span<const HookRow> rows) {
    for (const HookRow& row : rows) {
        const std::string name = row.name.empty() ? display_name(row.op, row.form) : std::string{row.name};
        attach_one("MPIX_" + name, row, row.handler);
        attach_one("MPI_" + name, row, row.handler);
        if (row.large_count_handler != nullptr) attach_one("MPI_" + name + "_c", row, row.large_count_handler);
    }
}

extern "C" __attribute__((visibility("default"))) void lockstep_back_end_v1(Host& front, BackEnd& back_end) {
    host = &front;
    // The loader allocates a thread's variables at their first use, and ends the process if it cannot. Those of the C++
    // library are among them, and would otherwise first be used to report that memory has run out.
    static_cast<void>(ErrorsReturn{});
    attach_collective_hooks();
    attach_communicator_hooks();
    attach_file_and_window_hooks();
    attach_lifetime_hooks();
    attach_point_to_point_hooks();
    attach_completion_hooks();
    back_end.comm_end_of = [](uintptr_t comm) { return comm_end_for(from_word<MPI_Comm>(comm)); };
    back_end.comm_end_at = [](const void* comm) { return comm_end_for(*static_cast<const MPI_Comm*>(comm)); };
}

}  // namespace lockstep::capture

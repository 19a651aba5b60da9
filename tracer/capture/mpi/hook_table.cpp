#include "capture/mpi/hook_table.hpp"

#include <string>

#include "capture/mpi/communicators.hpp"

namespace lockstep::capture {
namespace {

// Bindings such as mpi4py call whatever is exported, so an MPI-4 function must work on a library that predates it.
void attach_one(const std::string& name, const HookRow& row, Handler handler, const Hook* stand_in) {
    Hook* hook = host->hook_named(name);
    if (hook == nullptr) return;
    if (hook->next == nullptr && stand_in != nullptr) {
        hook->next = stand_in->next;
        hook->narrowed = name.ends_with("_c");
    }
    hook->op = row.op;
    hook->form = row.form;
    if (hook->next != nullptr) hook->handler = handler;
}

ChannelPtr channel_for(MPI_Comm comm) {
    const CommunicatorPtr found = find_communicator(comm);
    return found ? found->channel : nullptr;
}

}  // namespace

void attach(std::span<const HookRow> rows) {
    for (const HookRow& row : rows) {
        const std::string name = row.name.empty() ? display_name(row.op, row.form) : std::string{row.name};
        attach_one("MPIX_" + name, row, row.handler, nullptr);
        attach_one("MPI_" + name, row, row.handler, host->hook_named("MPIX_" + name));
        if (row.large_count_handler != nullptr) {
            attach_one("MPI_" + name + "_c", row, row.large_count_handler, host->hook_named("MPI_" + name));
        }
    }
}

extern "C" __attribute__((visibility("default"))) void lockstep_back_end_v1(Host& front, BackEnd& back_end) {
    host = &front;
    attach_collective_hooks();
    attach_communicator_hooks();
    attach_file_and_window_hooks();
    attach_lifetime_hooks();
    attach_point_to_point_hooks();
    attach_completion_hooks();
    back_end.channel_of = [](uintptr_t comm) { return channel_for(from_word<MPI_Comm>(comm)); };
    back_end.channel_at = [](const void* comm) { return channel_for(*static_cast<const MPI_Comm*>(comm)); };
}

}  // namespace lockstep::capture

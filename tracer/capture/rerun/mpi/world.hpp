#pragma once

#include <memory>
#include <stdexcept>

#include "capture/mpi/hook_table.hpp"
#include "capture/rerun/alone/local_functions.hpp"
#include "capture/rerun/mpi/communicator.hpp"
#include "capture/rerun/mpi/launch.hpp"

// The job as the rerun's program sees it. MPI itself runs with one rank, and each of the program's handles is a real
// one of that size, so attributes, names, error handlers and Fortran's numbers need no help.
namespace lockstep::capture {

using CommunicatorPtr = std::shared_ptr<const Communicator>;

void open_world(Launch launch);
[[nodiscard]] const Launch& launch();

// These two throw std::out_of_range for a handle that is not known.
[[nodiscard]] CommunicatorPtr communicator_at(MPI_Comm comm);
[[nodiscard]] std::shared_ptr<const std::vector<int>> members_of(MPI_Group group);
[[nodiscard]] bool is_known(MPI_Comm comm);
// A null pointer forgets the handle.
void set_communicator(MPI_Comm comm, CommunicatorPtr seen_as);
[[nodiscard]] MPI_Group new_group(std::vector<int> world_ranks);
void forget(MPI_Group group);

// The library's own function, which liblockstep_alone.so hides.
#define LOCKSTEP_REAL(name) optional_function<decltype(PMPI_##name)>("PMPI_" #name)

// Has `answer` stand in for a local function. Where it finds a bad argument, the library gets the call and objects.
template <auto answer>
struct StandIn;
template <typename... Parameters, int (*answer)(Parameters...)>
struct StandIn<answer> {
    static inline int (*real)(Parameters...) = nullptr;
    static int call(Parameters... arguments) try { return answer(arguments...); } catch (const std::out_of_range&) {
        return real(arguments...);
    }
    [[nodiscard]] static AnyFunction in_place_of(int (*function)(Parameters...)) {
        real = function;
        return reinterpret_cast<AnyFunction>(reinterpret_cast<void*>(call));
    }
};
#define LOCKSTEP_STAND_IN(name, answer) local.name = StandIn<answer>::in_place_of(LOCKSTEP_REAL(name))

void answer_for_groups(LocalFunctions& local);
void answer_for_topologies(LocalFunctions& local);
void mend_fortran_types();

}  // namespace lockstep::capture

#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "capture/front/back_end.hpp"

// Finds the MPI that the job has loaded, and the back end for its ABI.
namespace lockstep::capture {

inline constinit std::atomic<bool> mpi_is_bound = false;
inline constinit BackEnd back_end;

// With --repair, the large-count repair needs these on a library that lacks them.
struct SuppliedFunction {
    std::string_view name;
    const char* built_on;
};
inline constexpr SuppliedFunction supplied_by_repair[] = {{"MPI_Allreduce_c", "PMPI_Allreduce"},
                                                          {"MPI_Reduce_c", "PMPI_Reduce"}};

// Has the back end fill in the hooks. Without one they stay empty, and calls pass through.
void bind_mpi();

// Calls this entry of the module that goes between the hooks and the library (rerun/mpi). Throws Error.
void start_rerun_module(const char* entry);

[[nodiscard]] void* find_mpi_symbol(const char* name);
[[nodiscard]] std::string_view loaded_mpi_name();

// The definition that this library's symbol of the same name hides, or null.
[[nodiscard]] AnyFunction find_hidden_function(const char* name);
// MPI_ERR_OTHER in Open MPI and in the standard ABI, and an error in any other.
inline constexpr int some_mpi_error = 16;
// Warns, and gives an error code for the caller.
int report_missing_function(const char* name);

// The folder that holds liblockstep.so.
[[nodiscard]] const std::string& own_folder();

}  // namespace lockstep::capture

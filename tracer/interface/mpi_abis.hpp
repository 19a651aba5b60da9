#pragma once

#include <string_view>

// The binary interfaces of MPI that Lockstep has back ends for.
namespace lockstep {

struct MpiAbi {
    std::string_view name;     // in the names of the files that are built for it
    std::string_view title;    // for the user
    std::string_view library;  // the file that programs ask the loader for
    std::string_view mark;     // a symbol that stands behind a constant of its mpi.h
};

inline constexpr MpiAbi mpi_abis[] = {
    {"openmpi", "Open MPI", "libmpi.so.40", "ompi_mpi_comm_world"},
    {"mpich", "MPICH", "libmpi.so.12", "MPIR_Dup_fn"},
    {"mpiabi", "MPI 5's standard ABI", "libmpi_abi.so.1", ""},
};
inline constexpr const MpiAbi& standard_abi = mpi_abis[2];
// It follows the name of such a library in a trace.
inline constexpr std::string_view on_standard_abi = " (standard ABI)";

// Null for an unknown one. The standard ABI's constants are numbers, but the standard gives the library its name.
template <typename Defines>
[[nodiscard]] const MpiAbi* abi_of_library(std::string_view path, Defines defines) {
    if (path.substr(path.rfind('/') + 1).starts_with("libmpi_abi")) return &standard_abi;
    for (const MpiAbi& abi : mpi_abis) {
        if (!abi.mark.empty() && defines(abi.mark.data())) return &abi;
    }
    return nullptr;
}

}  // namespace lockstep

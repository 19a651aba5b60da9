#pragma once

#include "capture/front/back_end.hpp"

// The MPI functions that send nothing, but tell of other ranks. A job's tracer has no hooks for them, so a rerun
// preloads liblockstep_alone.so, which exports them and leaves the work to the module for the program's ABI.
// clang-format off
#define LOCKSTEP_LOCAL_FUNCTIONS(row)                                                                                   \
    row(Comm_size) row(Comm_rank) row(Comm_group) row(Comm_test_inter) row(Comm_remote_size) row(Comm_remote_group)     \
    row(Comm_compare) row(Comm_get_attr) row(Get_processor_name)                                                        \
    row(Group_size) row(Group_rank) row(Group_translate_ranks) row(Group_compare) row(Group_union)                      \
    row(Group_intersection) row(Group_difference) row(Group_incl) row(Group_excl) row(Group_range_incl)                 \
    row(Group_range_excl) row(Group_free)                                                                               \
    row(Topo_test) row(Cartdim_get) row(Cart_get) row(Cart_rank) row(Cart_coords) row(Cart_shift) row(Cart_map)         \
    row(Graphdims_get) row(Graph_get) row(Graph_neighbors_count) row(Graph_neighbors) row(Graph_map)                    \
    row(Dist_graph_neighbors_count) row(Dist_graph_neighbors)                                                           \
    row(Comm_join) row(Psend_init) row(Precv_init)
// clang-format on

namespace lockstep::capture {

struct LocalFunctions {
#define LOCKSTEP_MEMBER(name) AnyFunction name = nullptr;
    LOCKSTEP_LOCAL_FUNCTIONS(LOCKSTEP_MEMBER)
#undef LOCKSTEP_MEMBER
};

// The name of the one that the library exports.
inline constexpr const char* local_functions_symbol = "lockstep_local_functions";

}  // namespace lockstep::capture

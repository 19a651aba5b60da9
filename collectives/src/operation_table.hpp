#pragma once

#include "call.hpp"

namespace lockstep::collectives::operation {

inline constexpr Operation all_reduce{"all_reduce", "allreduce", Compared::whole_tensor};
inline constexpr Operation reduce{"reduce", "reduce", Compared::whole_tensor};
inline constexpr Operation reduce_scatter{"reduce_scatter", "reduce_scatter", Compared::whole_tensor};
inline constexpr Operation broadcast{"broadcast", "bcast", Compared::whole_tensor};
inline constexpr Operation scatter{"scatter", "scatter", Compared::nothing};
inline constexpr Operation gather{"gather", "gather", Compared::all_but_axis_0};
inline constexpr Operation all_gather{"all_gather", "allgather", Compared::all_but_axis_0};
inline constexpr Operation all_to_all{"all_to_all", "alltoall", Compared::all_but_axis_0};
inline constexpr Operation all_reduce_indexed{"all_reduce_indexed", "all_reduce_indexed", Compared::whole_tensor};
inline constexpr Operation all_reduce_ragged{"all_reduce_ragged", "all_reduce_ragged", Compared::all_but_axis_0};
inline constexpr Operation shuffle{"shuffle", "shuffle", Compared::all_but_axis_0};
inline constexpr Operation agree{"agree", "agree", Compared::nothing};
inline constexpr Operation new_group{"new_group", "comm_create", Compared::nothing};
inline constexpr Operation grid_create{"Grid", "grid_create", Compared::nothing};
inline constexpr Operation grid_scatter{"Grid.scatter", "grid_scatter", Compared::nothing};
inline constexpr Operation grid_synchronize{"Grid.synchronize", "grid_synchronize", Compared::nothing};
inline constexpr Operation grid_gather{"Grid.gather", "grid_gather", Compared::nothing};

inline constexpr const Operation* all[] = {
    &all_reduce, &reduce,      &reduce_scatter,     &broadcast,         &scatter,    &gather,
    &all_gather, &all_to_all,  &all_reduce_indexed, &all_reduce_ragged, &shuffle,    &agree,
    &new_group,  &grid_create, &grid_scatter,       &grid_synchronize,  &grid_gather};

}  // namespace lockstep::collectives::operation

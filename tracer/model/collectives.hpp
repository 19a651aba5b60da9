#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Spools and traces store the numbers of all enumerators in model/: add new ones at the end.
enum class Op : uint8_t {
    barrier,
    bcast,
    gather,
    gatherv,
    scatter,
    scatterv,
    allgather,
    allgatherv,
    alltoall,
    alltoallv,
    alltoallw,
    reduce,
    allreduce,
    reduce_scatter,
    reduce_scatter_block,
    scan,
    exscan,
    neighbor_allgather,
    neighbor_allgatherv,
    neighbor_alltoall,
    neighbor_alltoallv,
    neighbor_alltoallw,
    comm_dup,
    comm_dup_with_info,
    comm_create,
    comm_create_group,
    comm_create_from_group,
    comm_split,
    comm_split_type,
    cart_create,
    cart_sub,
    graph_create,
    dist_graph_create,
    dist_graph_create_adjacent,
    intercomm_create,
    intercomm_create_from_groups,
    intercomm_merge,
    comm_spawn,
    comm_spawn_multiple,
    comm_accept,
    comm_connect,
    comm_shrink,
    file_open,
    win_create,
    win_allocate,
    win_allocate_shared,
    win_create_dynamic,
    comm_set_info,
    file_set_size,
    file_preallocate,
    file_set_info,
    file_set_view,
    file_set_atomicity,
    file_sync,
    file_seek_shared,
    file_read_all,
    file_read_all_begin,
    file_read_all_end,
    file_read_at_all,
    file_read_at_all_begin,
    file_read_at_all_end,
    file_read_ordered,
    file_read_ordered_begin,
    file_read_ordered_end,
    file_write_all,
    file_write_all_begin,
    file_write_all_end,
    file_write_at_all,
    file_write_at_all_begin,
    file_write_at_all_end,
    file_write_ordered,
    file_write_ordered_begin,
    file_write_ordered_end,
    win_fence,
    win_set_info,
    file_close,
    win_free,
    comm_disconnect,
    comm_free,
    finalize,
    abort,
    all_reduce_indexed,
    all_reduce_ragged,
    shuffle,
    agree,
    grid_create,
    grid_scatter,
    grid_synchronize,
    grid_gather,
    unknown,
};

// A start is matched on a channel of its own, the persistent request, since starts may come in any order.
enum class Form : uint8_t { blocking, nonblocking, persistent_init, persistent_start };
constexpr Form last_of(Form) { return Form::persistent_start; }

enum class Family : uint8_t {
    data,         // moves data as its Flow says
    constructor,  // makes a communicator, file or window
    control,      // only the operation and its settings must agree
    closing,      // the rank's last call on the communicator
    local,        // belongs to no communicator
};

// Who sends to whom. It decides which arguments must agree and which count only at the root (MPI-4.1 6.4 to 6.11, 8.6).
enum class Flow : uint8_t {
    none,
    broadcast,
    gather,
    scatter,
    allgather,
    alltoall,
    reduce,
    allreduce,
    reduce_scatter,
    scan,
    neighbor_allgather,
    neighbor_alltoall,
};

// Whether peers share one count, have a count each (the v forms), or a count and a datatype each (the w forms).
enum class Blocks : uint8_t { equal, counted, typed };

enum class InPlace : uint8_t { never, at_root, all_or_none, any_rank };

struct CollectiveInfo {
    Op op;
    std::string_view name;
    Family family;
    Flow flow = Flow::none;
    Blocks blocks = Blocks::equal;
    InPlace in_place = InPlace::never;
    bool synchronises = false;  // unless it is empty, no rank leaves before the last has entered

    [[nodiscard]] constexpr bool rooted() const {
        return flow == Flow::broadcast || flow == Flow::gather || flow == Flow::scatter || flow == Flow::reduce;
    }
    [[nodiscard]] constexpr bool reduces() const {
        return flow == Flow::reduce || flow == Flow::allreduce || flow == Flow::reduce_scatter || flow == Flow::scan;
    }
    [[nodiscard]] constexpr bool between_neighbors() const {
        return flow == Flow::neighbor_allgather || flow == Flow::neighbor_alltoall;
    }
};

// One row per collective. Hooks, checks, guard, replay and viewer all read this table.
inline constexpr CollectiveInfo collective_table[] = {
    {Op::barrier, "Barrier", Family::data, Flow::none, Blocks::equal, InPlace::never, true},
    {Op::bcast, "Bcast", Family::data, Flow::broadcast},
    {Op::gather, "Gather", Family::data, Flow::gather, Blocks::equal, InPlace::at_root},
    {Op::gatherv, "Gatherv", Family::data, Flow::gather, Blocks::counted, InPlace::at_root},
    {Op::scatter, "Scatter", Family::data, Flow::scatter, Blocks::equal, InPlace::at_root},
    {Op::scatterv, "Scatterv", Family::data, Flow::scatter, Blocks::counted, InPlace::at_root},
    {Op::allgather, "Allgather", Family::data, Flow::allgather, Blocks::equal, InPlace::all_or_none, true},
    {Op::allgatherv, "Allgatherv", Family::data, Flow::allgather, Blocks::counted, InPlace::all_or_none},
    {Op::alltoall, "Alltoall", Family::data, Flow::alltoall, Blocks::equal, InPlace::all_or_none, true},
    {Op::alltoallv, "Alltoallv", Family::data, Flow::alltoall, Blocks::counted, InPlace::all_or_none},
    {Op::alltoallw, "Alltoallw", Family::data, Flow::alltoall, Blocks::typed, InPlace::all_or_none},
    {Op::reduce, "Reduce", Family::data, Flow::reduce, Blocks::equal, InPlace::at_root},
    {Op::allreduce, "Allreduce", Family::data, Flow::allreduce, Blocks::equal, InPlace::all_or_none, true},
    {Op::reduce_scatter, "Reduce_scatter", Family::data, Flow::reduce_scatter, Blocks::counted, InPlace::any_rank},
    {Op::reduce_scatter_block, "Reduce_scatter_block", Family::data, Flow::reduce_scatter, Blocks::equal,
     InPlace::all_or_none, true},
    {Op::scan, "Scan", Family::data, Flow::scan, Blocks::equal, InPlace::any_rank},
    {Op::exscan, "Exscan", Family::data, Flow::scan, Blocks::equal, InPlace::any_rank},
    {Op::neighbor_allgather, "Neighbor_allgather", Family::data, Flow::neighbor_allgather},
    {Op::neighbor_allgatherv, "Neighbor_allgatherv", Family::data, Flow::neighbor_allgather, Blocks::counted},
    {Op::neighbor_alltoall, "Neighbor_alltoall", Family::data, Flow::neighbor_alltoall},
    {Op::neighbor_alltoallv, "Neighbor_alltoallv", Family::data, Flow::neighbor_alltoall, Blocks::counted},
    {Op::neighbor_alltoallw, "Neighbor_alltoallw", Family::data, Flow::neighbor_alltoall, Blocks::typed},
    {Op::comm_dup, "Comm_dup", Family::constructor},
    {Op::comm_dup_with_info, "Comm_dup_with_info", Family::constructor},
    {Op::comm_create, "Comm_create", Family::constructor},
    {Op::comm_create_group, "Comm_create_group", Family::constructor},
    {Op::comm_create_from_group, "Comm_create_from_group", Family::constructor},
    {Op::comm_split, "Comm_split", Family::constructor},
    {Op::comm_split_type, "Comm_split_type", Family::constructor},
    {Op::cart_create, "Cart_create", Family::constructor},
    {Op::cart_sub, "Cart_sub", Family::constructor},
    {Op::graph_create, "Graph_create", Family::constructor},
    {Op::dist_graph_create, "Dist_graph_create", Family::constructor},
    {Op::dist_graph_create_adjacent, "Dist_graph_create_adjacent", Family::constructor},
    {Op::intercomm_create, "Intercomm_create", Family::constructor},
    {Op::intercomm_create_from_groups, "Intercomm_create_from_groups", Family::constructor},
    {Op::intercomm_merge, "Intercomm_merge", Family::constructor},
    {Op::comm_spawn, "Comm_spawn", Family::constructor},
    {Op::comm_spawn_multiple, "Comm_spawn_multiple", Family::constructor},
    {Op::comm_accept, "Comm_accept", Family::constructor},
    {Op::comm_connect, "Comm_connect", Family::constructor},
    {Op::comm_shrink, "Comm_shrink", Family::constructor},
    {Op::file_open, "File_open", Family::constructor},
    {Op::win_create, "Win_create", Family::constructor},
    {Op::win_allocate, "Win_allocate", Family::constructor},
    {Op::win_allocate_shared, "Win_allocate_shared", Family::constructor},
    {Op::win_create_dynamic, "Win_create_dynamic", Family::constructor},
    {Op::comm_set_info, "Comm_set_info", Family::control},
    {Op::file_set_size, "File_set_size", Family::control},
    {Op::file_preallocate, "File_preallocate", Family::control},
    {Op::file_set_info, "File_set_info", Family::control},
    {Op::file_set_view, "File_set_view", Family::control},
    {Op::file_set_atomicity, "File_set_atomicity", Family::control},
    {Op::file_sync, "File_sync", Family::control},
    {Op::file_seek_shared, "File_seek_shared", Family::control},
    {Op::file_read_all, "File_read_all", Family::control},
    {Op::file_read_all_begin, "File_read_all_begin", Family::control},
    {Op::file_read_all_end, "File_read_all_end", Family::control},
    {Op::file_read_at_all, "File_read_at_all", Family::control},
    {Op::file_read_at_all_begin, "File_read_at_all_begin", Family::control},
    {Op::file_read_at_all_end, "File_read_at_all_end", Family::control},
    {Op::file_read_ordered, "File_read_ordered", Family::control},
    {Op::file_read_ordered_begin, "File_read_ordered_begin", Family::control},
    {Op::file_read_ordered_end, "File_read_ordered_end", Family::control},
    {Op::file_write_all, "File_write_all", Family::control},
    {Op::file_write_all_begin, "File_write_all_begin", Family::control},
    {Op::file_write_all_end, "File_write_all_end", Family::control},
    {Op::file_write_at_all, "File_write_at_all", Family::control},
    {Op::file_write_at_all_begin, "File_write_at_all_begin", Family::control},
    {Op::file_write_at_all_end, "File_write_at_all_end", Family::control},
    {Op::file_write_ordered, "File_write_ordered", Family::control},
    {Op::file_write_ordered_begin, "File_write_ordered_begin", Family::control},
    {Op::file_write_ordered_end, "File_write_ordered_end", Family::control},
    {Op::win_fence, "Win_fence", Family::control},
    {Op::win_set_info, "Win_set_info", Family::control},
    {Op::file_close, "File_close", Family::closing},
    {Op::win_free, "Win_free", Family::closing},
    {Op::comm_disconnect, "Comm_disconnect", Family::closing},
    {Op::comm_free, "Comm_free", Family::closing},
    {Op::finalize, "Finalize", Family::closing},
    {Op::abort, "Abort", Family::local},
    {Op::all_reduce_indexed, "All_reduce_indexed", Family::control},
    {Op::all_reduce_ragged, "All_reduce_ragged", Family::control},
    {Op::shuffle, "Shuffle", Family::control},
    {Op::agree, "Agree", Family::control},
    {Op::grid_create, "Grid_create", Family::control},
    {Op::grid_scatter, "Grid_scatter", Family::control},
    {Op::grid_synchronize, "Grid_synchronize", Family::control},
    {Op::grid_gather, "Grid_gather", Family::control},
    {Op::unknown, "Unknown", Family::control},
};
inline constexpr size_t op_count = std::size(collective_table);
constexpr Op last_of(Op) { return static_cast<Op>(op_count - 1); }

[[nodiscard]] constexpr const CollectiveInfo& info(Op op) { return collective_table[static_cast<size_t>(op)]; }

// A rank's part in a call. A bystander passes MPI_PROC_NULL as the root on an intercommunicator.
enum class Role : uint8_t { peer, root, intercomm_root, bystander };

struct Sides {
    bool send = false;
    bool recv = false;
    bool operator==(const Sides&) const = default;
};

// Which buffers mean anything at a rank. The others may hold garbage, and must be neither read nor compared.
// The only buffer of a broadcast or of an in-place reduction counts as the send side.
[[nodiscard]] constexpr Sides significant_sides(Op op, Role role, bool in_place) {
    const Flow flow = info(op).flow;
    if (flow == Flow::none || role == Role::bystander) return {};
    if (flow == Flow::broadcast) return {.send = true};
    if (role == Role::intercomm_root) return {.send = flow == Flow::scatter, .recv = flow != Flow::scatter};
    if (info(op).rooted() && role == Role::peer) return {.send = flow != Flow::scatter, .recv = flow == Flow::scatter};
    if (!in_place) return {.send = true, .recv = true};
    const bool keeps_send = flow == Flow::scatter || info(op).reduces();
    return {.send = keeps_send, .recv = !keeps_send};
}

// As in MPI: "Allreduce", "Iallreduce", "Allreduce_init", "Comm_idup".
[[nodiscard]] std::string display_name(Op op, Form form = Form::blocking);
// The same in lower case, as SQL and JSON give it.
[[nodiscard]] std::string op_name(Op op, Form form = Form::blocking);
// The operation with this blocking name, in any case.
[[nodiscard]] std::optional<Op> op_named(std::string_view name);

}  // namespace lockstep

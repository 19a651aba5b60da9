#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "model/comm.hpp"
#include "model/enum_table.hpp"
#include "model/fingerprint.hpp"

namespace lockstep {

// How a library that makes collectives behaves. Code asks these questions, and does not ask which library it is.
struct BackEnd {
    Api api = Api::mpi;
    std::string_view name;
    std::string_view interface;             // what its calls are known as
    CommKind group_kind = CommKind::intra;  // of its plain communicators

    bool runs_on_mpi = false;              // MPI_Finalize ends it, and replay needs no substitute for it
    bool has_mpi_arguments = false;        // MPI's rules for MPI_IN_PLACE, aliasing, datatypes and operations bind
    bool has_requests = false;             // a nonblocking call must be completed, and never matches a blocking one
    bool queues_calls = false;             // it orders a group's calls itself, and runs different groups side by side
    bool ignores_outsiders = false;        // a call from outside the group does nothing
    bool times_out = false;                // it ends a long wait with an error
    bool may_refuse_operation = false;     // programs try what it may lack, and fall back on all ranks alike
    bool one_call_for_any_blocks = false;  // equal and unequal blocks go through the same function
    bool assumes_dense_arrays = false;     // on the host, it reads straight through the gaps of a strided array
    bool needs_one_device_kind = false;    // even the root may not keep on the host what the others keep on devices
    bool compares_arrays = false;          // it refuses arrays whose dtypes or shapes differ, even if their bytes agree
    bool allows_short_messages = false;    // a receive learns how much has come
};

inline constexpr BackEnd back_ends[] = {
    {.api = Api::mpi,
     .name = "MPI",
     .interface = "MPI",
     .runs_on_mpi = true,
     .has_mpi_arguments = true,
     .has_requests = true,
     .allows_short_messages = true},
    {.api = Api::torch,
     .name = "PyTorch",
     .interface = "torch.distributed",
     .group_kind = CommKind::torch_group,
     .queues_calls = true,
     .ignores_outsiders = true,
     .times_out = true,
     .may_refuse_operation = true,
     .one_call_for_any_blocks = true,
     .assumes_dense_arrays = true,
     .needs_one_device_kind = true},
    // NCCL queues only some calls, and each of those says so with Fingerprint::only_enqueued.
    {.api = Api::nccl, .name = "NCCL", .interface = "NCCL", .group_kind = CommKind::nccl},
    {.api = Api::corrected, .name = "Lockstep", .interface = "corrected", .runs_on_mpi = true, .compares_arrays = true},
    {.api = Api::horovod,
     .name = "Horovod",
     .interface = "Horovod",
     .group_kind = CommKind::process_set,
     .queues_calls = true,
     .times_out = true,
     .one_call_for_any_blocks = true,
     .compares_arrays = true},
    {.api = Api::xla,
     .name = "JAX",
     .interface = "XLA",
     .group_kind = CommKind::replica_group,
     .queues_calls = true,
     .times_out = true},
};
static_assert(has_a_row_for_each(back_ends, &BackEnd::api));

[[nodiscard]] constexpr const BackEnd& back_end_of(const Fingerprint& call) {
    return back_ends[static_cast<size_t>(call.api)];
}

// Whether the call runs from a queue, so that the order of its thread's calls does not hold it up.
[[nodiscard]] constexpr bool is_queued(const Fingerprint& call) {
    return back_end_of(call).queues_calls || call.only_enqueued;
}

// Whether communicators of this kind can still be used after MPI_Finalize.
[[nodiscard]] constexpr bool outlives_mpi(CommKind kind) {
    return std::ranges::any_of(back_ends,
                               [&](const BackEnd& each) { return each.group_kind == kind && !each.runs_on_mpi; });
}

}  // namespace lockstep

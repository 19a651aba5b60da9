#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "model/enum_table.hpp"

namespace lockstep {

// An error is a proven fault.
enum class Severity : uint8_t { error, warning, note };

[[nodiscard]] constexpr std::string_view severity_name(Severity severity) {
    return severity == Severity::error ? "error" : severity == Severity::warning ? "warning" : "note";
}

// Files hold these numbers, so a new kind goes at the end.
enum class Kind : uint8_t {
    op_mismatch,
    count_mismatch,
    shape_mismatch,
    dtype_mismatch,
    root_mismatch,
    reduce_op_mismatch,
    in_place_mismatch,
    layout_mismatch,
    missing_rank,
    extra_call,
    deadlock,
    not_member,
    invalid_argument,
    count_overflow,
    op_on_derived_type,
    buffer_overlap,
    buffer_modified,
    payload_mismatch,
    request_leak,
    died_in_call,
    device_mismatch,
    site_mismatch,
    thread_race,
    possible_deadlock,
    non_finite,
    comm_leak,
    coverage_gap,
    repaired,
    straggler,
    call_mismatch,
    rank_failed,
    stalled_rank,
    stuck_call,
    group_mismatch,
    replica_drift,
    message_mismatch,
};
constexpr Kind last_of(Kind) { return Kind::message_mismatch; }

// What sets some kinds apart.
struct KindTraits {
    bool rows_should_agree = false;     // so the report underlines the first difference between the ranks' calls
    bool breaks_order = false;          // the communicator's calls are out of step afterwards
    bool computed_at_run_time = false;  // the wrong value may have come from an earlier fault
    bool explains_nothing = false;      // no other finding follows from it
    bool stands_alone = false;          // it holds even where the calls are out of step
    bool is_outcome = false;            // it tells how the run came to a stop, not what is wrong with a call
    bool ends_process = false;          // so any other fault in the same call came before it
};

struct KindInfo {
    Kind kind;
    std::string_view name;
    Severity severity;       // unless the check has a reason for another
    std::string_view title;  // its first words; the call's name usually follows
    std::string_view help;   // unless analysis/wording knows better for the call at hand
    KindTraits traits;
};

// clang-format off
inline constexpr KindInfo kind_table[] = {
    {Kind::op_mismatch, "op_mismatch", Severity::error, "operation mismatch at",
     "all ranks must make the same collectives in the same order; look for a branch on the rank or on local data.",
     {.rows_should_agree = true, .breaks_order = true}},
    {Kind::count_mismatch, "count_mismatch", Severity::error, "count mismatch in",
     "work the size out from values that all ranks share, or send it first with agree.",
     {.rows_should_agree = true, .computed_at_run_time = true}},
    {Kind::shape_mismatch, "shape_mismatch", Severity::error, "shape mismatch in",
     "work the size out from values that all ranks share, or send it first with agree.",
     {.rows_should_agree = true, .computed_at_run_time = true}},
    {Kind::dtype_mismatch, "dtype_mismatch", Severity::error, "dtype mismatch in",
     "use one element type on all ranks; convert before the call.", {.rows_should_agree = true}},
    {Kind::root_mismatch, "root_mismatch", Severity::error, "root mismatch in",
     "all ranks must name the same root, by its rank in this communicator.", {.rows_should_agree = true}},
    {Kind::reduce_op_mismatch, "reduce_op_mismatch", Severity::error, "reduction operation mismatch in",
     "pass the same operation on all ranks.", {.rows_should_agree = true}},
    {Kind::in_place_mismatch, "in_place_mismatch", Severity::error, "in-place mismatch in",
     "in a rooted call only the root passes MPI_IN_PLACE; in the others, all ranks or none.",
     {.rows_should_agree = true}},
    {Kind::layout_mismatch, "layout_mismatch", Severity::error, "layout mismatch in",
     "make the arrays contiguous in one order, or use all_reduce or Grid, which follow strides.",
     {.rows_should_agree = true}},
    {Kind::missing_rank, "missing_rank", Severity::error, "missing rank in",
     "every member must make the call; let the ranks agree before one skips it or leaves, as with agree.",
     {.breaks_order = true}},
    {Kind::extra_call, "extra_call", Severity::error, "extra call of",
     "move the call out of the rank-dependent branch, or make it on a communicator of just those ranks.",
     {.breaks_order = true}},
    {Kind::deadlock, "deadlock", Severity::error, "deadlock",
     "make these calls in one order on all ranks, or make one of them nonblocking and wait later.",
     {.is_outcome = true}},
    {Kind::not_member, "not_member", Severity::error, "call from outside the group:",
     "call it only on members, or use a Group, whose calls do nothing on other ranks."},
    {Kind::invalid_argument, "invalid_argument", Severity::error, "invalid argument in",
     "check the arguments at this line against the call's documentation."},
    {Kind::count_overflow, "count_overflow", Severity::error, "count overflow in",
     "use the _c form of the call, or all_reduce, gather and the others, which count in 64 bits."},
    {Kind::op_on_derived_type, "op_on_derived_type", Severity::error, "built-in operation on a derived type in",
     "use all_reduce, which takes any strides and size, or run with --repair."},
    {Kind::buffer_overlap, "buffer_overlap", Severity::error, "buffer overlap in",
     "pass MPI_IN_PLACE or separate buffers, and wait for a call before reusing its buffers."},
    {Kind::buffer_modified, "buffer_modified", Severity::error, "buffer modified during",
     "leave the buffer alone until the Wait, or send a copy."},
    {Kind::payload_mismatch, "payload_mismatch", Severity::error, "payload mismatch in",
     "look for a write to the buffer during the call; "
     "replay with --payload full shows whether the library is at fault."},
    {Kind::request_leak, "request_leak", Severity::error, "request never completed for",
     "complete every request with a Wait, or with a Test that succeeds.", {.explains_nothing = true}},
    {Kind::died_in_call, "died_in_call", Severity::error, "died in",
     "check that each buffer holds its count; if replay crashes too, the library is at fault, so try --repair.",
     {.is_outcome = true, .ends_process = true}},
    {Kind::device_mismatch, "device_mismatch", Severity::warning, "device mismatch in",
     "move the array to the same kind of device on all ranks.", {.rows_should_agree = true}},
    {Kind::site_mismatch, "site_mismatch", Severity::warning, "call sites swapped at",
     "make the calls in a fixed order, for example by sorting the keys that you loop over.",
     {.rows_should_agree = true}},
    {Kind::thread_race, "thread_race", Severity::warning, "thread race in",
     "give each thread a communicator of its own with MPI_Comm_dup, or fix the threads' order.",
     {.stands_alone = true}},
    {Kind::possible_deadlock, "possible_deadlock", Severity::warning, "possible deadlock in",
     "make the calls in one order on all ranks, or make them nonblocking."},
    {Kind::non_finite, "non_finite", Severity::warning, "NaN or infinity in",
     "look at how this rank computed its input; --payload full keeps the values."},
    {Kind::comm_leak, "comm_leak", Severity::warning, "communicator leak",
     "free each with MPI_Comm_free, or make one and reuse it; MPI libraries run out after a few thousand."},
    {Kind::coverage_gap, "coverage_gap", Severity::warning, "coverage gap:",
     "the verdict covers only what was recorded; lockstep doctor says what would go untraced."},
    {Kind::repaired, "repaired", Severity::warning, "repaired",
     "mend this call in the source; without --repair, the fault is back.", {.stands_alone = true}},
    {Kind::straggler, "straggler", Severity::note, "the others wait for",
     "lockstep stats shows where the time goes; check this rank's share of the work, and its host."},
    {Kind::call_mismatch, "call_mismatch", Severity::error, "different calls meet at",
     "all ranks must take the same way through code that makes collectives; look for a branch on the rank or on "
     "local data.",
     {.breaks_order = true}},
    {Kind::rank_failed, "rank_failed", Severity::error, "failure of",
     "start with this failure; whatever the other ranks printed afterwards follows from it.",
     {.is_outcome = true, .ends_process = true}},
    {Kind::stalled_rank, "stalled_rank", Severity::warning, "stall of",
     "find out why this code does not return; the collectives agree up to here.", {.is_outcome = true}},
    {Kind::stuck_call, "stuck_call", Severity::warning, "stuck call:",
     "the ranks agree, so look at the devices, the network and the library: dmesg, nvidia-smi and NCCL_DEBUG=WARN.",
     {.is_outcome = true}},
    {Kind::group_mismatch, "group_mismatch", Severity::error, "group mismatch in",
     "every rank must call new_group for every group, with the same ranks and in the same order, member or not."},
    {Kind::replica_drift, "replica_drift", Severity::warning, "replicas differ in",
     "look for code that changes parameters, or skips the optimizer's step, on some ranks only."},
    {Kind::message_mismatch, "message_mismatch", Severity::error, "message mismatch",
     "work out the size, type and tag of both ends from the same values.", {.stands_alone = true}},
};
// clang-format on

static_assert(has_a_row_for_each(kind_table, &KindInfo::kind));

[[nodiscard]] constexpr const KindInfo& info(Kind kind) { return kind_table[static_cast<size_t>(kind)]; }
[[nodiscard]] constexpr const KindTraits& traits_of(Kind kind) { return info(kind).traits; }
[[nodiscard]] constexpr std::string_view kind_name(Kind kind) { return info(kind).name; }

}  // namespace lockstep

#include "rules/own_arguments.hpp"

#include <algorithm>
#include <limits>

#include "model/back_ends.hpp"
#include "model/text.hpp"
#include "rules/geometry.hpp"
#include "rules/overlaps.hpp"
#include "rules/tensors.hpp"

namespace lockstep {
namespace {

using std::to_string;

constexpr int64_t int_max = std::numeric_limits<int32_t>::max();
constexpr int64_t int_range = int64_t{1} << 32;

OwnFault overflow(const std::string& what, int64_t passed, int64_t meant) {
    return {Kind::count_overflow,
            "passed " + what + " " + to_string(passed) + ", which is " + to_string(meant) + " cut to 32 bits"};
}

// A negative count is taken for a 32-bit overflow, unless it is near zero: that is more likely a sentinel or a slip.
std::optional<OwnFault> check_count(int64_t count) {
    constexpr int64_t near_zero = -65'536;
    if (count >= 0 || count == unknown_count) return std::nullopt;
    if (count < near_zero && count >= -int_max - 1) return overflow("count", count, count + int_range);
    return OwnFault{Kind::invalid_argument, "passed the negative count " + to_string(count)};
}

// Negative displacements are legal. But one that is over 2^31 below the one before it has overflowed 32 bits.
std::optional<OwnFault> check_blocks(const Buffer& buffer) {
    int64_t previous = -1;
    for (const BlockRun& run : buffer.blocks->runs()) {
        if (auto fault = check_count(run.first.count)) return fault;
        if (run.first.count == 0 || buffer.null_address) continue;
        for (const int32_t peer : {run.first_peer, run.end_peer() - 1}) {
            const int64_t next = run.displacement_of(peer);
            if (previous >= 0 && previous <= int_max && next < previous - int_max && next >= -int_max - 1) {
                return overflow("for block " + to_string(peer) + " the displacement", next, next + int_range);
            }
            previous = next;
        }
    }
    return std::nullopt;
}

std::optional<OwnFault> check_buffer(const Buffer& buffer, bool address_matters) {
    if (buffer.blocks) return check_blocks(buffer);
    const int64_t elements = buffer.tensor ? buffer.tensor->elements() : 0;
    if (elements > int_max && static_cast<int32_t>(elements) == buffer.count && buffer.type &&
        !buffer.type->derived()) {
        return overflow("count", buffer.count, elements);
    }
    if (auto fault = check_count(buffer.count)) return fault;
    if (buffer.count <= 0) return std::nullopt;
    if (!buffer.type) return OwnFault{Kind::invalid_argument, "passed MPI_DATATYPE_NULL"};
    // With a derived type, null is MPI_BOTTOM.
    if (address_matters && buffer.null_address && !buffer.type->derived()) {
        return OwnFault{Kind::invalid_argument, "passed a null buffer for " + buffer_text(buffer)};
    }
    return std::nullopt;
}

// No place may be written twice (MPI-4.1 6.5).
std::optional<OwnFault> check_receive_blocks(const Fingerprint& call, const Seat& seat) {
    const auto blocks =
        call.recv ? overlapping_blocks(*call.recv, block_count(call.op, Side::recv, seat)) : std::nullopt;
    if (!blocks) return std::nullopt;
    return OwnFault{Kind::buffer_overlap, "passed displacements that make receive blocks " + to_string(blocks->first) +
                                              " and " + to_string(blocks->second) + " overlap"};
}

OwnFault refused_overflow(const Fingerprint& call) {
    if (call.object) return {Kind::count_overflow, std::string{pickles_overflowed}};
    const Buffer* const buffer = call.primary();
    const bool by_count = buffer && buffer->count > int_max;
    const std::string what = by_count ? "count " + to_string(buffer->count)
                             : buffer ? buffer_text(*buffer)
                                      : "a buffer";
    return {Kind::count_overflow, "passed " + what + ", more elements than a 32-bit count can hold"};
}

std::optional<OwnFault> check_root(const Fingerprint& call, const Seat& seat) {
    if (!info(call.op).rooted() || call.root == no_root || seat.root_member(call.root) != unknown_rank)
        return std::nullopt;
    if (call.root == root_is_groupmate && seat.inter()) return std::nullopt;
    return OwnFault{Kind::invalid_argument,
                    "passed root " + root_text(call.root) + ", but the roots are 0 to " + to_string(seat.peers() - 1)};
}

std::optional<OwnFault> check_in_place(const Fingerprint& call, const Seat& seat) {
    const InPlace rule = info(call.op).in_place;
    if (!call.in_place || info(call.op).flow == Flow::broadcast) return std::nullopt;
    if (rule == InPlace::never || seat.inter()) {
        return OwnFault{Kind::invalid_argument, "passed MPI_IN_PLACE to a call that does not take it"};
    }
    if (rule == InPlace::at_root && call.root != seat.member) {
        return OwnFault{Kind::in_place_mismatch, "passed MPI_IN_PLACE, which only the root may"};
    }
    return std::nullopt;
}

// Predefined operations take only predefined types (MPI-4.1 6.9.1).
std::optional<OwnFault> check_reduction(const Fingerprint& call) {
    const Buffer* const buffer = call.primary();
    if (!buffer || call.reduce_op == ReduceOp::none || call.reduce_op == ReduceOp::user) return std::nullopt;
    if (call.reduce_op == ReduceOp::invalid)
        return OwnFault{Kind::invalid_argument, "passed no valid reduction operation"};
    if (!buffer->type || !buffer->type->derived()) return std::nullopt;
    return OwnFault{
        Kind::op_on_derived_type,
        "passed the built-in operation " + std::string{reduce_op_name(call.reduce_op)} + " with a derived datatype"};
}

std::optional<OwnFault> check_mpi_arguments(const Fingerprint& call, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    if (auto fault = check_in_place(call, seat)) return fault;
    // A rank may have no neighbours, and Exscan leaves the first rank's result alone.
    const bool addresses_matter = !op.between_neighbors();
    const bool has_result = call.op != Op::exscan || seat.member > 0;
    if (auto fault = call.send ? check_buffer(*call.send, addresses_matter) : std::nullopt) return fault;
    if (auto fault = call.recv ? check_buffer(*call.recv, addresses_matter && has_result) : std::nullopt) return fault;
    if (auto fault = check_reduction(call)) return fault;
    if (call.aliased) return OwnFault{Kind::buffer_overlap, "passed send and receive buffers that overlap"};
    if (call.overlaps_pending) {
        return OwnFault{Kind::buffer_overlap, "passed a buffer that an unfinished nonblocking call still uses"};
    }
    return check_receive_blocks(call, seat);
}

}  // namespace

std::optional<OwnFault> check_own_arguments(const Fingerprint& call, const Seat& seat) {
    if (!call.flaw.empty()) return OwnFault{Kind::invalid_argument, "passed " + call.flaw};
    if (!call.repair.empty()) return std::nullopt;
    if (call.refusal == Refusal::count_overflow) return refused_overflow(call);
    if (auto fault = check_root(call, seat)) return fault;
    if (call.refusal != Refusal::none) return OwnFault{Kind::invalid_argument, "passed arguments that were refused"};
    if (back_end_of(call).has_mpi_arguments && !call.object && info(call.op).family == Family::data) {
        if (auto fault = check_mpi_arguments(call, seat)) return fault;
    }
    if (reads_through_gaps(call)) {
        return OwnFault{Kind::layout_mismatch, "passed a view with " + layout_text(*call.primary()->tensor) +
                                                   ", which the library reads as flat memory"};
    }
    if (!scrambles_own_result(call)) return std::nullopt;
    return OwnFault{Kind::layout_mismatch, "passed an input in " + layout_text(*call.send->tensor) +
                                               " and an output in " + layout_text(*call.recv->tensor) +
                                               ", and MPI reads both as flat memory"};
}

}  // namespace lockstep

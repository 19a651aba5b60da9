#include "capture/repair/needs.hpp"

#include <algorithm>
#include <climits>

#include "capture/repair/corrected.hpp"

namespace lockstep::capture::repair {
namespace {

bool is_built_in(ReduceOp op) { return op >= ReduceOp::sum && op <= ReduceOp::bxor; }

// The trace does not tell apart the MPI types behind the other dtypes, such as long double and REAL*16.
bool has_one_mpi_type(Dtype dtype) {
    return dtype == Dtype::byte || (has_corrected_dtype(dtype) && dtype != Dtype::float16 && dtype != Dtype::bfloat16);
}

bool fits_int(int64_t number) { return number >= INT_MIN && number <= INT_MAX; }

// A call that is wrong in other ways is left for MPI to refuse.
bool is_usable(const Buffer& buffer, const CollectiveInfo& row) {
    if (buffer.null_address || (!buffer.type && row.blocks != Blocks::typed)) return false;
    if (!buffer.blocks) return buffer.count >= 0 && (row.reduces() || fits_int(buffer.count));
    return std::ranges::all_of(buffer.blocks->runs(), [&](const BlockRun& run) {
        const bool typed = run.first.type || run.first.count == 0 || row.blocks != Blocks::typed;
        return typed && run.first.count >= 0 && fits_int(run.first.count) && fits_int(run.first.displacement) &&
               fits_int(run.displacement_of(run.end_peer() - 1));
    });
}

bool is_usable(const Fingerprint& call, const Seat& seat) {
    const CollectiveInfo& row = info(call.op);
    if (!call.primary() || (call.send && !is_usable(*call.send, row)) || (call.recv && !is_usable(*call.recv, row)))
        return false;
    if (row.rooted() && seat.root_member(call.root) == unknown_rank) return false;
    return !call.in_place || (!seat.inter() && (!row.rooted() || call.root == seat.member));
}

bool on_gpu(const std::optional<Buffer>& buffer) { return buffer && buffer->device.memory == Memory::cuda; }

}  // namespace

Selection parse_selection(std::string_view text) {
    Selection selection;
    bool defaults = false;
    bool narrowed = false;
    while (!text.empty()) {
        const std::string_view word = text.substr(0, text.find(','));
        text.remove_prefix(std::min(word.size() + 1, text.size()));
        const auto* const found = std::ranges::find(names, word);
        if (word == "1") {
            defaults = true;
        } else if (found == std::end(names)) {
            selection.unknown_name = word;
        } else {
            const auto name = static_cast<Name>(found - names);
            selection.allowed.set(name);
            (name < Name::non_member ? narrowed : defaults) = true;
        }
    }
    for (int name = 0; defaults && !narrowed && name < static_cast<int>(Name::non_member); ++name) {
        selection.allowed.set(static_cast<Name>(name));
    }
    return selection;
}

int64_t counted_elements(const Fingerprint& call) {
    const Buffer& buffer = *call.primary();
    int64_t elements = 0;
    const bool overflows =
        __builtin_mul_overflow(buffer.total_count().value_or(0), buffer.type->signature.elements, &elements);
    return overflows ? INT64_MAX : elements;
}

Repairs repairs_for(const Fingerprint& call, const Seat& seat, const Library& library, Repairs allowed) {
    Repairs repairs;
    const auto need = [&](Name name, bool needed) { repairs.set(name, needed && allowed.has(name)); };
    const CollectiveInfo& row = info(call.op);
    if (row.family != Family::data) return {};
    need(Name::non_member, seat.size == 0);
    if (seat.size == 0 || !is_usable(call, seat)) return repairs;

    need(Name::aliased, call.aliased);
    need(Name::device, !library.reads_gpu_memory && (on_gpu(call.send) || on_gpu(call.recv)));
    need(Name::in_place_reduce, call.op == Op::reduce && call.in_place && call.root != 0);
    if (!row.reduces()) return repairs;

    const Datatype& type = *call.primary()->type;
    const Dtype dtype = type.signature.dtype;
    if (!is_built_in(call.reduce_op) || !has_one_mpi_type(dtype) || type.combiner == Combiner::pair) {
        return fits_int(call.primary()->total_count().value_or(0)) ? repairs : Repairs{};
    }
    const bool correctable = (call.op == Op::allreduce || call.op == Op::reduce) && !seat.inter() &&
                             has_corrected_reduction(dtype, call.reduce_op);
    const bool large = !fits_int(counted_elements(call));
    const bool packable = type.layout_known || fits_int(type.signature.bytes);
    if ((large && !correctable) || !packable || (type.derived() && !allowed.has(Name::derived_type))) return {};

    const bool compares = call.reduce_op == ReduceOp::min || call.reduce_op == ReduceOp::max;
    need(Name::derived_type, type.derived());
    need(Name::large_count, large && !library.has_large_counts);
    need(Name::unsigned_min_max, compares && info(dtype).kind == NumberKind::unsigned_integer);
    need(Name::pad, correctable);
    return repairs;
}

}  // namespace lockstep::capture::repair

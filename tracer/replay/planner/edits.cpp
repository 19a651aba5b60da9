#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "model/error.hpp"
#include "model/text.hpp"
#include "replay/planner/arguments.hpp"

namespace lockstep::replay {
namespace {

template <typename Integer>
Integer number(std::string_view key, std::string_view text) {
    Integer value = 0;
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
    if (problem != std::errc{} || end != text.end()) {
        throw Error{fmt::format("{} needs a whole number, not '{}'", key, text)};
    }
    return value;
}

bool truth(std::string_view key, std::string_view text) {
    if (text.empty() || text == "1" || text == "true" || text == "yes") return true;
    if (text == "0" || text == "false" || text == "no") return false;
    throw Error{fmt::format("{} needs true or false, not '{}'", key, text)};
}

void add_ranks(std::vector<int32_t>& ranks, std::string_view text) {
    constexpr int32_t longest_range = 1 << 22;
    const size_t dash = text.find('-');
    const auto first = number<int32_t>("rank", text.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : number<int32_t>("rank", text.substr(dash + 1));
    if (last < first || last > longest_range) throw Error{fmt::format("'{}' is not a rank or a range of ranks", text)};
    for (int32_t rank = first; rank <= last; ++rank) ranks.push_back(rank);
}

Dtype dtype_from(std::string_view text) {
    const std::optional<Dtype> dtype = dtype_named(text);
    if (dtype && dtype != Dtype::unknown && dtype != Dtype::mixed) return *dtype;
    throw Error{fmt::format("'{}' is not a dtype; use NumPy's names, such as float32 or int64", text)};
}

ReduceOp reduce_op_from(std::string_view text) {
    for (auto op = ReduceOp::sum; op <= ReduceOp::user; op = static_cast<ReduceOp>(static_cast<int>(op) + 1)) {
        if (reduce_op_name(op) == text) return op;
    }
    throw Error{fmt::format("'{}' is not a reduction operation such as sum, prod, min or max", text)};
}

void set_field(Edit& edit, std::string_view key, std::string_view value) {
    if (key == "rank") return add_ranks(edit.ranks, value);
    if (key == "seq") {
        edit.seq = number<int64_t>(key, value);
    } else if (key == "count") {
        edit.count = number<int64_t>(key, value);
    } else if (key == "send_count") {
        edit.send_count = number<int64_t>(key, value);
    } else if (key == "recv_count") {
        edit.recv_count = number<int64_t>(key, value);
    } else if (key == "dtype") {
        edit.dtype = dtype_from(value);
    } else if (key == "root") {
        edit.root = number<int32_t>(key, value);
    } else if (key == "op") {
        edit.reduce_op = reduce_op_from(value);
    } else if (key == "in_place") {
        edit.in_place = truth(key, value);
    } else if (key == "skip") {
        edit.skip = truth(key, value);
    } else {
        throw Error{
            fmt::format("cannot set '{}'; the keys are rank, seq, count, send_count, recv_count, dtype, root, "
                        "op, in_place and skip",
                        key)};
    }
}

// An array keeps its other axes if the new count is a whole number of rows.
std::shared_ptr<const Tensor> resized(const Tensor& array, Signature content) {
    if (array.shape.empty() || array.elements() <= 0) return nullptr;
    Tensor changed = array;
    changed.dtype = content.dtype;
    const int64_t row = array.elements() / array.shape[0];
    if (content.elements % row != 0) return nullptr;
    changed.shape[0] = content.elements / row;
    if (changed.shape != array.shape) changed.strides.clear();
    return std::make_shared<const Tensor>(std::move(changed));
}

void edit_buffer(Fingerprint& call, Side side, const Seat& seat, std::optional<int64_t> count,
                 std::optional<Dtype> dtype) {
    std::optional<Buffer>& buffer = buffer_of(call, side);
    if (!buffer || (!count && !dtype)) return;
    std::vector<PeerBlock> blocks;
    for (int32_t index = 0; index < std::max(block_count(call.op, side, seat), 1); ++index) {
        PeerBlock block = buffer->block_for(index);
        if (dtype) {
            if (block.type && block.count > 0) block.count = block.type->signature.times(block.count).elements;
            block.type = basic_datatype(*dtype);
        }
        block.count = count.value_or(block.count);
        if (!block.type) block.type = basic_datatype(Dtype::byte);
        blocks.push_back(block);
    }
    set_blocks(call, side, blocks);
    if (buffer->tensor) buffer->tensor = resized(*buffer->tensor, layout_of(call, side, seat).signature());
}

Fingerprint edited(Fingerprint call, const Edit& edit, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    if (edit.root && op.rooted()) call.root = *edit.root;
    if (edit.reduce_op && op.reduces()) call.reduce_op = *edit.reduce_op;
    if (edit.in_place && op.in_place != InPlace::never) call.in_place = *edit.in_place;
    if (edit.count) call.refusal = Refusal::none;
    fit_sides(call, seat);
    // A reduction or a broadcast has only one count.
    const bool one_count = op.reduces() || op.flow == Flow::broadcast;
    const std::optional<int64_t> recv_count = edit.recv_count ? edit.recv_count : edit.count;
    const std::optional<int64_t> send_count = edit.send_count ? edit.send_count : one_count ? recv_count : edit.count;
    edit_buffer(call, Side::send, seat, send_count, edit.dtype);
    edit_buffer(call, Side::recv, seat, one_count ? send_count : recv_count, edit.dtype);
    if (call.api != Api::corrected) return call;
    call.api = Api::mpi;
    return has_corrected_form(call, seat) ? corrected_form(std::move(call)) : call;
}

// What an edit means for one call. The end of a message has no root, and only one of the two counts.
Edit edit_for(Edit edit, const Collective& collective, uint32_t call) {
    if (!collective.is_message) return edit;
    edit.root.reset();
    (call == sending_end ? edit.recv_count : edit.send_count).reset();
    return edit;
}

// Returns whether it changed anything.
bool apply_edit(Draft& draft, Collective& collective, const Edit& edit) {
    Plan& plan = draft.plan;
    const std::string name = plan.name_of(collective);
    std::vector<int32_t> ranks;
    std::string result;
    for (int32_t index = 0; index < std::ssize(collective.calls); ++index) {
        Call& call = collective.calls[index];
        const bool chosen = edit.ranks.empty() || std::ranges::count(edit.ranks, plan.world_ranks[call.rank]) > 0;
        if (!chosen || !call.happens()) continue;
        const uint32_t before = call.passed;
        call.passed = edit.skip ? no_id
                                : draft.intern(edited(plan.arguments[before], edit_for(edit, collective, index),
                                                      plan.seat_of(collective, index)));
        if (call.passed == before) continue;
        if (ranks.empty() && !edit.skip) result = arguments_text(collective, plan.arguments[call.passed]);
        ranks.push_back(call.rank);
    }
    if (ranks.empty()) return false;
    draft.change(edit.skip ? fmt::format("Left {} out on {}.", name, draft.ranks_text(ranks))
                           : fmt::format("Set {} of {} to {}.", name, draft.ranks_text(ranks), result));
    return true;
}

}  // namespace

Edit parse_edit(std::string_view text) {
    Edit edit;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view item = rest.substr(0, rest.find(','));
        rest.remove_prefix(std::min(item.size() + 1, rest.size()));
        const size_t equals = item.find('=');
        set_field(edit, item.substr(0, equals), equals == std::string_view::npos ? "" : item.substr(equals + 1));
    }
    if (!edit.count && !edit.send_count && !edit.recv_count && !edit.dtype && !edit.root && !edit.reduce_op &&
        !edit.in_place && !edit.skip) {
        throw Error{fmt::format("'{}' sets nothing; write it like rank=2,count=100", text)};
    }
    return edit;
}

void apply_edits(Draft& draft, std::span<const Edit> edits, const Scope& scope) {
    for (const Edit& edit : edits) {
        for (const int32_t rank : edit.ranks) {
            if (rank >= 0 && rank < draft.plan.ranks()) continue;
            throw Error{fmt::format("cannot change rank {}: the job has ranks 0 to {}", rank, draft.plan.ranks() - 1)};
        }
        bool reached = false;
        bool changed = false;
        for (Collective& collective : draft.plan.collectives) {
            if (collective.is_message && !collective.focus) continue;
            if (edit.seq ? collective.seq != *edit.seq : scope.finding != nullptr && !collective.focus) continue;
            reached = true;
            // A start has the arguments of its request.
            const bool redirects = collective.init != no_id && !edit.skip;
            changed =
                apply_edit(draft, redirects ? draft.plan.collectives[collective.init] : collective, edit) || changed;
        }
        if (!reached && edit.seq) {
            throw Error{fmt::format("cannot change call #{}: it is not among those replayed", *edit.seq)};
        }
        if (!changed) {
            draft.change("A change by hand had no effect: those ranks make no such call, or already pass that.");
        }
    }
}

}  // namespace lockstep::replay

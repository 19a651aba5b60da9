#include "replay/planner/majority.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include "model/hash.hpp"
#include "replay/planner/arguments.hpp"

namespace lockstep::replay {
namespace {

// Counts votes. Values with the same key are one choice, and on a tie the earliest choice wins.
template <typename Value>
class Ballot {
public:
    void vote(uint64_t key, const Value& value, bool by_suspect = false) {
        auto found = std::ranges::find(choices_, key, &Choice::key);
        if (found == choices_.end()) found = choices_.insert(found, {key, value});
        ++(by_suspect ? found->votes.second : found->votes.first);
    }
    [[nodiscard]] Value winner(const Value& otherwise) const {
        return choices_.empty() ? otherwise : std::ranges::max_element(choices_, {}, &Choice::votes)->value;
    }
    [[nodiscard]] bool is_tied() const {
        if (choices_.size() < 2) return false;
        const auto most = std::ranges::max_element(choices_, {}, &Choice::votes)->votes;
        return most.first == 0 || std::ranges::count(choices_, most, &Choice::votes) > 1;
    }

private:
    struct Choice {
        uint64_t key;
        Value value;
        std::pair<int32_t, int32_t> votes{};  // the second counts the suspects'
    };
    std::vector<Choice> choices_;
};

// What the majority passes, apart from the buffers.
struct Agreement {
    const Fingerprint* model = nullptr;
    int32_t root_member = 0;
    ReduceOp reduce_op = ReduceOp::none;
    bool in_place = false;
    Dtype dtype = Dtype::unknown;
};

bool same_operation(const Fingerprint* call, const Fingerprint& model) {
    return call != nullptr && call->op == model.op && call->form == model.form;
}

Agreement agree(const PlannedComm& comm, std::span<const Fingerprint* const> calls) {
    Ballot<const Fingerprint*> operations;
    for (const Fingerprint* call : calls) {
        if (call != nullptr) operations.vote(hash_of(call->op, call->form), call);
    }
    const Fingerprint& model = *operations.winner(nullptr);
    Ballot<int32_t> roots;
    Ballot<ReduceOp> reduce_ops;
    Ballot<bool> in_place;
    Ballot<Dtype> dtypes;
    for (int32_t member = 0; member < comm.size(); ++member) {
        if (!same_operation(calls[member], model)) continue;
        const Fingerprint& call = *calls[member];
        if (const int32_t root = comm.seat(member).root_member(call.root); root != unknown_rank) roots.vote(root, root);
        if (call.primary() == nullptr) continue;
        if (call.reduce_op != ReduceOp::invalid) reduce_ops.vote(hash_of(call.reduce_op), call.reduce_op);
        if (const DatatypePtr& type = call.primary()->type) dtypes.vote(hash_of(type->dtype), type->dtype);
        in_place.vote(hash_of(call.in_place), call.in_place);
    }
    return {&model, roots.winner(0), reduce_ops.winner(info(model.op).reduces() ? ReduceOp::sum : ReduceOp::none),
            in_place.winner(false), dtypes.winner(Dtype::byte)};
}

int32_t root_argument(const PlannedComm& comm, int32_t member, int32_t root_member) {
    const Seat seat = comm.seat(member);
    if (!seat.inter()) return root_member;
    if (member == root_member) return root_is_here;
    const Seat root = comm.seat(root_member);
    return seat.in_first_group() == root.in_first_group() ? root_is_groupmate : local_rank(root);
}

bool right_in_place(const Fingerprint& call, const Seat& seat, bool majority) {
    const InPlace rule = seat.inter() ? InPlace::never : info(call.op).in_place;
    if (rule == InPlace::all_or_none) return majority;
    return call.in_place && (rule == InPlace::any_rank || (rule == InPlace::at_root && call.root == seat.member));
}

// What the rank meant by a block: its count before that wrapped, and plain elements where the operation needs them.
// The count is negative if there is no telling.
PeerBlock meant_block(const Fingerprint& call, const Buffer& buffer, int32_t index, const Agreement& agreed) {
    constexpr int64_t near_zero = -65'536;
    PeerBlock block = buffer.block_for(index);
    if (block.count == 0) return {};
    if (!block.type) block.type = basic_datatype(agreed.dtype);
    const int64_t in_array = buffer.tensor && !buffer.blocks ? buffer.tensor->elements() : 0;
    if (in_array > INT_MAX && static_cast<int32_t>(in_array) == block.count) {
        block.count = in_array;
    } else if (block.count < near_zero && block.count >= INT_MIN) {
        block.count += int64_t{1} << 32;
    }
    const Signature content = block.type->signature.times(block.count);
    if (block.count < 0 || content.dtype == Dtype::mixed || content.elements == 0) return block;
    if (info(call.op).blocks == Blocks::counted && agreed.dtype != Dtype::mixed && content.dtype != agreed.dtype) {
        return {content.elements, 0, basic_datatype(agreed.dtype)};
    }
    const bool needs_plain = info(call.op).reduces() && agreed.reduce_op != ReduceOp::user;
    return needs_plain && block.type->derived() ? PeerBlock{content.elements, 0, basic_datatype(content.dtype)} : block;
}

Signature signature_of(const PeerBlock& block) {
    return block.type ? block.type->signature.times(block.count) : Signature{};
}

// Blocks that must be equally long get the same number. Nothing for one that nobody sends.
std::optional<uint64_t> block_key(const PlannedComm& comm, int32_t member, const Fingerprint& call, Side side,
                                  int32_t index) {
    const CollectiveInfo& op = info(call.op);
    const Seat seat = comm.seat(member);
    if (op.flow == Flow::reduce_scatter) {
        const int32_t share = side == Side::send ? index : local_rank(seat);
        return hash_of(seat.in_first_group(), op.blocks == Blocks::equal ? 0 : share);
    }
    // Between two groups, each direction has its own size (MPI-4.1 6.7).
    if (op.blocks == Blocks::equal) {
        return seat.inter() && !op.rooted() && !op.reduces() && seat.in_first_group() == (side == Side::send);
    }
    const Sender sender = side == Side::send ? Sender{member, index} : sender_of(call, seat, index, comm.neighbors);
    if (sender.member == unknown_rank) return std::nullopt;
    if (!call.in_place || op.flow != Flow::alltoall) return hash_of(sender.member, sender.block);
    return hash_of(std::min(sender.member, sender.block), std::max(sender.member, sender.block));
}

int32_t distinct_blocks(Op op, Side side, const Seat& seat) {
    return has_count_vector(op, side) ? block_count(op, side, seat) : 1;
}

using Ballots = std::map<uint64_t, Ballot<PeerBlock>>;

Ballots vote_on_blocks(const PlannedComm& comm, std::span<const Fingerprint* const> calls, const Agreement& agreed,
                       const std::vector<bool>& is_suspect) {
    Ballots ballots;
    for (const Side side : {Side::send, Side::recv}) {
        for (int32_t member = 0; member < comm.size(); ++member) {
            if (!same_operation(calls[member], *agreed.model) || !buffer_of(*calls[member], side)) continue;
            Fingerprint call = *calls[member];
            if (info(call.op).rooted()) call.root = root_argument(comm, member, agreed.root_member);
            if (has_count_vector(call.op, side) && info(call.op).rooted() && member != agreed.root_member) continue;
            for (int32_t index = 0; index < distinct_blocks(call.op, side, comm.seat(member)); ++index) {
                const PeerBlock block = meant_block(call, *buffer_of(call, side), index, agreed);
                const std::optional<uint64_t> key = block_key(comm, member, call, side, index);
                const Signature content = signature_of(block);
                if (key && block.count >= 0)
                    ballots[*key].vote(hash_of(content.hash, content.elements), block, is_suspect[member]);
            }
        }
    }
    return ballots;
}

// Whether each block starts after the one before it ends. If not, displacements may have overflowed, or blocks overlap.
bool ascends(const Layout& layout) {
    int64_t end = 0;
    for (const Block& block : layout.blocks) {
        if (block.count == 0) continue;
        if (block.offset < end) return false;
        end = block.offset + block.count * block.type->bounds.extent;
    }
    return true;
}

void conform_side(Fingerprint& call, Side side, const PlannedComm& comm, int32_t member, const Ballots& ballots) {
    Buffer& buffer = *buffer_of(call, side);
    const Seat seat = comm.seat(member);
    const bool one_type = has_count_vector(call.op, side) && info(call.op).blocks == Blocks::counted;
    bool changes = buffer.blocks && !ascends(layout_of(call, side, seat));
    std::vector<PeerBlock> blocks;
    for (int32_t index = 0; index < distinct_blocks(call.op, side, seat); ++index) {
        const PeerBlock own = buffer.block_for(index);
        const std::optional<uint64_t> key = block_key(comm, member, call, side, index);
        const auto ballot = key ? ballots.find(*key) : ballots.end();
        PeerBlock right = ballot != ballots.end()     ? ballot->second.winner({})
                          : own.count > 0 && own.type ? own
                                                      : PeerBlock{};
        const Signature content = signature_of(right);
        const bool same_type =
            !info(call.op).reduces() || !right.type || (own.type && own.type->derived() == right.type->derived());
        changes = changes || own.count < 0 || content != signature_of(own) || !same_type;
        if (one_type && content.elements > 0 && content.dtype != Dtype::mixed && !info(call.op).reduces()) {
            right = {content.elements, 0, basic_datatype(content.dtype)};
        }
        blocks.push_back(right);
    }
    buffer.null_address = false;
    if (!changes) return;
    const Signature before = layout_of(call, side, seat).signature();
    set_blocks(call, side, blocks);
    if (!buffer.type && !buffer.blocks) buffer.type = basic_datatype(Dtype::byte);
    const Signature after = layout_of(call, side, seat).signature();
    if (buffer.tensor && (buffer.tensor->elements() != after.elements || (before.elements > 0 && before != after))) {
        buffer.tensor = nullptr;
    }
}

}  // namespace

RightArguments majority_arguments(const PlannedComm& comm, std::span<const Fingerprint* const> calls,
                                  const std::vector<bool>& is_suspect) {
    const Agreement agreed = agree(comm, calls);
    const Ballots ballots = vote_on_blocks(comm, calls, agreed, is_suspect);
    std::vector<Fingerprint> right;
    for (int32_t member = 0; member < comm.size(); ++member) {
        Fingerprint call = same_operation(calls[member], *agreed.model) ? *calls[member] : *agreed.model;
        if (info(call.op).rooted()) call.root = root_argument(comm, member, agreed.root_member);
        call.reduce_op = agreed.reduce_op;
        call.in_place = right_in_place(call, comm.seat(member), agreed.in_place);
        call.settings = agreed.model->settings;
        call.refusal = Refusal::none;
        call.flaw.clear();
        call.aliased = call.object = call.ragged = false;
        fit_sides(call, comm.seat(member));
        for (const Side side : {Side::send, Side::recv}) {
            if (buffer_of(call, side)) conform_side(call, side, comm, member, ballots);
        }
        right.push_back(call.api == Api::corrected ? corrected_form(std::move(call)) : std::move(call));
    }
    return {std::move(right), std::ranges::any_of(ballots, [](const auto& entry) { return entry.second.is_tied(); })};
}

}  // namespace lockstep::replay

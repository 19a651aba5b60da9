#include "replay/plan/torch_calls.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "model/back_ends.hpp"
#include "model/error.hpp"
#include "replay/plan/torch_limits.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

using Shape = std::vector<int64_t>;

int64_t product(std::span<const int64_t> lengths) {
    return std::accumulate(lengths.begin(), lengths.end(), int64_t{1}, std::multiplies{});
}

// Null unless the trace has an array of that many elements.
const Tensor* array_of(const Buffer& buffer, int64_t elements) {
    return buffer.tensor && buffer.tensor->elements() == elements ? buffer.tensor.get() : nullptr;
}

// A list of tensors is recorded as one array with a new first axis.
bool was_a_list(const Fingerprint& call, Side side, int32_t peers) {
    const std::optional<Buffer>& whole = buffer_of(call, side);
    const std::optional<Buffer>& own = buffer_of(call, side == Side::send ? Side::recv : Side::send);
    return whole && whole->tensor && own && own->tensor &&
           whole->tensor->shape.size() == own->tensor->shape.size() + 1 && whole->tensor->shape[0] == peers;
}

// A dtype that gloo has, and that holds all values of this one. Unknown if gloo has the dtype itself.
Dtype wider_than(Dtype dtype) {
    switch (dtype) {
        case Dtype::int16:
        case Dtype::uint16:
        case Dtype::uint32:
        case Dtype::uint64: return Dtype::int64;
        case Dtype::float8_e4m3:
        case Dtype::float8_e5m2: return Dtype::float32;
        default: return Dtype::unknown;
    }
}

std::string attribute_of(ReduceOp op) {
    if (op == ReduceOp::prod) return "PRODUCT";
    if (op == ReduceOp::mean) return "AVG";
    std::string name{reduce_op_name(op == ReduceOp::user ? ReduceOp::max : op)};
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
}

// Puts one step into torch's terms.
class Translation {
public:
    Translation(const Plan& plan, Step step, const Fingerprint& call, bool substituting)
        : plan_{plan},
          step_{step},
          collective_{plan.collectives[step.collective]},
          comm_{plan.comms[collective_.comm]},
          call_{call},
          seat_{plan.seat_of(step)},
          traffic_{traffic_of(call, seat_)},
          substituting_{substituting},
          members_(comm_.ranks.size()) {
        std::iota(members_.begin(), members_.end(), 0);
        std::ranges::sort(members_, {}, [&](int32_t member) { return comm_.ranks[member]; });
    }

    TorchCall translate() && {
        if (info(call_.op).family != Family::data) return {};
        result_.asynchronous = call_.form == Form::nonblocking;
        if (collective_.is_message) {
            message();
        } else if (call_.api == Api::corrected) {
            corrected();
        } else {
            collective();
        }
        return std::move(result_);
    }

private:
    void message() {
        const bool sends = step_.call == sending_end;
        const Call& end = plan_.call_of(step_);
        result_.function = result_.asynchronous ? (sends ? "isend" : "irecv") : (sends ? "send" : "recv");
        // Strides matter only where torch refused the tensor for them.
        result_.operands = {whole(Side::send, sends, !sends, collective_.fault == Kind::invalid_argument)};
        if (end.envelope.peer) {
            const int32_t peer = *end.envelope.peer;
            add_peer(sends, peer, !is_member(peer) && comm_.source != Source::world);
        }
        if (end.envelope.tag.value_or(0) != 0) result_.keywords.push_back({"tag", "", {*end.envelope.tag}});
    }

    void corrected() {
        result_.corrected = true;
        if (call_.ragged) {
            result_.function = "all_reduce_indexed";
            result_.starts_as_input = true;
            result_.operands = {whole(Side::recv, true, true, false)};
            result_.keywords.push_back({"rows", "", {call_.send->tensor->shape[0]}});
        } else {
            result_.function = call_.op == Op::bcast ? "broadcast" : call_.op == Op::reduce ? "reduce" : "all_reduce";
            result_.operands = {whole(Side::send, true, !call_.recv, true),
                                call_.recv ? whole(Side::recv, false, true, true) : TorchOperand{}};
        }
        if (info(call_.op).reduces()) result_.keywords.push_back({"op", std::string{reduce_op_name(call_.reduce_op)}});
        if (info(call_.op).rooted()) add_peer("root", "group_root", call_.root, !is_member(call_.root));
    }

    void collective() {
        const Flow flow = info(call_.op).flow;
        switch (flow) {
            case Flow::broadcast: {
                const bool is_root = role_of(call_, seat_) == Role::root;
                set("broadcast", {whole(Side::send, is_root, !is_root, collective_.by_index)});
                break;
            }
            case Flow::reduce:
            case Flow::allreduce: {
                const bool has_result = flow == Flow::allreduce || role_of(call_, seat_) == Role::root;
                result_.starts_as_input = call_.recv.has_value();
                set(flow == Flow::reduce ? "reduce" : "all_reduce",
                    {whole(call_.recv ? Side::recv : Side::send, true, has_result, collective_.by_index)});
                break;
            }
            case Flow::gather: set("gather", {own_input(), list(false, own_input())}); break;
            case Flow::scatter: set("scatter", {own_output(), list(true, own_output())}); break;
            case Flow::allgather: all_gather(); break;
            case Flow::reduce_scatter: reduce_scatter(); break;
            case Flow::alltoall: set("all_to_all_single", {split(false), split(true)}); break;
            default: {
                const bool monitored = call_.settings == "monitored_barrier" && !result_.asynchronous;
                set(monitored ? "monitored_barrier" : "barrier", {});
            }
        }
        if (info(call_.op).rooted()) add_root(flow == Flow::gather || flow == Flow::reduce);
        if (call_.primary() != nullptr) add_arithmetic(call_.primary()->type->dtype);
        for (TorchOperand& operand : result_.operands) {
            operand.copied = call_.in_place && !operand.is_output;
        }
    }

    void all_gather() {
        TorchOperand input = own_input();
        if (!any_caller([&](const Fingerprint& call) { return has_unequal_blocks(call, comm_.size()); })) {
            if (any_was_a_list(Side::recv)) return set("all_gather", {list(false, input), input});
            const TorchOperand output = concatenation(false, input);
            return set("all_gather_into_tensor", {output, input});
        }
        result_.gloo_lacks = "an all_gather of unequal sizes";
        if (!substituting_) return set("all_gather", {list(false, input), input});
        TorchOperand repeated = input;
        repeated.arrangement = Arrangement::joined;
        repeated.tensors.assign(members_.size(), input.tensors[0]);
        set("all_to_all_single", {split(false), repeated});
        result_.keywords.push_back(
            {"input_split_sizes", "", Shape(members_.size(), input.tensors[0].elements()), true});
    }

    void reduce_scatter() {
        TorchOperand output = own_output();
        const bool listed = any_was_a_list(Side::send) ||
                            any_caller([&](const Fingerprint& call) { return has_unequal_blocks(call, comm_.size()); });
        const TorchOperand input = listed ? list(true, output) : concatenation(true, output);
        set(listed ? "reduce_scatter" : "reduce_scatter_tensor", {output, input});
    }

    void add_arithmetic(Dtype dtype) {
        if (info(call_.op).reduces()) {
            const bool is_mean = call_.reduce_op == ReduceOp::mean;
            if (is_mean && !is_inexact(dtype)) result_.gloo_lacks = "a mean of integers";
            // gloo has a mean only in later releases.
            result_.leaves_division = is_mean && substituting_;
            result_.keywords.push_back({"op", attribute_of(result_.leaves_division ? ReduceOp::sum : call_.reduce_op)});
        }
        if (wider_than(dtype) == Dtype::unknown) return;
        result_.gloo_lacks = info(dtype).name;
        if (substituting_) result_.widened = wider_than(dtype);
    }

    void set(std::string_view function, std::vector<TorchOperand> operands) {
        result_.function = function;
        result_.operands = std::move(operands);
    }

    // All ranks get one spelling, since two may not meet on the wire.
    [[nodiscard]] bool any_caller(const std::function<bool(const Fingerprint&)>& holds) const {
        uint32_t last = no_id;
        return std::ranges::any_of(collective_.calls, [&](const Call& each) {
            return each.happens() && std::exchange(last, each.passed) != each.passed && holds(plan_.arguments[last]);
        });
    }

    [[nodiscard]] bool any_was_a_list(Side side) const {
        return any_caller([&](const Fingerprint& call) { return was_a_list(call, side, comm_.size()); });
    }

    [[nodiscard]] bool is_member(int32_t member) const { return member >= 0 && member < comm_.size(); }

    // A world rank is what every release of torch takes, but torch can look it up only for a member, and in a member.
    void add_root(bool receives) {
        const bool has_outsiders = plan_.is_outsider(collective_, collective_.calls.size() - 1);
        const bool any_invalid = any_caller([&](const Fingerprint& call) { return !is_member(call.root); });
        add_peer(receives, call_.root, has_outsiders || (any_invalid && comm_.source != Source::world));
    }

    void add_peer(bool receives, int32_t member, bool within_group) {
        add_peer(receives ? "dst" : "src", receives ? "group_dst" : "group_src", member, within_group);
    }

    void add_peer(std::string_view in_world, std::string_view in_group, int32_t member, bool within_group) {
        int64_t number = member;
        if (is_member(member)) {
            number = within_group ? std::ranges::find(members_, member) - members_.begin() : comm_.ranks[member];
        }
        result_.keywords.push_back({within_group ? in_group : in_world, "", {number}});
    }

    [[nodiscard]] TorchOperand single(Side side, const Block& block, bool is_input, bool is_output) const {
        const Buffer& buffer = *buffer_of(call_, side);
        const Tensor* const array = array_of(buffer, block.count);
        return {Arrangement::single,
                side,
                buffer.type->dtype,
                {{block.offset, array != nullptr ? array->shape : Shape{block.count}}},
                is_input,
                is_output};
    }

    // A buffer that is a single block.
    [[nodiscard]] TorchOperand whole(Side side, bool is_input, bool is_output, bool strided) const {
        const Block block = layout_of(call_, side, seat_).blocks[0];
        TorchOperand operand = single(side, block, is_input, is_output);
        const Tensor* const array = array_of(*buffer_of(call_, side), block.count);
        if (strided && array != nullptr && array->raw_memory && array->strides.size() == array->shape.size()) {
            operand.tensors[0].strides = array->strides;
        }
        return operand;
    }

    [[nodiscard]] TorchOperand own_input() const {
        return single(traffic_.input_side, traffic_.input.blocks[0], true, false);
    }

    [[nodiscard]] TorchOperand own_output() const {
        if (!traffic_.output.blocks.empty())
            return single(traffic_.output_side, traffic_.output.blocks[0], false, true);
        // The root of a scatter in place gets nothing, and torch wants a tensor for it all the same.
        return single(Side::send, traffic_.input.blocks[seat_.member], false, false);
    }

    // A flat tensor for each peer, in torch's order.
    [[nodiscard]] TorchOperand blocks(bool is_input) const {
        const Side side = is_input ? traffic_.input_side : traffic_.output_side;
        const Layout& layout = is_input ? traffic_.input : traffic_.output;
        if (layout.blocks.empty()) return {};
        TorchOperand operand{Arrangement::list, side, buffer_of(call_, side)->type->dtype, {}, is_input, !is_input};
        for (const int32_t member : members_) {
            operand.tensors.push_back({layout.blocks[member].offset, {layout.blocks[member].count}});
        }
        return operand;
    }

    // gloo wants each peer's tensor in the shape of the rank's own.
    [[nodiscard]] TorchOperand list(bool is_input, const TorchOperand& own) const {
        TorchOperand operand = blocks(is_input);
        for (TorchTensor& tensor : operand.tensors) {
            const Tensor* const array = array_of(*buffer_of(call_, operand.side), tensor.elements() * comm_.size());
            if (tensor.elements() == own.tensors[0].elements()) {
                tensor.shape = own.tensors[0].shape;
            } else if (array != nullptr && was_a_list(call_, operand.side, comm_.size())) {
                tensor.shape.assign(array->shape.begin() + 1, array->shape.end());
            }
        }
        return operand;
    }

    // The blocks as one tensor, which is a view where they lie end to end.
    [[nodiscard]] TorchOperand as_one(TorchOperand operand) const {
        operand.arrangement = Arrangement::joined;
        int64_t elements = 0;
        for (const TorchTensor& block : operand.tensors) {
            if (block.elements() > 0 && block.offset != elements * info(operand.dtype).bytes) return operand;
            elements += block.elements();
        }
        const Tensor* const array = array_of(*buffer_of(call_, operand.side), elements);
        operand.arrangement = Arrangement::single;
        operand.tensors = {{0, array != nullptr && !array->shape.empty() ? array->shape : Shape{elements}}};
        return operand;
    }

    // gloo cuts such a tensor along its first axis, and wants the pieces in the shape of the rank's own.
    [[nodiscard]] TorchOperand concatenation(bool is_input, TorchOperand& own) const {
        TorchOperand operand = as_one(blocks(is_input));
        Shape& piece = own.tensors[0].shape;
        if (piece.empty() || operand.arrangement == Arrangement::joined) piece = {product(piece)};
        if (operand.arrangement == Arrangement::single &&
            operand.tensors[0].elements() == product(piece) * comm_.size()) {
            operand.tensors[0].shape = piece;
            operand.tensors[0].shape[0] *= comm_.size();
        }
        return operand;
    }

    // A side of all_to_all_single, whose split sizes count rows.
    [[nodiscard]] TorchOperand split(bool is_input) {
        const TorchOperand pieces = blocks(is_input);
        TorchOperand operand = as_one(pieces);
        int64_t row = 1;
        if (operand.arrangement == Arrangement::single) {
            Shape& shape = operand.tensors[0].shape;
            row = product(std::span{shape}.subspan(1));
            const auto cuts_a_row = [&](const TorchTensor& piece) { return piece.elements() % row != 0; };
            if (row == 0 || std::ranges::any_of(pieces.tensors, cuts_a_row)) {
                shape = {product(shape)};
                row = 1;
            }
        }
        if (info(call_.op).blocks == Blocks::equal) return operand;
        TorchKeyword sizes{.name = is_input ? "input_split_sizes" : "output_split_sizes", .is_list = true};
        for (const TorchTensor& piece : pieces.tensors) sizes.numbers.push_back(piece.elements() / row);
        result_.keywords.push_back(std::move(sizes));
        return operand;
    }

    const Plan& plan_;
    Step step_;
    const Collective& collective_;
    const PlannedComm& comm_;
    const Fingerprint& call_;
    Seat seat_;
    Traffic traffic_;
    bool substituting_;
    std::vector<int32_t> members_;  // in torch's order, which is that of their ranks
    TorchCall result_;
};

}  // namespace

int64_t TorchTensor::elements() const { return product(shape); }

int64_t TorchTensor::extent() const {
    if (strides.empty() || elements() == 0) return elements();
    int64_t last = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
    return std::max(last + 1, elements());
}

std::string_view torch_name(Dtype dtype) {
    return info(info(dtype).kind == NumberKind::none ? Dtype::uint8 : dtype).name;
}

TorchCalls::TorchCalls(const Plan& plan) : plan_{plan}, recorded_on_(plan.comms.size()) {
    for (const Collective& collective : plan.collectives) {
        const Fingerprint* const call = plan.any_arguments(collective);
        if (call == nullptr || collective.is_message) continue;
        std::optional<Carrier>& carrier = recorded_on_[collective.comm];
        if (call->api == Api::nccl || (call->api == Api::torch && call->only_enqueued)) carrier = Carrier::nccl;
        if (call->api == Api::torch && !carrier) carrier = Carrier::gloo;
    }
}

std::vector<Step> TorchCalls::distinct_steps() const {
    std::set<std::tuple<uint32_t, uint32_t, uint32_t, bool, bool, SendMode, std::optional<int32_t>>> seen;
    std::vector<Step> steps;
    for (uint32_t id = 0; id < plan_.collectives.size(); ++id) {
        const Collective& collective = plan_.collectives[id];
        for (uint32_t index = 0; index < collective.calls.size(); ++index) {
            const Call& call = collective.calls[index];
            const auto key =
                std::tuple{collective.comm,    call.passed,       index, collective.is_message, !!collective.fault,
                           call.envelope.mode, call.envelope.peer};
            if (call.happens() && seen.insert(key).second) steps.push_back({id, index});
        }
    }
    return steps;
}

void TorchCalls::require_equivalents() const {
    for (const Step step : distinct_steps()) {
        const std::string lack = what_torch_lacks(plan_, step);
        if (lack.empty()) continue;
        throw Error{"torch.distributed cannot make " + plan_.name_of(step) + ", since it has no " + lack +
                    "; use --backend mpi, or choose other calls with --seq"};
    }
}

std::vector<uint32_t> TorchCalls::groups() const {
    std::set<uint32_t> comms;
    for (const Collective& collective : plan_.collectives) {
        const Fingerprint* const call = plan_.any_arguments(collective);
        const Source source = plan_.comms[collective.comm].source;
        if (call != nullptr && info(call->op).family == Family::data && source != Source::world &&
            source != Source::unused) {
            comms.insert(collective.comm);
        }
    }
    return {comms.begin(), comms.end()};
}

bool TorchCalls::wants_nccl() const { return std::ranges::count(recorded_on_, std::optional{Carrier::nccl}) > 0; }

Carrier TorchCalls::carrier_of(Step step, bool has_nccl) const {
    const Collective& collective = plan_.collectives[step.collective];
    return has_nccl && !collective.is_message ? recorded_on_[collective.comm].value_or(Carrier::gloo) : Carrier::gloo;
}

bool TorchCalls::is_at_home(Step step, bool has_nccl) const {
    return recorded_on_[plan_.collectives[step.collective].comm] == carrier_of(step, has_nccl);
}

TorchCall TorchCalls::call_for(Step step, const Fingerprint& call, bool substituting) const {
    return Translation{plan_, step, call, substituting}.translate();
}

TorchCall TorchCalls::call_for(Step step, bool has_nccl) const {
    return call_for(step, plan_.arguments[plan_.call_of(step).passed], !is_at_home(step, has_nccl));
}

}  // namespace lockstep::replay

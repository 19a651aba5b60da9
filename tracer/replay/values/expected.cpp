#include "replay/values/expected.hpp"

#include <algorithm>
#include <cmath>

#include "replay/values/inputs.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

// The inputs that a reduction combines, and where in each the rank's share starts.
struct Operands {
    std::vector<Input> inputs;
    int64_t offset = 0;
};

int64_t packed_offset(const Layout& layout, int32_t block) {
    int64_t offset = 0;
    for (int32_t earlier = 0; earlier < block; ++earlier) offset += layout.blocks[earlier].signature().bytes;
    return offset;
}

std::optional<Input> right_input(const Plan& plan, uint32_t collective, int32_t member) {
    const uint32_t right = plan.collectives[collective].calls[member].right;
    if (right == no_id) return std::nullopt;
    return Input{plan, collective, static_cast<uint32_t>(member), plan.arguments[right]};
}

bool copy_blocks(const Plan& plan, Step step, const Fingerprint& call, const Layout& output, Expected& result) {
    const PlannedComm& comm = plan.comms[plan.collectives[step.collective].comm];
    const auto size = static_cast<int64_t>(result.data.size());
    int64_t start = 0;
    for (int32_t block = 0; block < std::ssize(output.blocks) && start < size; ++block) {
        const int64_t bytes = std::min(output.blocks[block].signature().bytes, size - start);
        const Sender sender = sender_of(call, plan.seat_of(step), block, comm.neighbors);
        if (sender.member == unknown_rank) {
            result.has_holes = true;
        } else if (bytes > 0) {
            const std::optional<Input> input = right_input(plan, step.collective, sender.member);
            if (!input || sender.block >= std::ssize(input->layout().blocks)) return false;
            std::ranges::copy(input->read(packed_offset(input->layout(), sender.block), bytes), &result.data[start]);
            if (input->bytes() < bytes) result.has_holes = true;
        }
        start += bytes;
    }
    return true;
}

std::optional<Operands> operands_of(const Plan& plan, Step step, const Fingerprint& call, const Seat& seat) {
    int32_t count = seat.peers();
    if (info(call.op).flow == Flow::scan) count = std::min(count, call.op == Op::scan ? seat.member + 1 : seat.member);
    Operands operands;
    for (int32_t peer = 0; peer < count; ++peer) {
        std::optional<Input> input = right_input(plan, step.collective, seat.first_peer() + peer);
        if (!input) return std::nullopt;
        operands.inputs.push_back(std::move(*input));
    }
    if (count == 0) return std::nullopt;
    // A ragged reduction starts from its longest input.
    std::ranges::stable_sort(operands.inputs, std::greater{}, &Input::bytes);
    if (info(call.op).flow == Flow::reduce_scatter) {
        operands.offset = packed_offset(layout_of(call, Side::send, seat), local_rank(seat));
    }
    return operands;
}

// Of equal values, the lower index wins (MPI-4.1 6.9.4).
void combine_pairs(ReduceOp op, const Datatype& pair, std::span<const std::byte> in, std::span<std::byte> inout) {
    const Dtype value = pair.children[0]->dtype;
    const Dtype index = pair.children[1]->dtype;
    const size_t bytes = pair.signature.bytes;
    const auto rank_of = [&](const std::byte* item) {
        const long double number = load_number(value, item).real();
        return std::pair{op == ReduceOp::minloc ? number : -number,
                         load_number(index, item + info(value).bytes).real()};
    };
    for (size_t start = 0; start + bytes <= in.size(); start += bytes) {
        if (rank_of(&in[start]) < rank_of(&inout[start])) std::copy_n(&in[start], bytes, &inout[start]);
    }
}

void reduce_exactly(ReduceOp op, const Datatype& type, const Operands& operands, Expected& result) {
    const int64_t size = std::ssize(result.data);
    std::ranges::copy(operands.inputs[0].read(operands.offset, size), result.data.begin());
    for (const Input& input : std::span{operands.inputs}.subspan(1)) {
        const std::vector<std::byte> data = input.read(operands.offset, size);
        if ((op == ReduceOp::minloc || op == ReduceOp::maxloc) && type.combiner == Combiner::pair) {
            combine_pairs(op, type, data, result.data);
            continue;
        }
        int64_t start = 0;
        for (const ElementRun& run : result.runs) {
            const int64_t count = std::min(run.count, (std::ssize(data) - start) / info(run.dtype).bytes);
            combine(op, run.dtype, data.data() + start, result.data.data() + start, count);
            start += count * info(run.dtype).bytes;
        }
    }
    if (op == ReduceOp::mean && result.runs.size() == 1) {
        divide(type.dtype, result.data.data(), result.runs[0].count, static_cast<int32_t>(operands.inputs.size()));
    }
}

// One element of a floating-point reduction, in more precision than the library has.
class Accumulator {
public:
    void add(ReduceOp op, Number operand) {
        const long double size = std::fabs(operand.real()) + std::fabs(operand.imag());
        has_nan_ = has_nan_ || std::isnan(size);
        if (operands_++ == 0) {
            value_ = operand;
            scale_ = size;
        } else if (op == ReduceOp::prod) {
            value_ = operand.imag() == 0 && value_.imag() == 0 ? value_.real() * operand.real() : value_ * operand;
            scale_ *= size;
        } else if (op == ReduceOp::min || op == ReduceOp::max) {
            if ((operand.real() > value_.real()) == (op == ReduceOp::max)) value_ = operand;
        } else {
            value_ += operand;
            scale_ += size;
        }
        if (op == ReduceOp::prod) (size > 1 ? largest_partial_ : smallest_partial_) *= size;
    }

    [[nodiscard]] Number value(ReduceOp op) const {
        return op == ReduceOp::mean ? value_ / static_cast<long double>(operands_) : value_;
    }

    // Each of the n - 1 operations may round. The tolerance is infinite where their order decides whether the result
    // overflows or is a NaN.
    [[nodiscard]] double tolerance(ReduceOp op, const Precision& precision) const {
        if (op == ReduceOp::min || op == ReduceOp::max) return has_nan_ ? INFINITY : 0;
        const bool may_overflow = std::isfinite(scale_) && std::max(scale_, largest_partial_) > precision.largest;
        const bool may_underflow = smallest_partial_ > 0 && smallest_partial_ < precision.smallest_normal;
        if (may_overflow || may_underflow) return INFINITY;
        if (!std::isfinite(scale_)) return 0;
        return static_cast<double>(operands_ * precision.epsilon * std::max(scale_, precision.smallest_normal));
    }

private:
    Number value_;
    long double scale_ = 0;
    long double largest_partial_ = 1;
    long double smallest_partial_ = 1;
    int32_t operands_ = 0;
    bool has_nan_ = false;
};

void reduce_with_tolerance(ReduceOp op, Dtype dtype, const Operands& operands, Expected& result) {
    constexpr int64_t chunk = 4096;
    const int64_t size = info(dtype).bytes;
    const int64_t elements = result.runs[0].count;
    const Precision precision = precision_of(dtype);
    result.tolerance.resize(elements);
    for (int64_t first = 0; first < elements; first += chunk) {
        std::vector<Accumulator> totals(std::min(chunk, elements - first));
        for (const Input& input : operands.inputs) {
            const std::vector<std::byte> data = input.read(operands.offset + first * size, std::ssize(totals) * size);
            for (int64_t index = 0; index < std::ssize(data) / size; ++index) {
                totals[index].add(op, load_number(dtype, &data[index * size]));
            }
        }
        for (int64_t index = 0; index < std::ssize(totals); ++index) {
            store(dtype, totals[index].value(op), &result.data[(first + index) * size]);
            result.tolerance[first + index] = totals[index].tolerance(op, precision);
        }
    }
}

Expected blank_result(const Layout& output, int64_t most_elements) {
    Expected result{.elements = output.signature().elements};
    int64_t bytes = 0;
    for (ElementRun run : output.elements()) {
        run.count = std::min(run.count, most_elements);
        if (run.count == 0) break;
        most_elements -= run.count;
        bytes += run.count * info(run.dtype).bytes;
        result.runs.push_back(run);
    }
    result.data.assign(bytes, untouched);
    return result;
}

}  // namespace

std::optional<Expected> expected_result(const Plan& plan, Step step, int64_t most_elements) {
    const Collective& collective = plan.collectives[step.collective];
    const uint32_t right = collective.calls[step.call].right;
    if (right == no_id) return std::nullopt;
    const Fingerprint& call = plan.arguments[right];
    const Seat seat = plan.seat_of(step);
    const Layout output = traffic_of(call, seat).output;
    Expected result = blank_result(output, most_elements);
    if (!info(call.op).reduces()) {
        return copy_blocks(plan, step, call, output, result) ? std::optional{std::move(result)} : std::nullopt;
    }

    const std::optional<Operands> operands = operands_of(plan, step, call, seat);
    if (!operands) return std::nullopt;
    if (result.runs.empty()) return result;
    const Datatype& type = *output.blocks[0].type;
    const bool arithmetic = call.reduce_op >= ReduceOp::sum && call.reduce_op <= ReduceOp::mean;
    if (arithmetic && is_inexact(type.dtype)) {
        reduce_with_tolerance(call.reduce_op, type.dtype, *operands, result);
    } else {
        reduce_exactly(call.reduce_op, type, *operands, result);
    }
    return result;
}

}  // namespace lockstep::replay

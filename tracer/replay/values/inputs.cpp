#include "replay/values/inputs.hpp"

#include <algorithm>

#include "model/hash.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

// A long input repeats, so that it is quick to make. The period is a prime, and so no array's stride.
constexpr int64_t seed_period = 65521;

// Seeded values stay short enough to read.
uint64_t seeded_limit(Dtype dtype) {
    static const auto limits = [] {
        std::vector<uint64_t> by_dtype;
        for (size_t row = 0; row < dtype_count; ++row) {
            by_dtype.push_back(std::min<int64_t>(largest_whole_number(static_cast<Dtype>(row)), 9999));
        }
        return by_dtype;
    }();
    return limits[static_cast<size_t>(dtype)];
}

}  // namespace

Input::Input(const Plan& plan, uint32_t collective, uint32_t call, const Fingerprint& arguments)
    : seed_{hash_of(collective)}, reduce_op_{arguments.reduce_op}, member_{call} {
    const Collective& whole = plan.collectives[collective];
    const Call& part = whole.calls[call];
    const Seat seat = plan.seat_of(whole, call);
    members_ = seat.size;
    layout_ = traffic_of(arguments, seat).input;
    elements_ = layout_.elements();
    const Signature content = layout_.signature();
    bytes_ = content.bytes;
    if (part.right != no_id) reduce_op_ = plan.arguments[part.right].reduce_op;
    if (part.input.bytes > 0 &&
        traffic_of(plan.arguments[part.passed], seat).input.signature().dtype == content.dtype) {
        recorded_ = plan.bytes_of(part.input);
    }
}

// Values differ between calls, ranks and elements, so that a stale or misplaced one shows. They are small whole
// numbers, so that no reduction rounds or overflows.
void Input::seed(Dtype dtype, int64_t index, std::byte* element) const {
    const uint64_t shared = scramble(seed_ + static_cast<uint64_t>(index % seed_period));
    const uint64_t own = scramble(shared + member_);
    const bool chosen = shared % members_ == member_;
    const uint64_t limit = seeded_limit(dtype);
    uint64_t value = dtype == Dtype::boolean ? own % 2 : 1 + own % limit;
    switch (reduce_op_) {
        case ReduceOp::sum:
        case ReduceOp::mean:
            if (dtype == Dtype::boolean) break;
            if (limit >= 2 * members_) {
                value = 1 + own % (limit / members_);
            } else if (!chosen) {
                value = 0;
            }
            break;
        case ReduceOp::prod: value = chosen ? value : 1; break;
        case ReduceOp::land: value = chosen ? own % 2 : 1; break;
        case ReduceOp::lor: value = chosen ? own % 2 : 0; break;
        case ReduceOp::lxor: value = own % 2; break;
        default: break;
    }
    store(dtype, static_cast<long double>(value), element);
}

std::vector<std::byte> Input::read(int64_t offset, int64_t bytes) const {
    const int64_t end = std::min(offset + bytes, bytes_);
    if (offset >= end) return {};
    std::vector<std::byte> data(end - offset);
    const int64_t seeded_from = std::clamp(static_cast<int64_t>(recorded_.size()), offset, end);
    if (seeded_from > offset) std::copy(recorded_.begin() + offset, recorded_.begin() + seeded_from, data.begin());

    int64_t run_offset = 0;
    int64_t run_index = 0;
    for (const ElementRun& run : elements_) {
        const int64_t size = info(run.dtype).bytes;
        for (int64_t position = std::max<int64_t>(seeded_from - run_offset, 0) / size; position < run.count;
             ++position) {
            const int64_t start = run_offset + position * size;
            if (start >= end || seeded_from == end) return data;
            if (const int64_t earlier = start - seed_period * size; earlier >= std::max(seeded_from, run_offset)) {
                const int64_t repeated = std::min(seed_period, run.count - position);
                std::copy_n(&data[earlier - offset], std::min(repeated * size, end - start), &data[start - offset]);
                position += repeated - 1;
                continue;
            }
            // Bytes sent against typed data may cut an element in two.
            std::byte element[sizeof(Number)];
            seed(run.dtype, run_index + position, element);
            const int64_t from = std::max(start, seeded_from);
            std::copy_n(element + (from - start), std::min(start + size, end) - from, &data[from - offset]);
        }
        run_offset += run.count * size;
        run_index += run.count;
    }
    return data;
}

}  // namespace lockstep::replay

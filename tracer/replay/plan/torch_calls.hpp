#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "replay/plan/layout.hpp"

// A plan's steps as calls of torch.distributed, for the executor and for a reproducer.
namespace lockstep::replay {

// The library below torch.distributed.
enum class Carrier : uint8_t { gloo, nccl };

struct TorchTensor {
    int64_t offset = 0;  // in bytes, from the origin of its buffer
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;  // in elements; empty for C order

    [[nodiscard]] int64_t elements() const;
    // The elements from its first to its last, or all that a library reads if it ignores the strides.
    [[nodiscard]] int64_t extent() const;
    bool operator==(const TorchTensor&) const = default;
};

enum class Arrangement : uint8_t {
    none,  // the argument is None
    single,
    list,
    joined,  // one flat tensor, which holds copies of the tensors end to end
};

// A positional argument.
struct TorchOperand {
    Arrangement arrangement = Arrangement::none;
    Side side = Side::send;
    Dtype dtype = Dtype::unknown;
    std::vector<TorchTensor> tensors;
    bool is_input = false;
    bool is_output = false;
    bool copied = false;  // it lies in the output's memory, which torch does not allow
};

// A keyword argument. Its value is an attribute of ReduceOp, a number, or a list of numbers.
struct TorchKeyword {
    std::string_view name;
    std::string attribute;
    std::vector<int64_t> numbers;
    bool is_list = false;
};

struct TorchCall {
    std::string_view function;  // empty for a step that needs no call
    bool corrected = false;     // a function of lockstep.collectives
    std::vector<TorchOperand> operands;
    std::vector<TorchKeyword> keywords;
    bool asynchronous = false;       // it returns a Work
    bool starts_as_input = false;    // torch reduces in place, so the input is copied to the output first
    bool leaves_division = false;    // a sum stands in for a mean
    Dtype widened = Dtype::unknown;  // the data travels in this dtype, since the carrier lacks its own
    std::string gloo_lacks;          // "float8_e5m2", if gloo would refuse the call as it was recorded
};

[[nodiscard]] std::string_view torch_name(Dtype dtype);

class TorchCalls {
public:
    explicit TorchCalls(const Plan& plan);

    // One step for each call that differs from all others in more than its place.
    [[nodiscard]] std::vector<Step> distinct_steps() const;
    // Throws Error for the first call that torch.distributed cannot make.
    void require_equivalents() const;

    // The communicators that need a new_group.
    [[nodiscard]] std::vector<uint32_t> groups() const;
    // Whether NCCL carried any of the collectives.
    [[nodiscard]] bool wants_nccl() const;
    // Sends and receives always go over gloo: NCCL needs them in batches, which a trace does not show.
    [[nodiscard]] Carrier carrier_of(Step step, bool has_nccl) const;
    // Whether the call runs on the library that it was recorded on, which then gets it with nothing substituted.
    [[nodiscard]] bool is_at_home(Step step, bool has_nccl) const;

    // With `substituting`, what gloo lacks is replaced by something with the same result.
    [[nodiscard]] TorchCall call_for(Step step, const Fingerprint& call, bool substituting) const;
    [[nodiscard]] TorchCall call_for(Step step, bool has_nccl) const;

private:
    const Plan& plan_;
    std::vector<std::optional<Carrier>> recorded_on_;  // by communicator
};

}  // namespace lockstep::replay

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/collectives/operations.hpp"

// Checks of one rank's own arguments. They throw Error, which the agreement step then carries to every rank.
namespace lockstep::collectives {

[[noreturn]] void reject(const std::string& reason, ErrorKind kind = ErrorKind::invalid_argument);

[[nodiscard]] const char* name_of(ReduceOp op);
void check_reduction(Dtype dtype, ReduceOp op);

// `role` is what a message calls the tensor.
void check_readable(const TensorView& view, const char* role);
void check_writable(const TensorView& view, const char* role);
// Writable, of this dtype and shape, and not on another GPU than the input.
void check_output(const TensorView& output, Dtype dtype, std::span<const int64_t> shape, const TensorView& input);

// The caller's output, checked, or new memory on the device of `input`.
[[nodiscard]] Tensor place_output(const Output& output, Dtype dtype, std::span<const int64_t> shape,
                                  const TensorView& input);

// One length per rank, which add up to `rows`. An empty list gives an even split.
[[nodiscard]] std::vector<int64_t> checked_lengths(std::span<const int64_t> lengths, int64_t rows, int ranks);

// An input that stays intact while an output is written: the view itself, or a copy if the two overlap.
class SafeInput {
public:
    explicit SafeInput(const TensorView& input) : input_{input} {}
    void keep_apart_from(const TensorView& output, void* stream);
    [[nodiscard]] const TensorView& view() const { return copy_.absent() ? input_ : copy_; }

private:
    const TensorView& input_;
    Tensor copy_;
};

}  // namespace lockstep::collectives

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/trace_builder.hpp"

// What PyTorch's logs and dumps have in common.
namespace lockstep::formats {

inline constexpr const char* default_group_name = "default_pg";
inline constexpr const char* default_torch_name = "0";

// From any of PyTorch's spellings, such as _ALLGATHER_BASE or all_gather_into_tensor_coalesced.
[[nodiscard]] Op torch_op(std::string_view name);
// From a name such as Float or BFloat16.
[[nodiscard]] Dtype torch_dtype(std::string_view name);

// From a name such as nccl:all_reduce or nccl:send 0->1.
[[nodiscard]] std::string_view operation_in(std::string_view profiling_name);
[[nodiscard]] bool is_transfer(std::string_view operation);

// Several tensors count as one run of elements.
[[nodiscard]] std::optional<Buffer> joined_buffer(std::vector<std::vector<int64_t>> shapes, Dtype dtype);
[[nodiscard]] Buffer tensor_buffer(std::vector<int64_t> shape, Dtype dtype);
// `buffer` is the one whose size all ranks must agree on.
[[nodiscard]] Fingerprint torch_fingerprint(Op op, std::optional<Buffer> buffer);

// From a call's input and output, each where the source has it.
[[nodiscard]] Fingerprint torch_fingerprint(Op op, std::optional<Buffer> input, std::optional<Buffer> output);

// The number in the last "[rank3]" of the text, or unknown_rank.
[[nodiscard]] int32_t prefixed_rank(std::string_view text);
// From a text that starts with "/srv/train.py:88".
[[nodiscard]] std::optional<Site> site_in(std::string_view place, std::string_view function);

// Keeps the frames, innermost first, and takes the innermost one of the user's own as the site.
void set_stack(CallDescription& call, std::vector<Site> frames);

}  // namespace lockstep::formats

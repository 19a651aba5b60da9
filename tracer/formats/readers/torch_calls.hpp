#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/trace_builder.hpp"

// What PyTorch's logs and dumps have in common.
namespace lockstep::formats {

inline constexpr const char* default_group_name = "default_pg";

// From any of PyTorch's spellings, such as _ALLGATHER_BASE or all_gather_into_tensor_coalesced.
[[nodiscard]] Op torch_op(std::string_view name);
// From a name such as Float or BFloat16.
[[nodiscard]] Dtype torch_dtype(std::string_view name);

[[nodiscard]] Buffer tensor_buffer(std::vector<int64_t> shape, Dtype dtype);
// `buffer` is the one whose size all ranks must agree on.
[[nodiscard]] Fingerprint torch_fingerprint(Op op, std::optional<Buffer> buffer);

// Keeps the frames, innermost first, and takes the innermost one of the user's own as the site.
void set_stack(CallDescription& call, std::vector<Site> frames);

}  // namespace lockstep::formats

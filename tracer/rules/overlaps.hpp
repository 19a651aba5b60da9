#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "model/fingerprint.hpp"

namespace lockstep {

// Two of the first `peers` blocks of a v or w buffer that certainly share memory. Blocks that interleave, such as the
// columns of a matrix, are compared piece by piece, and of very many pieces only each block's first.
[[nodiscard]] std::optional<std::pair<int32_t, int32_t>> overlapping_blocks(const Buffer& buffer, int32_t peers);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <vector>

namespace lockstep {

// The strongly connected components of a directed graph that have two nodes or more, each in ascending order.
[[nodiscard]] std::vector<std::vector<uint32_t>> cycles_in(const std::vector<std::vector<uint32_t>>& edges);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::viewer {

// Gives each node a column, as early as possible, so that every route's nodes have columns of their own, in its order.
// Collectives of disjoint communicators thus share a column. Where routes disagree on the order, one of them gives way.
// A route holds a node at most once. Nodes on no route get no_id.
[[nodiscard]] std::vector<uint32_t> assign_columns(const std::vector<std::vector<uint32_t>>& routes,
                                                   uint32_t node_count);

}  // namespace lockstep::viewer

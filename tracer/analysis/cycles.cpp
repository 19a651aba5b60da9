#include "analysis/cycles.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// Appends what `start` reaches and was not yet seen, each node after those below it. Chains of waiting ranks can be too
// long for recursion.
void visit(const std::vector<std::vector<uint32_t>>& edges, uint32_t start, std::vector<bool>& seen,
           std::vector<uint32_t>& finished) {
    if (seen[start]) return;
    seen[start] = true;
    std::vector<std::pair<uint32_t, size_t>> path{{start, 0}};
    while (!path.empty()) {
        auto& [node, next_edge] = path.back();
        if (next_edge == edges[node].size()) {
            finished.push_back(node);
            path.pop_back();
        } else if (const uint32_t next = edges[node][next_edge++]; !seen[next]) {
            seen[next] = true;
            path.emplace_back(next, 0);
        }
    }
}

}  // namespace

// Kosaraju's algorithm.
std::vector<std::vector<uint32_t>> cycles_in(const std::vector<std::vector<uint32_t>>& edges) {
    std::vector<std::vector<uint32_t>> reversed(edges.size()), components;
    std::vector<uint32_t> order;
    std::vector<bool> seen(edges.size());
    for (uint32_t node = 0; node < edges.size(); ++node) {
        for (const uint32_t next : edges[node]) reversed[next].push_back(node);
        visit(edges, node, seen, order);
    }
    seen.assign(edges.size(), false);
    std::ranges::reverse(order);
    for (const uint32_t node : order) {
        std::vector<uint32_t> component;
        visit(reversed, node, seen, component);
        std::ranges::sort(component);
        if (component.size() > 1) components.push_back(std::move(component));
    }
    std::ranges::sort(components);
    return components;
}

}  // namespace lockstep

#include "viewer/state/columns.hpp"

#include <algorithm>
#include <unordered_set>

#include "model/ids.hpp"

namespace lockstep::viewer {
namespace {

// Walks all routes at once. A route stops at a node until every other route through it has arrived.
class Walk {
public:
    Walk(const std::vector<std::vector<uint32_t>>& routes, uint32_t node_count)
        : routes_{routes}, walkers_(routes.size()), nodes_(node_count), columns_(node_count, no_id) {
        for (uint32_t route = 0; route < routes.size(); ++route) {
            for (const uint32_t node : routes[route]) ++nodes_[node].awaited;
            ready_.push_back(route);
        }
    }

    std::vector<uint32_t> finish() && {
        for (uint32_t unfinished = 0; unfinished < routes_.size();) {
            if (!ready_.empty()) {
                const uint32_t route = ready_.back();
                ready_.pop_back();
                advance(route);
            } else if (walkers_[unfinished].position == routes_[unfinished].size()) {
                ++unfinished;
            } else {
                // The routes wait for each other in a cycle. Break it by giving this node a column that no other node
                // may take, since the routes that have yet to reach the node will need it free.
                reserved_.insert(column_count_);
                place(routes_[unfinished][walkers_[unfinished].position], column_count_);
            }
        }
        return std::move(columns_);
    }

private:
    struct Walker {
        uint32_t position = 0;
        uint32_t free_column = 0;
        uint32_t next_waiting = no_id;
    };
    struct Node {
        uint32_t awaited = 0;
        uint32_t first_waiting = no_id;
    };

    void advance(uint32_t route) {
        Walker& walker = walkers_[route];
        const std::vector<uint32_t>& steps = routes_[route];
        while (walker.position < steps.size() && columns_[steps[walker.position]] != no_id) ++walker.position;
        if (walker.position == steps.size()) return;

        const uint32_t id = steps[walker.position];
        Node& node = nodes_[id];
        walker.next_waiting = node.first_waiting;
        node.first_waiting = route;
        if (--node.awaited > 0) return;

        uint32_t column = 0;
        for (uint32_t each = route; each != no_id; each = walkers_[each].next_waiting) {
            column = std::max(column, walkers_[each].free_column);
        }
        while (!reserved_.empty() && reserved_.contains(column)) ++column;
        place(id, column);
    }

    void place(uint32_t node, uint32_t column) {
        columns_[node] = column;
        column_count_ = std::max(column_count_, column + 1);
        for (uint32_t each = nodes_[node].first_waiting; each != no_id; each = walkers_[each].next_waiting) {
            walkers_[each].free_column = column + 1;
            ready_.push_back(each);
        }
    }

    const std::vector<std::vector<uint32_t>>& routes_;
    std::vector<Walker> walkers_;
    std::vector<Node> nodes_;
    std::vector<uint32_t> columns_;
    std::vector<uint32_t> ready_;
    std::unordered_set<uint32_t> reserved_;
    uint32_t column_count_ = 0;
};

}  // namespace

std::vector<uint32_t> assign_columns(const std::vector<std::vector<uint32_t>>& routes, uint32_t node_count) {
    return Walk{routes, node_count}.finish();
}

}  // namespace lockstep::viewer

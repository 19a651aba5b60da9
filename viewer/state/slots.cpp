#include "viewer/state/slots.hpp"

#include <algorithm>
#include <unordered_set>

#include "model/ids.hpp"

namespace lockstep::viewer {
namespace {

// Walks all routes at once. A route stops at a node until every other route through it has arrived.
class Walk {
public:
    Walk(const std::vector<std::vector<uint32_t>>& routes, uint32_t node_count)
        : routes_{routes}, walkers_(routes.size()), nodes_(node_count), slots_(node_count, no_id) {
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
                // A cycle. No one else may use this slot, since those who have yet to arrive need it too.
                reserved_.insert(slot_count_);
                place(routes_[unfinished][walkers_[unfinished].position], slot_count_);
            }
        }
        return std::move(slots_);
    }

private:
    struct Walker {
        uint32_t position = 0;
        uint32_t free_slot = 0;
        uint32_t next_waiting = no_id;
    };
    struct Node {
        uint32_t awaited = 0;
        uint32_t first_waiting = no_id;
    };

    void advance(uint32_t route) {
        Walker& walker = walkers_[route];
        const std::vector<uint32_t>& steps = routes_[route];
        while (walker.position < steps.size() && slots_[steps[walker.position]] != no_id) ++walker.position;
        if (walker.position == steps.size()) return;

        const uint32_t id = steps[walker.position];
        Node& node = nodes_[id];
        walker.next_waiting = node.first_waiting;
        node.first_waiting = route;
        if (--node.awaited > 0) return;

        uint32_t slot = 0;
        for (uint32_t each = route; each != no_id; each = walkers_[each].next_waiting) {
            slot = std::max(slot, walkers_[each].free_slot);
        }
        while (!reserved_.empty() && reserved_.contains(slot)) ++slot;
        place(id, slot);
    }

    void place(uint32_t node, uint32_t slot) {
        slots_[node] = slot;
        slot_count_ = std::max(slot_count_, slot + 1);
        for (uint32_t each = nodes_[node].first_waiting; each != no_id; each = walkers_[each].next_waiting) {
            walkers_[each].free_slot = slot + 1;
            ready_.push_back(each);
        }
    }

    const std::vector<std::vector<uint32_t>>& routes_;
    std::vector<Walker> walkers_;
    std::vector<Node> nodes_;
    std::vector<uint32_t> slots_;
    std::vector<uint32_t> ready_;
    std::unordered_set<uint32_t> reserved_;
    uint32_t slot_count_ = 0;
};

}  // namespace

std::vector<uint32_t> assign_slots(const std::vector<std::vector<uint32_t>>& routes, uint32_t node_count) {
    return Walk{routes, node_count}.finish();
}

}  // namespace lockstep::viewer

#include "replay/planner/draft.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace lockstep::replay {

uint32_t Draft::intern(Fingerprint arguments) {
    const auto [entry, is_new] = argument_ids_.try_emplace(arguments.identity(), plan.arguments.size());
    if (is_new) plan.arguments.push_back(std::move(arguments));
    return entry->second;
}

void Draft::note(const std::string& sentence) {
    if (std::ranges::count(plan.notes, sentence) == 0) plan.notes.push_back(sentence);
}

void Draft::change(const std::string& sentence) {
    constexpr size_t most_listed = 12;
    if (std::ranges::count(plan.changes, sentence) > 0) return;
    if (++changes_ <= most_listed) return plan.changes.push_back(sentence);
    plan.changes.resize(most_listed);
    plan.changes.push_back("Changes not listed: " + std::to_string(changes_ - most_listed) + ".");
}

std::string Draft::ranks_text(std::span<const int32_t> ranks) const {
    std::vector<int32_t> world_ranks;
    for (const int32_t rank : ranks) world_ranks.push_back(plan.world_ranks[rank]);
    std::ranges::sort(world_ranks);
    world_ranks.erase(std::unique(world_ranks.begin(), world_ranks.end()), world_ranks.end());
    return lockstep::ranks_text(world_ranks);
}

void align_starts_with_requests(Draft& draft) {
    const auto as_start = [&](uint32_t made_with) {
        if (made_with == no_id || draft.plan.arguments[made_with].form != Form::persistent_init) return no_id;
        Fingerprint start = draft.plan.arguments[made_with];
        start.form = Form::persistent_start;
        return draft.intern(std::move(start));
    };
    for (Collective& start : draft.plan.collectives) {
        if (start.init == no_id) continue;
        const Collective& init = draft.plan.collectives[start.init];
        start.by_index = init.by_index;
        for (size_t member = 0; member < draft.plan.comms[start.comm].ranks.size(); ++member) {
            Call& call = start.calls[member];
            if (call.happens()) call.passed = as_start(init.calls[member].passed);
            if (call.right != no_id) call.right = as_start(init.calls[member].right);
        }
    }
}

}  // namespace lockstep::replay

#include "rules/meeting.hpp"

#include <algorithm>
#include <cctype>

#include "model/text.hpp"

namespace lockstep {

std::string Meeting::ranks_text(std::span<const int32_t> some_members) const {
    std::vector<int32_t> ranks;
    for (const int32_t member : some_members) {
        ranks.push_back(members[member].world_rank == unknown_rank ? member : members[member].world_rank);
    }
    std::ranges::sort(ranks);
    return lockstep::ranks_text(ranks);
}

std::string sentence(std::string text) {
    if (text.empty()) return text;
    text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
    return text.ends_with('.') ? text : text + ".";
}

}  // namespace lockstep

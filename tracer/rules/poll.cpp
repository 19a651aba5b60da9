#include "rules/poll.hpp"

#include <algorithm>

namespace lockstep {

void Poll::vote(int32_t member, uint64_t value) {
    size_t party = 0;
    if (!parties_.empty() && parties_.front().value != value) {
        party = party_of_value_.try_emplace(value, parties_.size()).first->second;
    }
    if (party == parties_.size()) parties_.push_back({.value = value});
    std::vector<int32_t>& members = parties_[party].members;
    if (members.empty() || members.back() != member) members.push_back(member);
}

const Poll::Party* Poll::majority() const {
    const Party* largest = nullptr;
    size_t most = 0;
    for (const Party& party : parties_) {
        if (party.members.size() >= most) largest = party.members.size() == most ? nullptr : &party;
        most = std::max(most, party.members.size());
    }
    return largest;
}

std::vector<int32_t> Poll::dissenters() const {
    const Party* const reference = majority();
    std::vector<int32_t> members;
    for (const Party& party : parties_) {
        if (&party != reference) members.insert(members.end(), party.members.begin(), party.members.end());
    }
    std::ranges::sort(members);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    return members;
}

std::optional<Fault> Poll::fault(const Meeting& meeting, Kind kind, Severity severity, const Describe& describe) const {
    if (agreed()) return std::nullopt;
    constexpr size_t most_named = 3;
    const auto told = [&](const Party& party) {
        return meeting.ranks_text(party.members) + " " + describe(party.value, party.members.front());
    };
    const Party* const reference = majority();
    std::string message;
    size_t others = 0;
    for (const Party& party : parties_) {
        if (&party != reference && ++others <= most_named) message += (message.empty() ? "" : "; ") + told(party);
    }
    if (others > most_named) message += "; " + std::to_string(others - most_named) + " more differ";
    if (reference) message += "; " + told(*reference);
    return Fault{kind, severity, dissenters(), sentence(message)};
}

}  // namespace lockstep

#include "replay/planner/intercomms.hpp"

#include <algorithm>

namespace lockstep::replay {
namespace {

using Number = std::pair<CommId, int64_t>;

// One group's call. Both groups' calls overlap, since no rank can leave before all have entered.
struct Creation {
    int64_t last_entry_ns = INT64_MIN;
    int64_t first_exit_ns = INT64_MAX;

    [[nodiscard]] bool overlaps(const Creation& other) const {
        return last_entry_ns <= other.first_exit_ns && other.last_entry_ns <= first_exit_ns;
    }
};

std::optional<Creation> creation_at(const Trace& trace, const Analysis& analysis, Number number) {
    Creation creation;
    for (const Member& member : trace.comms[number.first].members) {
        const std::optional<uint32_t> position = member.calls.position_of_seq(number.second);
        if (!position) return std::nullopt;
        const CallRef call{member.process, member.calls.calls()[*position]};
        const std::optional<int64_t> exit_ns = trace.exit_ns(call);
        if (trace.fingerprint(call).op != Op::intercomm_create || !exit_ns) return std::nullopt;
        const ClockCorrection clock = analysis.clocks[member.process];
        creation.last_entry_ns =
            std::max(creation.last_entry_ns, trace.enter_ns(call) + clock.offset_ns - clock.error_ns);
        creation.first_exit_ns = std::min(creation.first_exit_ns, *exit_ns + clock.offset_ns + clock.error_ns);
    }
    return creation;
}

std::map<Number, Creation> all_creations(const Trace& trace, const Analysis& analysis) {
    std::map<Number, Creation> creations;
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        if (trace.comms[comm].members.empty()) continue;
        const Member& leader = trace.comms[comm].members[0];
        for (uint32_t position = 0; position < leader.calls.size(); ++position) {
            if (trace.fingerprint({leader.process, leader.calls.calls()[position]}).op != Op::intercomm_create) {
                continue;
            }
            const Number number{comm, leader.calls.seq_at(position)};
            if (const auto creation = creation_at(trace, analysis, number)) creations.emplace(number, *creation);
        }
    }
    return creations;
}

// Whether two communicators are the groups of an intercommunicator.
bool joins(const Comm& inter, const Comm& one, const Comm& other) {
    const auto same = [](std::span<const Member> group, const Comm& comm) {
        return std::ranges::equal(group, comm.members, {}, &Member::process, &Member::process);
    };
    const std::span<const Member> first = std::span{inter.members}.first(inter.first_group_size);
    const std::span<const Member> second = std::span{inter.members}.subspan(inter.first_group_size);
    return (same(first, one) && same(second, other)) || (same(first, other) && same(second, one));
}

}  // namespace

std::map<Number, CommId> pair_intercomm_creations(const Trace& trace, const Analysis& analysis) {
    std::map<Number, CommId> made;
    std::map<Number, Creation> unpaired = all_creations(trace, analysis);
    // Repeats until nothing changes, since each pair that is found removes a candidate for the others.
    for (size_t left = 0; left != unpaired.size();) {
        left = unpaired.size();
        for (CommId id = 0; id < trace.comms.size(); ++id) {
            const Comm& inter = trace.comms[id];
            const auto known = unpaired.find({inter.parent, inter.parent_seq});
            if (inter.kind != CommKind::inter || !inter.matchable || known == unpaired.end()) continue;
            std::vector<Number> candidates;
            for (const auto& [number, creation] : unpaired) {
                if (creation.overlaps(known->second) &&
                    joins(inter, trace.comms[inter.parent], trace.comms[number.first])) {
                    candidates.push_back(number);
                }
            }
            if (candidates.size() != 1) continue;
            for (const Number& number : {known->first, candidates[0]}) {
                made.emplace(number, id);
                unpaired.erase(number);
            }
        }
    }
    return made;
}

}  // namespace lockstep::replay

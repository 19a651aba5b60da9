#include "analysis/checks/parting.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "model/path.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

Poll poll_of_paths(const Evidence& evidence, std::span<const CallRef> calls) {
    Poll poll;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        const uint64_t place = calls[member] ? evidence.likenesses.of(calls[member]).place : 0;
        if (place != 0) poll.vote(member, place);
    }
    return poll;
}

bool root_is_alone(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls, const Poll& paths) {
    const auto root_of = [&](const Poll::Party& party) {
        const Fingerprint& call = evidence.trace.fingerprint(calls[party.members.front()]);
        return info(call.op).rooted() ? seat_of(comm, party.members.front()).root_member(call.root) : unknown_rank;
    };
    if (paths.parties().size() != 2) return false;
    const int32_t root = root_of(paths.parties().front());
    return root == root_of(paths.parties().back()) &&
           std::ranges::any_of(paths.parties(),
                               [&](const Poll::Party& party) { return party.members == Members{root}; });
}

// Two members' paths, column by column.
class Pairing {
public:
    Pairing(const Evidence& evidence, CommId comm, uint32_t one, uint32_t other)
        : evidence_{evidence},
          alignment_{evidence.analysis.alignments[comm]},
          members_{one, other},
          history_{threshold::history_columns(evidence.trace.comms[comm].size())} {}

    [[nodiscard]] uint32_t oldest_before(uint32_t column) const { return column - std::min(column, history_); }
    [[nodiscard]] CallRef call(size_t side, uint32_t column) const {
        return column < alignment_.columns() ? alignment_.call_at(evidence_.trace, members_[side], column) : CallRef{};
    }
    // 0 where there is no call.
    [[nodiscard]] uint64_t place(size_t side, uint32_t column) const {
        const CallRef made = call(side, column);
        return made ? evidence_.likenesses.of(made).place : 0;
    }
    [[nodiscard]] bool together(uint32_t column) const {
        return place(0, column) != 0 && place(0, column) == place(1, column);
    }
    [[nodiscard]] bool apart(uint32_t column) const {
        return place(0, column) != 0 && place(1, column) != 0 && !together(column);
    }
    // The same whichever of the two took which path.
    [[nodiscard]] uint64_t paths(uint32_t column) const {
        return scramble(place(0, column)) + scramble(place(1, column));
    }

    // Whether the column's paths have met before, and the members then came together again.
    [[nodiscard]] bool rejoined_before(uint32_t column) const {
        bool rejoined = false;
        for (uint32_t earlier = column; earlier-- > oldest_before(column);) {
            if (rejoined && paths(earlier) == paths(column)) return true;
            rejoined |= together(earlier);
        }
        return false;
    }
    // Whether they come together after the column, or repeat it for as far as is looked.
    [[nodiscard]] bool stay_in_step(uint32_t column) const {
        for (uint32_t later = column + 1; later <= column + threshold::furthest_swap_columns; ++later) {
            if (paths(later) != paths(column)) return together(later);
        }
        return true;
    }
    // Whether one has made the very call that the other makes in the column.
    [[nodiscard]] bool have_shared(uint32_t column) const {
        for (uint32_t earlier = oldest_before(column); earlier < column; ++earlier) {
            if (evidence_.look_alike(call(0, earlier), call(1, column)) ||
                evidence_.look_alike(call(1, earlier), call(0, column)))
                return true;
        }
        return false;
    }

private:
    const Evidence& evidence_;
    const Alignment& alignment_;
    uint32_t members_[2];
    uint32_t history_;
};

enum class Kinship : uint8_t {
    other_libraries,
    distant,
    branches,       // they differ in one frame, by a few lines
    indiscernible,  // as `branches` without lines, where a compiler may have made two calls of one; or other programs
};

std::vector<const Site*> own_frames(const Path& path) {
    std::vector<const Site*> frames{path.site};
    frames.insert(frames.end(), path.callers.begin(), path.callers.end());
    return frames;
}

Kinship kinship_of(const Evidence& evidence, CallRef one, CallRef other) {
    const Path paths[] = {path_of(evidence.trace, one), path_of(evidence.trace, other)};
    const std::vector<const Site*> ours = own_frames(paths[0]), theirs = own_frames(paths[1]);
    const auto is_script = [](const Site* frame) { return frame->function == "<module>"; };
    const bool other_scripts =
        is_script(ours.back()) && is_script(theirs.back()) && ours.back()->file != theirs.back()->file;
    if (other_scripts || evidence.process(one).program != evidence.process(other).program)
        return Kinship::indiscernible;
    if (paths[0].entries_text() != paths[1].entries_text()) return Kinship::other_libraries;
    if (ours.size() != theirs.size()) return Kinship::distant;
    size_t branches = 0;
    for (size_t depth = 0; depth < ours.size(); ++depth) {
        const Site &left = *ours[depth], &right = *theirs[depth];
        if (place_of(left) == place_of(right)) continue;
        if (left.file != right.file || left.function != right.function) return Kinship::distant;
        if (std::abs(left.line - right.line) > threshold::most_lines_between_branches) return Kinship::distant;
        branches += left.file.empty() ? 0 : 1;
    }
    return branches == 0 ? Kinship::indiscernible : branches == 1 ? Kinship::branches : Kinship::distant;
}

// Whether the two have been in different functions since a call with one of them as the root, or for several calls
// after which they came together again.
bool run_code_of_their_own(const Evidence& evidence, CommId id, const Pairing& pairing, uint32_t column) {
    const auto distant = [&](uint32_t at) {
        return pairing.apart(at) && kinship_of(evidence, pairing.call(0, at), pairing.call(1, at)) == Kinship::distant;
    };
    uint32_t first = column, end = column + 1;
    while (first > pairing.oldest_before(column) && distant(first - 1)) {
        const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(evidence.trace, --first);
        if (!are_apart(evidence, evidence.trace.comms[id], calls)) return distant(column);
    }
    while (end <= column + threshold::furthest_swap_columns && distant(end)) ++end;
    return distant(column) && end - first > 1 && pairing.together(end);
}

// The members that absent ones wait to hear from have not been where those are.
Members awaited_by_the_absent(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls) {
    std::set<ProcessId> awaited;
    for (size_t member = 0; member < calls.size(); ++member) {
        const ProcessId id = comm.members[member].process;
        if (calls[member] || id == no_id || evidence.blocking_collective(id) || evidence.standing(id).any) continue;
        awaited.insert(evidence.standing(id).waits_for.begin(), evidence.standing(id).waits_for.end());
    }
    Members members;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (calls[member] && awaited.contains(calls[member].process)) members.push_back(member);
    }
    return members;
}

}  // namespace

bool moves_data(const Fingerprint& call) {
    const auto is_empty = [](const std::optional<Buffer>& side) { return !side || side->total_count() == 0; };
    const bool says_it_is_empty = call.primary() && !call.object && is_empty(call.send) && is_empty(call.recv);
    return info(call.op).flow != Flow::none && !says_it_is_empty;
}

bool are_apart(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls) {
    const Poll paths = poll_of_paths(evidence, calls);
    return !paths.agreed() && comm.first_group_size == 0 && !root_is_alone(evidence, comm, calls, paths);
}

bool are_one_call(const Evidence& evidence, CommId id, uint32_t column, Kind kind) {
    const Comm& comm = evidence.trace.comms[id];
    const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(evidence.trace, column);
    const Poll paths = poll_of_paths(evidence, calls);
    // The two groups of an intercommunicator usually run different code.
    if (paths.agreed() || comm.first_group_size > 0) return true;
    const bool root_explains = root_is_alone(evidence, comm, calls, paths);
    const int32_t first = paths.parties().front().members.front();
    return std::all_of(paths.parties().begin() + 1, paths.parties().end(), [&](const Poll::Party& party) {
        const int32_t member = party.members.front();
        const Kinship kinship = kinship_of(evidence, calls[first], calls[member]);
        if (kinship == Kinship::indiscernible) return true;
        if (kinship == Kinship::other_libraries) return false;
        const Pairing pairing{evidence, id, static_cast<uint32_t>(first), static_cast<uint32_t>(member)};
        if (pairing.rejoined_before(column) || run_code_of_their_own(evidence, id, pairing, column)) return true;
        const bool branches = kinship == Kinship::branches;
        if (pairing.stay_in_step(column)) return branches || root_explains;
        if (pairing.have_shared(column)) return false;
        // A branch on the rank is often for the root, or chooses just the root or the operation.
        return branches && (root_explains || kind == Kind::root_mismatch || kind == Kind::reduce_op_mismatch);
    });
}

bool might_be_one_call(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls) {
    const Poll paths = poll_of_paths(evidence, calls);
    if (paths.parties().size() != 2) return false;
    const Kinship kinship = kinship_of(evidence, calls[paths.parties().front().members.front()],
                                       calls[paths.parties().back().members.front()]);
    return kinship == Kinship::branches || (kinship == Kinship::distant && root_is_alone(evidence, comm, calls, paths));
}

uint32_t parted_for_good(const Evidence& evidence, CommId id, uint32_t column, uint32_t one, uint32_t other) {
    const Matching& matching = evidence.matchings[id];
    if (column > matching.clean_columns) return column;
    const Pairing pairing{evidence, id, one, other};
    const auto kinship_at = [&](uint32_t at) { return kinship_of(evidence, pairing.call(0, at), pairing.call(1, at)); };
    // Each branch of a program may well have a barrier of its own, but not each library function.
    const auto is_odd = [&](uint32_t at) {
        return pairing.apart(at) && !pairing.rejoined_before(at) &&
               (moves_data(evidence.trace.fingerprint(pairing.call(0, at))) ||
                kinship_at(at) == Kinship::other_libraries);
    };
    const auto met_by_chance = [&](uint32_t at) {
        return is_odd(at) && !matching.unsure.contains(at) && kinship_at(at) != Kinship::indiscernible &&
               are_apart(evidence, evidence.trace.comms[id],
                         evidence.analysis.alignments[id].calls_at(evidence.trace, at));
    };
    std::set<uint64_t> pairs;
    uint32_t first = column;
    for (; first > 0 && met_by_chance(first - 1); --first) {
        pairs.insert(pairing.paths(first - 1));
        if (first == pairing.oldest_before(column) || pairs.size() > threshold::most_chance_meetings) return column;
    }
    // Members that run code of their own were apart in the call before too, say as its root and the rest.
    const bool have_own_code = first > 0 && is_odd(first - 1) && kinship_at(first - 1) == Kinship::distant;
    return have_own_code ? column : first;
}

Members strays_in(const Evidence& evidence, const Comm& comm, std::span<const CallRef> calls, bool by_path) {
    Poll poll;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (!calls[member]) continue;
        const Likeness& likeness = evidence.likenesses.of(calls[member]);
        poll.vote(member, by_path ? likeness.place : likeness.operation);
    }
    if (poll.majority()) return poll.dissenters();
    const Members awaited = awaited_by_the_absent(evidence, comm, calls);
    for (const Poll::Party& party : poll.parties()) {
        if (!awaited.empty() && std::ranges::includes(party.members, awaited)) return party.members;
    }
    return poll.dissenters();
}

Case case_of_parting(const Evidence& evidence, Severity severity, CommId comm, uint32_t column, const Members& strays,
                     DifferentCalls particulars) {
    const CallRef call = evidence.analysis.alignments[comm].call_at(evidence.trace, strays.front(), column);
    Case found = case_of_call(evidence, {Kind::call_mismatch, severity}, call, std::move(particulars));
    found.in_doubt = true;
    add_column(evidence, found, strays);
    return found;
}

}  // namespace lockstep

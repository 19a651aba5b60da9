#include "analysis/wording/story.hpp"

#include <algorithm>
#include <map>

#include "analysis/checks/parting.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/thresholds.hpp"
#include "model/back_ends.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// What became of a rank after a call.
struct Sequel {
    bool is_deed = true;  // else a state, whose words follow "is", "were" and the like
    std::string words;

    auto operator<=>(const Sequel&) const = default;
};

constexpr const char* went_on = "went on";
constexpr const char* only_queued = "queued it, and whether it finished is unknown";

bool went_on_without_returning(const Evidence& evidence, CallRef call) {
    const Process& process = evidence.process(call);
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    const bool blocks = arguments.form == Form::blocking && !is_queued(arguments);
    const bool has_later_calls = call.index + 1 < process.calls.size();
    return blocks && has_later_calls && process.exits_known && !process.imported && !process.calls.finished(call.index);
}

Sequel sequel_of(const Evidence& evidence, CallRef call) {
    const Standing& standing = evidence.standing(call.process);
    const Ending ending = evidence.process(call).ending;
    const bool was_last = standing.call == call;
    if (standing.fate == Fate::stopped) return {.is_deed = false, .words = "stopped by the guard"};
    if (standing.queued && standing.gave_up && was_last) return {.words = "waited in it until a timeout"};
    if (ended_badly(standing.fate) && (was_last || evidence.error(call)))
        return {.words = "then " + ending_text(ending)};
    const bool is_pending =
        standing.blocked && !evidence.trace.exit_ns(call) && is_queued(evidence.trace.fingerprint(call));
    if (is_pending || evidence.blocking_collective(call.process) == call)
        return {.is_deed = false, .words = "still waiting"};
    if (evidence.error(call)) return {.words = "got an error"};
    if (goes_unseen(evidence.trace, call) && standing.fate != Fate::finished) return {.words = only_queued};
    if (went_on_without_returning(evidence, call)) return {.words = "went on without returning from it"};
    if (standing.hangs()) return {.words = "hung later"};
    return {.words = ended_badly(standing.fate) ? "later " + ending_text(ending) : went_on};
}

std::string clause_of(const Evidence& evidence, const Comm& comm, const Members& members, const Sequel& sequel) {
    const bool present = is_alive(evidence.fate(comm.members[members.front()].process));
    const bool one = members.size() == 1;
    const char* const to_be = present ? (one ? "is " : "are ") : (one ? "was " : "were ");
    return ranks_text(world_ranks(comm, members)) + " " + (sequel.is_deed ? "" : to_be) + sequel.words;
}

std::string what_came_after(const Evidence& evidence, const Finding& finding, const Members& suspects) {
    const Comm& comm = evidence.trace.comms[finding.comm];
    const std::vector<CallRef> calls =
        evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column);
    const auto is_suspect = [&](int32_t member) { return std::ranges::binary_search(suspects, member); };
    std::map<Sequel, Members> by_sequel;
    for (int32_t member = 0; member < comm.size(); ++member) {
        const bool told_by_message = traits_of(finding.kind).ends_process && is_suspect(member);
        if (!calls[member] || told_by_message || evidence.fate(calls[member].process) == Fate::unknown) continue;
        by_sequel[sequel_of(evidence, calls[member])].push_back(member);
    }
    if (by_sequel.size() == 1 && by_sequel.begin()->first.words == went_on)
        return std::ssize(by_sequel.begin()->second) == comm.size() ? "No rank got an error, and all went on." : "";
    std::string text;
    for (const auto& [sequel, members] : by_sequel) {
        const bool leads = is_suspect(members.front());
        if (!text.empty()) text.insert(leads ? 0 : text.size(), "; ");
        text.insert(leads ? 0 : text.size(), clause_of(evidence, comm, members, sequel));
    }
    return sentence(text);
}

std::string what_came_before(const Evidence& evidence, const Finding& finding) {
    const Matching& matching = evidence.matchings[finding.comm];
    const uint32_t column = finding.column;
    if (column > matching.clean_columns || column == 0 || matching.unsure.contains(column - 1)) return "";
    const Alignment& alignment = evidence.analysis.alignments[finding.comm];
    const auto unchecked_so_far = [&](CallRef call) {
        return !call || evidence.trace.fingerprint(call).op == Op::unknown ||
               (!evidence.process(call).losses.empty() && evidence.process(call).losses.front() <= call.index);
    };
    if (std::ranges::any_of(alignment.calls_at(evidence.trace, column - 1), unchecked_so_far)) return "";
    const Comm& comm = evidence.trace.comms[finding.comm];
    uint32_t parted = column - std::min(column, threshold::history_columns(comm.size()));
    while (parted < column && !are_apart(evidence, comm, alignment.calls_at(evidence.trace, parted))) ++parted;
    const auto number = [&](uint32_t at) { return "#" + std::to_string(alignment.seq_of(evidence.trace, at)); };
    if (parted == column) return "All ranks agreed up to " + number(column - 1) + ".";
    return "The arguments agreed up to " + number(column - 1) + ", but the ranks came to " + number(parted) +
           " by different paths.";
}

}  // namespace

std::string story_of(const Evidence& evidence, const Case& found) {
    if (!found.proven || !found.column_suspects || found.finding.kind == Kind::stuck_call) return "";
    const std::string before = what_came_before(evidence, found.finding);
    const std::string after = what_came_after(evidence, found.finding, *found.column_suspects);
    return before + (before.empty() || after.empty() ? "" : " ") + after;
}

}  // namespace lockstep

#include "analysis/checks/case.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

std::string kind_words(Kind kind) {
    switch (kind) {
        case Kind::op_mismatch: return "operation mismatch in";
        case Kind::reduce_op_mismatch: return "reduction operation mismatch in";
        case Kind::in_place_mismatch: return "in-place mismatch in";
        case Kind::op_on_derived_type: return "built-in operation on a derived type in";
        case Kind::extra_call: return "extra call of";
        case Kind::not_member: return "call from outside the group:";
        case Kind::died_in_call: return "died in";
        case Kind::request_leak: return "request never completed for";
        case Kind::buffer_modified: return "buffer modified during";
        case Kind::site_mismatch: return "call sites swapped at";
        case Kind::non_finite: return "NaN or infinity in";
        case Kind::comm_leak: return "communicator leak from";
        case Kind::repaired: return "repaired";
        default: break;
    }
    std::string words{kind_name(kind)};
    std::ranges::replace(words, '_', ' ');
    return words + " in";
}

// Equal for calls whose rows in the report would read the same.
uint64_t row_key(const Trace& trace, CallRef call, Kind kind) {
    const CallFields fields = call_fields(trace, call);
    uint64_t key = kind == Kind::in_place_mismatch ? hash_text(fields[Field::in_place]) : 0;
    for (const std::string& cell : argument_cells(trace, call, fields)) key = hash_of(key, hash_text(cell));
    key = hash_of(key, hash_text(site_and_callers(trace, call)));
    for (const Field field : {Field::operation, Field::layout, Field::settings})
        key = hash_of(key, hash_text(fields[field]));
    return key;
}

std::string fate(const Evidence& evidence, CallRef call) {
    const Process& process = evidence.process(call);
    const EndKind end = process.ending.kind;
    if (end == EndKind::unknown) return "";
    if (end == EndKind::guard) return "%stopped by the guard";
    const Standing& standing = evidence.analysis.waits[call.process];
    const bool died = end == EndKind::aborted || end == EndKind::crashed;
    const bool failed = died || (end == EndKind::exited && process.ending.code != 0);
    if (failed && (standing.call == call || evidence.error(call))) return "then " + ending_text(process.ending);
    if (standing.blocked && standing.call == call) return "%still waiting";
    if (evidence.error(call)) return "got an error";
    const bool has_later_calls = call.index + 1 < process.calls.size();
    const bool blocks =
        evidence.trace.fingerprint(call).form == Form::blocking && process.exits_known && !process.imported;
    if (blocks && has_later_calls && !process.calls.finished(call.index)) return "went on without returning from it";
    return failed ? "later " + ending_text(process.ending) : "went on";
}

// "Rank 2 then aborted; ranks 0-1,3 were still waiting."
std::string aftermath(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls,
                      std::span<const int32_t> suspects) {
    std::map<std::string, std::vector<int32_t>> by_fate;
    for (int32_t member = 0; member < comm.size(); ++member) {
        if (calls[member]) by_fate[fate(evidence, calls[member])].push_back(member);
    }
    by_fate.erase("");
    if (by_fate.size() == 1 && by_fate.contains("went on")) {
        return std::ssize(by_fate.begin()->second) == comm.size() ? "No rank got an error, and all went on." : "";
    }
    std::string text;
    for (const auto& [what, members] : by_fate) {
        std::string verb = what;
        const bool present = evidence.process(calls[members.front()]).ending.kind == EndKind::running;
        const bool one = members.size() == 1;
        if (verb.starts_with('%')) verb.replace(0, 1, present ? (one ? "is " : "are ") : (one ? "was " : "were "));
        const std::string clause = ranks_text(world_ranks(comm, members)) + " " + verb;
        const bool leads = std::ranges::binary_search(suspects, members.front());
        if (!text.empty()) text.insert(leads ? 0 : text.size(), "; ");
        text.insert(leads ? 0 : text.size(), clause);
    }
    return sentence(text);
}

std::string history(const Evidence& evidence, const Case& found) {
    const Matching& matching = evidence.matchings[found.finding.comm];
    const uint32_t column = found.finding.column;
    if (column > matching.clean_columns || column == 0 || matching.unsure.contains(column - 1)) return "";
    const Alignment& alignment = evidence.analysis.alignments[found.finding.comm];
    const std::vector<CallRef> before = alignment.calls_at(evidence.trace, column - 1);
    if (std::ranges::count(before, CallRef{}) > 0) return "";
    return "All ranks agreed up to #" + std::to_string(alignment.seq_of(evidence.trace, column - 1)) + ".";
}

void add_groups(const Evidence& evidence, Case& found, const std::vector<CallRef>& calls,
                std::span<const int32_t> suspects, const Remark& remark) {
    // With count vectors, every rank may have a row of its own.
    constexpr size_t most_groups = 64;
    const Comm& comm = evidence.trace.comms[found.finding.comm];
    std::map<std::tuple<FingerprintId, SiteId, StackId, LabelId>, uint64_t> row_keys;
    std::map<uint64_t, size_t> group_of_key;
    std::vector<RankGroup> groups[2];
    for (int32_t member = 0; member < comm.size(); ++member) {
        const CallRef call = calls[member];
        const ProcessId process = comm.members[member].process;
        if (comm.members[member].world_rank == unknown_rank) continue;
        const bool suspect = std::ranges::binary_search(suspects, member);
        RankGroup group{.call = call, .remark = remark ? remark(member, call) : ""};
        if (!call && group.remark.empty()) {
            group.remark = process == no_id ? "no record" : "not here; " + whereabouts(evidence, process);
        }
        uint64_t key = 0;
        if (groups[suspect].size() >= most_groups) {
            group = {.remark = "each different"};
        } else if (call) {
            const CallContext& context = evidence.trace.context(call);
            const auto [entry, added] =
                row_keys.try_emplace({context.fingerprint, context.site, context.stack, context.label});
            key = added ? entry->second = row_key(evidence.trace, call, found.finding.kind) : entry->second;
        }
        const auto [entry, added] =
            group_of_key.try_emplace(hash_of(key, suspect, hash_text(group.remark)), groups[suspect].size());
        if (added) groups[suspect].push_back(group);
        groups[suspect][entry->second].ranks.push_back(comm.members[member].world_rank);
    }
    for (std::vector<RankGroup>& side : groups) {
        std::ranges::stable_sort(side, std::greater{}, [](const RankGroup& group) { return group.ranks.size(); });
        for (RankGroup& group : side) std::ranges::sort(found.finding.groups.emplace_back(std::move(group)).ranks);
    }
}

}  // namespace

Case case_of_call(const Evidence& evidence, Kind kind, Severity severity, CallRef call) {
    const Trace& trace = evidence.trace;
    Case found = case_titled(kind, severity, kind_words(kind) + " " + call_name(trace, call));
    Finding& finding = found.finding;
    finding.world = evidence.process(call).world;
    finding.comm = trace.context(call).comm;
    finding.seq = trace.seq(call);
    if (finding.comm != no_id) finding.column = evidence.analysis.alignments[finding.comm].column_of(trace, call);
    finding.call = call;
    finding.op = op_name(trace.fingerprint(call).op, trace.fingerprint(call).form);
    found.time_ns = evidence.entered_ns(call);
    return found;
}

Case case_titled(Kind kind, Severity severity, std::string title) {
    return {.finding = {.kind = kind, .severity = severity, .title = std::move(title)}};
}

void add_column(const Evidence& evidence, Case& found, std::span<const int32_t> suspects, const Remark& remark) {
    Finding& finding = found.finding;
    if (finding.column == no_id) return add_suspect(evidence, found, finding.call);
    const Comm& comm = evidence.trace.comms[finding.comm];
    const Alignment& alignment = evidence.analysis.alignments[finding.comm];
    const std::vector<CallRef> calls = alignment.calls_at(evidence.trace, finding.column);
    finding.suspects = world_ranks(comm, suspects);
    add_groups(evidence, found, calls, suspects, remark);
    for (uint32_t member = 0; member < calls.size(); ++member) {
        if (comm.members[member].process == no_id) continue;
        const CallRef next = alignment.call_from(evidence.trace, member, finding.column);
        found.marks.push_back({comm.members[member].process, next.index, !calls[member]});
    }
    if (finding.severity != Severity::error) return;
    std::string story = history(evidence, found);
    // The message of a death tells its suspects' fate.
    std::vector<CallRef> untold = calls;
    for (const int32_t suspect : finding.kind == Kind::died_in_call ? suspects : suspects.first(0))
        untold[suspect] = {};
    const std::string after = aftermath(evidence, comm, untold, suspects);
    story += (story.empty() || after.empty() ? "" : " ") + after;
    if (!story.empty()) finding.notes.push_back(story);
}

void add_suspect(const Evidence& evidence, Case& found, CallRef call, const std::string& remark) {
    constexpr size_t most_groups = 64;
    const auto insert_rank = [&](std::vector<int32_t>& ranks) {
        const auto at = std::ranges::lower_bound(ranks, evidence.trace.rank(call));
        if (at != ranks.end() && *at == evidence.trace.rank(call)) return false;
        ranks.insert(at, evidence.trace.rank(call));
        return true;
    };
    if (!insert_rank(found.finding.suspects)) return;
    found.marks.push_back({call.process, call.index});
    std::vector<RankGroup>& groups = found.finding.groups;
    auto group = std::ranges::find_if(groups, [&](const RankGroup& each) {
        const Likeness& theirs = evidence.likenesses.of(each.call);
        return each.remark == remark && theirs.gist == evidence.likenesses.of(call).gist &&
               theirs.place == evidence.likenesses.of(call).place;
    });
    if (group == groups.end() && groups.size() == most_groups) return;
    insert_rank(
        (group == groups.end() ? groups.emplace_back(RankGroup{.call = call, .remark = remark}) : *group).ranks);
}

bool had_trouble(const Evidence& evidence, const Comm& comm, std::span<const int32_t> members) {
    return std::ranges::any_of(members, [&](int32_t member) {
        const Process& process = evidence.trace.processes[comm.members[member].process];
        const EndKind end = process.ending.kind;
        return end == EndKind::crashed || end == EndKind::aborted ||
               (end == EndKind::exited && process.ending.code != 0) ||
               std::ranges::any_of(process.details, [](const auto& entry) { return entry.second.error.has_value(); });
    });
}

std::string whereabouts(const Evidence& evidence, ProcessId process) {
    const Ending ending = evidence.trace.processes[process].ending;
    const Standing& standing = evidence.analysis.waits[process];
    if (ending.kind == EndKind::unknown) return "its log ends " + standing.text;
    if (ending.kind == EndKind::running || ending.kind == EndKind::killed || ending.kind == EndKind::guard) {
        return "last seen " + standing.text;
    }
    return ending_text(ending) + " " + standing.text;
}

std::vector<int32_t> world_ranks(const Comm& comm, std::span<const int32_t> members) {
    std::vector<int32_t> ranks;
    for (const int32_t member : members) ranks.push_back(comm.members[member].world_rank);
    std::ranges::sort(ranks);
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    return ranks;
}

}  // namespace lockstep

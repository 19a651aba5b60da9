#include "analysis/wording/rows.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// With count vectors, every rank may have a row of its own.
constexpr size_t most_groups = 64;
constexpr size_t most_endings = 32;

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

std::string why_absent(const Evidence& evidence, ProcessId process) {
    if (process == no_id) return "no record";
    return "not here; " + fate_and_place(evidence.trace.processes[process], evidence.standing(process));
}

// Where an absent rank went in place of the call.
std::vector<SiteId> stack_outside_calls(const Evidence& evidence, ProcessId process) {
    if (process == no_id || evidence.standing(process).blocked) return {};
    const std::vector<const ThreadStack*> threads = telling_threads(evidence.trace, process);
    if (threads.empty() || own_frame_of(evidence.trace, threads.front()->stack) == no_id) return {};
    return telling_frames(evidence.trace, threads.front()->stack);
}

std::vector<RankGroup> rows_of_column(const Evidence& evidence, const Finding& finding, const Members& suspects,
                                      const Remark& remark) {
    const Comm& comm = evidence.trace.comms[finding.comm];
    const std::vector<CallRef> calls =
        evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column);
    std::map<std::tuple<FingerprintId, SiteId, StackId, LabelId>, uint64_t> row_keys;
    std::map<uint64_t, size_t> group_of_key;
    std::vector<RankGroup> groups[2];  // of the innocent, and of the suspects
    for (int32_t member = 0; member < comm.size(); ++member) {
        const CallRef call = calls[member];
        if (comm.members[member].world_rank == unknown_rank) continue;
        const bool suspect = std::ranges::binary_search(suspects, member);
        RankGroup group{.call = call, .remark = remark ? remark(member, call) : ""};
        if (!call && group.remark.empty()) group.remark = why_absent(evidence, comm.members[member].process);
        uint64_t key = 0;
        if (groups[suspect].size() >= most_groups) {
            group = {.remark = "each different"};
        } else if (call) {
            const CallContext& context = evidence.trace.context(call);
            const auto [entry, added] =
                row_keys.try_emplace({context.fingerprint, context.site, context.stack, context.label});
            key = added ? entry->second = row_key(evidence.trace, call, finding.kind) : entry->second;
        }
        const auto [entry, added] =
            group_of_key.try_emplace(hash_of(key, suspect, hash_text(group.remark)), groups[suspect].size());
        if (added && !call && suspect) group.stack = stack_outside_calls(evidence, comm.members[member].process);
        if (added) groups[suspect].push_back(group);
        groups[suspect][entry->second].ranks.push_back(comm.members[member].world_rank);
    }
    std::vector<RankGroup> rows;
    for (std::vector<RankGroup>& side : groups) {
        std::ranges::stable_sort(side, std::greater{}, [](const RankGroup& group) { return group.ranks.size(); });
        std::ranges::move(side, std::back_inserter(rows));
    }
    return rows;
}

std::vector<RankGroup> rows_of_calls(const Evidence& evidence, const std::vector<CallRef>& calls,
                                     const Remark& remark) {
    std::vector<RankGroup> rows;
    for (const CallRef call : calls) {
        const std::string said = remark ? remark(evidence.trace.context(call).member, call) : "";
        const auto row = std::ranges::find_if(
            rows, [&](const RankGroup& each) { return each.remark == said && evidence.look_alike(each.call, call); });
        if (row != rows.end()) {
            row->ranks.push_back(evidence.trace.rank(call));
        } else if (rows.size() < most_groups) {
            rows.push_back({{evidence.trace.rank(call)}, call, said});
        }
    }
    return rows;
}

std::vector<RankGroup> with_ranks_sorted(std::vector<RankGroup> rows) {
    for (RankGroup& row : rows) std::ranges::sort(row.ranks);
    return rows;
}

}  // namespace

std::vector<RankGroup> rows_of(const Evidence& evidence, const Case& found, const Remark& remark) {
    return with_ranks_sorted(found.column_suspects
                                 ? rows_of_column(evidence, found.finding, *found.column_suspects, remark)
                                 : rows_of_calls(evidence, found.suspect_calls, remark));
}

std::vector<RankGroup> rows_of_endings(const Evidence& evidence) {
    std::vector<RankGroup> rows;
    std::map<std::string, size_t> row_of_text;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        const std::string text = ending_text(process.ending) +
                                 (has_gap(process, GapKind::cut_short) ? "; its record ends " : " ") +
                                 evidence.standing(id).text;
        const auto [entry, added] =
            row_of_text.try_emplace(rows.size() < most_endings ? text : "elsewhere", rows.size());
        if (added) rows.push_back({.remark = entry->first});
        rows[entry->second].ranks.push_back(process.rank);
    }
    return with_ranks_sorted(std::move(rows));
}

}  // namespace lockstep

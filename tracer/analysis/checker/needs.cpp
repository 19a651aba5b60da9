#include "analysis/checker/needs.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "analysis/checks/turns.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

NumberSet::Run surroundings(const Comm& comm, int64_t first, int64_t columns = 1) {
    return {std::max<int64_t>(first - threshold::history_columns(comm.size()), 0),
            first + columns + threshold::aftermath_columns(comm.size())};
}

NumberSet set_of(std::vector<NumberSet::Run> runs) {
    std::ranges::sort(runs, {}, &NumberSet::Run::first);
    NumberSet numbers;
    for (const auto [first, end] : runs) numbers.add(first, end);
    return numbers;
}

NumberSet with_whole_spans(const NumberSet& columns, std::vector<NumberSet::Run> spans) {
    std::erase_if(
        spans, [&](NumberSet::Run span) { return columns.count_below(span.first) == columns.count_below(span.end); });
    return columns | set_of(std::move(spans));
}

}  // namespace

Needs::Needs(const Evidence& evidence, std::span<const Case> cases, std::span<const Tally> tallies,
             std::span<const Occurrence> counted)
    : evidence_{evidence},
      pinned_(evidence.trace.comms.size()),
      spans_(evidence.trace.comms.size()),
      named_(evidence.trace.comms.size()) {
    for (const Case& found : cases) {
        if (found.finding.comm != no_id) named_[found.finding.comm] = true;
        pin(found.finding.call, 1, true);
        for (const Mark& mark : found.marks) pin({mark.process, mark.index});
    }
    for (const Occurrence& occurrence : counted) pin(occurrence.call, occurrence.columns, true);
    for (const Tally& tally : tallies) {
        for (const Occurrence& occurrence : tally.occurrences) {
            if (occurrence.columns == 1) continue;
            const CommId comm = evidence.trace.context(occurrence.call).comm;
            const int64_t column = evidence.analysis.alignments[comm].column_of(evidence.trace, occurrence.call);
            spans_[comm].push_back({column, column + occurrence.columns});
        }
    }
    for (ProcessId process = 0; process < evidence.trace.processes.size(); ++process) pin_landmarks(process);
    for (const MessageFault& fault : evidence.state.messages.faults) {
        for (const auto& [process, number] : fault.calls) {
            if (process < evidence.trace.processes.size())
                pin({process, evidence.trace.processes[process].index_of(number)});
        }
    }
}

void Needs::pin(CallRef call, uint32_t columns, bool with_surroundings) {
    if (!call) return;
    const Trace& trace = evidence_.trace;
    if (const CallRef composite = trace.parent(call)) call = composite;
    const CommId comm = trace.context(call).comm;
    const int64_t column = comm == no_id ? no_id : evidence_.analysis.alignments[comm].column_of(trace, call);
    if (column == no_id) {
        loose_calls_.insert(call);
    } else {
        pinned_[comm].push_back(with_surroundings ? surroundings(trace.comms[comm], column, columns)
                                                  : NumberSet::Run{column, column + columns});
    }
}

// Where the process began, where each of its threads and its device are now, and the first error that it got.
void Needs::pin_landmarks(ProcessId id) {
    const Process& process = evidence_.trace.processes[id];
    if (process.calls.empty()) return;
    pin({id, 0});
    std::set<uint32_t> threads;
    for (const CallContext& context : process.contexts) threads.insert(context.thread);
    for (CallIndex call = process.calls.size(); call-- > 0 && !threads.empty();) {
        if (threads.erase(process.context_of(call).thread) > 0) pin({id, call});
    }
    for (const CallRef call : outstanding_calls(evidence_.trace, id)) pin(call, 1, true);
    CallIndex first_error = no_id;
    for (const auto& [call, detail] : process.details) {
        if (detail.error) first_error = std::min(first_error, call);
    }
    pin({id, first_error});
}

// A lane goes on from its last settled call, and the call after that may turn out to be one that it missed.
void Needs::add_lane_ends(CommId id, Runs& runs) const {
    const Comm& comm = evidence_.trace.comms[id];
    const Lineup& settled = evidence_.matchings[id].settled;
    // Once every lane is freed or has lost its end, no later call can be explained by the ones before.
    const auto goes_on = [](const LaneBounds& lane) { return lane.witness && !lane.closing; };
    if (std::ranges::none_of(evidence_.matchings[id].layout.lanes, goes_on)) {
        runs.push_back({std::max<int64_t>(int64_t{settled.walk.column} - 1, 0), no_id});
    } else {
        runs.push_back(surroundings(comm, settled.walk.column));
    }
    for (uint32_t member = 0; member < comm.members.size(); ++member) {
        const uint32_t end = settled.walk.end_of(member);
        if (end < settled.walk.column && comm.members[member].process != no_id) runs.push_back(surroundings(comm, end));
    }
}

// Blame on a tie goes by whether a member makes a call never, once or more often.
void Needs::add_examples(CommId id, Runs& runs) const {
    const Trace& trace = evidence_.trace;
    const Comm& comm = trace.comms[id];
    std::set<int64_t> columns;
    for (const Member& member : comm.members) {
        std::unordered_map<uint64_t, int> examples;
        std::array<ContextId, 64> well_known;  // spares most calls the look-up
        well_known.fill(no_id);
        for (const CallIndex index : member.calls.calls()) {
            const ContextId context = trace.processes[member.process].calls.context(index);
            if (well_known[context % well_known.size()] == context) continue;
            const CallRef call{member.process, index};
            int& count = examples[hash_of(evidence_.likenesses.of(call).deed(), trace.context(call).thread)];
            if (count == threshold::calls_that_make_a_habit) {
                well_known[context % well_known.size()] = context;
                continue;
            }
            ++count;
            if (columns.size() < threshold::window_columns(comm.size()))
                columns.insert(evidence_.analysis.alignments[id].column_of(trace, call));
        }
    }
    for (const int64_t column : columns) runs.push_back({column, column + 1});
}

NumberSet Needs::columns_of(CommId id, const NumberSet& judged) const {
    const Comm& comm = evidence_.trace.comms[id];
    const Lineup& settled = evidence_.matchings[id].settled;
    Runs runs, edits;
    add_examples(id, runs);
    add_lane_ends(id, runs);
    runs.insert(runs.end(), pinned_[id].begin(), pinned_[id].end());
    for (const uint32_t column : thread_turns(evidence_, id, {0, settled.walk.column}).first_differences)
        runs.push_back({column, column + 1});
    if (settled.bearings.parted_at != no_id) runs.push_back(surroundings(comm, settled.bearings.parted_at));
    for (const Edit& edit : settled.walk.edits) {
        edits.push_back({edit.column, edit.column + edit.length});
        if (edit.parted_at != no_id) runs.push_back(surroundings(comm, edit.parted_at));
    }
    const NumberSet columns = set_of(std::move(runs)) | (NumberSet{0, no_id} - judged);
    return with_whole_spans(with_whole_spans(columns, spans_[id]), std::move(edits));
}

}  // namespace lockstep

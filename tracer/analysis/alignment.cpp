#include "analysis/alignment.hpp"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

uint32_t end_column(const Alignment::Segment& segment) { return segment.column + segment.length; }

CallRef call_in(const Member& member, const Alignment::Segment& segment, uint32_t column) {
    return {member.process, member.calls.calls()[segment.position + (column - segment.column)]};
}

}  // namespace

CallRef Alignment::call_at(const Trace& trace, uint32_t member, uint32_t column) const {
    const auto segment = std::ranges::upper_bound(rows_[member], column, {}, end_column);
    if (segment == rows_[member].end() || segment->column > column) return {};
    return call_in(trace.comms[comm_].members[member], *segment, column);
}

std::vector<CallRef> Alignment::calls_at(const Trace& trace, uint32_t column) const {
    std::vector<CallRef> calls(rows_.size());
    for (uint32_t member = 0; member < rows_.size(); ++member) calls[member] = call_at(trace, member, column);
    return calls;
}

CallRef Alignment::call_from(const Trace& trace, uint32_t member, uint32_t column) const {
    const auto segment = std::ranges::upper_bound(rows_[member], column, {}, end_column);
    if (segment == rows_[member].end()) return {};
    return call_in(trace.comms[comm_].members[member], *segment, std::max(column, segment->column));
}

uint32_t Alignment::column_of(const Trace& trace, CallRef call) const {
    const CallContext& context = trace.context(call);
    if (context.comm != comm_ || comm_ == no_id) return no_id;
    const std::optional<uint32_t> position =
        trace.comms[comm_].members[context.member].calls.position_of_call(call.index);
    if (!position) return no_id;
    const std::vector<Segment>& segments = rows_[context.member];
    const auto segment = std::ranges::upper_bound(segments, *position, {},
                                                  [](const Segment& each) { return each.position + each.length; });
    return segment == segments.end() ? no_id : segment->column + (*position - segment->position);
}

int64_t Alignment::seq_of(const Trace& trace, uint32_t column) const {
    std::map<int64_t, int> votes;
    for (uint32_t member = 0; member < rows_.size(); ++member) {
        const auto segment = std::ranges::upper_bound(rows_[member], column, {}, end_column);
        if (segment == rows_[member].end() || segment->column > column) continue;
        ++votes[trace.comms[comm_].members[member].calls.seq_at(segment->position + (column - segment->column))];
    }
    if (votes.empty()) return no_seq;
    return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

ColumnReader::ColumnReader(const Comm& comm, const Alignment& alignment, NumberSet columns)
    : comm_{comm},
      alignment_{alignment},
      columns_{std::move(columns)},
      segments_(comm.members.size()),
      calls_(comm.members.size()) {}

bool ColumnReader::next() {
    const std::span<const NumberSet::Run> runs = columns_.runs();
    ++column_;
    if (run_ < runs.size() && column_ >= runs[run_].end) ++run_;
    if (run_ == runs.size()) return false;
    column_ = std::max(column_, static_cast<uint32_t>(runs[run_].first));
    if (column_ >= alignment_.columns()) return false;
    for (uint32_t member = 0; member < calls_.size(); ++member) {
        const std::vector<Alignment::Segment>& row = alignment_.row(member);
        uint32_t& at = segments_[member];
        while (at < row.size() && end_column(row[at]) <= column_) ++at;
        const bool present = at < row.size() && row[at].column <= column_;
        calls_[member] = present ? call_in(comm_.members[member], row[at], column_) : CallRef{};
    }
    return true;
}

}  // namespace lockstep
